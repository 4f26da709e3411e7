//! Compares a rewrite's output with its input, whatever the order of rows.
//!
//! Both sides are read by the slice reader, which shares no decoding with the page kernels.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use super::{Rewriter, Task};
use crate::datafile::DataFile;
use crate::error::{Context, Error, Result};
use crate::lanes::in_lanes;
use crate::schema::{FILE_NAME, META_COLUMNS};
use crate::view::{BaseFile, FileSlice};

const NULL: u64 = 0x9e37_79b9_7f4a_7c15;

/// Sums of hashes: one for each column, and a last one of whole rows, which shows values changing places.
type Digest = Vec<u64>;

pub(super) fn compare(rewriter: &Rewriter, task: &Task, files: &[DataFile], memory: u64) -> Result<()> {
    let fields = rewriter.schema.arrow().fields();
    let columns: Vec<_> =
        (0..fields.len()).filter(|&field| fields[field].name() != META_COLUMNS[FILE_NAME]).collect();
    let outputs = files.iter().map(|file| FileSlice {
        partition: rewriter.table.storage().staged(&file.partition),
        file_id: file.file_id.clone(),
        base_instant: task.instant.clone(),
        base: Some(BaseFile { name: file.name.clone(), size: file.size, instant: task.instant.clone() }),
        logs: Vec::new(),
    });
    let slices: Vec<_> = outputs.chain(task.slices.iter().cloned()).collect();
    let lanes = rayon::current_num_threads();
    let digests = in_lanes(&slices, lanes, |slice| {
        let mut batches = rewriter.reader.read(slice, &columns, memory / 2 / lanes as u64)?;
        batches.try_fold(vec![0; columns.len() + 1], |sum, batch| Ok::<_, Error>(add(sum, &digest(&batch?)?)))
    });
    let digests = digests.context(|| "cannot verify the rewrite")?;
    let total = |digests: &[Digest]| digests.iter().fold(vec![0; columns.len() + 1], add);
    let (written, read) = (total(&digests[..files.len()]), total(&digests[files.len()..]));
    match written.iter().zip(&read).position(|(written, read)| written != read) {
        None => Ok(()),
        Some(position) => {
            let what = columns
                .get(position)
                .map_or("whole rows".to_owned(), |&field| format!("column {}", fields[field].name()));
            Err(Error::failed(format!("the rewritten files differ from their input in {what}")))
        }
    }
}

fn add(mut sum: Digest, other: &Digest) -> Digest {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum = sum.wrapping_add(*other));
    sum
}

fn digest(batch: &RecordBatch) -> Result<Digest> {
    let mut columns = batch.columns().par_iter().map(|column| hashes(column)).collect::<Result<Vec<_>>>()?;
    columns.push(side_by_side(batch.num_rows(), &columns));
    Ok(columns.iter().map(|hashes| hashes.iter().copied().fold(0, u64::wrapping_add)).collect())
}

/// A hash of each value.
fn hashes(array: &dyn Array) -> Result<Vec<u64>> {
    let (rows, hash) = (0..array.len(), XxHash3_64::oneshot);
    let mut hashes: Vec<u64> = match array.data_type() {
        DataType::Boolean => array.as_boolean().values().iter().map(|value| hash(&[value.into()])).collect(),
        DataType::Utf8 => rows.map(|row| hash(array.as_string::<i32>().value(row).as_bytes())).collect(),
        DataType::Binary => rows.map(|row| hash(array.as_binary::<i32>().value(row))).collect(),
        DataType::FixedSizeBinary(_) => {
            rows.map(|row| hash(array.as_fixed_size_binary().value(row))).collect()
        }
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| self::hashes(field));
            side_by_side(array.len(), &fields.collect::<Result<Vec<_>>>()?)
        }
        DataType::List(_) => of_lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?,
        DataType::Map(..) => of_lists(array.as_map().offsets(), array.as_map().entries())?,
        other => {
            let width =
                other.primitive_width().ok_or_else(|| Error::failed(format!("cannot digest a {other}")))?;
            let data = array.to_data();
            data.buffers()[0].chunks_exact(width).skip(data.offset()).take(array.len()).map(hash).collect()
        }
    };
    for (hash, _) in
        hashes.iter_mut().zip(array.nulls().into_iter().flatten()).filter(|(_, is_valid)| !is_valid)
    {
        *hash = NULL;
    }
    Ok(hashes)
}

fn of_lists(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> Result<Vec<u64>> {
    let items = hashes(items)?;
    Ok(offsets
        .windows(2)
        .map(|ends| items[ends[0] as usize..ends[1] as usize].iter().copied().fold(1, chain))
        .collect())
}

fn side_by_side(rows: usize, columns: &[Vec<u64>]) -> Vec<u64> {
    let mut combined = vec![1; rows];
    columns.iter().for_each(|column| {
        combined.iter_mut().zip(column).for_each(|(so_far, &next)| *so_far = chain(*so_far, next))
    });
    combined
}

fn chain(so_far: u64, next: u64) -> u64 {
    XxHash3_64::oneshot(&(u128::from(so_far) << 64 | u128::from(next)).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int32Array, ListArray};
    use arrow::datatypes::Int32Type;

    use super::*;

    fn of(numbers: [Option<i32>; 2], lists: [Option<Vec<Option<i32>>>; 2]) -> Digest {
        let numbers: ArrayRef = Arc::new(Int32Array::from(numbers.to_vec()));
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
        digest(&RecordBatch::try_from_iter([("number", numbers), ("list", lists)]).unwrap()).unwrap()
    }

    #[test]
    fn only_the_order_of_rows_is_ignored() {
        let (full, empty) = (Some(vec![Some(1), None]), Some(vec![]));
        let original = of([Some(0), Some(7)], [full.clone(), empty.clone()]);
        let differing = |other: Digest| Vec::from_iter((0..3).filter(|&part| other[part] != original[part]));
        assert!(differing(of([Some(7), Some(0)], [empty.clone(), full.clone()])).is_empty());
        assert_eq!(differing(of([None, Some(7)], [full.clone(), empty.clone()])), [0, 2]);
        assert_eq!(differing(of([Some(0), Some(7)], [full.clone(), None])), [1, 2]);
        assert_eq!(differing(of([Some(0), Some(7)], [Some(vec![None, Some(1)]), empty.clone()])), [1, 2]);
        assert_eq!(differing(of([Some(7), Some(0)], [full, empty])), [2]);
    }
}
