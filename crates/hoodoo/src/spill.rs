//! Batches on disk.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::error::{Context, Error, Result};
use crate::memory::{cannot_spill, scratch_file};

/// A scratch file of batches that can be read back in any order.
pub(crate) struct Spill {
    file: Arc<File>,
    folder: PathBuf,
    len: u64,
}

impl Spill {
    /// Makes the file in `folder`, or else the system's temporary one.
    pub(crate) fn new(folder: Option<&Path>) -> Result<Self> {
        let folder = folder.map_or_else(std::env::temp_dir, Path::to_owned);
        let file = scratch_file(&folder).context(|| cannot_spill(&folder))?;
        Ok(Self { file: Arc::new(file), folder, len: 0 })
    }

    /// Appends `batch`, and returns where it lies.
    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<Range<u64>> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let start = self.len;
        self.file.write_all_at(&bytes, start).context(|| cannot_spill(&self.folder))?;
        self.len += bytes.len() as u64;
        Ok(start..self.len)
    }

    pub(crate) fn read(
        &self,
        pieces: Vec<Range<u64>>,
    ) -> Box<dyn Iterator<Item = Result<RecordBatch>> + Send> {
        let file = Arc::clone(&self.file);
        Box::new(pieces.into_iter().map(move |piece| {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            file.read_exact_at(&mut bytes, piece.start).context(|| "cannot read spilled rows")?;
            let batch = StreamReader::try_new(bytes.as_slice(), None)?.next().transpose()?;
            batch.ok_or_else(|| Error::failed("spilled rows are missing"))
        }))
    }
}
