//! SQL conditions on rows, and what statistics can tell about them.

mod keys;
mod literal;
mod ranges;
mod sql;
mod term;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{ilike, is_null, like, nullif};
use arrow::datatypes::{DataType, Fields};

pub(crate) use self::keys::{Extent, Key, Keys};
use self::literal::Literal;
pub(crate) use self::ranges::Ranges;
pub(crate) use self::sql::parser;
use self::term::Term;
use crate::error::{Context, Error, Result};
use crate::options::nearest;
use crate::schema::{COMMIT_TIME, field_path, names};

/// A column, or a field inside structs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    /// The position at each level.
    pub(crate) path: Vec<usize>,
    /// The names as the schema spells them, joined by dots.
    pub(crate) name: String,
    pub(crate) data_type: DataType,
}

impl Column {
    /// The column with a dotted `name`, in any case.
    pub(crate) fn find(fields: &Fields, name: &str) -> Result<Self> {
        let levels = field_path(fields, name).unwrap_or_default();
        let Some((_, leaf)) = levels.last() else {
            let nearest = nearest(name, names(fields).into_iter(), name.len() / 2);
            let hint = nearest.map(|column| format!(" (the nearest is {column})")).unwrap_or_default();
            return Err(Error::usage(format!("the table has no column {name:?}{hint}")));
        };
        Ok(Self {
            path: levels.iter().map(|(at, _)| *at).collect(),
            name: levels.iter().map(|(_, field)| field.name().as_str()).collect::<Vec<_>>().join("."),
            data_type: leaf.data_type().clone(),
        })
    }

    /// Its values, from those of its top-level column.
    pub(crate) fn values(&self, top: &ArrayRef) -> Result<ArrayRef> {
        let inner =
            |outer: ArrayRef, &at: &usize| Ok(nullif(outer.as_struct().column(at), &is_null(&outer)?)?);
        self.path[1..].iter().try_fold(Arc::clone(top), inner)
    }

    /// The key of the value that `text` spells, if it spells one.
    pub(crate) fn key_of(&self, text: &str) -> Option<Key> {
        let (start, end) = Literal::Text(text.to_owned()).place(&self.data_type)?;
        (start < end).then_some(start)
    }
}

/// Whether a condition is true. Negations are pushed down to the leaves, so unknown is simply not true.
#[derive(Clone, Debug)]
enum Test {
    /// With nothing in it, this is true.
    All(Vec<Test>),
    /// With nothing in it, this is false.
    Any(Vec<Test>),
    /// True also where the inner condition is unknown.
    Fails(Box<Test>),
    IsNull(Term, bool),
    Within(Term, Ranges),
    /// Both terms have one type, and compare in one of these ways.
    Compare(Term, Vec<Ordering>, Term),
    Like {
        term: Term,
        pattern: String,
        ignores_case: bool,
        wanted: bool,
    },
}

/// A condition, bound to a table's columns.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    columns: Vec<Column>,
    test: Test,
}

impl Filter {
    /// The filter that every row passes.
    pub(crate) fn none() -> Self {
        Self { columns: Vec::new(), test: Test::All(Vec::new()) }
    }

    /// Parses what would follow `WHERE`.
    pub(crate) fn parse(sql: &str, fields: &Fields) -> Result<Self> {
        sql::parse(sql, fields).map_err(Error::usage).context(|| "cannot use the filter")
    }

    /// Also asks that `column` lie in `ranges`.
    pub(crate) fn and_within(mut self, column: Column, ranges: Ranges) -> Self {
        let within = Test::Within(Term::Column(place_of(&mut self.columns, column)), ranges);
        Self { test: Test::All(vec![within, self.test]), ..self }
    }

    /// Whether it looks at no column and passes every row.
    pub(crate) fn is_none(&self) -> bool {
        matches!(&self.test, Test::All(tests) if tests.is_empty())
    }

    /// The columns that it looks at.
    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Which of `rows` rows pass, given the values of each of [`Self::columns`].
    pub(crate) fn matches(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        self.test.matches(columns, rows).context(|| "cannot apply the filter")
    }

    /// False only if no row can pass whose columns have these extents, one for each of [`Self::columns`].
    pub(crate) fn may_match(&self, extents: &[impl std::borrow::Borrow<Extent>]) -> bool {
        self.test.may_match(&|column| extents[column].borrow())
    }

    /// False only if no row can pass that was written by the instant `newest` or an earlier one.
    pub(crate) fn may_match_written_by(&self, newest: &str) -> bool {
        let times = Extent { bounds: Some((Key::text(""), Key::text(newest))), ..Extent::UNKNOWN };
        let unknown = Extent::UNKNOWN;
        self.test
            .may_match(&|column| if self.columns[column].path == [COMMIT_TIME] { &times } else { &unknown })
    }

    /// The only values that the column with this dotted name can have in a row that passes.
    pub(crate) fn points(&self, name: &str) -> Option<Vec<Key>> {
        self.test.points(self.columns.iter().position(|column| column.name == name)?)
    }
}

fn place_of(columns: &mut Vec<Column>, column: Column) -> usize {
    columns.iter().position(|known| *known == column).unwrap_or_else(|| {
        columns.push(column);
        columns.len() - 1
    })
}

impl Test {
    fn matches(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let valid = |values: &dyn Array| {
            values.logical_nulls().map_or_else(|| BooleanBuffer::new_set(rows), |nulls| nulls.into_inner())
        };
        Ok(match self {
            Self::All(tests) => tests.iter().try_fold(BooleanBuffer::new_set(rows), |all, test| {
                test.matches(columns, rows).map(|one| &all & &one)
            })?,
            Self::Any(tests) => tests.iter().try_fold(BooleanBuffer::new_unset(rows), |any, test| {
                test.matches(columns, rows).map(|one| &any | &one)
            })?,
            Self::Fails(test) => !&test.matches(columns, rows)?,
            Self::IsNull(term, true) => !&valid(&term.values(columns, rows)?),
            Self::IsNull(term, false) => valid(&term.values(columns, rows)?),
            Self::Within(term, ranges) => {
                let values = term.values(columns, rows)?;
                &ranges.members(&Keys::of(&values)?) & &valid(&values)
            }
            Self::Compare(left, orders, right) => {
                let (left, right) = (left.values(columns, rows)?, right.values(columns, rows)?);
                let (keys, others) = (Keys::of(&left)?, Keys::of(&right)?);
                let holds = BooleanBuffer::collect_bool(rows, |row| {
                    orders.contains(&keys.compare(row, &others, row))
                });
                &holds & &(&valid(&left) & &valid(&right))
            }
            Self::Like { term, pattern, ignores_case, wanted } => {
                let (values, pattern) = (term.values(columns, rows)?, StringArray::new_scalar(pattern));
                let alike = if *ignores_case { ilike(&values, &pattern)? } else { like(&values, &pattern)? };
                &(if *wanted { alike.values().clone() } else { !alike.values() }) & &valid(&values)
            }
        })
    }

    fn may_match<'a>(&self, extent: &dyn Fn(usize) -> &'a Extent) -> bool {
        match self {
            Self::All(tests) => tests.iter().all(|test| test.may_match(extent)),
            Self::Any(tests) => tests.iter().any(|test| test.may_match(extent)),
            Self::IsNull(Term::Column(column), true) => extent(*column).may_have_nulls,
            Self::IsNull(Term::Column(column), false) | Self::Like { term: Term::Column(column), .. } => {
                extent(*column).may_have_values
            }
            Self::Within(Term::Column(column), ranges) => {
                let Extent { bounds, may_have_values, .. } = extent(*column);
                *may_have_values
                    && bounds.as_ref().is_none_or(|(least, greatest)| ranges.meets(least, greatest))
            }
            _ => true,
        }
    }

    fn points(&self, column: usize) -> Option<Vec<Key>> {
        match self {
            Self::All(tests) => tests.iter().filter_map(|test| test.points(column)).min_by_key(Vec::len),
            Self::Any(tests) => {
                Some(tests.iter().map(|test| test.points(column)).collect::<Option<Vec<_>>>()?.concat())
            }
            Self::Within(Term::Column(at), ranges) if *at == column => ranges.points(),
            _ => None,
        }
    }
}
