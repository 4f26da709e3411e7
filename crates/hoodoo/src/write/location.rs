//! Where a write goes: a table, or a place for a new one.

use std::fs;
use std::path::PathBuf;

use hoodoo_format::config::{META_DIR, PROPERTIES_PATH, TableConfig};
use hoodoo_format::instant::Instant;

use crate::error::{Context, Error, Result};
use crate::input::column_name;
use crate::options::Options;
use crate::storage::cloud::Address;
use crate::storage::{self, Storage};
use crate::table::Table;
use crate::txn::Session;

pub(super) enum Location {
    Table(Table),
    Vacant(Vacancy),
}

pub(super) enum Vacancy {
    Disk { folder: PathBuf, had_folder: bool },
    Cloud(Storage),
}

impl Location {
    pub fn find(location: &str, options: &Options) -> Result<Self> {
        if Address::parse(location)?.is_some() {
            let storage = Storage::open_with(location, options)?;
            return match storage.head(PROPERTIES_PATH)?.is_some() || has_traces_of_a_table(&storage)? {
                true => Table::over(storage).map(Self::Table),
                false => {
                    // Credentials may cover nothing above the table, so an error means no table.
                    let is_table = |above: &&str| {
                        let found =
                            Storage::open_with(above, options).and_then(|it| it.head(PROPERTIES_PATH));
                        matches!(found, Ok(Some(_)))
                    };
                    let uri = storage.uri("");
                    let mut above = uri.match_indices('/').skip(2).map(|(end, _)| &uri[..end]);
                    above
                        .find(is_table)
                        .map_or(Ok(Self::Vacant(Vacancy::Cloud(storage))), |it| Err(nested(location, it)))
                }
            };
        }
        let folder = std::path::absolute(storage::local_path(location)?)
            .context(|| format!("cannot open {location}"))?;
        if folder.is_file() {
            return Err(Error::usage(format!("{location} is a file; the table comes first, then the input")));
        }
        let had_folder = folder.exists();
        if had_folder && has_traces_of_a_table(&Storage::open(location)?)? {
            return Table::open(location).map(Self::Table);
        }
        let nearest = folder.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default();
        match nearest.ancestors().find(|above| above.join(PROPERTIES_PATH).is_file()) {
            Some(above) => Err(nested(location, above.display())),
            None => Ok(Self::Vacant(Vacancy::Disk { folder, had_folder })),
        }
    }
}

/// A table in a partition's folder would hide that partition's rows.
fn nested(location: &str, table: impl std::fmt::Display) -> Error {
    Error::usage(format!(
        "{location} lies inside the table {table}; write to that, or to a folder outside it"
    ))
}

/// A table that has lost its properties must not be taken for a vacancy.
fn has_traces_of_a_table(storage: &Storage) -> Result<bool> {
    let files =
        [storage.list(META_DIR)?.files, storage.list(&format!("{META_DIR}/timeline"))?.files].concat();
    let is_properties = |name: &str| name.strip_suffix(".backup").unwrap_or(name) == "hoodie.properties";
    Ok(files.iter().any(|file| is_properties(&file.name) || Instant::parse(&file.name).is_some()))
}

impl std::fmt::Display for Vacancy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Disk { folder, .. } => folder.display().fmt(f),
            Self::Cloud(storage) => storage.uri("").fmt(f),
        }
    }
}

impl Vacancy {
    /// The folder's own name, as a name for the table.
    pub fn name(&self) -> String {
        let place = PathBuf::from(self.to_string());
        column_name(&place.file_name().map_or("table".into(), |name| name.to_string_lossy())).into_owned()
    }

    /// The properties file makes the table, so it comes last.
    pub fn create(&self, config: &TableConfig) -> Result<Table> {
        let storage = match self {
            Self::Disk { folder, .. } => {
                let inner = [".aux", ".schema", ".temp"].map(|name| format!("{META_DIR}/{name}"));
                for inner in inner.into_iter().chain([config.archive_dir()]) {
                    storage::create_folder(&folder.join(inner))
                        .context(|| format!("cannot create {self}"))?;
                }
                Storage::open(&folder.to_string_lossy())?
            }
            Self::Cloud(storage) => storage.clone(),
        };
        if !storage.create(PROPERTIES_PATH, config.properties.to_bytes())? {
            return Err(Error::conflict("another writer has just created the table; try again"));
        }
        Table::over(storage)
    }

    /// Takes back a table whose first write failed, so that the next one may define it differently.
    pub fn restore(&self, session: &Session) -> Result<()> {
        let locked = session.lock_despite_interrupt()?;
        if locked.timeline().pending().chain(locked.timeline().completed_writes()).next().is_some() {
            return Ok(());
        }
        let storage = locked.table().storage();
        storage.delete_dir(META_DIR)?;
        if let Self::Disk { folder, had_folder: false } = self {
            fs::remove_dir_all(folder).context(|| format!("cannot remove {self}"))?;
        }
        Ok(())
    }
}
