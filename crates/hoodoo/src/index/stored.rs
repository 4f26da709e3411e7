//! Reading the record keys that a slice holds.

use std::path::PathBuf;
use std::sync::Arc;

use hoodoo_pages::{Column, FileSchema, Footer};

use crate::datafile::{KEY_RANGE_KEYS, read_footer};
use crate::error::{Context, Result};
use crate::schema::{META_COLUMNS, RECORD_KEY, TableSchema};
use crate::slice::SliceReader;
use crate::storage::Storage;
use crate::table::Table;
use crate::view::{FileSlice, View};

const SAMPLED_KEYS: usize = 256;
const SAMPLE_MEMORY_BYTES: u64 = 8 << 20;

/// Says whether any wanted key lies between two others, both included.
pub(super) type MayLieIn<'a> = &'a dyn Fn(&[u8], &[u8]) -> bool;

pub(super) struct StoredKeys {
    storage: Storage,
    pub(super) reader: SliceReader,
    /// The key column alone, if the table's files have one.
    key_column: Option<FileSchema>,
}

impl StoredKeys {
    pub(super) fn new(
        table: &Table,
        view: &View,
        schema: &TableSchema,
        spill_dir: Option<PathBuf>,
    ) -> Result<Self> {
        let key_column = FileSchema::new(Arc::new(schema.file_schema().project(&[RECORD_KEY])?))?;
        Ok(Self {
            storage: table.storage().clone(),
            reader: SliceReader::new(table, view.timeline(), schema.clone()).with_spill_dir(spill_dir),
            key_column: table.config().populates_meta_fields().then_some(key_column),
        })
    }

    /// Visits every key of the base file, deleted since or not, and every key that the logs leave standing.
    /// A base file whose range holds no wanted key is passed over.
    pub(super) fn each_mention(
        &self,
        slice: &FileSlice,
        may_lie_in: MayLieIn<'_>,
        memory_bytes: u64,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.reader.check(slice)?;
        let mut unread = Vec::new();
        if let Some(base) = &slice.base {
            let path = slice.path(&base.name);
            let footer = read_footer(&self.storage, path.clone(), base.size)?;
            let is_read = key_range(&footer).is_some_and(|[min, max]| !may_lie_in(min, max))
                || (self.each_in_pages(&footer, memory_bytes, &mut visit))
                    .context(|| format!("cannot read the keys of {}", self.storage.uri(&path)))?;
            unread.extend((!is_read).then(|| FileSlice { logs: Vec::new(), ..slice.clone() }));
        }
        unread.extend((!slice.logs.is_empty()).then(|| FileSlice { base: None, ..slice.clone() }));
        for part in &unread {
            for stamps in self.reader.stamps(part, memory_bytes)? {
                stamps?.keys.iter().flatten().try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }

    /// False if the page kernels cannot read the file's keys.
    fn each_in_pages(
        &self,
        footer: &Footer,
        memory_bytes: u64,
        visit: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let stored = footer.arrow_schema().index_of(META_COLUMNS[RECORD_KEY]).ok();
        let Some((schema, stored)) = self.key_column.as_ref().zip(stored) else { return Ok(false) };
        let Some(leaves) = footer.spans(schema, &[(0, stored)])?.pop().flatten() else { return Ok(false) };
        let leaf = &schema.leaves()[0];
        let mut column = Column::without_dictionary(leaf);
        for span in leaves.iter().flatten() {
            let pieces = span.decoded_bytes(leaf).div_ceil((memory_bytes / 2).max(1)).max(1);
            let step = span.rows().div_ceil(pieces as usize).max(1);
            for start in (0..span.rows()).step_by(step) {
                column.clear();
                column.append(&[span.slice(start..span.rows().min(start + step))])?;
                column.read(0..column.rows()).flatten().try_for_each(&mut *visit)?;
            }
        }
        Ok(true)
    }

    /// The first few keys of `slice`.
    pub(super) fn sample(&self, slice: &FileSlice) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.find(slice, |key| {
            keys.push(key.to_owned());
            (keys.len() == SAMPLED_KEYS).then_some(())
        })?;
        Ok(keys)
    }

    /// The first thing that `judge` makes of a key of `slice`.
    pub(super) fn find<T>(
        &self,
        slice: &FileSlice,
        mut judge: impl FnMut(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        for stamps in self.reader.stamps(slice, SAMPLE_MEMORY_BYTES)? {
            let found = stamps?.keys.iter().flatten().find_map(|key| judge(&String::from_utf8_lossy(key)));
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

/// Java orders keys by UTF-16 unit, which against ASCII bounds is the order of their bytes.
fn key_range(footer: &Footer) -> Option<[&[u8]; 2]> {
    let bound =
        |key| footer.value(key).filter(|bound| !bound.is_empty() && bound.is_ascii()).map(str::as_bytes);
    Some([bound(KEY_RANGE_KEYS[0])?, bound(KEY_RANGE_KEYS[1])?])
}
