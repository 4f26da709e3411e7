//! A split: what one commit, or the snapshot, has to deliver from one file group.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use twox_hash::XxHash64;

use super::difference::Difference;
use super::position::SplitName;
use crate::error::Result;
use crate::schema::COMMIT_TIME;
use crate::slice::{Chosen, SliceReader};
use crate::view::FileSlice;

/// What became of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Insert,
    Update,
    Delete,
}

impl Change {
    fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

/// A slice, with the reader that counts the right log blocks of it.
#[derive(Clone)]
pub(super) struct Source {
    pub reader: SliceReader,
    pub slice: FileSlice,
}

pub(super) struct Split {
    pub name: SplitName,
    /// See [`super::position::Reading::files`].
    pub files: u64,
    pub is_recovered: bool,
    pub work: Work,
}

impl Split {
    /// As text, since JSON's numbers do not hold 64 bits everywhere.
    pub fn files_text(&self) -> String {
        format!("{:016x}", self.files)
    }
}

pub(super) enum Work {
    /// Every row, as an insert.
    Whole(Source),
    /// Every row, as deleted by the commit.
    Removed(Source, String),
    /// The rows that the commit wrote. What they did is known, or is not asked for.
    Written(Source, String, Change),
    /// The same, each as an insert or an update.
    Upserted(Arc<Difference>),
    /// The rows that it deleted.
    Deleted(Arc<Difference>),
}

/// Stands for `names` and `rest`, the same in every release.
pub(super) fn digest<'a>(names: impl IntoIterator<Item = &'a str>, rest: u64) -> u64 {
    names.into_iter().fold(rest, |digest, name| XxHash64::oneshot(digest, name.as_bytes()))
}

/// The rows of a split as they are stored, and what became of them.
pub(super) struct SplitRows {
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send>,
    pub labels: Labels,
}

pub(super) enum Labels {
    All(Change),
    /// Whether each row of the split is an update.
    Updates(BooleanBuffer),
}

impl Labels {
    /// The names of the changes of `count` rows, from the split's row `first` on.
    pub fn column(&self, first: usize, count: usize) -> ArrayRef {
        Arc::new(match self {
            Self::All(change) => StringArray::new_repeated(change.name(), count),
            Self::Updates(marks) => StringArray::from_iter_values((first..first + count).map(|row| {
                if row < marks.len() && marks.value(row) { Change::Update } else { Change::Insert }.name()
            })),
        })
    }
}

impl Work {
    /// The `columns` of the file schema, from the split's row `first` on.
    pub fn read(&self, columns: &[usize], first: usize, memory_bytes: u64) -> Result<SplitRows> {
        let chosen = |Source { reader, slice }: &Source, rows: Chosen| {
            reader.read_chosen(slice, columns, rows.skip(first), memory_bytes)
        };
        let (batches, labels) = match self {
            Self::Whole(source) => (chosen(source, Chosen::all())?, Labels::All(Change::Insert)),
            Self::Removed(source, commit) => {
                return Ok(deleted(chosen(source, Chosen::all())?, columns, commit));
            }
            Self::Written(source, commit, change) => {
                let (reader, slice) = source.reader.deciding(&source.slice, commit, memory_bytes)?;
                (reader.written_by(&slice, commit, columns, first, memory_bytes)?, Labels::All(*change))
            }
            Self::Upserted(difference) => {
                let (Source { reader, slice }, marks) = (&difference.after, difference.marks(memory_bytes)?);
                let batches = reader.written_by(slice, &difference.commit, columns, first, memory_bytes)?;
                (batches, Labels::Updates(marks.updates))
            }
            Self::Deleted(difference) => {
                let rows = match difference.marks(memory_bytes)?.deletes {
                    marks if marks.count_set_bits() <= first => Box::new(std::iter::empty()) as _,
                    marks => chosen(&difference.before, Chosen::marked(marks))?,
                };
                return Ok(deleted(rows, columns, &difference.commit));
            }
        };
        Ok(SplitRows { batches, labels })
    }
}

/// A deleted row keeps its last values, but bears the time of the commit that deleted it.
fn deleted(
    rows: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    columns: &[usize],
    commit: &str,
) -> SplitRows {
    let (times, commit) = (columns.iter().position(|&column| column == COMMIT_TIME), commit.to_owned());
    let stamped = rows.map(move |rows| {
        let Some(times) = times else { return rows };
        let rows = rows?;
        let mut columns = rows.columns().to_vec();
        columns[times] = Arc::new(StringArray::new_repeated(&commit, rows.num_rows()));
        Ok(RecordBatch::try_new(rows.schema(), columns)?)
    });
    SplitRows { batches: Box::new(stamped), labels: Labels::All(Change::Delete) }
}
