//! Damaged files give errors, never panics.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use hoodoo_pages::{Codec, Encoder, FileSchema, Result, splice};

use crate::{files, random};

fn splice_all(schema: &FileSchema, file: &Bytes, encoder: &Encoder) -> Result<()> {
    let mut leaves = schema.leaves().iter().zip(files::spans(schema, file)?);
    leaves.try_for_each(|(leaf, spans)| splice(leaf, &spans.unwrap_or_default(), encoder).map(drop))
}

#[test]
fn any_changed_byte_is_survived() {
    let (encoder, mut errors) = (Encoder::new(Codec::Uncompressed.into()), 0);
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let schema = FileSchema::new(random::schema(random)).unwrap();
        let file =
            files::written_by_arrow(&random::batch(random, schema.arrow(), 60), random::properties(random));
        for _ in 0..60 {
            let mut damaged = file.to_vec();
            damaged[random.usize(..file.len())] = random.u8(..);
            errors += usize::from(splice_all(&schema, &damaged.into(), &encoder).is_err());
        }
        assert!(splice_all(&schema, &file.slice(..file.len() - 1), &encoder).is_err());
    }
    assert!(errors > 200, "only {errors} changes were noticed");
}

#[test]
fn a_page_that_would_be_copied_is_checked_and_its_file_named() {
    let values = arrow::array::Int64Array::from_iter_values(0..20_000);
    let batch = arrow::array::RecordBatch::try_from_iter([("id", Arc::new(values) as _)]).unwrap();
    let (schema, encoder) =
        (Arc::new(FileSchema::new(batch.schema()).unwrap()), Encoder::new(Codec::Uncompressed.into()));
    let mut file = files::written_by_kernels(&schema, &batch, &encoder).to_vec();
    file[5000] ^= 1;
    let error = splice_all(&schema, &file.into(), &encoder).unwrap_err();
    assert_eq!(error.to_string(), "column id of test.parquet is damaged: a page does not match its checksum");
}
