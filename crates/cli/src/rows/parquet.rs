//! A plain Parquet file.
//!
//! The page kernels write it, because the parquet crate gives floats a column order that some readers reject.

use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use hoodoo::memory::working_bytes;
use hoodoo::{Options, Result};
use hoodoo_pages::{Codec, Column, Compression, Encoder, FileSchema, FileWriter, Picks, shred};

use super::Batches;

const MOST_GROUP_BYTES: u64 = 128 << 20;

pub fn write(
    schema: &SchemaRef,
    batches: impl Batches,
    options: &Options,
    out: &mut impl Write,
) -> Result<()> {
    // A read leaves a quarter of the memory. Columns grow by doubling, and are encoded beside themselves.
    let group_bytes = (working_bytes(options.memory_cap())? / 12).min(MOST_GROUP_BYTES) as usize;
    let layout = Arc::new(FileSchema::new(Arc::clone(schema))?);
    let (mut file, encoder) =
        (FileWriter::new(Arc::clone(&layout)), Encoder::new(Compression::from(Codec::Snappy)));
    let pool = options.thread_pool()?;
    let mut batches = batches.peekable();
    while batches.peek().is_some() {
        let mut columns: Vec<_> = layout.leaves().iter().map(Column::new).collect();
        while columns.iter().map(Column::memory_bytes).sum::<usize>() < group_bytes
            && let Some(batch) = batches.next()
        {
            for (index, array) in batch?.columns().iter().enumerate() {
                shred(schema.field(index), array, &mut columns[layout.leaves_of(index)])?;
            }
        }
        let chunks =
            columns.into_iter().map(|column| encoder.encode(&column, &Picks::Range(0..column.rows())));
        for bytes in file.add_row_group(pool.install(|| chunks.collect::<Result<_, _>>())?)? {
            out.write_all(&bytes)?;
        }
    }
    Ok(out.write_all(&file.finish(&[]))?)
}
