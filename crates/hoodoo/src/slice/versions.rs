//! Versions of records, from logs or a base file, in the one form that merging works on.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt8Array, UInt64Array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};

use super::budget::row_weights;
use super::rules::{Kind, Stamp};
use crate::error::Result;

/// The columns before `position`, which only the merge itself needs.
pub(super) const STAMP_COLUMNS: usize = 4;
/// The columns before the table's.
pub(super) const OWN_COLUMNS: usize = STAMP_COLUMNS + 1;

/// Base rows stand before this position, and all other versions from it on.
pub(super) const FIRST_LOG_POSITION: u64 = 1 << 63;

/// What is known of some rows besides their values.
pub(super) struct Labels {
    /// Equal for the versions of one record.
    pub(super) identities: BinaryArray,
    pub(super) orderings: BinaryArray,
    /// Each row's [`Kind`].
    pub(super) kinds: UInt8Array,
    /// A bit for each column that the row would take from a version it beats. Null for none.
    pub(super) gaps: BinaryArray,
    /// Where the row stands in the slice: base rows first, then log records.
    pub(super) positions: UInt64Array,
}

/// A batch of labelled rows. It is a plain record batch too, so it can be spilled.
pub(super) struct Versions {
    pub(super) batch: RecordBatch,
    pub(super) labels: Labels,
    pub(super) weights: Vec<usize>,
}

impl Versions {
    /// The schema of versions with the values of `fields`, which a delete leaves null.
    pub(super) fn schema(fields: &Fields) -> SchemaRef {
        let own = [
            Field::new("identity", DataType::Binary, false),
            Field::new("ordering", DataType::Binary, true),
            Field::new("kind", DataType::UInt8, false),
            Field::new("gaps", DataType::Binary, true),
            Field::new("position", DataType::UInt64, false),
        ];
        let values = fields.iter().map(|field| field.as_ref().clone().with_nullable(true));
        Arc::new(Schema::new(own.into_iter().chain(values).collect::<Fields>()))
    }

    pub(super) fn new(schema: &SchemaRef, labels: Labels, values: Vec<ArrayRef>) -> Result<Self> {
        let Labels { identities, orderings, kinds, gaps, positions } = labels;
        let own: [ArrayRef; OWN_COLUMNS] =
            [Arc::new(identities), Arc::new(orderings), Arc::new(kinds), Arc::new(gaps), Arc::new(positions)];
        Ok(Self::from_batch(RecordBatch::try_new(
            Arc::clone(schema),
            own.into_iter().chain(values).collect(),
        )?))
    }

    /// Takes back the `batch` of other versions.
    pub(super) fn from_batch(batch: RecordBatch) -> Self {
        let labels = Labels {
            identities: batch.column(0).as_binary().clone(),
            orderings: batch.column(1).as_binary().clone(),
            kinds: batch.column(2).as_primitive().clone(),
            gaps: batch.column(3).as_binary().clone(),
            positions: batch.column(STAMP_COLUMNS).as_primitive().clone(),
        };
        Self { labels, weights: row_weights(batch.columns(), batch.num_rows()), batch }
    }

    pub(super) fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// The memory held, with what each array costs however short it is.
    pub(super) fn bytes(&self) -> usize {
        self.weights.iter().sum::<usize>() + size_of_val(&self.weights[..]) + 512 * self.batch.num_columns()
    }

    pub(super) fn identity(&self, row: usize) -> &[u8] {
        self.labels.identities.value(row)
    }

    pub(super) fn stamp(&self, row: usize) -> Stamp<'_> {
        let kind = match self.labels.kinds.value(row) {
            kind if kind == Kind::Upsert as u8 => Kind::Upsert,
            kind if kind == Kind::FlaggedDelete as u8 => Kind::FlaggedDelete,
            _ => Kind::KeyDelete,
        };
        let orderings = &self.labels.orderings;
        Stamp { kind, ordering: orderings.is_valid(row).then(|| orderings.value(row)) }
    }

    pub(super) fn has_gaps(&self, row: usize) -> bool {
        self.labels.gaps.is_valid(row)
    }

    pub(super) fn is_gap(&self, row: usize, column: usize) -> bool {
        self.has_gaps(row) && self.labels.gaps.value(row)[column / 8] & (1 << (column % 8)) != 0
    }
}

/// The [`Labels::gaps`] of `rows` rows.
pub(super) fn gap_masks(rows: usize, columns: usize, is_gap: impl Fn(usize, usize) -> bool) -> BinaryArray {
    let mask = |row| {
        let mut gaps = (0..columns).filter(|&column| is_gap(row, column)).peekable();
        let mut mask = gaps.peek().map(|_| vec![0u8; columns.div_ceil(8)])?;
        gaps.for_each(|column| mask[column / 8] |= 1 << (column % 8));
        Some(mask)
    };
    (0..rows).map(mask).collect()
}
