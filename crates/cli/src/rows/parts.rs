//! A folder of numbered Parquet files. Each is hidden until the checkpoint that counts it has been saved.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use hoodoo::stream::Output;
use hoodoo::{Context, Options, Result};

use super::sink::foreign;
use super::{Batches, parquet, writing};

pub struct Parts {
    pub output: Output,
    options: Box<Options>,
}

impl Parts {
    pub fn open((output, is_known): (Output, bool), options: &Options) -> Result<Self> {
        let folder = Path::new(&output.path);
        if !is_known && folder.exists() && !fs::read_dir(folder).is_ok_and(|mut files| files.next().is_none())
        {
            return Err(foreign(&output.path));
        }
        fs::create_dir_all(folder)
            .and_then(|()| sync_folder(folder.parent().unwrap_or(folder)))
            .context(|| writing(folder))?;
        let parts = Self { output, options: Box::new(options.clone()) };
        // The last run may have ended between saving its checkpoint and showing the file.
        parts.publish().map(|()| parts)
    }

    /// What a run wrote under the next number without saving its checkpoint is overwritten.
    pub fn write(&mut self, schema: &SchemaRef, batches: impl Batches) -> Result<()> {
        let mut batches = batches.peekable();
        if batches.peek().is_none() {
            return Ok(());
        }
        let (path, _) = self.paths(self.output.length + 1);
        let write = || {
            let mut out = BufWriter::new(File::create(&path)?);
            parquet::write(schema, batches, &self.options, &mut out)?;
            out.flush()?;
            out.get_ref().sync_all()?;
            Ok::<_, hoodoo::Error>(sync_folder(Path::new(&self.output.path))?)
        };
        write().context(|| writing(&path))?;
        self.output.length += 1;
        Ok(())
    }

    pub fn publish(&self) -> Result<()> {
        let (hidden, shown) = self.paths(self.output.length);
        if !hidden.exists() {
            return Ok(());
        }
        fs::rename(hidden, &shown)
            .and_then(|()| sync_folder(Path::new(&self.output.path)))
            .context(|| writing(&shown))
    }

    fn paths(&self, number: u64) -> (PathBuf, PathBuf) {
        let (folder, name) = (Path::new(&self.output.path), format!("part-{number:010}.parquet"));
        (folder.join(format!(".{name}.tmp")), folder.join(name))
    }
}

pub(super) fn sync_folder(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.sync_all()
}
