//! The flags that say how to read input.

use std::path::PathBuf;

use hoodoo::input::{DateOrder, DecimalMark, Format, InputSettings, NewColumns};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the input")]
pub struct InputArgs {
    /// parquet, arrow, avro, jsonl, json or csv [default: by each file's extension, else its content]
    #[arg(long, value_name = "F")]
    format: Option<Format>,
    /// An Avro schema file, or the types of some or all columns, as in "id long, price decimal(9,2)"
    #[arg(long, value_name = "FILE|LIST")]
    schema: Option<String>,
    /// add, ignore or refuse the columns that the table lacks [default: add, but not what looks like a typo]
    #[arg(long, value_name = "WHAT")]
    new_columns: Option<NewColumns>,
    /// The character between CSV fields, or `tab` [default: comma, semicolon, tab or bar, as found]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The line that names the CSV columns, or 0 if none does [default: found]
    #[arg(long, value_name = "N")]
    header_line: Option<u64>,
    /// A CSV field that stands for null, besides the empty one; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// dmy or mdy, for dates such as 01/02/2024 [default: as the file's other dates show]
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// point or comma, for numbers such as 1.234 [default: as the file's other numbers show]
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<DecimalMark>,
    /// The encoding of CSV and JSON, as in windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Append bad records here under write.ignore.failed [default: ./hoodoo-rejects-XXXXXX.jsonl]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
}

impl InputArgs {
    pub fn settings(&self) -> InputSettings {
        InputSettings {
            format: self.format,
            schema: self.schema.clone(),
            new_columns: self.new_columns,
            delimiter: self.delimiter,
            header_line: self.header_line,
            nulls: self.nulls.clone(),
            date_order: self.date_order,
            decimal_mark: self.decimal_mark,
            encoding: self.encoding.clone(),
            rejects: self.rejects.clone(),
        }
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character other than a quote, or `tab`"),
    }
}
