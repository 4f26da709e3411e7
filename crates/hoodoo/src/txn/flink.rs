//! Tables whose file groups a Flink job may hold in its state.
//!
//! Flink's default index maps each key to a file id in the job's checkpoints, and `BucketAssignFunction` never
//! compares that with the timeline. Once the group is replaced, a merge-on-read job goes on logging to it, where
//! no reader looks, and a copy-on-write job fails in `HoodieMergeHandle` after every restart. No lock helps.

use hoodoo_format::records::CommitMetadata;

use crate::error::{Error, Result};
use crate::keys::written_by_flink;
use crate::options::{Options, keys};
use crate::table::Table;
use crate::timeline::Timeline;

const FOLDER: &str = ".hoodie/.aux";
/// What the coordinator of a Flink job leaves there. A client id may follow either name.
const TRACES: [&str; 2] = ["view_storage_conf", "ckp_meta"];

/// What shows that Flink has written to `table`, if anything does.
pub(super) fn trace(table: &Table) -> Result<Option<String>> {
    let listing = table.storage().list(FOLDER)?;
    let mut names = listing.files.into_iter().map(|file| file.name).chain(listing.folders);
    let left = names.find(|name| TRACES.iter().any(|trace| name.starts_with(trace)));
    let generator = || written_by_flink(table.config()).then(|| "its key generator".to_owned());
    Ok(left.map(|name| format!("{FOLDER}/{name}")).or_else(generator))
}

/// Refuses to replace file groups of a table without buckets, if a Flink job may be upserting into them.
pub(crate) fn check_no_flink_state(table: &Table, timeline: &Timeline, options: &Options) -> Result<()> {
    if options.get(&keys::FLINK_STATE_DISCARDED) {
        return Ok(());
    }
    let Some(trace) = trace(table)? else { return Ok(()) };
    for entry in timeline.completed_writes().rev() {
        let commit: CommitMetadata = timeline.read(entry)?;
        // Old releases of Flink's writer name no operation.
        let may_be_upsert = matches!(commit.operation_type.as_deref(), None | Some("UPSERT" | "UNKNOWN"));
        if may_be_upsert && !commit.compacted {
            return Err(Error::unsupported(format!(
                "a Flink job may be upserting into this table, as {trace} and the commit {} show. Its state \
                 would go on pointing at the replaced file groups, and its later updates would be lost.\n\
                 Stop the job, run this with -o {}=true, and start the job without its state and with \
                 index.bootstrap.enabled=true. If no such job exists, the option is all it takes.",
                entry.time,
                keys::FLINK_STATE_DISCARDED.name()
            )));
        }
    }
    Ok(())
}
