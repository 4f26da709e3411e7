//! Partition paths. Each distinct value of a batch is spelled once.

use std::hash::Hash;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use foldhash::{HashMap, HashMapExt};
use hoodoo_format::config::META_DIR;

use super::definition::Definition;
use super::field::Field;
use super::time::TimeRule;
use super::{BadRow, Readings};
use crate::error::Result;
use crate::schema::convert;
use crate::spelling::{Spelling, Texts, Timestamps, whole_numbers};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// What file systems allow in one name.
const LONGEST_NAME: usize = 255;

/// The partitions of a batch's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitions {
    /// The distinct paths.
    pub paths: Vec<String>,
    /// Each row's position in `paths`.
    pub of_row: Vec<u32>,
}

impl Partitions {
    /// From a column of paths.
    pub(crate) fn of_column(column: &StringArray) -> Self {
        let (of_row, paths) = distinct(column.iter().map(Option::unwrap_or_default));
        Self { paths: paths.into_iter().map(|(_, path)| path.to_owned()).collect(), of_row }
    }

    /// The values of `_hoodie_partition_path`.
    pub fn column(&self) -> StringArray {
        if let [path] = &self.paths[..] {
            return StringArray::new_repeated(path, self.of_row.len());
        }
        let path = |&at: &u32| &self.paths[at as usize];
        let bytes = self.of_row.iter().map(|at| path(at).len()).sum();
        let mut column = StringBuilder::with_capacity(self.of_row.len(), bytes);
        self.of_row.iter().for_each(|at| column.append_value(path(at)));
        column.finish()
    }

    /// The rows of each path, in order.
    pub fn rows(&self) -> Vec<Vec<u32>> {
        if self.paths.len() == 1 {
            return vec![(0..self.of_row.len() as u32).collect()];
        }
        let mut rows = vec![Vec::new(); self.paths.len()];
        (0..).zip(&self.of_row).for_each(|(row, &at)| rows[at as usize].push(row));
        rows
    }
}

/// A value's part of a path, or why it has none.
pub(super) type Spelled = std::result::Result<String, String>;

/// One way of making paths.
#[derive(Clone, Debug)]
pub(super) struct PathRule {
    /// Each field, with the rule that formats it if it is taken as a time.
    parts: Vec<(Field, Option<TimeRule>)>,
    spelling: Spelling,
    is_hive_style: bool,
    is_url_encoded: bool,
    splits_dates: bool,
    /// Set if this is a guess that only stored paths can bear out: what to say if there are none.
    pub(super) doubt: Option<String>,
}

impl PathRule {
    pub(super) fn readings(table: &Definition) -> Result<Readings<Self>> {
        let mut layouts = vec![Vec::new()];
        let mut doubt = None;
        for (field, is_time) in &table.partition_fields {
            let as_times = || TimeRule::readings(&table.time, &field.data_type, &field.name);
            let mut rules = Vec::new();
            if *is_time == Some(true) {
                let (times, missing) = as_times()?;
                rules.extend(times.into_iter().map(Some));
                doubt = doubt.or(missing);
            } else {
                rules.push(None);
            }
            if is_time.is_none() {
                rules.extend(as_times().into_iter().flat_map(|(times, _)| times).map(Some));
                doubt = Some(format!(
                    "give the type of {0}, as in --partition-by {0}:SIMPLE or {0}:TIMESTAMP",
                    field.name
                ));
            }
            let extended = |layout: &Vec<_>| -> Vec<_> {
                rules.iter().map(|rule| [&layout[..], &[(field.clone(), rule.clone())]].concat()).collect()
            };
            layouts = layouts.iter().flat_map(extended).take(MOST_READINGS).collect();
        }

        let mut rules = Vec::new();
        for parts in layouts {
            let plain = parts.iter().filter(|(_, time)| time.is_none()).map(|(field, _)| &field.data_type);
            let spellings =
                Spelling::readings(plain, table.flink_may_have_written, table.consistent_timestamps);
            for (spelling, &is_hive_style) in
                spellings.iter().flat_map(|&it| table.hive_styles.iter().map(move |style| (it, style)))
            {
                rules.push(Self {
                    parts: parts.clone(),
                    spelling,
                    is_hive_style,
                    is_url_encoded: table.is_url_encoded,
                    splits_dates: table.splits_dates,
                    doubt: doubt.clone(),
                });
            }
        }
        Ok(Readings { likeliest: rules.remove(0), others: rules })
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().map(|(field, _)| field)
    }

    pub(super) fn partitions(&self, batch: &RecordBatch) -> Result<(Partitions, Vec<BadRow>)> {
        let mut all = Partitions { paths: vec![String::new()], of_row: vec![0; batch.num_rows()] };
        let mut bad_rows = Vec::new();
        for (at, (field, time)) in self.parts.iter().enumerate() {
            let values = field.values(batch)?;
            let (codes, texts) = match time {
                Some(time) => time.format(&values)?,
                None => self.plain(&values)?,
            };
            let texts: Vec<_> = texts.into_iter().map(|text| self.folder(field, time, text?)).collect();
            if texts.iter().any(Spelled::is_err) {
                bad_rows.extend(codes.iter().enumerate().filter_map(|(row, &code)| {
                    let problem = texts[code as usize].as_ref().err()?.clone();
                    Some(BadRow { row, column: field.name.clone(), problem })
                }));
            }
            // Several values may have one text, as null and the empty string do.
            let (merged, texts) = distinct(texts.iter().map(|text| text.as_deref().unwrap_or_default()));
            let codes = codes.iter().map(|&code| merged[code as usize]);
            all = if at == 0 {
                let paths = texts.iter().map(|(_, text)| (*text).to_owned()).collect();
                Partitions { paths, of_row: codes.collect() }
            } else {
                let (of_row, pairs) = distinct(all.of_row.iter().copied().zip(codes));
                let paths = pairs.iter().map(|&(_, (outer, inner))| {
                    format!("{}/{}", all.paths[outer as usize], texts[inner as usize].1)
                });
                // With slashes in them, different values can make the same path.
                let Partitions { paths, of_row: merged } =
                    Partitions::of_column(&StringArray::from_iter_values(paths));
                Partitions { paths, of_row: of_row.iter().map(|&code| merged[code as usize]).collect() }
            };
        }
        Ok((all, bad_rows))
    }

    /// Each row's code, and the text of each code.
    fn plain(&self, values: &ArrayRef) -> Result<(Vec<u32>, Vec<Spelled>)> {
        fn firsts<T>((codes, values): (Vec<u32>, Vec<(u32, T)>)) -> (Vec<u32>, UInt32Array) {
            (codes, values.iter().map(|(row, _)| *row).collect())
        }
        let (codes, rows) = match values.data_type() {
            DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => {
                firsts(distinct(whole_numbers(values)?.iter()))
            }
            _ => firsts(distinct(convert(values, &DataType::Utf8)?.as_string::<i32>().iter())),
        };
        let (texts, mut digits) =
            (Texts::of(&take(values, &rows, None)?, self.spelling)?, itoa::Buffer::new());
        let text = |row| texts.get(row, &mut digits).filter(|it| !it.is_empty()).map(str::to_owned);
        let texts = (0..rows.len()).map(text).map(|text| Ok(text.unwrap_or(NULL_PARTITION.to_owned())));
        Ok((codes, texts.collect()))
    }

    fn folder(&self, field: &Field, time: &Option<TimeRule>, mut text: String) -> Spelled {
        let is_sql_time = time.is_none()
            && matches!(
                (&field.data_type, self.spelling.timestamps),
                (DataType::Timestamp(..), Timestamps::SqlSeconds(_))
            );
        if self.is_url_encoded || is_sql_time {
            text = escaped(&text);
        }
        if self.is_hive_style {
            text = format!("{}={text}", field.name);
        }
        if self.splits_dates && time.is_none() && !text.starts_with('-') {
            text = text.replace('-', "/");
        }
        match flaw(&text) {
            None => Ok(text),
            Some(flaw) => Err(format!("{text:?} cannot be a partition, because {flaw}")),
        }
    }
}

/// More than any table with a few untyped partition fields has.
const MOST_READINGS: usize = 512;

fn flaw(path: &str) -> Option<&'static str> {
    path.split('/').find_map(|name| match name {
        "" => Some("it has a slash at an end, or two in a row"),
        "." | ".." => Some("it would lead to another folder"),
        // In any case, because some file systems do not tell cases apart.
        _ if name.get(..META_DIR.len()).is_some_and(|start| start.eq_ignore_ascii_case(META_DIR)) => {
            Some("Hudi keeps names that start with .hoodie for itself")
        }
        _ if name.len() > LONGEST_NAME => Some("a folder's name cannot have more than 255 bytes"),
        _ if name.contains(|char: char| char.is_ascii_control()) => Some("it has a control character"),
        _ => None,
    })
}

/// Java's `PartitionPathEncodeUtils.escapePathName`, which is no URL encoder: it leaves spaces and accents.
fn escaped(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    for char in value.chars() {
        match char.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(char) {
            true => text += &format!("%{:02X}", u32::from(char)),
            false => text.push(char),
        }
    }
    text
}

/// Each value's code, and for each code its first position and its value.
pub(super) fn distinct<T: Copy + Eq + Hash>(values: impl Iterator<Item = T>) -> (Vec<u32>, Vec<(u32, T)>) {
    let (mut known, mut firsts, mut previous) = (HashMap::new(), Vec::new(), None);
    let codes = (0..).zip(values).map(|(row, value)| match previous {
        Some((last, code)) if last == value => code,
        _ => {
            let code = *known.entry(value).or_insert_with(|| {
                firsts.push((row, value));
                firsts.len() as u32 - 1
            });
            previous = Some((value, code));
            code
        }
    });
    (codes.collect(), firsts)
}
