//! How a pending clustering lets a write through.
//!
//! Java executes a plan as it is stored and checks nothing when it commits. So a write may touch a planned file
//! group only after taking it out of the stored plan: whoever executes that plan, now or later, leaves it alone.

use std::collections::HashSet;

use hoodoo_format::instant::{Instant, State};
use hoodoo_format::records::{Record, RequestedReplace};

use super::{Locked, PlanFate};
use crate::error::{Error, Result};
use crate::timeline::Entry;

/// Marks the request of a clustering that redoes what writes took from an earlier one.
pub(crate) const REDO_KEY: &str = "hoodoo.clustering.redo";

/// What a pending clustering does about a write to its file groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stance {
    /// It gives them up.
    Yields,
    /// It has given them up once already, so a write that can wait should.
    Insists,
    /// It cannot: Java is executing it, or it resizes buckets.
    Holds,
}

impl Locked<'_> {
    pub(crate) fn stance(&self, clustering: &Entry) -> Result<Stance> {
        let request: RequestedReplace = self.timeline.read_plan(clustering)?;
        let mut groups = request.clustering_plan.iter().flat_map(|plan| &plan.input_groups);
        let is_running = clustering.state == State::Inflight;
        let resizes = groups.any(|group| !group.extra_metadata.is_empty());
        Ok(if resizes || is_running && !self.session.is_hoodoos(clustering)? {
            Stance::Holds
        } else if is_running && request.extra_metadata.contains_key(REDO_KEY) {
            Stance::Insists
        } else {
            Stance::Yields
        })
    }

    /// Takes file groups, by partition and file id, out of the plan of a clustering that does not hold them.
    pub(crate) fn take_from_plan(&self, clustering: &Entry, taken: &HashSet<(&str, &str)>) -> Result<()> {
        let mut request: RequestedReplace = self.timeline.read_plan(clustering)?;
        let Some(plan) = &mut request.clustering_plan else { return Ok(()) };
        for group in &mut plan.input_groups {
            group.slices.retain(|slice| !taken.contains(&(&slice.partition_path[..], &slice.file_id[..])));
        }
        plan.input_groups.retain(|group| !group.slices.is_empty());
        let time = &clustering.time;
        if plan.input_groups.is_empty()
            && clustering.state == State::Requested
            && self.pending_rollback(time)?.is_none()
        {
            self.withdraw(clustering, PlanFate::Drop)?;
        } else {
            let path = self.timeline.path(&Instant::requested(time, clustering.requested_as));
            self.table.storage().put(&path, request.to_avro()?)?;
        }
        // Java starts a plan without the lock, and may have read this one just before it changed.
        let started = |entry: &Entry| (entry.state > State::Requested).then_some(entry.modified);
        if self.table.timeline()?.find(time).and_then(started) != started(clustering) {
            return Err(Error::conflict(format!("another writer has just started the clustering {time}")));
        }
        Ok(())
    }
}
