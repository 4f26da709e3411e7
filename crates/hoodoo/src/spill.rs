//! Batches on disk, and batches that go there when memory runs out.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayData, RecordBatch};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::error::{Context, Error, Result};
use crate::memory::{cannot_spill, scratch_file};

/// Smaller buffers are gathered into one write, and larger ones are written from where they lie.
const GATHERED_BYTES: usize = 64 << 10;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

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
        let mut sink = BufWriter::with_capacity(GATHERED_BYTES, &*self.file);
        StreamWriter::try_new(&mut sink, batch.schema_ref())
            .and_then(|mut writer| writer.write(batch))
            .context(|| cannot_spill(&self.folder))?;
        let end = sink.stream_position().context(|| cannot_spill(&self.folder))?;
        Ok(std::mem::replace(&mut self.len, end)..end)
    }

    pub(crate) fn read(&self, pieces: Vec<Range<u64>>) -> Batches {
        let file = Arc::clone(&self.file);
        Box::new(pieces.into_iter().map(move |piece| {
            let mut bytes = vec![0_u8; (piece.end - piece.start) as usize];
            file.read_exact_at(&mut bytes, piece.start).context(|| "cannot read spilled rows")?;
            let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
            batch.ok_or_else(|| Error::failed("spilled rows are missing"))
        }))
    }
}

/// Batches in their order: all in memory if they fit, and otherwise all on disk.
pub(crate) struct Held {
    room_bytes: u64,
    folder: Option<PathBuf>,
    batches: Vec<RecordBatch>,
    spilled: Option<(Spill, Vec<Range<u64>>)>,
}

impl Held {
    pub(crate) fn new(memory_bytes: u64, folder: Option<&Path>) -> Self {
        let folder = folder.map(Path::to_owned);
        Self { room_bytes: memory_bytes, folder, batches: Vec::new(), spilled: None }
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.room_bytes = self.room_bytes.saturating_sub(held_bytes(&batch));
        self.batches.push(batch);
        if self.room_bytes > 0 {
            return Ok(());
        }
        let (spill, pieces) = match &mut self.spilled {
            Some(spilled) => spilled,
            none => none.insert((Spill::new(self.folder.as_deref())?, Vec::new())),
        };
        self.batches.drain(..).try_for_each(|batch| spill.write(&batch).map(|piece| pieces.push(piece)))
    }

    pub(crate) fn read(&self) -> Batches {
        match &self.spilled {
            Some((spill, pieces)) => spill.read(pieces.clone()),
            None => Box::new(self.batches.clone().into_iter().map(Ok)),
        }
    }

    /// Frees each batch as it is passed.
    pub(crate) fn into_batches(self) -> Batches {
        self.read()
    }
}

/// About the memory that keeping `batch` takes.
///
/// Arrow's own count has each buffer stand for its whole allocation. All the buffers of a batch that was read
/// back share one, and so do the slices of a large batch.
pub(crate) fn held_bytes(batch: &RecordBatch) -> u64 {
    fn add_allocations(data: &ArrayData, found: &mut Vec<(usize, usize)>) {
        let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        found.extend(buffers.map(|it| (it.data_ptr().addr().get(), it.capacity().max(it.len()))));
        data.child_data().iter().for_each(|child| add_allocations(child, found));
    }
    let (mut allocations, mut used) = (Vec::new(), 0);
    for data in batch.columns().iter().map(Array::to_data) {
        add_allocations(&data, &mut allocations);
        used += data.get_slice_memory_size().unwrap_or_else(|_| data.get_buffer_memory_size());
    }
    allocations.sort_unstable();
    allocations.dedup();
    let allocated: usize = allocations.iter().map(|(_, bytes)| bytes).sum();
    (allocated.min(2 * used) + batch.num_columns() * size_of::<ArrayData>()) as u64
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;

    use super::*;

    fn numbers(columns: usize, rows: i32) -> RecordBatch {
        let column = |_| ("n", Arc::new(Int32Array::from_iter_values(0..rows)) as _);
        RecordBatch::try_from_iter((0..columns).map(column)).unwrap()
    }

    #[test]
    fn rows_come_back_in_order_however_many_spilled() {
        let batches = [1, 1000, 0, 2].map(|rows| numbers(1, rows));
        for memory in [0, 1000, u64::MAX] {
            let mut held = Held::new(memory, None);
            batches.iter().for_each(|batch| held.push(batch.clone()).unwrap());
            for _ in 0..2 {
                assert_eq!(held.read().collect::<Result<Vec<_>>>().unwrap(), batches);
            }
        }
    }

    #[test]
    fn an_allocation_counts_once_however_many_arrays_share_it() {
        let (batch, mut spill) = (numbers(30, 10_000), Spill::new(None).unwrap());
        let piece = spill.write(&batch).unwrap();
        let read_back = spill.read(vec![piece]).next().unwrap().unwrap();

        for whole in [&batch, &read_back] {
            assert!((1_200_000..1_300_000).contains(&held_bytes(whole)), "{}", held_bytes(whole));
        }
        assert!((120_000..250_000).contains(&held_bytes(&batch.slice(5000, 1000))));
    }
}
