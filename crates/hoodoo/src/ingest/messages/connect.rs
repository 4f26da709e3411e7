//! The types of Kafka Connect and Debezium, which in JSON spell dates as counts and decimals in base64.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate};

use crate::input::Fault;
use crate::input::json_scan::{Kind, Node};
use crate::schema::unscaled;

/// Far beyond what a decimal of 76 digits needs, and small enough to spell out.
const MOST_SCALE: i32 = 1000;

/// A column of the source table, as an event's schema has it.
pub(super) struct Column {
    pub name: String,
    spelling: Spelling,
    data_type: Option<DataType>,
}

#[derive(Clone, Copy)]
enum Spelling {
    Plain,
    Bytes,
    Days,
    /// A count since 1970, with so many to the second.
    Ticks(i64),
    Decimal(i32),
    /// An object with a scale and a value.
    ScaledDecimal,
}

impl Column {
    /// The columns under `after` in the schema of an event.
    pub fn all_of(schema: Node<'_>) -> Vec<Self> {
        let after = fields(schema).find(|field| text(*field, "field") == "after");
        after.into_iter().flat_map(fields).map(Self::of).collect()
    }

    fn of(field: Node<'_>) -> Self {
        let parameter =
            |name| field.get("parameters").and_then(|all| all.get(name)?.text().parse::<i32>().ok());
        let local = Some(DataType::Timestamp(TimeUnit::Microsecond, None));
        let class = text(field, "name");
        let class =
            class.strip_prefix("org.apache.kafka.connect.data.").or(class.strip_prefix("io.debezium."));
        let (spelling, data_type) = match (class.unwrap_or_default(), text(field, "type")) {
            ("Date" | "time.Date", _) => (Spelling::Days, Some(DataType::Date32)),
            ("Timestamp" | "time.Timestamp", _) => (Spelling::Ticks(1_000), local),
            ("time.MicroTimestamp", _) => (Spelling::Ticks(1_000_000), local),
            // Hudi has no type that keeps nanoseconds.
            ("time.NanoTimestamp", _) => (Spelling::Ticks(1_000_000_000), Some(DataType::Utf8)),
            ("time.ZonedTimestamp", _) => {
                (Spelling::Plain, Some(DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))))
            }
            ("Decimal", _) => {
                let (most, scale) = (i32::from(DECIMAL128_MAX_PRECISION), parameter("scale").unwrap_or(0));
                let digits = parameter("connect.decimal.precision").unwrap_or(most);
                let fits = (1..=most).contains(&digits) && (0..=digits).contains(&scale);
                let data_type =
                    if fits { DataType::Decimal128(digits as u8, scale as i8) } else { DataType::Utf8 };
                (Spelling::Decimal(scale), Some(data_type))
            }
            ("data.VariableScaleDecimal", _) => (Spelling::ScaledDecimal, Some(DataType::Utf8)),
            (_, "bytes") => (Spelling::Bytes, Some(DataType::Binary)),
            // The widest of their kind, so that a column which the database widens still fits.
            (_, "int8" | "int16" | "int32" | "int64") => (Spelling::Plain, Some(DataType::Int64)),
            (_, "float" | "double") => (Spelling::Plain, Some(DataType::Float64)),
            (_, "boolean") => (Spelling::Plain, Some(DataType::Boolean)),
            (_, "string") => (Spelling::Plain, Some(DataType::Utf8)),
            _ => (Spelling::Plain, None),
        };
        Self { name: text(field, "field").to_owned(), spelling, data_type }
    }

    /// The column in a table, unless its type is left to its values.
    pub fn field(&self) -> Option<Field> {
        Some(Field::new(&self.name, self.data_type.clone()?, true))
    }

    /// `value` in JSON as any other input has it, if that differs.
    pub fn plain(&self, value: Node<'_>) -> Result<Option<String>, Fault> {
        let count = || value.text().parse::<i64>().ok();
        let text = match self.spelling {
            Spelling::Plain => return Ok(None),
            // With `decimal.format=NUMERIC`.
            Spelling::Decimal(_) if value.kind() == Kind::Bare => return Ok(None),
            Spelling::Decimal(scale) => decimal(value, scale),
            Spelling::ScaledDecimal => value
                .get("value")
                .zip(text(value, "scale").parse().ok())
                .and_then(|(digits, scale)| decimal(digits, scale)),
            Spelling::Bytes => {
                bytes(value).map(|bytes| bytes.iter().map(|byte| format!("{byte:02x}")).collect())
            }
            Spelling::Days => count()
                .and_then(|days| NaiveDate::from_epoch_days(days.try_into().ok()?))
                .map(|day| day.to_string()),
            Spelling::Ticks(in_a_second) => count().and_then(|ticks| {
                let nanos = ticks.rem_euclid(in_a_second) * (1_000_000_000 / in_a_second);
                let time = DateTime::from_timestamp(ticks.div_euclid(in_a_second), nanos as u32)?;
                Some(time.format("%Y-%m-%dT%H:%M:%S%.f").to_string())
            }),
        };
        let text = text.ok_or_else(|| {
            Fault::new(0, &self.name, "the value does not fit its type in the event's schema")
        })?;
        Ok(Some(format!("\"{text}\"")))
    }
}

fn fields(schema: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    schema.get("fields").into_iter().flat_map(Node::items)
}

fn text<'a>(object: Node<'a>, name: &str) -> &'a str {
    object.get(name).map_or("", Node::text)
}

fn bytes(value: Node<'_>) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.text()).ok()
}

/// From the two's complement of its digits.
fn decimal(value: Node<'_>, scale: i32) -> Option<String> {
    let given = bytes(value).filter(|_| (-MOST_SCALE..=MOST_SCALE).contains(&scale))?;
    let number = unscaled(&given)?.to_string();
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    let places = scale.unsigned_abs() as usize;
    if scale <= 0 {
        return Some(number.clone() + &"0".repeat(if digits == "0" { 0 } else { places }));
    }
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}
