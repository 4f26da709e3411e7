//! Opens a slice's columns as spans for the page kernels.
//!
//! A column goes to the kernels as it is stored whenever its pages hold just what the table's schema would
//! write. Any other column, and every column of a slice with logs, takes the Arrow fallback: the slice reader
//! converts or merges it, and it is encoded again into scratch space.

use hoodoo_pages::{Compression, FileSchema, Footer, Span};

use super::{SetAside, Workspace, read_footer};
use crate::error::{Context, Error, Result};
use crate::slice::SliceReader;
use crate::storage::Storage;
use crate::view::FileSlice;

#[derive(Clone, Copy)]
pub(crate) struct Opener<'a> {
    pub storage: &'a Storage,
    pub reader: &'a SliceReader,
    pub schema: &'a FileSchema,
    pub workspace: Workspace<'a>,
    /// The output's compression, if pages could be copied into it.
    pub spliced_into: Option<Compression>,
}

/// An opened slice.
pub(crate) struct Opened {
    /// For each leaf of the schema. Those of fields that were not asked for are empty.
    pub spans: Vec<Vec<Span>>,
    /// The rows that the footer and logs account for. Each opened leaf has as many.
    pub rows: u64,
    /// The bytes of the base file's pages.
    pub base_bytes: u64,
}

impl Opener<'_> {
    /// Opens the top-level `fields`, which ascend, and converts those that need it in `memory` bytes.
    pub fn open(&self, slice: &FileSlice, fields: &[usize], memory: u64) -> Result<Opened> {
        let footer = slice
            .base
            .as_ref()
            .map(|base| read_footer(self.storage, slice.path(&base.name), base.size))
            .transpose()?;
        let mut spans = vec![Vec::new(); self.schema.leaves().len()];
        let mut unusable = fields.to_vec();
        let mut rows = footer.as_ref().map_or(0, Footer::rows);
        if let Some(footer) = footer.as_ref().filter(|_| slice.logs.is_empty()) {
            unusable = self.take_stored(slice, footer, fields, &mut spans)?;
        }
        if !unusable.is_empty() {
            rows = self.convert(slice, &unusable, memory, &mut spans)?;
        }
        let leaves = fields.iter().flat_map(|&field| &spans[self.schema.leaves_of(field)]);
        let mut found = leaves.map(|spans| spans.iter().map(|span| span.rows() as u64).sum::<u64>());
        if let Some(found) = found.find(|&found| found != rows) {
            let group = slice.path(&slice.file_id);
            return Err(Error::failed(format!(
                "file group {group} should give {rows} rows, and gave {found}"
            )));
        }
        let base_bytes = footer.map_or(0, |footer| footer.data_bytes()).min(slice.base_bytes());
        Ok(Opened { spans, rows, base_bytes })
    }

    /// Fills in the leaves of those `fields` whose stored pages will do, and returns the other fields.
    fn take_stored(
        &self,
        slice: &FileSlice,
        footer: &Footer,
        fields: &[usize],
        spans: &mut [Vec<Span>],
    ) -> Result<Vec<usize>> {
        let (Self { reader, schema, .. }, Some(base)) = (self, &slice.base) else {
            return Ok(fields.to_vec());
        };
        let origins = reader.column_origins(base, footer.arrow_schema(), footer.metadata().file_metadata());
        let pairs: Vec<_> = fields.iter().filter_map(|&field| Some((field, origins[field]?))).collect();
        let mut is_usable = vec![false; origins.len()];
        for ((field, _), leaves) in pairs.iter().zip(footer.spans(schema, &pairs)?) {
            is_usable[*field] = leaves.is_some();
            spans[schema.leaves_of(*field)]
                .iter_mut()
                .zip(leaves.into_iter().flatten())
                .for_each(|(slot, leaf)| *slot = leaf);
        }
        Ok(fields.iter().copied().filter(|&field| !is_usable[field]).collect())
    }

    /// Fills in the leaves of `fields` through the slice reader, and returns the rows that it accounts for.
    fn convert(
        &self,
        slice: &FileSlice,
        fields: &[usize],
        memory: u64,
        spans: &mut [Vec<Span>],
    ) -> Result<u64> {
        let mut batches = self.reader.read(slice, fields, memory / 2)?;
        let mut converted = SetAside::new(self.schema, fields, self.workspace, memory / 2, self.spliced_into);
        for batch in batches.by_ref() {
            let doing = || format!("cannot rewrite file group {}", slice.path(&slice.file_id));
            converted.push(batch?.columns()).context(doing)?;
        }
        let leaves = fields.iter().flat_map(|&field| self.schema.leaves_of(field));
        leaves.zip(converted.finish()?).for_each(|(leaf, kept)| spans[leaf] = kept);
        Ok(batches.counts().rows())
    }
}
