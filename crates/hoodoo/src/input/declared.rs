//! `--schema`: an Avro schema, or a list of columns.

use std::path::Path;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};

use super::names::column_name;
use super::shape::{list_of, map_of, map_value, timestamp, too_deep};
use crate::error::{Context, Error, Result};
use crate::schema::{MAX_DEPTH, TableSchema};

const TYPES: &str = "boolean, int, long, float, double, decimal(P,S), string, bytes, date, timestamp, \
    timestamp_ntz, array<T>, map<string,T> and struct<NAME T, ...>";

pub(super) enum Declared {
    /// The whole schema.
    Avro(TableSchema),
    /// Some or all of the columns.
    List(Fields),
}

impl Declared {
    pub(super) fn parse(argument: &str) -> Result<Self> {
        let is_path = Path::new(argument).is_file() || !argument.contains([' ', ':', '{']);
        let read = || std::fs::read_to_string(argument).context(|| format!("cannot read {argument}"));
        let parsed = (if is_path { read() } else { Ok(argument.to_owned()) }).and_then(|text| {
            match text.trim_start_matches('\u{FEFF}').trim() {
                json if json.starts_with('{') => TableSchema::from_avro(json).map(Self::Avro),
                list => Parser(list).whole_list().map(Self::List),
            }
        });
        parsed.map_err(|error| Error::usage(format!("--schema: {error}")))
    }
}

/// A type as a column list spells it.
pub(super) fn type_text(data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => "boolean".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "long".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Utf8 => "string".into(),
        DataType::Binary => "bytes".into(),
        DataType::Date32 => "date".into(),
        DataType::Time32(_) | DataType::Time64(_) => "time".into(),
        DataType::Timestamp(_, Some(_)) => "timestamp".into(),
        DataType::Timestamp(_, None) => "timestamp_ntz".into(),
        DataType::FixedSizeBinary(size) => format!("fixed({size})"),
        DataType::Decimal128(digits, scale) | DataType::Decimal256(digits, scale) => {
            format!("decimal({digits},{scale})")
        }
        DataType::List(item) => format!("array<{}>", type_text(item.data_type())),
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|field| format!("{} {}", field.name(), type_text(field.data_type())));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        other => match map_value(other) {
            Some(value) => format!("map<string,{}>", type_text(value.data_type())),
            None => other.to_string(),
        },
    }
}

/// What is left to read of a column list.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn whole_list(mut self) -> Result<Fields> {
        let fields = self.fields(0)?;
        if self.0.trim().is_empty() { Ok(fields) } else { Err(self.expected("a comma")) }
    }

    fn fields(&mut self, depth: usize) -> Result<Fields> {
        let mut fields: Vec<Field> = Vec::new();
        loop {
            let name = column_name(self.name()?);
            if fields.iter().any(|field| field.name().eq_ignore_ascii_case(&name)) {
                return Err(Error::usage(format!("column {name} is listed twice")));
            }
            self.take(":");
            let data_type = self.data_type(depth)?;
            let is_required = self.take("not") && self.expect("null").map(|()| true)?;
            fields.push(Field::new(name, data_type, !is_required));
            if !self.take(",") {
                return Ok(fields.into());
            }
        }
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(match self.word("a type")?.to_ascii_lowercase().as_str() {
            "boolean" | "bool" => DataType::Boolean,
            "int" | "integer" | "int32" | "smallint" | "tinyint" => DataType::Int32,
            "long" | "bigint" | "int64" => DataType::Int64,
            "float" | "float32" => DataType::Float32,
            "double" | "float64" => DataType::Float64,
            "string" | "text" | "varchar" => DataType::Utf8,
            "bytes" | "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "timestamp" => timestamp(true),
            "timestamp_ntz" => timestamp(false),
            "decimal" | "numeric" => self.decimal()?,
            "array" | "list" => list_of(self.bracketed(|parser| parser.data_type(depth + 1))?),
            "struct" => DataType::Struct(self.bracketed(|parser| parser.fields(depth + 1))?),
            "map" => self.bracketed(|parser| {
                parser.expect("string").and_then(|()| parser.expect(","))?;
                Ok(map_of(Field::new("value", parser.data_type(depth + 1)?, true)))
            })?,
            other => return Err(Error::usage(format!("{other:?} is not one of the types {TYPES}"))),
        })
    }

    fn decimal(&mut self) -> Result<DataType> {
        self.expect("(")?;
        let digits = self.word("a precision")?;
        let scale = if self.take(",") { self.word("a scale")? } else { "0" };
        self.expect(")")?;
        match (digits.parse(), scale.parse::<u8>()) {
            (Ok(digits @ 1..=DECIMAL128_MAX_PRECISION), Ok(scale)) if scale <= digits => {
                Ok(DataType::Decimal128(digits, scale as i8))
            }
            _ => Err(Error::usage("a decimal has 1 to 38 digits, and at most as many after its point")),
        }
    }

    fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("<")?;
        let found = inside(self)?;
        self.expect(">").map(|()| found)
    }

    fn name(&mut self) -> Result<&'a str> {
        let Some(quote) = ["`", "\""].into_iter().find(|quote| self.take(quote)) else {
            return self.word("a column's name");
        };
        let (name, rest) = self.0.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
        self.0 = rest;
        Ok(name)
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        let text = self.0.trim_start();
        let end = text.find(|it: char| it.is_whitespace() || ":,<>()".contains(it)).unwrap_or(text.len());
        if end == 0 {
            return Err(self.expected(what));
        }
        self.0 = &text[end..];
        Ok(&text[..end])
    }

    fn take(&mut self, token: &str) -> bool {
        let split = self.0.trim_start().split_at_checked(token.len());
        split.filter(|(start, _)| start.eq_ignore_ascii_case(token)).map(|(_, rest)| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("{token:?}"))) }
    }

    fn expected(&self, what: &str) -> Error {
        match self.0.trim() {
            "" => Error::usage(format!("expected {what} at its end, as in \"id long, price decimal(9,2)\"")),
            rest => Error::usage(format!("expected {what} before {rest:?}")),
        }
    }
}
