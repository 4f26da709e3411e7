//! Turns what the monitor finds into splits for the readers, each with the positions before and after it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hoodoo_format::records::SCHEMA_KEY;

use super::monitor::{Commit, Monitor};
use super::plan::{Plan, Planner, Survey};
use super::position::{Position, Reading};
use super::shape::Shape;
use super::split::Split;
use super::{Settings, snapshot};
use crate::error::Result;
use crate::table::Table;
use crate::timeline::Timeline;

#[expect(clippy::large_enum_variant, reason = "few steps wait at a time")]
pub(super) enum Step {
    /// A split, with the position at its next row.
    Read { split: Split, shape: Arc<Shape>, at: Position, after: Position },
    /// Commits with nothing to deliver lie behind.
    Reach(Position),
}

/// What is left of the limits until the next check.
struct Allowance {
    commits: usize,
    splits: usize,
}

pub(super) struct Feed {
    table: Table,
    settings: Arc<Settings>,
    monitor: Monitor,
    survey: Survey,
    pub shape: Arc<Shape>,
    /// The schema in the last commit's record. While that stays the same, so does the shape.
    last_schema: Option<String>,
    is_shape_fresh: bool,
    held_back: Option<HeldBack>,
    allowance: Allowance,
    checked_at: Instant,
    /// Whether the last check found nothing.
    is_idle: bool,
}

/// The splits of one commit or the snapshot that have not been handed out.
struct HeldBack {
    splits: VecDeque<Split>,
    /// At the next row of the first.
    at: Position,
    end: Position,
}

impl Feed {
    /// Goes on from `position`. If that was just taken from `snapshot_of`, the rows of its commits come first.
    ///
    /// `None` if that snapshot, or the one that the position is in, has been cleaned.
    pub fn start(
        table: &Table,
        settings: &Arc<Settings>,
        position: Position,
        snapshot_of: Option<&Timeline>,
    ) -> Result<Option<Self>> {
        let mut monitor = Monitor::new(table, position, settings.to.clone(), settings.gaps);
        let timeline = monitor.check()?;
        let mut feed = Self {
            table: table.clone(),
            settings: Arc::clone(settings),
            is_idle: !monitor.has_backlog(),
            monitor,
            shape: Arc::new(Shape::load(table, &timeline, settings)?),
            survey: Survey::new(timeline),
            last_schema: None,
            is_shape_fresh: true,
            held_back: None,
            allowance: Allowance { commits: settings.commits_limit, splits: settings.splits_limit },
            checked_at: Instant::now(),
        };
        let position = &mut feed.monitor.position;
        let resumed = position.reading.take_if(|reading| reading.commit.is_none());
        if let Some(timeline) = snapshot_of.or(resumed.as_ref().map(|_| &feed.survey.timeline)) {
            let (state, from) = ((timeline, &feed.shape.table_schema), (&position.issued, resumed.as_ref()));
            let Some(plan) = snapshot::plan((table, settings), state, from, &feed.monitor.compactions)?
            else {
                return Ok(None);
            };
            feed.held_back = HeldBack::new(plan, position, None, position.clone(), settings.changes);
            feed.is_idle &= feed.held_back.is_none();
        }
        Ok(Some(feed))
    }

    /// Where the first step starts.
    pub fn position(&self) -> &Position {
        self.held_back.as_ref().map_or(&self.monitor.position, |held_back| &held_back.at)
    }

    /// `None` if nothing is to be handed out before the next check.
    pub fn next(&mut self) -> Result<Option<Step>> {
        if self.held_back.is_none() {
            let Some(commit) = self.may_take_commit().then(|| self.monitor.next_commit()).flatten() else {
                return Ok(None);
            };
            let (before, plan) = (self.monitor.position.clone(), self.plan(&commit)?);
            self.monitor.issue(&commit);
            let (time, end) = (Some(commit.instant.time), self.monitor.position.clone());
            self.held_back = HeldBack::new(plan, &before, time, end, self.settings.changes);
            if self.held_back.is_none() {
                return Ok(Some(Step::Reach(self.monitor.position.clone())));
            }
            self.allowance.commits -= 1;
        }
        let Some(held_back) = self.held_back.as_mut().filter(|_| self.allowance.splits > 0) else {
            return Ok(None);
        };
        self.allowance.splits -= 1;
        let step = held_back.next(&self.shape);
        self.held_back.take_if(|held_back| held_back.splits.is_empty());
        Ok(step)
    }

    /// Whether all that the last check found has been handed out.
    pub fn is_drained(&self) -> bool {
        self.held_back.is_none() && !self.monitor.has_backlog()
    }

    /// Whether the stream is over once that has been delivered.
    pub fn has_ended(&self) -> bool {
        self.is_drained() && (self.monitor.has_reached_end || (self.settings.until_idle && self.is_idle))
    }

    /// How long until [`Self::check`] is due. A stream that only has to find the table idle does not wait.
    pub fn rest(&self) -> Duration {
        match self.settings.until_idle && self.is_drained() && self.may_take_commit() {
            true => Duration::ZERO,
            false => self.settings.check_interval.saturating_sub(self.checked_at.elapsed()),
        }
    }

    /// Renews the limits. Held-back splits and commits go out before the timeline is looked at again.
    pub fn check(&mut self) -> Result<()> {
        if self.is_drained() {
            (self.survey, self.is_shape_fresh) = (Survey::new(self.monitor.check()?), false);
            self.is_idle = !self.monitor.has_backlog();
        }
        self.allowance =
            Allowance { commits: self.settings.commits_limit, splits: self.settings.splits_limit };
        self.checked_at = Instant::now();
        Ok(())
    }

    fn may_take_commit(&self) -> bool {
        self.allowance.commits > 0 && self.allowance.splits > 0
    }

    fn plan(&mut self, commit: &Commit) -> Result<Plan> {
        let (table, settings, position) = (&self.table, &*self.settings, &self.monitor.position);
        if position.passes_over(&commit.instant) {
            return Ok(Plan::default());
        }
        let record = commit.changes(table, &self.survey.timeline)?;
        let is_wanted = !(settings.skips_overwrites && commit.is_replace());
        let Some(record) = record.filter(|_| is_wanted) else { return Ok(Plan::default()) };
        let schema = record.extra_metadata.get(SCHEMA_KEY);
        if !self.is_shape_fresh && (schema.is_none() || schema != self.last_schema.as_ref()) {
            (self.shape, self.is_shape_fresh) =
                (Arc::new(Shape::load(table, &self.survey.timeline, settings)?), true);
        }
        self.last_schema = schema.cloned();
        let planner = Planner::new(
            (table, settings),
            (&self.survey.timeline, &self.shape.table_schema),
            (&position.issued, position.reading.as_ref()),
            &commit.instant,
            &self.monitor.compactions,
        );
        planner.plan(&record, &mut self.survey)
    }
}

impl HeldBack {
    /// `None` if there are no splits.
    fn new(
        plan: Plan,
        before: &Position,
        commit: Option<String>,
        end: Position,
        changes: bool,
    ) -> Option<Self> {
        let Plan { splits, file_offset, record_offset } = plan;
        let first = splits.first()?;
        let is_begun = |at: &Reading| at.is_inside_partition && at.split.is_beside(&first.name);
        let reading = Reading {
            commit,
            changes,
            split: first.name.clone(),
            files: first.files_text(),
            is_inside_partition: before.reading.as_ref().is_some_and(is_begun),
            is_recovered: first.is_recovered,
            file_offset,
            record_offset,
            splits_held_back: splits.len() - 1,
        };
        Some(Self { splits: splits.into(), at: before.at(reading), end })
    }

    fn next(&mut self, shape: &Arc<Shape>) -> Option<Step> {
        let (split, reading) = (self.splits.pop_front()?, self.at.reading.as_ref()?);
        let after = self.splits.front().map_or_else(
            || self.end.clone(),
            |next| {
                self.at.at(Reading {
                    split: next.name.clone(),
                    files: next.files_text(),
                    is_inside_partition: split.name.is_beside(&next.name),
                    is_recovered: next.is_recovered,
                    file_offset: reading.file_offset + 1,
                    record_offset: 0,
                    splits_held_back: self.splits.len() - 1,
                    ..reading.clone()
                })
            },
        );
        let at = std::mem::replace(&mut self.at, after.clone());
        Some(Step::Read { split, shape: Arc::clone(shape), at, after })
    }
}
