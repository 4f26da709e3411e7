//! The order that a user asks for.

use std::fmt;

use hoodoo_pages::Leaf;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Each column of a curve gets at least eight of a key's 128 bits.
const MOST_CURVE_COLUMNS: usize = 16;

/// How several sort columns make one order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// By the first column, then the second, and so on.
    #[default]
    Linear,
    /// Along a Z-order curve, which gives each column the same weight.
    ZOrder,
    /// Along a Hilbert curve, which does too and never jumps.
    Hilbert,
}

/// One column to sort by. Nulls come first in either direction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortColumn {
    /// A column, or a dotted path into structs.
    pub name: String,
    /// Whether the largest value comes first.
    pub descending: bool,
}

/// An order of rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// How the columns combine.
    pub layout: Layout,
    /// At least one column.
    pub columns: Vec<SortColumn>,
}

impl Order {
    /// Parses columns such as `day,price:desc`.
    pub fn parse(columns: &str, layout: Layout) -> Result<Self> {
        let parse = |column: &str| {
            let (name, direction) = column.rsplit_once(':').unwrap_or((column, "asc"));
            let descending = match direction.trim().to_ascii_lowercase().as_str() {
                "asc" => false,
                "desc" => true,
                _ => {
                    return Err(Error::usage(format!("cannot sort by {column}: a direction is asc or desc")));
                }
            };
            match name.trim() {
                "" => Err(Error::usage(format!("the sort columns \"{columns}\" lack a name"))),
                name => Ok(SortColumn { name: name.to_owned(), descending }),
            }
        };
        Ok(Self { layout, columns: columns.split(',').map(parse).collect::<Result<_>>()? })
    }

    /// The position of each sort column among `leaves`.
    pub(crate) fn positions(&self, leaves: &[Leaf]) -> Result<Vec<usize>> {
        if self.columns.is_empty() || self.layout != Layout::Linear && self.columns.len() > MOST_CURVE_COLUMNS
        {
            return Err(Error::usage(format!(
                "an order needs a column, and a curve takes at most {MOST_CURVE_COLUMNS}"
            )));
        }
        let names: Vec<_> = leaves.iter().map(Leaf::name).collect();
        self.columns.iter().map(|column| position_of(&column.name, &names, leaves)).collect()
    }
}

fn position_of(name: &str, names: &[String], leaves: &[Leaf]) -> Result<usize> {
    let lowercase = name.to_lowercase();
    let exact = names.iter().position(|known| known == name);
    let found = exact.or_else(|| names.iter().position(|known| known.to_lowercase() == lowercase));
    let cause = match found {
        Some(position) if leaves[position].max_repetition == 0 => return Ok(position),
        Some(_) => "it lies inside a list or a map".to_owned(),
        None if names.iter().any(|known| known.to_lowercase().starts_with(&format!("{lowercase}."))) => {
            "it is a struct, a list or a map; a struct's field can be named as STRUCT.FIELD".to_owned()
        }
        None => {
            let likeness = |known: &&String| strsim::jaro_winkler(&known.to_lowercase(), &lowercase);
            let nearest = names
                .iter()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                .filter(|known| likeness(known) > 0.8);
            let hint = nearest.map(|known| format!("; did you mean {known}?")).unwrap_or_default();
            format!("the table's files carry no such column{hint}")
        }
    };
    Err(Error::usage(format!("cannot sort by {name}: {cause}")))
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linear => "linear",
            Self::ZOrder => "zorder",
            Self::Hilbert => "hilbert",
        })
    }
}

impl fmt::Display for SortColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, if self.descending { ":desc" } else { "" })
    }
}

/// The columns as [`Order::parse`] takes them.
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.columns.iter().map(SortColumn::to_string).collect::<Vec<_>>().join(","))
    }
}
