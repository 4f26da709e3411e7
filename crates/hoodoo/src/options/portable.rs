//! The options that travel with a task to another machine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Options;
use super::keys::{SECTIONS, Spec};
use super::kind::Value;

/// Those that shape files. They are picked by name so that no secret in a new section can travel unnoticed.
const TRAVELLING: [&str; 5] = ["Keys and partitions", "Indexes", "New tables", "Writes", "Output files"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Portable(BTreeMap<String, Value>);

fn names() -> impl Iterator<Item = &'static str> {
    let sections = SECTIONS.iter().filter(|(title, _)| TRAVELLING.contains(title));
    sections.flat_map(|(_, specs)| *specs).map(|spec: &Spec| spec.names[0].0)
}

impl Options {
    pub(crate) fn portable(&self) -> Portable {
        Portable(names().filter_map(|name| Some((name.to_owned(), self.0.get(name)?.clone()))).collect())
    }

    /// Replaces every option that travels, so that all machines write alike.
    pub(crate) fn with_portable(mut self, portable: &Portable) -> Self {
        for name in names() {
            match portable.0.get(name) {
                Some(value) => self.0.insert(name, value.clone()),
                None => self.0.remove(name),
            };
        }
        self
    }
}

#[test]
fn every_travelling_section_exists() {
    assert!(TRAVELLING.iter().all(|wanted| SECTIONS.iter().any(|(title, _)| title == wanted)));
}
