//! Whether an earlier state of the table has survived its cleans.

use std::collections::{BTreeMap, HashSet};

use hoodoo_format::names::split;
use hoodoo_format::records::{CleanMetadata, CleanPlan};

use super::clean::slices::file_id;
use super::cleans;
use crate::error::Result;
use crate::storage::{FileInfo, Storage, join};
use crate::view::{Partition, View};

/// A file that `past` needs, and that a clean of `present` has deleted or is about to. `past` is a view of the
/// first instants of the same timeline.
pub(crate) fn cleaned_file(storage: &Storage, present: &View, past: &View) -> Result<Option<String>> {
    let (timeline, mut cleaned) = (present.timeline(), BTreeMap::<String, HashSet<String>>::new());
    let last = past.timeline().completed_writes().next_back().map(|write| &write.time);
    let mut note = |(partition, path): (&str, &str)| {
        cleaned.entry(partition.to_owned()).or_default().insert(split(path).1.to_owned());
    };
    for clean in cleans(timeline).filter(|clean| Some(&clean.time) > last) {
        if clean.is_completed() {
            timeline.read::<CleanMetadata>(clean)?.files().for_each(&mut note);
        } else {
            timeline.read_plan::<CleanPlan>(clean)?.files().for_each(&mut note);
        }
    }
    for (path, names) in &cleaned {
        let Partition { path, mut files } = Partition::list(storage, path)?;
        // A group that has vanished with no active replace commit was replaced by one that is archived.
        let stored: HashSet<_> = files.iter().filter_map(|file| file_id(&file.name)).collect();
        // That one may have come after `past` only if `past` is archived too.
        let matters =
            |id: &str| last.is_none() || stored.contains(id) || present.replaced_by(&path, id).is_some();
        let ghosts = names.iter().filter(|name| file_id(name).is_some_and(matters));
        let ghosts: Vec<_> = ghosts.map(|name| FileInfo::absent(name)).collect();
        files.extend(ghosts);
        let slices = past.slices_in(&Partition { path: path.clone(), files })?;
        if let Some(name) =
            slices.iter().flat_map(|slice| slice.file_names()).find(|name| names.contains(*name))
        {
            return Ok(Some(join(&path, name)));
        }
    }
    Ok(None)
}
