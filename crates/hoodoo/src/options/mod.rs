//! Settings under Hudi's own names, checked as they are given.

mod foreign;
mod kafka;
pub mod keys;
mod kind;
mod portable;
pub(crate) mod storage;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use hoodoo_format::properties::Properties;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::foreign::Source;
pub(crate) use self::foreign::nearest;
use self::kafka::KafkaOptions;
use self::keys::{Key, SECTIONS};
use self::kind::Value;
pub(crate) use self::portable::Portable;
use self::storage::StorageOptions;
use crate::error::{Context, Error, Result};
use crate::memory;

/// A thread keeps about a quarter of this in codec state and buffers.
const MEMORY_PER_THREAD: u64 = 32 << 20;

/// The options that were given. The last value given for one wins.
#[derive(Clone, Debug, Default)]
pub struct Options(HashMap<&'static str, Value>, StorageOptions, KafkaOptions);

impl Options {
    /// Sets the option that has `key` as one of its names. An empty value brings back the default.
    ///
    /// A Hudi key that means nothing here is ignored, and one that Hoodoo cannot honour is refused.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.set_from(Source::Typed, key, value)
    }

    /// Like [`set`](Self::set), for chaining.
    pub fn with(mut self, key: &str, value: &str) -> Result<Self> {
        self.set(key, value).map(|()| self)
    }

    /// Sets an object store's endpoint, credential or client setting, by object_store's key in any case.
    ///
    /// [`set`](Self::set) takes those keys too if they begin with `aws_`, `azure_` or `google_`.
    pub fn set_storage(&mut self, key: &str, value: &str) -> Result<()> {
        self.1.set(key, value)
    }

    pub(crate) fn storage(&self) -> &StorageOptions {
        &self.1
    }

    /// The `kafka.*` options, without that prefix.
    pub(crate) fn kafka(&self) -> &BTreeMap<String, String> {
        &self.2.0
    }

    /// These options, and those of `defaults` that they do not give.
    pub(crate) fn over(mut self, mut defaults: Self) -> Self {
        defaults.0.extend(self.0);
        self.0 = defaults.0;
        self
    }

    /// Sets every option in a Java properties file.
    pub fn load(&mut self, file: &Path) -> Result<()> {
        let in_file = || file.display();
        let bytes = std::fs::read(file).map_err(Error::usage).context(in_file)?;
        let properties = Properties::parse(&bytes).map_err(Error::usage).context(in_file)?;
        // As in Flink, a `hoodie.*` key wins over its other spelling.
        let mut entries: Vec<_> = properties.iter().collect();
        entries.sort_by_key(|(key, _)| key.contains("hoodie."));
        entries
            .into_iter()
            .try_for_each(|(key, value)| self.set_from(Source::File, key, value))
            .context(in_file)
    }

    /// The value that was given, if any.
    pub fn given<T: From<Value>>(&self, key: &Key<T>) -> Option<T> {
        self.0.get(key.name()).cloned().map(T::from)
    }

    /// The value that was given, else the default, else zero or empty.
    pub fn get<T: From<Value>>(&self, key: &Key<T>) -> T {
        let default = || key.0.names.first()?.1.parse(key.0.default?);
        self.given(key).unwrap_or_else(|| default().unwrap_or_default().into())
    }

    /// The cap on the whole process's memory.
    pub fn memory_cap(&self) -> u64 {
        self.given(&keys::MEMORY).unwrap_or_else(memory::default_cap)
    }

    /// The folder for data that does not fit in memory. It need not exist yet.
    pub(crate) fn spill_dir(&self) -> PathBuf {
        self.given(&keys::SPILL_DIR).map_or_else(std::env::temp_dir, PathBuf::from)
    }

    /// The threads that a verb works on.
    pub fn thread_pool(&self) -> Result<ThreadPool> {
        ThreadPoolBuilder::new().num_threads(self.threads()).build().map_err(Error::failed)
    }

    /// How many those are.
    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let wanted = self.given(&keys::THREADS).filter(|&threads| threads > 0).unwrap_or_else(cores);
        let affordable = usize::try_from(self.memory_cap() / MEMORY_PER_THREAD).unwrap_or(usize::MAX);
        wanted.min(affordable).max(1)
    }

    fn set_from(&mut self, source: Source, key: &str, value: &str) -> Result<()> {
        let (key, value) = (key.trim(), value.trim());
        let key = key.strip_prefix("properties.").unwrap_or(key);
        if storage::claims(key) {
            return self.set_storage(key, value);
        }
        if self.2.set(key, value) {
            return Ok(());
        }
        foreign::refuse(key, value)?;
        let found = SECTIONS.iter().flat_map(|(_, specs)| *specs).find_map(|spec| {
            let (_, kind) = spec.names.iter().find(|(name, _)| *name == key)?;
            Some((spec.names.first()?.0, *kind))
        });
        let Some((name, kind)) = found else { return foreign::check(key, source) };
        if value.is_empty() {
            self.0.remove(name);
        } else {
            let invalid =
                || Error::usage(format!("{key} cannot be {value}: it takes {}", kind.expectation()));
            self.0.insert(name, kind.parse(value).ok_or_else(invalid)?);
        }
        Ok(())
    }
}

/// The reference of all options, in Markdown.
pub fn reference() -> String {
    let mut page = include_str!("reference_head.md").to_owned();
    for (title, specs) in SECTIONS {
        page += &format!("\n## {title}\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n");
        for spec in *specs {
            let names: Vec<_> = spec.names.iter().map(|(name, _)| format!("`{name}`")).collect();
            let mut kinds: Vec<_> = spec.names.iter().map(|(_, kind)| kind.expectation()).collect();
            kinds.dedup();
            let default = spec.default.map(|default| format!("`{default}`")).unwrap_or_default();
            page +=
                &format!("| {} | {} | {default} |{} |\n", names.join("<br>"), kinds.join("<br>"), spec.help);
        }
    }
    page +=
        "\n## Refused keys\n\nThese end the command with exit code 4 unless their value changes nothing.\n\n";
    page += "| Key | Why |\n|---|---|\n";
    for refusal in &foreign::REFUSALS {
        page += &format!("| `{}` | {} |\n", refusal.keys.join("`<br>`"), refusal.reason);
    }
    page
}

#[cfg(test)]
mod tests;
