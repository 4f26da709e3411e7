//! Where a stream's rows go. With a checkpoint, a file or folder gets each of them exactly once.

use std::path::Path;

use arrow::datatypes::SchemaRef;
use hoodoo::stream::{Checkpoint, Output};
use hoodoo::{Context, Error, Options, Result};

use super::appended::Appended;
use super::parts::Parts;
use super::{Batches, Destination, Format, resolved, writing};

pub enum Sink {
    /// Any format that can be added to.
    Appended(Box<Appended>),
    /// Parquet with a checkpoint: a file for each time that it is saved.
    Parts(Parts),
    /// One Parquet file, which is complete only at the end.
    Whole(Destination, Box<Options>),
}

impl Sink {
    /// Takes up `destination` where `checkpoint` left it.
    pub fn open(
        destination: Destination,
        checkpoint: Option<&Checkpoint>,
        options: &Options,
    ) -> Result<Self> {
        let format = destination.format;
        let is_stored =
            |path: &&Path| path.metadata().map_or(true, |found| found.is_file() || found.is_dir());
        let kept = destination.file.as_deref().filter(is_stored).zip(checkpoint);
        let output = kept.map(|(path, checkpoint)| output(path, format, checkpoint)).transpose()?;
        Ok(match (format, output) {
            (Format::Parquet, Some(output)) => Self::Parts(Parts::open(output, options)?),
            (Format::Parquet, None) => Self::Whole(destination, Box::new(options.clone())),
            (_, Some((output, is_known))) => {
                Self::Appended(Appended::resume(output, is_known, format)?.into())
            }
            (_, None) => Self::Appended(Appended::create(destination.file.as_deref(), format)?.into()),
        })
    }

    /// Writes batches that all have `schema`.
    pub fn write(&mut self, schema: &SchemaRef, batches: impl Batches) -> Result<()> {
        match self {
            Self::Appended(appended) => appended.write(schema, batches),
            Self::Parts(parts) => parts.write(schema, batches),
            Self::Whole(destination, options) => destination.write(schema, batches, options),
        }
    }

    /// Makes what was written durable, and has `save` record that.
    pub fn commit(&mut self, save: impl FnOnce(Option<Output>) -> Result<()>) -> Result<()> {
        match self {
            Self::Appended(appended) => save(appended.sync()?),
            Self::Parts(parts) => save(Some(parts.output.clone())).and_then(|()| parts.publish()),
            Self::Whole(..) => save(None),
        }
    }

    /// Writes what ends the format. A restart takes that away again.
    pub fn finish(self) -> Result<()> {
        match self {
            Self::Appended(appended) => appended.finish(),
            Self::Parts(_) | Self::Whole(..) => Ok(()),
        }
    }
}

/// What `checkpoint` knows of `path`, and whether it knows anything.
fn output(path: &Path, format: Format, checkpoint: &Checkpoint) -> Result<(Output, bool)> {
    let absolute = resolved(path).context(|| writing(path))?.into_os_string().into_string();
    let absolute = absolute.map_err(|_| Error::usage(format!("the name {} is not UTF-8", path.display())))?;
    let format =
        clap::ValueEnum::to_possible_value(&format).map(|it| it.get_name().to_owned()).unwrap_or_default();
    match checkpoint.output().filter(|saved| saved.path == absolute) {
        Some(saved) if saved.format != format => Err(Error::usage(format!(
            "{absolute} was begun as {}, and cannot go on as {format}",
            saved.format
        ))),
        Some(saved) => Ok((saved.clone(), true)),
        None => Ok((Output { path: absolute, format, length: 0, columns: None }, false)),
    }
}

pub(super) fn foreign(path: &str) -> Error {
    Error::usage(format!(
        "{path} holds data that this checkpoint did not write: move it away, or choose another --output"
    ))
}
