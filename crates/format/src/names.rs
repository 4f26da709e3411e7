//! The names of data files.

use std::fmt;

use crate::instant::is_time;

/// The file that marks a folder as a partition. It may carry a base file extension.
pub const PARTITION_METAFILE: &str = ".hoodie_partition_metadata";

const BASE_EXTENSIONS: [&str; 4] = ["parquet", "hfile", "orc", "lance"];

/// The path of `name` in `dir`, where the table root is `""`.
pub fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.to_owned() } else { format!("{dir}/{name}") }
}

/// The folder and the last segment of a path or URI.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// `<file id>_<token>_<instant>.<extension>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BaseFileName<'a> {
    /// The file group.
    pub file_id: &'a str,
    /// Tells apart attempts at the same file: three numbers joined by `-`.
    pub token: &'a str,
    /// The instant that wrote the file.
    pub instant: &'a str,
    /// The format, without the dot.
    pub extension: &'a str,
}

impl<'a> BaseFileName<'a> {
    /// The parts of `name`, if it names a base file.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.')?;
        let (rest, instant) = stem.rsplit_once('_')?;
        let (file_id, token) = rest.split_once('_')?;
        let valid = !name.starts_with('.') && is_time(instant) && BASE_EXTENSIONS.contains(&extension);
        valid.then_some(Self { file_id, token, instant, extension })
    }
}

impl fmt::Display for BaseFileName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}.{}", self.file_id, self.token, self.instant, self.extension)
    }
}

/// `.<file id>_<instant>.log.<version>_<token>`, and `.cdc` for change data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogFileName<'a> {
    /// The file group.
    pub file_id: &'a str,
    /// Up to table version 6 the slice's base instant; later the instant that wrote the file.
    pub instant: &'a str,
    /// Counts from 1.
    pub version: u32,
    /// Three numbers joined by `-`; empty in very old tables.
    pub token: &'a str,
    /// Whether the file holds change data, which is no part of a snapshot.
    pub cdc: bool,
}

impl<'a> LogFileName<'a> {
    /// The parts of `name`, if Java takes it for a log file.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, suffix) = name.strip_prefix('.')?.rsplit_once(".log.")?;
        let (file_id, instant) = stem.rsplit_once('_')?;
        let (suffix, cdc) = suffix.strip_suffix(".cdc").map_or((suffix, false), |rest| (rest, true));
        let (version, token) = suffix.split_once('_').unwrap_or((suffix, ""));
        let valid_token =
            token.is_empty() || (token.split('-').count() == 3 && token.split('-').all(is_time));
        let version = version.parse().ok()?;
        (valid_token && is_time(instant)).then_some(Self { file_id, instant, version, token, cdc })
    }
}

impl fmt::Display for LogFileName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.token.is_empty() { "" } else { "_" };
        let suffix = if self.cdc { ".cdc" } else { "" };
        write!(f, ".{}_{}.log.{}{separator}{}{suffix}", self.file_id, self.instant, self.version, self.token)
    }
}

/// The bucket that a simple bucket index would read from the first eight characters of `file_id`.
///
/// About one random UUID in 43 starts with eight digits too, so one file id proves little.
pub fn bucket_number(file_id: &str) -> Option<u32> {
    let (digits, rest) = file_id.split_at_checked(8)?;
    (is_time(digits) && rest.starts_with('-')).then(|| digits.parse().ok()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_names_round_trip_with_any_token() {
        for name in ["a-0_0-13-23_2024.parquet", "a_0-1-0-0_2024.parquet", "files-0000-0_0-5-4_010.hfile"] {
            assert_eq!(BaseFileName::parse(name).unwrap().to_string(), name);
        }
        for name in [".a_0-0-0_1.parquet.crc", "a_0-0-0_1.parquet#1", "part-0.parquet", "a_0-0-0_x.parquet"] {
            assert_eq!(BaseFileName::parse(name), None, "{name}");
        }
    }

    #[test]
    fn log_names_round_trip() {
        for name in [".a-0_2024.log.12_1-0-1", ".a_2024.log.1", ".a_2024.log.1_0-0-0.cdc"] {
            assert_eq!(LogFileName::parse(name).unwrap().to_string(), name);
        }
        for name in ["..a_2024.log.1_1-0-1.crc", ".a_2024.log.1_1-0-1-0", PARTITION_METAFILE] {
            assert_eq!(LogFileName::parse(name), None, "{name}");
        }
    }
}
