//! What a user can say about an input that its bytes do not.

use std::path::PathBuf;
use std::str::FromStr;

use crate::error::{Error, Result};

/// How to read an input. By default, everything is found from the input itself.
#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    /// By default, by each file's extension or else its content.
    pub format: Option<Format>,
    /// An Avro schema, the path of a file that holds one, or a list such as `id long, price decimal(9,2)`.
    pub schema: Option<String>,
    /// What to do with columns that the table lacks.
    pub new_columns: Option<NewColumns>,
    /// What separates the fields of CSV.
    pub delimiter: Option<u8>,
    /// The line of a CSV file that names its columns, counted from 1. With 0, none does.
    pub header_line: Option<u64>,
    /// The CSV fields that stand for null, besides the empty one.
    pub nulls: Vec<String>,
    /// How to read `01/02/2024`.
    pub date_order: Option<DateOrder>,
    /// How to read `1.234` and `1,234`.
    pub decimal_mark: Option<DecimalMark>,
    /// The encoding of text without a byte order mark, by its WHATWG label. By default, UTF-8.
    pub encoding: Option<String>,
    /// Where bad records go under `write.ignore.failed`. By default, a new file in the working folder.
    pub rejects: Option<PathBuf>,
}

/// A kind of input file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    /// An Avro object container.
    Avro,
    /// JSON objects, one after another or in an array.
    Json,
    /// Separated values.
    Csv,
}

/// What to do with input columns that the table lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewColumns {
    /// Add them, even those that look like a misspelling.
    Add,
    /// Write the rows without them.
    Ignore,
    /// Fail.
    Refuse,
}

/// Which comes first in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// `31/01/2024`.
    DayFirst,
    /// `01/31/2024`.
    MonthFirst,
}

/// What stands before the fraction of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`.
    Point,
    /// `1.234,5`.
    Comma,
}

macro_rules! spelled {
    ($type:ty, $choices:literal, { $($words:pat => $variant:ident,)* }) => {
        impl FromStr for $type {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word.to_ascii_lowercase().as_str() {
                    $($words => Ok(Self::$variant),)*
                    _ => Err(Error::usage(format!("{word:?} is not one of {}", $choices))),
                }
            }
        }
    };
}

spelled!(Format, "parquet, arrow, avro, jsonl, json and csv", {
    "parquet" | "parq" | "pq" => Parquet,
    "arrow" | "arrows" | "ipc" | "feather" => Arrow,
    "avro" => Avro,
    "json" | "jsonl" | "ndjson" => Json,
    "csv" | "tsv" => Csv,
});
spelled!(NewColumns, "add, ignore and refuse", { "add" => Add, "ignore" => Ignore, "refuse" => Refuse, });
spelled!(DateOrder, "dmy and mdy", { "dmy" => DayFirst, "mdy" => MonthFirst, });
spelled!(DecimalMark, "point and comma", { "point" | "." => Point, "comma" | "," => Comma, });
