//! From the paths that a user gives to the files that they mean.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use percent_encoding::percent_decode_str;

use super::Format;
use crate::error::{Context, Error, Result};
use crate::memory::{cannot_spill, scratch_file};

/// What Hive calls the folder of a null.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// The folders that mark a table, whose files hold old versions of its rows too.
const TABLE_MARKS: [&str; 2] = [".hoodie", "_delta_log"];
/// Enough to tell a format by.
const HEAD_BYTES: u64 = 1 << 10;

/// One input file.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) name: Arc<str>,
    /// The names and values of the `name=value` folders on its path.
    pub(super) folder_columns: Vec<(String, Option<String>)>,
    /// The rows in the earlier parts of its spool.
    pub(super) rows_before: u64,
    path: PathBuf,
    /// A copy of what can be read only once.
    spooled: Option<Seekable>,
    spill_dir: Arc<Path>,
}

/// The files that `paths` name, with those of each folder and pattern in the order of their names.
pub(super) fn find(paths: &[PathBuf], spill_dir: &Path) -> Result<Vec<Source>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        expand(path, &mut files).context(|| format!("cannot read {}", path.display()))?;
        if files.len() == before {
            return Err(Error::failed(format!("{} holds no input files", path.display())));
        }
    }
    let spill_dir: Arc<Path> = spill_dir.into();
    files.into_iter().map(|path| Source::new(path, &spill_dir)).collect()
}

fn expand(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let text = path.to_string_lossy();
    match fs::metadata(path) {
        _ if text == "-" => files.push(path.to_owned()),
        Ok(found) if found.is_dir() => walk(path, files)?,
        Ok(_) => files.push(path.to_owned()),
        Err(_) if text.contains("://") => return Err(Error::usage("input must be a local file, or a pipe")),
        Err(_) if text.contains(['*', '?', '[']) => {
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let mut walked: Option<PathBuf> = None;
            for found in glob::glob_with(&text, options).map_err(Error::usage)? {
                let found = found.map_err(Error::failed)?;
                // `**` matches a folder and then what is in it.
                let is_seen = walked.as_ref().is_some_and(|folder| found.starts_with(folder));
                let is_unasked =
                    |part: &std::ffi::OsStr| is_hidden(part) && !path.iter().any(|it| it == part);
                if !is_seen && !found.iter().any(is_unasked) {
                    expand(&found, files)?;
                    walked = found.is_dir().then_some(found).or(walked);
                }
            }
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Adds the input files at any depth of `folder` to `files`.
pub(crate) fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name())) {
        let entry = entry.map_err(Error::failed)?;
        if !entry.file_type().is_dir() {
            files.push(entry.into_path());
        } else if TABLE_MARKS.iter().any(|mark| entry.path().join(mark).is_dir()) {
            return Err(Error::usage(format!(
                "{} is a table, whose files hold outdated rows too. Export it first, as with `hoodoo read --format arrow`",
                entry.path().display()
            )));
        }
    }
    Ok(())
}

/// Markers such as `_SUCCESS`, checksums, and folders of work in progress.
fn is_hidden(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

impl Source {
    fn new(path: PathBuf, spill_dir: &Arc<Path>) -> Result<Self> {
        let is_stdin = path.as_os_str() == "-";
        let name: Arc<str> = if is_stdin { "standard input".into() } else { path.to_string_lossy().into() };
        let spooled = match is_stdin {
            true => Some(spool(&mut io::stdin().lock(), spill_dir)),
            false if path.is_file() => None,
            false => {
                Some(File::open(&path).map_err(Error::from).and_then(|mut it| spool(&mut it, spill_dir)))
            }
        };
        let spooled =
            spooled.map(|file| Seekable::new(file?)).transpose().context(|| format!("cannot read {name}"))?;
        let folders =
            path.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
        let decoded = |text| percent_decode_str(text).decode_utf8().map_or(String::from(text), String::from);
        let folder_columns = folders.filter(|(name, _)| !name.is_empty()).map(|(name, value)| {
            (decoded(name), (!value.is_empty() && value != NULL_FOLDER).then(|| decoded(value)))
        });
        let folder_columns = folder_columns.collect();
        Ok(Self { name, folder_columns, rows_before: 0, path, spooled, spill_dir: Arc::clone(spill_dir) })
    }

    /// Some `bytes` of a spool, as a file of their own.
    pub(super) fn part(
        name: &Arc<str>,
        spool: &Arc<File>,
        bytes: &Range<u64>,
        rows_before: u64,
        spill_dir: &Arc<Path>,
    ) -> Self {
        let (start, size) = (bytes.start, bytes.end - bytes.start);
        Self {
            name: Arc::clone(name),
            folder_columns: Vec::new(),
            rows_before,
            path: PathBuf::new(),
            spooled: Some(Seekable { file: Arc::clone(spool), start, size, position: 0 }),
            spill_dir: Arc::clone(spill_dir),
        }
    }

    fn stored(&self) -> Result<Seekable> {
        self.spooled.clone().map_or_else(|| Seekable::new(Arc::new(File::open(&self.path)?)), Ok)
    }

    /// The content, decompressed.
    pub(super) fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let stored = self.stored()?;
        Ok(stored.decompressed()?.unwrap_or_else(|| Box::new(stored)))
    }

    /// The same, for formats that are read from their end.
    pub(super) fn seekable(&self) -> Result<Seekable> {
        let stored = self.stored()?;
        match stored.decompressed()? {
            Some(mut content) => Seekable::new(spool(&mut content, &self.spill_dir)?),
            None => Ok(stored),
        }
    }

    /// The first bytes of the content.
    pub(super) fn head(&self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.stream()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(head)
    }

    /// The format that the file's name shows.
    pub(super) fn named_format(&self) -> Option<Format> {
        let name = self.path.file_name()?.to_str()?.to_ascii_lowercase();
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        extensions.find(|it| !matches!(*it, "gz" | "gzip" | "zst" | "zstd"))?.parse().ok()
    }
}

fn spool(content: &mut dyn Read, folder: &Path) -> Result<Arc<File>> {
    let mut copy = scratch_file(folder).context(|| cannot_spill(folder))?;
    io::copy(content, &mut copy).context(|| format!("cannot copy it to {}", folder.display()))?;
    Ok(Arc::new(copy))
}

/// An open file with a position of its own, so that clones can read on several threads.
#[derive(Clone, Debug)]
pub(super) struct Seekable {
    file: Arc<File>,
    start: u64,
    size: u64,
    position: u64,
}

impl Seekable {
    fn new(file: Arc<File>) -> Result<Self> {
        Ok(Self { size: file.metadata()?.len(), file, start: 0, position: 0 })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    fn decompressed(&self) -> Result<Option<Box<dyn Read + Send>>> {
        let mut magic = [0; 4];
        self.file.read_at(&mut magic, self.start)?;
        Ok(match magic {
            [0x1F, 0x8B, ..] => Some(Box::new(MultiGzDecoder::new(self.at(0)))),
            // The second is a skippable frame, with which parallel compressors start.
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
                Some(Box::new(zstd::Decoder::new(self.at(0))?))
            }
            _ => None,
        })
    }
}

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.size.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..length], self.start.saturating_add(self.position))?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or_else(|| io::Error::other("it points before its own start"))?;
        Ok(self.position)
    }
}
