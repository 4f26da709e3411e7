//! Opening a table, and deciding whether Hoodoo may read or change it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use hoodoo_format::config::{META_DIR, PROPERTIES_BACKUP_PATH, PROPERTIES_PATH, TableConfig};

use crate::ambient::{Clock, Ids, System};
use crate::error::{Context, Error, Result};
use crate::options::Options;
use crate::storage::{Fence, Storage};

const READABLE_VERSIONS: [u32; 6] = [3, 4, 5, 6, 8, 9];
const WRITABLE_VERSIONS: [u32; 3] = [6, 8, 9];

/// A Hudi table that Hoodoo can read. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Table {
    storage: Storage,
    config: Arc<TableConfig>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn Ids>,
}

impl Table {
    /// Opens the table at a path or URL.
    pub fn open(location: &str) -> Result<Self> {
        Self::over(Storage::open(location)?)
    }

    /// Opens the table at a path or URL, with the credentials and endpoints among `options`.
    pub fn open_with(location: &str, options: &Options) -> Result<Self> {
        Self::over(Storage::open_with(location, options)?)
    }

    /// Opens the table at the root of `storage`.
    pub fn over(storage: Storage) -> Result<Self> {
        let config = read_config(&storage)?;
        check_readable(&config).context(|| format!("cannot read {}", storage.uri("")))?;
        Ok(Self { storage, config: Arc::new(config), clock: Arc::new(System), ids: Arc::new(System) })
    }

    /// Takes instant times and waits from `clock`.
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Takes file ids from `ids`.
    pub fn with_ids(self, ids: Arc<dyn Ids>) -> Self {
        Self { ids, ..self }
    }

    /// The same table, with `fence` before every write.
    pub(crate) fn fenced(&self, fence: Weak<dyn Fence>) -> Self {
        Self { storage: self.storage.fenced(fence), ..self.clone() }
    }

    /// The same table as if its properties had this entry. Nothing is stored.
    pub(crate) fn with_property(&self, key: &str, value: &str) -> Self {
        let mut table = self.clone();
        Arc::make_mut(&mut table.config).properties.set(key, value);
        table
    }

    /// The same table, whose new data files go below `folder`.
    pub(crate) fn staging_in(&self, folder: String) -> Self {
        Self { storage: self.storage.staging_in(folder), ..self.clone() }
    }

    /// The same table, with its properties read again.
    pub(crate) fn reopen(&self) -> Result<Self> {
        Ok(Self { config: Self::over(self.storage.clone())?.config, ..self.clone() })
    }

    /// The table's files.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The table's properties, as they were when it was opened.
    pub fn config(&self) -> &TableConfig {
        &self.config
    }

    /// The clock behind instant times.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    /// The source of file ids.
    pub fn ids(&self) -> &Arc<dyn Ids> {
        &self.ids
    }

    /// Refuses a table whose version can only be read.
    pub(crate) fn check_writable(&self) -> Result<()> {
        if WRITABLE_VERSIONS.contains(&self.config.version) {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "{} has table version {}, which Hoodoo reads but does not change: upgrade it with Hudi 0.14 or later",
            self.storage.uri(""),
            self.config.version
        )))
    }
}

/// Reads the properties of the table at the root of `storage`, which may be a metadata table.
pub(crate) fn read_config(storage: &Storage) -> Result<TableConfig> {
    // Java updates the file by way of the backup, and for a moment either may be missing or half written.
    const ATTEMPTS: u32 = 4;
    let mut damage = None;
    for attempt in 0..ATTEMPTS {
        System.sleep(Duration::from_millis(20) * attempt);
        for path in [PROPERTIES_PATH, PROPERTIES_BACKUP_PATH] {
            let Some(bytes) = storage.get_opt(path)? else { continue };
            match TableConfig::parse(&bytes).context(|| format!("{} is invalid", storage.uri(path))) {
                Ok(config) => return Ok(config),
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        if damage.is_none() && !storage.list("")?.folders.iter().any(|folder| folder == META_DIR) {
            break;
        }
    }
    let missing = || format!("{} is not a Hudi table: it has no {PROPERTIES_PATH}", storage.uri(""));
    Err(damage.unwrap_or_else(|| Error::failed(missing())))
}

fn check_readable(config: &TableConfig) -> Result<()> {
    let other_than = |key, expected| config.get(key).filter(|value| !value.eq_ignore_ascii_case(expected));
    let refusal = if !READABLE_VERSIONS.contains(&config.version) {
        format!("table version {} is not supported (3 to 6, 8 and 9 are)", config.version)
    } else if let Some(format) = other_than("hoodie.table.base.file.format", "PARQUET") {
        format!("its base files are {format}, and only Parquet is supported")
    } else if let Some(format) = other_than("hoodie.table.format", "native") {
        format!("its table format is {format}, and only Hudi's native format is supported")
    } else if config.get("hoodie.bootstrap.base.path").is_some() {
        "it is bootstrapped from files outside the table, which is not supported".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::unsupported(refusal))
}
