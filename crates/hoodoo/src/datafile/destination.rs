//! Where base files go, and what they are called.

use bytes::Bytes;
use hoodoo_format::names::BaseFileName;

use super::DataFile;
use crate::error::Result;
use crate::storage::{Storage, Upload, in_blocks, join};

/// Where files go.
pub(crate) trait Destination: Sync {
    /// Names the `index`th file, leaving its size, rows and columns empty.
    fn name(&self, index: usize) -> DataFile;

    /// Starts a file, or none if its bytes are not wanted.
    fn create(&self, file: &DataFile) -> Result<Option<Upload>>;

    /// Hears of rows written. An error stops the writer.
    fn advanced(&self, rows: u64) -> Result<()>;
}

/// Which file groups a writer's files belong to.
#[derive(Clone, Debug)]
pub(crate) enum FileIds {
    /// Each starts a group, whose id is this and the file's number.
    New(uuid::Uuid),
    /// There is one file, in this group. The writer's target size must be unbounded.
    Given(String),
}

/// The files of one instant in one partition of a table.
pub(crate) struct NewFiles<'a> {
    pub storage: &'a Storage,
    pub partition: &'a str,
    pub instant: &'a str,
    /// Goes into the names, so that two attempts at one file id never share a name.
    pub attempt: u32,
    pub ids: FileIds,
    /// Called with the partition and the name before each file is created, to leave its marker.
    pub creating: &'a (dyn Fn(&str, &str) -> Result<()> + Sync),
    /// Called with the count of rows after each row group.
    pub advanced: &'a (dyn Fn(u64) -> Result<()> + Sync),
}

impl Destination for NewFiles<'_> {
    fn name(&self, index: usize) -> DataFile {
        let file_id = match &self.ids {
            FileIds::New(prefix) => format!("{prefix}-{index}"),
            FileIds::Given(file_id) => file_id.clone(),
        };
        let token = format!("0-0-{}", self.attempt);
        let name =
            BaseFileName { file_id: &file_id, token: &token, instant: self.instant, extension: "parquet" }
                .to_string();
        DataFile { partition: self.partition.to_owned(), file_id, name, ..DataFile::default() }
    }

    fn create(&self, file: &DataFile) -> Result<Option<Upload>> {
        (self.creating)(&file.partition, &file.name)?;
        self.storage.upload(&join(&file.partition, &file.name)).map(Some)
    }

    fn advanced(&self, rows: u64) -> Result<()> {
        (self.advanced)(rows)
    }
}

/// For a trial, which only wants to know how large files would be.
pub(crate) struct Nowhere;

impl Destination for Nowhere {
    fn name(&self, _index: usize) -> DataFile {
        DataFile::default()
    }

    fn create(&self, _file: &DataFile) -> Result<Option<Upload>> {
        Ok(None)
    }

    fn advanced(&self, _rows: u64) -> Result<()> {
        Ok(())
    }
}

/// One step of storing files, one after the other.
pub(super) enum Step {
    Create(DataFile),
    Append(Vec<Bytes>),
    Finish,
}

pub(super) struct Store<'a> {
    destination: &'a dyn Destination,
    upload: Option<Upload>,
}

impl<'a> Store<'a> {
    pub fn new(destination: &'a dyn Destination) -> Self {
        Self { destination, upload: None }
    }

    pub fn take(&mut self, step: Step) -> Result<()> {
        match (step, &mut self.upload) {
            (Step::Create(file), _) => self.upload = self.destination.create(&file)?,
            (Step::Append(pieces), Some(upload)) => in_blocks(pieces, |block| upload.write(block))?,
            (Step::Append(_), None) => {}
            (Step::Finish, _) => drop(self.upload.take().map(Upload::finish).transpose()?),
        }
        Ok(())
    }
}
