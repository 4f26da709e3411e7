//! The `kafka.*` options, which are handed to the client as they are.

use std::collections::BTreeMap;
use std::fmt;

const PREFIX: &str = "kafka.";

/// By their names without the prefix. Any value may be a secret, so `Debug` shows none.
#[derive(Clone, Default)]
pub(super) struct KafkaOptions(pub(super) BTreeMap<String, String>);

impl KafkaOptions {
    /// Sets `key` if it is one of these, and says whether it is.
    pub(super) fn set(&mut self, key: &str, value: &str) -> bool {
        let Some(name) = key.strip_prefix(PREFIX) else { return false };
        match value {
            "" => self.0.remove(name),
            _ => self.0.insert(name.to_owned(), value.to_owned()),
        };
        true
    }
}

impl fmt::Debug for KafkaOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
