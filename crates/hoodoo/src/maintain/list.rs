//! A TOML file of tables.

use std::path::Path;

use serde::Deserialize;
use toml::Value;

use super::Charge;
use crate::error::{Context, Error, Result};
use crate::options::{Options, keys};

/// Tables with their options, as a file lists them.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    #[serde(default)]
    options: toml::Table,
    #[serde(default, rename = "table", alias = "tables")]
    tables: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    path: String,
    #[serde(alias = "sort-by")]
    sort_by: Option<Value>,
    layout: Option<Value>,
    services: Option<Value>,
    #[serde(default)]
    options: toml::Table,
}

impl List {
    /// Reads `file`. The relative paths in it start at its folder.
    pub fn load(file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).map_err(Error::usage).context(|| file.display())?;
        let text = text.trim_start_matches('\u{FEFF}');
        // The error's own text would quote the line, which may hold a secret.
        let mut list: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::usage(format!(
                "{}, line {}: {}",
                file.display(),
                before.matches('\n').count() + 1,
                error.message()
            ))
        })?;
        for entry in
            list.tables.iter_mut().filter(|it| !it.path.contains("://") && !it.path.starts_with("file:"))
        {
            entry.path = file.with_file_name("").join(&entry.path).to_string_lossy().into_owned();
        }
        Ok(list)
    }

    /// The options under `[options]`.
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        set_all(&mut options, "", &self.options).map(|()| options)
    }

    /// Its tables, each with its own options over `shared`.
    pub fn tables(&self, shared: &Options) -> Result<Vec<Charge>> {
        self.tables
            .iter()
            .map(|entry| entry.charge(shared).context(|| format!("table {}", entry.path)))
            .collect()
    }
}

impl Entry {
    fn charge(&self, shared: &Options) -> Result<Charge> {
        let mut options = shared.clone();
        set_all(&mut options, "", &self.options)?;
        let named = [
            (keys::SORT_COLUMNS, &self.sort_by),
            (keys::LAYOUT, &self.layout),
            (keys::MAINTAIN_SERVICES, &self.services),
        ];
        for (key, value) in named {
            value.iter().try_for_each(|value| options.set(key.name(), &text(value)))?;
        }
        let of_the_run = |options: &Options| {
            let sizes =
                [keys::MEMORY, keys::MAINTAIN_BUDGET, keys::MAINTAIN_RATE].map(|key| options.get(&key));
            (sizes, options.get(&keys::THREADS), options.get(&keys::MAINTAIN_INTERVAL))
        };
        if of_the_run(&options) != of_the_run(shared) {
            return Err(Error::usage(
                "the memory, threads, interval, budget and rate are the same for all tables: set them under [options]",
            ));
        }
        Ok(Charge { location: self.path.clone(), options })
    }
}

/// TOML makes nested tables of a key with dots, unless that is in quotes.
fn set_all(options: &mut Options, prefix: &str, entries: &toml::Table) -> Result<()> {
    entries.iter().try_for_each(|(key, value)| match value {
        Value::Table(inner) => set_all(options, &format!("{prefix}{key}."), inner),
        _ => options.set(&format!("{prefix}{key}"), &text(value)),
    })
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
