//! What the options say about cleaning.

use super::Retention;
use crate::error::{Error, Result};
use crate::options::{Options, keys};
use crate::upkeep::clean::retention::{BY_HOURS, BY_VERSIONS};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// Whether writes and clusterings clean after themselves.
    pub(crate) automatic: bool,
    /// The policy's number, or else its default.
    pub(crate) retention: Retention,
    /// Whether the number was given, so that what the table's writers keep does not count.
    pub(crate) is_exact: bool,
    pub(super) incremental: bool,
}

impl Settings {
    pub(crate) fn resolve(options: &Options) -> Result<Self> {
        let at_least_one = |key| match options.get::<usize>(key) {
            0 => Err(Error::usage(format!("{} must be at least 1", key.name()))),
            count => Ok(Some(count)),
        };
        let mut retention = Retention::default();
        let is_exact = match options.get(&keys::CLEAN_POLICY).as_str() {
            BY_HOURS => {
                retention.hours = Some(options.get(&keys::RETAIN_HOURS));
                options.given(&keys::RETAIN_HOURS).is_some()
            }
            BY_VERSIONS => {
                retention.versions = at_least_one(&keys::RETAIN_VERSIONS)?;
                options.given(&keys::RETAIN_VERSIONS).is_some()
            }
            _ => {
                retention.commits = at_least_one(&keys::RETAIN_COMMITS)?;
                options.given(&keys::RETAIN_COMMITS).is_some()
            }
        };
        let (automatic, incremental) =
            (options.get(&keys::CLEAN_AUTOMATIC), options.get(&keys::CLEAN_INCREMENTAL));
        Ok(Self { automatic, retention, is_exact, incremental })
    }
}
