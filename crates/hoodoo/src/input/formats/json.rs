//! JSON objects: one on each line, one after another, or in an array.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use memchr::{memchr2_iter, memrchr2};

use super::chunks::{Broken, Chunk, Sorter, Text, count_lines};
use super::json_columns::Members;
use super::json_scan::{Kind, Node, Tape, string_end};
use super::{Context, Decoded, File, Findings};
use crate::error::{Context as _, Result};
use crate::input::ordered::Tasks;
use crate::input::rejects::{Fault, Span};
use crate::input::shape::{Columns, Shape, inner_type, known};
use crate::input::text::Evidence;

/// Arrow stores a null for each column that a record lacks, so short records of a wide table need small chunks.
const MOST_CELLS: usize = 1 << 19;

pub(super) struct Json {
    text: Text,
    name: Arc<str>,
    context: Arc<Context>,
}

/// The stretches of a chunk that hold its records.
type Stretches = Vec<Range<usize>>;

impl Json {
    pub(super) fn open(text: Text, name: Arc<str>, context: Arc<Context>) -> Self {
        Self { text, name, context }
    }

    fn tasks<T: 'static>(
        self,
        most_records: usize,
        work: impl Fn(Sorter<'_>, Records<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Tasks<T> {
        let Self { text, name, context } = self;
        let (is_by_line, mut is_in_array) = (context.has_a_record_a_line || is_by_line(text.head()), false);
        let cut = move |text: &[u8], is_last| match is_by_line {
            true => Ok(lines(text, is_last, most_records)),
            false => values(text, is_last, most_records, &mut is_in_array),
        };
        text.tasks(cut, move |chunk, stretches| {
            work(Sorter::new(&name, &chunk), Records { chunk: &chunk, stretches })
        })
    }
}

impl File for Json {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>> {
        let fields = self.context.known.clone();
        Ok(self.tasks(usize::MAX, move |mut sorter, records| {
            let mut columns = Columns::default();
            records.for_each(&mut sorter, |object, line| see_members(&mut columns, &fields, object, line))?;
            Ok(Findings {
                has_points: true,
                bad_record: sorter.rejected.into_iter().next(),
                ..Findings::of(columns)
            })
        }))
    }

    fn read(self: Box<Self>, wanted: &Fields) -> Result<Tasks<Decoded>> {
        let (wanted, mut leaves) = (wanted.clone(), 1);
        wanted.filter_leaves(|at, _| {
            leaves = at + 1;
            false
        });
        Ok(self.tasks(MOST_CELLS.div_ceil(leaves), move |mut sorter, records| {
            let (mut members, mut faults, mut row) = (Members::new(&wanted, false)?, Vec::new(), 0);
            records.for_each(&mut sorter, |object, _| {
                faults.extend(members.push(Some(object)).map(|fault| Fault { row, ..fault }));
                row += 1;
                Ok(())
            })?;
            // A column that no record has may be one that the file's folder gives.
            let seen: Vec<_> = (0..wanted.len()).map(|at| members.has_seen(at)).collect();
            let columns = wanted.iter().map(|field| field.name().as_str()).zip(members.finish()?);
            sorter.finish(
                columns.zip(seen).filter_map(|(column, seen)| seen.then_some(column)).collect(),
                faults,
            )
        }))
    }
}

/// Whether each line is a record. Then a damaged one costs no more than itself.
fn is_by_line(head: &[u8]) -> bool {
    let mut lines =
        head.split(|&byte| byte == b'\n' || byte == b'\r').filter(|line| !line.trim_ascii().is_empty());
    match lines.next().map(<[u8]>::trim_ascii) {
        Some([b'[', ..]) => false,
        Some(first @ [b'{', ..]) => match lines.next() {
            Some(second) => {
                second.starts_with(b"{") && !first.ends_with(b"[") || value_end(first, 0).is_some()
            }
            None => false,
        },
        _ => true,
    }
}

fn lines(text: &[u8], is_last: bool, most: usize) -> (usize, Stretches) {
    let whole = if is_last { text.len() } else { memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1) };
    let mut start = 0;
    let ends = memchr2_iter(b'\n', b'\r', &text[..whole]).chain([whole]);
    let lines = ends.map(|end| std::mem::replace(&mut start, end + 1)..end).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.take(most).collect();
    (lines.last().filter(|_| lines.len() == most).map_or(whole, |last| last.end), lines)
}

/// The values at the top of the text, or of the arrays there.
fn values(
    text: &[u8],
    is_last: bool,
    most: usize,
    is_in_array: &mut bool,
) -> Result<(usize, Stretches), Broken> {
    let (mut at, mut found) = (0, Vec::new());
    while let Some(&byte) = text.get(at) {
        match byte {
            b'[' | b']' if *is_in_array == (byte == b']') => *is_in_array = !*is_in_array,
            b',' | b' ' | b'\t' | b'\n' | b'\r' => {}
            _ if found.len() == most => return Ok((at, found)),
            _ => match value_end(text, at) {
                Some(end) => {
                    found.push(at..end);
                    at = end - 1;
                }
                None if is_last => return Err(Broken { at, what: "the file ends inside this record" }),
                None => return Ok((at, found)),
            },
        }
        at += 1;
    }
    match is_last && *is_in_array {
        true => Err(Broken { at, what: "the file ends before its array does" }),
        false => Ok((at, found)),
    }
}

/// Where the value at `start` ends, going by its brackets and quotes alone.
fn value_end(text: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start, 0usize);
    loop {
        match *text.get(at)? {
            b'"' => at = string_end(text, at)?.0 - 1,
            b'{' | b'[' => depth += 1,
            b',' | b']' | b'\n' | b'\r' if depth == 0 && at > start => return Some(at),
            b'}' | b']' if depth <= 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

struct Records<'a> {
    chunk: &'a Chunk,
    stretches: Stretches,
}

impl Records<'_> {
    /// Hands `take` each object with its line, and rejects what is no object.
    fn for_each(
        self,
        sorter: &mut Sorter<'_>,
        mut take: impl FnMut(Node<'_>, u64) -> Result<()>,
    ) -> Result<()> {
        let (mut tape, mut line, mut counted) = (Tape::default(), self.chunk.first_line, 0);
        for Range { start, end } in self.stretches {
            line += count_lines(&self.chunk.text[counted..start]);
            counted = start;
            let mut rest = sorter.text(start..end);
            loop {
                // Files that were joined have their byte order marks in the middle.
                rest = rest.map(|rest| rest.trim_start_matches([' ', '\t', ',', '\u{FEFF}', '\u{1A}']));
                let start = rest.as_ref().map_or(start, |rest| end - rest.len());
                if start == end {
                    break;
                }
                match rest.clone().and_then(|rest| object(&mut tape, rest)) {
                    Ok((object, length)) => {
                        take(object, line).context(|| format!("line {line}"))?;
                        sorter.accept(Span { line, bytes: start..start + length });
                        rest = rest.map(|rest| &rest[length..]);
                    }
                    Err(fault) => break sorter.reject(&Span { line, bytes: start..end }, fault),
                }
            }
        }
        Ok(())
    }
}

fn object<'a>(tape: &'a mut Tape, text: &'a str) -> Result<(Node<'a>, usize), Fault> {
    match tape.read(text)? {
        (node, length) if node.kind() == Kind::Object => Ok((node, length)),
        _ => Err(Fault::new(0, "", "is not a JSON object").of(text)),
    }
}

fn see_members(columns: &mut Columns, fields: &Fields, object: Node<'_>, line: u64) -> Result<()> {
    columns.sightings += 1;
    object.members().enumerate().try_for_each(|(likely, (name, value))| {
        let at = columns.position(name, fields, likely)?;
        let column = &mut columns.list[at];
        column.sightings += 1;
        see(&mut column.shape, column.expected.as_ref(), value, line).context(|| format!("column {name}"))
    })
}

/// Widens `shape` to hold `node`. What contradicts the table's type `expected` is left for the reading to reject.
fn see(shape: &mut Shape, expected: Option<&DataType>, node: Node<'_>, line: u64) -> Result<()> {
    let kind = node.kind();
    if matches!(shape, Shape::Unknown) {
        *shape = match (kind, expected) {
            (Kind::Object, None | Some(DataType::Struct(_))) => Shape::Struct(Columns::default()),
            (Kind::Object, Some(DataType::Map(..))) => Shape::Map(Box::default()),
            (Kind::Array, None | Some(DataType::List(_))) => Shape::List(Box::default()),
            (Kind::Bare | Kind::String, _) if !expected.is_some_and(DataType::is_nested) => {
                Shape::Text(Box::new(Evidence::new(expected, false)))
            }
            _ => return Ok(()),
        };
    }
    let inner = || expected.and_then(inner_type);
    match (&mut *shape, kind) {
        (_, Kind::Null) => {}
        (Shape::Text(evidence), Kind::Bare) => evidence.see(node.text(), line),
        (Shape::Text(evidence), Kind::String) => evidence.see_string(node.text(), line),
        (Shape::Struct(columns), Kind::Object) => see_members(columns, &known(expected), node, line)?,
        (Shape::List(item), Kind::Array) => {
            node.items().try_for_each(|node| see(item, inner(), node, line))?
        }
        (Shape::Map(value), Kind::Object) => {
            node.members().try_for_each(|(_, node)| see(value, inner(), node, line))?
        }
        _ if expected.is_none() => *shape = Shape::Typed(DataType::Utf8),
        _ => {}
    }
    Ok(())
}
