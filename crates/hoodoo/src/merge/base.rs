//! A file group's next base file: the last one's pages, patched.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use hoodoo_format::bloom;
use hoodoo_pages::{Compression, Span};

use super::cdc::ChangeFile;
use super::changelog::UPDATE;
use super::patched::{Marks, Patched};
use super::{Changed, Changes, GroupWriter, Target, Written, without_file_name};
use crate::datafile::{
    FileIds, KEY_RANGE_KEYS, NewFiles, Opened, Opener, Queue, RollingWriter, Scratch, Segment, SetAside,
    Workspace, WriteSettings,
};
use crate::error::{Context, Error, Result};
use crate::metadata::base_file;
use crate::schema::OPERATION;
use crate::slice::{Edits, Effect};
use crate::view::FileSlice;

/// With fewer keys, a new bloom filter is quick to fill, and far smaller than one of Java's.
const MANY_KEYS: u64 = 10_000;

/// Edits, with their rows in scratch space.
struct Staged<'a> {
    marks: Marks,
    replacements: SetAside<'a>,
    added: SetAside<'a>,
    changed: Changed,
    change_file: Option<ChangeFile<'a>>,
    /// Whether the updates are incoming rows of a changelog table, which are labelled as inserts.
    names_updates: bool,
}

impl Staged<'_> {
    fn add(
        &mut self,
        writer: &GroupWriter,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        for batch in batches {
            let batch = batch?;
            self.changed.inserts += batch.num_rows() as u64;
            self.change_file.as_mut().map(|file| file.push_inserts(batch.columns())).transpose()?;
            self.added.push(&without_file_name(writer.as_stored(&batch)?.columns().to_vec()))?;
        }
        Ok(())
    }

    fn push(&mut self, edits: &Edits) -> Result<()> {
        edits.effects().for_each(|effect| self.marks.push(effect));
        self.change_file.as_mut().map(|file| file.push(edits)).transpose()?;
        if let Some(updates) = edits.only(|effect| matches!(effect, Effect::Update(_))) {
            self.changed.updates += updates.count() as u64;
            let mut values = updates.values()?;
            if self.names_updates {
                values[OPERATION] = Arc::new(StringArray::new_repeated(UPDATE, updates.count()));
            }
            self.replacements.push(&without_file_name(values))?;
        }
        if let Some(deletes) = edits.only(|effect| matches!(effect, Effect::Delete(_))) {
            self.changed.deletes += deletes.count() as u64;
        }
        if let Some(inserts) = edits.only(|effect| effect == Effect::Insert) {
            self.changed.inserts += inserts.count() as u64;
            self.added.push(&without_file_name(inserts.values()?))?;
        }
        Ok(())
    }
}

impl GroupWriter {
    /// Merges `changes` into the rows of `slice`, or into none. Writes nothing if they change nothing.
    ///
    /// Stored rows keep their place, and new ones follow. Every stored row of a key takes its change. The keys of
    /// `added` are known to be neither stored nor repeated.
    pub fn merge_into(
        &self,
        slice: Option<&FileSlice>,
        changes: impl Iterator<Item = Result<Changes>>,
        added: impl Iterator<Item = Result<RecordBatch>>,
        target: &Target<'_>,
    ) -> Result<Option<Written>> {
        let scratch = self.scratch(target);
        let mut staged = self.staged(slice, &scratch, target)?;
        staged.names_updates = self.reader.schema().is_changelog();
        let mut changes = self.stored_changes(changes).peekable();
        if changes.peek().is_some() {
            let folded = self.reader.fold(changes, target.memory_bytes / 2)?;
            let mut edits = match slice.filter(|slice| !slice.logs.is_empty()) {
                Some(logged) => {
                    folded.edits_of_rows(std::slice::from_ref(logged), target.memory_bytes / 4)?
                }
                None => folded.edits(slice)?,
            };
            edits.try_for_each(|edits| staged.push(&edits?))?;
        }
        staged.add(self, added)?;
        let is_needed = staged.changed != Changed::default();
        is_needed.then(|| self.patch(slice, staged, &scratch, target)).transpose()
    }

    /// Adds `batches` to the rows of `slice`, whatever their keys.
    pub fn append_to(
        &self,
        slice: &FileSlice,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        target: &Target<'_>,
    ) -> Result<Written> {
        let scratch = self.scratch(target);
        let mut staged = self.staged(Some(slice), &scratch, target)?;
        staged.add(self, batches)?;
        self.patch(Some(slice), staged, &scratch, target)
    }

    /// Merges the logs of `slice` into its base file.
    pub fn compact(&self, slice: &FileSlice, target: &Target<'_>) -> Result<Written> {
        let (scratch, base) = (self.scratch(target), FileSlice { logs: Vec::new(), ..slice.clone() });
        let mut staged = self.staged(Some(&base), &scratch, target)?;
        let staging = |edits: Result<Edits>| staged.push(&edits?);
        let doing = || format!("cannot compact file group {}", slice.path(&slice.file_id));
        self.reader.log_edits(slice, target.memory_bytes / 2)?.try_for_each(staging).context(doing)?;
        self.patch(Some(&base), staged, &scratch, target)
    }

    fn scratch(&self, target: &Target<'_>) -> Scratch {
        Scratch::for_job(self.spill_dir.as_deref(), target.memory_bytes)
    }

    fn staged<'a>(
        &'a self,
        slice: Option<&FileSlice>,
        scratch: &'a Scratch,
        target: &'a Target<'a>,
    ) -> Result<Staged<'a>> {
        let workspace = Workspace::new(target.memory_bytes, scratch);
        let set_aside = |spliced_into: Option<Compression>| {
            SetAside::new(&self.schema, &self.fields, workspace, workspace.bytes / 6, spliced_into)
        };
        let (replacements, added) = (set_aside(None), set_aside(Some(target.settings.compression)));
        let (marks, changed, change_file) =
            (Marks::default(), Changed::default(), ChangeFile::beside(self, slice, target)?);
        Ok(Staged { marks, replacements, added, changed, change_file, names_updates: false })
    }

    fn patch(
        &self,
        slice: Option<&FileSlice>,
        staged: Staged<'_>,
        scratch: &Scratch,
        target: &Target<'_>,
    ) -> Result<Written> {
        let Staged { marks, replacements, added, changed, change_file, .. } = staged;
        let (replacements, added) = (Segment::align(replacements.finish()?), Segment::align(added.finish()?));
        let workspace = Workspace::new(target.memory_bytes, scratch);
        let stored = slice.filter(|slice| slice.files().next().is_some());
        let (mut segments, stored_rows) =
            stored.map_or(Ok((Vec::new(), 0)), |slice| self.open(slice, workspace, target))?;
        segments.extend(added);
        let spans = segments.iter().flat_map(|segment| &segment.spans);
        let row_bytes =
            spans.map(Span::stored_bytes).sum::<u64>() as f64 / (stored_rows + changed.inserts).max(1) as f64;

        let mut settings = WriteSettings { target_bytes: u64::MAX, ..target.settings.clone() };
        let keeps_keys = |slice: &&FileSlice| slice.logs.is_empty() && changed.inserts + changed.deletes == 0;
        if let Some(slice) = stored.filter(keeps_keys).filter(|_| stored_rows >= MANY_KEYS) {
            settings.footer.extend(self.key_index_of(slice)?);
        }
        let destination = NewFiles {
            storage: self.table.storage(),
            partition: target.partition,
            instant: target.instant,
            attempt: target.attempt,
            ids: FileIds::Given(target.file_id.to_owned()),
            creating: target.creating,
            advanced: &|_| Ok(()),
        };
        let queue = |segments| Queue::of(&self.leaves, segments);
        let mut rows = Patched::new(queue(segments), marks, queue(replacements), workspace);
        let writer =
            RollingWriter { schema: &self.schema, settings: &settings, workspace, destination: &destination };
        let mut files = writer.write(&mut rows, row_bytes)?;

        let expected = (stored_rows + changed.inserts).saturating_sub(changed.deletes);
        match files.pop().filter(|file| files.is_empty() && file.rows == expected) {
            Some(file) => {
                let mut written = changed.into_written(file, slice.map(|slice| slice.base_instant.as_str()));
                change_file.map_or(Ok(()), |file| file.finish(&mut written.stat)).map(|()| written)
            }
            None => Err(Error::failed(format!(
                "file group {} should get one file of {expected} rows",
                target.file_id
            ))),
        }
    }

    fn open(
        &self,
        slice: &FileSlice,
        workspace: Workspace<'_>,
        target: &Target<'_>,
    ) -> Result<(Vec<Segment>, u64)> {
        let opener = Opener {
            storage: self.table.storage(),
            reader: &self.reader,
            schema: &self.schema,
            workspace,
            spliced_into: Some(target.settings.compression),
        };
        let Opened { spans, rows, .. } = opener.open(slice, &self.fields, workspace.bytes / 2)?;
        let leaves = self.fields.iter().flat_map(|&field| &spans[self.schema.leaves_of(field)]);
        Ok((Segment::align(leaves.cloned()), rows))
    }

    /// The base file's bloom filter and key range, if it has them. They hold for any file of the same keys,
    /// and filling a filter would cost as much as all the rest of an update.
    fn key_index_of(&self, slice: &FileSlice) -> Result<Vec<(&'static str, String)>> {
        let Some(base) = &slice.base else { return Ok(Vec::new()) };
        let file = base_file::open(self.table.storage(), &slice.path(&base.name), base.size)?;
        let Some((kind, filter)) = base_file::bloom_filter(file.metadata()) else { return Ok(Vec::new()) };
        let pairs = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let range = pairs.filter_map(|pair| {
            Some((KEY_RANGE_KEYS.into_iter().find(|key| *key == pair.key)?, pair.value.clone()?))
        });
        Ok(range
            .chain([(bloom::TYPE_FOOTER_KEY, kind.to_owned()), (bloom::FOOTER_KEY, filter.to_owned())])
            .collect())
    }
}
