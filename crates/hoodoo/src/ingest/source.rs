//! The kinds of source, and what the ingester asks of each.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hoodoo_format::config::META_DIR;

use super::batch::Batch;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::table::Table;

/// Where records come from.
pub enum Source {
    /// Every partition of a topic.
    Kafka {
        /// `HOST:PORT`, or several with commas between them.
        brokers: String,
        /// The topic's name.
        topic: String,
    },
    /// The files that appear at any depth of a local folder.
    Folder(PathBuf),
    /// The rows of another table, and then its changes.
    Table(Table),
    /// Bytes that can be read only once, such as standard input's.
    Pipe(Box<dyn Read + Send>),
}

impl Source {
    /// Reads `kafka://HOST:PORT/TOPIC`, the path or URL of a table, the path of a folder, or `-`.
    pub fn parse(text: &str, options: &Options) -> Result<Self> {
        if let Some(rest) = text.strip_prefix("kafka://") {
            return Self::kafka(rest);
        }
        let path = Path::new(text);
        if text == "-" {
            Ok(Self::Pipe(Box::new(std::io::stdin())))
        } else if text.contains("://") || text.starts_with("file:") || path.join(META_DIR).is_dir() {
            Table::open_with(text, options).map(Self::Table)
        } else if path.is_dir() {
            Ok(Self::Folder(path.to_owned()))
        } else if path.is_file() {
            Err(Error::usage(format!("{text} is a file: ingest its folder, or use hoodoo write")))
        } else if path.exists() {
            Err(Error::usage(format!(
                "{text} is not a folder: give a pipe as standard input, and - as the source"
            )))
        } else {
            Err(Error::usage(format!("there is no folder or table {text}")))
        }
    }

    /// No message quotes `address`, since it may hold a password.
    fn kafka(address: &str) -> Result<Self> {
        if address.contains(['@', '?']) {
            return Err(Error::usage(
                "a Kafka URL has only brokers and a topic: give settings and credentials as kafka.* options",
            ));
        }
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        match address.split_once('/') {
            Some((brokers, topic)) if !topic.is_empty() && topic.bytes().all(is_legal) => {
                Ok(Self::Kafka { brokers: brokers.to_owned(), topic: topic.to_owned() })
            }
            _ => Err(Error::usage("a Kafka source is kafka://HOST:PORT/TOPIC, with one topic")),
        }
    }
}

/// An open source.
pub(super) trait Feed {
    /// Adds records to `batch` until that is full or about `wait` has passed.
    fn fill(&mut self, batch: &mut Batch, wait: Duration) -> Result<Flow>;

    /// Adds to `batch` what has been held back, and gives the position after it. A pipe has none.
    fn cut(&mut self, batch: &mut Batch) -> Result<Option<Position>>;

    /// Hears that the table holds all up to the last cut.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// What the user must know if the run fails now.
    fn on_failure(&self) -> Option<String> {
        None
    }
}

/// What a source has beyond what it has delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    /// Perhaps more, at once.
    More,
    /// Nothing for now.
    Idle,
    /// Nothing that this run should wait for.
    End,
}

/// A place in a source, as a commit holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub text: String,
    /// Further entries of the commit's extra metadata.
    pub extra: BTreeMap<String, String>,
}

impl From<String> for Position {
    fn from(text: String) -> Self {
        Self { text, extra: BTreeMap::new() }
    }
}
