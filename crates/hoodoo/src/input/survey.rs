//! The first reading: which columns an input has, and how each file writes numbers and dates.

use std::sync::Arc;

use arrow::array::RecordBatchReader;

use super::fit::Fitter;
use super::formats::{self, Context, Findings};
use super::names;
use super::ordered::{Ordered, then};
use super::reading::Feed;
use super::rejects::Rejects;
use super::shape::{Columns, Shape};
use super::sources::Source;
use super::text::{Evidence, Notation, Votes};
use crate::error::{Context as _, Error, Result};

/// The columns of an input, its rows to come, and notes for the user.
type Surveyed = (Columns, Feed, Vec<String>);

/// How many notes on single files are kept.
const MOST_NOTES: usize = 10;

pub(super) fn files(
    sources: Vec<Source>,
    context: &Arc<Context>,
    rejects: &Rejects,
    fitter: &Fitter<'_>,
) -> Result<Surveyed> {
    let sources: Vec<_> = sources.into_iter().map(Arc::new).collect();
    let shared = Arc::clone(context);
    let tasks = sources.clone().into_iter().enumerate().flat_map(move |(index, source)| {
        let parts = formats::open(&source, &shared).and_then(|file| file.survey());
        then(parts, move |found| Ok((index, found.context(|| &source.name)?)))
    });
    let mut parts = Ordered::start(Box::new(tasks), context.threads, 1)?.peekable();

    let (mut all, mut notes, mut files) = (Columns::default(), Vec::new(), Vec::new());
    for (index, source) in sources.into_iter().enumerate() {
        let mut found = Findings::default();
        while let Some(part) = parts.next_if(|part| !part.as_ref().is_ok_and(|(of, _)| *of != index)) {
            let (_, part) = part?;
            part.bad_record.iter().try_for_each(|record| rejects.admit(record))?;
            found.merge(part).context(|| &source.name)?;
        }
        add_folder_columns(&mut found.columns, &source, context)?;
        fitter.admit(&mut found.columns).context(|| &source.name)?;
        let notation = settle(&mut found, &source.name, context)?;
        all.merge(found.columns).context(|| &source.name)?;
        let room = MOST_NOTES.saturating_sub(notes.len());
        notes.extend(found.notes.iter().take(room).map(|note| format!("{}: {note}", source.name)));
        files.push((source, notation));
    }
    Ok((all, Feed::Files(files), notes))
}

/// The same for batches, whose schema says all.
pub(super) fn batches(
    reader: Box<dyn RecordBatchReader + Send>,
    context: &Context,
    fitter: &Fitter<'_>,
) -> Result<Surveyed> {
    let mut columns = Columns::of(reader.schema().fields(), &context.known, 0).context(|| "the input")?;
    fitter.admit(&mut columns)?;
    Ok((columns, Feed::Batches(reader, Notation::given(&context.settings)), Vec::new()))
}

/// A file's own column wins over a folder of its name, and an inner folder over an outer one.
fn add_folder_columns(columns: &mut Columns, source: &Source, context: &Context) -> Result<()> {
    let own = columns.folded_names();
    let folders = source
        .folder_columns
        .iter()
        .filter(|(name, _)| !own.is_empty() && !own.contains(&names::folded(name)));
    for (name, value) in folders {
        let at = columns.position(name, &context.known, 0)?;
        let column = &mut columns.list[at];
        column.sightings = columns.sightings;
        let mut evidence = Evidence::new(column.expected.as_ref(), false);
        value.iter().for_each(|value| evidence.see(value, 0));
        column.shape = Shape::Text(Box::new(evidence));
    }
    Ok(())
}

/// Finds the notation of one file, and gives its text columns the types that they have under it.
fn settle(found: &mut Findings, file: &str, context: &Context) -> Result<Notation> {
    let mut votes = Votes::default();
    found.columns.for_each_leaf("", &mut |_, shape| {
        if let Shape::Text(evidence) = shape {
            evidence.vote(&mut votes);
        }
        Ok(())
    })?;
    let notation = votes.notation(&context.settings, found.suggests_commas);
    let notation = if found.has_points { notation.with_points() } else { notation };
    found.columns.for_each_leaf("", &mut |path, shape| {
        if let Shape::Text(evidence) = shape {
            found.notes.extend(evidence.surprise().map(|why| format!("column {path} {why}")));
            *shape = evidence.shape(notation).map_err(|doubt| match doubt.line {
                0 => Error::usage(format!("{file}, column {path}: {doubt}")),
                line => Error::usage(format!("{file}, line {line}, column {path}: {doubt}")),
            })?;
        }
        Ok(())
    })?;
    Ok(notation)
}
