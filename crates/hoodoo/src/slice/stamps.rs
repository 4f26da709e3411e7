//! The merge rules for callers that place rows and do not merge them.

use std::sync::Arc;

use arrow::array::{Array, BinaryArray, BooleanArray, RecordBatch};

use super::labeller::{Labeller, Merging, Source};
use super::rules::{Fill, Kind, Stamp};
use super::versions::{Labels, Versions};
use super::{Intent, SliceReader};
use crate::error::Result;
use crate::view::FileSlice;

/// What the merge rules go by, for each row of a batch.
#[derive(Clone, Debug)]
pub(crate) struct Stamps {
    pub keys: BinaryArray,
    /// Bytes that compare as the ordering values do.
    pub orderings: BinaryArray,
    pub deletes: BooleanArray,
}

impl Stamps {
    fn of(versions: &Versions) -> Self {
        let Labels { identities: keys, orderings, kinds, .. } = &versions.labels;
        let deletes = BooleanArray::from_unary(kinds, |kind| kind != Kind::Upsert as u8);
        Self { keys: keys.clone(), orderings: orderings.clone(), deletes }
    }

    pub fn ordering(&self, row: usize) -> Option<&[u8]> {
        self.orderings.is_valid(row).then(|| self.orderings.value(row))
    }

    fn get(&self, row: usize) -> Stamp<'_> {
        let kind = if self.deletes.value(row) { Kind::FlaggedDelete } else { Kind::Upsert };
        Stamp { kind, ordering: self.ordering(row) }
    }
}

/// A table's merge rules.
pub(crate) struct Referee(Arc<Merging>);

impl Referee {
    /// Stamps incoming `rows`, which have the columns of the file schema.
    pub fn stamp(&self, rows: &RecordBatch, intent: Intent) -> Result<Stamps> {
        Ok(Stamps::of(&Labeller::incoming(&self.0, rows, intent)?))
    }

    /// Whether the incoming row `new` replaces the earlier incoming row `old`.
    pub fn beats_earlier(&self, incoming: &Stamps, old: usize, new: usize) -> bool {
        self.0.rules.beats_logged(incoming.get(old), incoming.get(new))
    }

    /// Whether the incoming row `new` replaces a stored row that has `ordering`.
    pub fn beats_stored(&self, ordering: Option<&[u8]>, incoming: &Stamps, new: usize) -> bool {
        self.0.rules.beats_base(Stamp { kind: Kind::Upsert, ordering }, incoming.get(new))
    }

    /// Whether a stored row can beat an incoming one.
    pub fn orders_stored(&self) -> bool {
        self.0.rules.orders_base && !self.0.ordering_columns().is_empty()
    }

    /// Whether a row that wins takes some values from the one that it replaces.
    pub fn fills_gaps(&self) -> bool {
        self.0.rules.fill != Fill::Nothing
    }
}

impl SliceReader {
    /// `Unsupported` if the table's rows are merged by Java code.
    pub(crate) fn referee(&self) -> Result<Referee> {
        self.merging.clone().map(Referee)
    }

    /// The stamps of the rows that `slice` has once its logs are merged.
    pub(crate) fn stamps(
        &self,
        slice: &FileSlice,
        memory_bytes: u64,
    ) -> Result<impl Iterator<Item = Result<Stamps>> + use<>> {
        let mut labeller = Labeller::without_values(&self.merging.clone()?, Source::Base);
        Ok(self.read(slice, &labeller.columns, memory_bytes)?.map(move |rows| {
            let rows = rows?;
            Ok(Stamps::of(&labeller.values(rows.columns().to_vec(), rows.num_rows(), Source::Base)?))
        }))
    }
}
