//! Which partitions a plan looks at. Paths are compared as text, as in Java.

use std::collections::HashSet;

use regex::Regex;

use crate::error::{Error, Result};
use crate::options::{Options, keys};

pub(super) struct PartitionFilter {
    names: Names,
    window: Window,
}

enum Names {
    All,
    Listed(HashSet<String>),
    Matching(Regex),
}

enum Window {
    All,
    Recent { skip: usize, take: usize },
    Between { begin: String, end: Option<String> },
    Rolling,
}

impl PartitionFilter {
    pub fn resolve(options: &Options) -> Result<Self> {
        let names = match (options.given(&keys::SELECTED_PARTITIONS), options.given(&keys::PARTITION_PATTERN))
        {
            (Some(list), _) => Names::Listed(list.split(',').map(|path| path.trim().to_owned()).collect()),
            (None, Some(pattern)) => {
                Names::Matching(Regex::new(&format!("^(?:{pattern})$")).map_err(|cause| {
                    Error::usage(format!(
                        "{} is not a valid pattern: {cause}",
                        keys::PARTITION_PATTERN.name()
                    ))
                })?)
            }
            (None, None) => Names::All,
        };
        let window = match options.get(&keys::FILTER_MODE).as_str() {
            "RECENT_DAYS" => Window::Recent {
                skip: options.get(&keys::SKIP_PARTITIONS),
                take: Some(options.get(&keys::LOOKBACK_PARTITIONS))
                    .filter(|&count| count > 0)
                    .unwrap_or(usize::MAX),
            },
            "SELECTED_PARTITIONS" => Window::Between {
                begin: options.get(&keys::BEGIN_PARTITION),
                end: options.given(&keys::END_PARTITION),
            },
            "DAY_ROLLING" => Window::Rolling,
            _ => Window::All,
        };
        Ok(Self { names, window })
    }

    /// The chosen ones among `paths`, which are in ascending order.
    pub fn select<'a>(
        &self,
        paths: impl DoubleEndedIterator<Item = &'a str>,
        hour: usize,
    ) -> HashSet<&'a str> {
        let named = paths.filter(|path| match &self.names {
            Names::All => true,
            Names::Listed(listed) => listed.contains(*path),
            Names::Matching(pattern) => pattern.is_match(path),
        });
        match &self.window {
            Window::All => named.collect(),
            Window::Recent { skip, take } => named.rev().skip(*skip).take(*take).collect(),
            Window::Between { begin, end } => named
                .filter(|&path| begin.as_str() <= path && end.as_deref().is_none_or(|end| path <= end))
                .collect(),
            Window::Rolling => named.skip(hour).step_by(24).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODE: &str = "clustering.plan.partition.filter.mode";

    fn selected(settings: &[(&str, &str)]) -> String {
        let mut options = Options::default();
        for &(key, value) in settings {
            let key = if key == MODE { key.to_owned() } else { format!("clustering.plan.strategy.{key}") };
            options.set(&key, value).unwrap();
        }
        let paths: Vec<_> = (1..=30).map(|day| format!("{day:02}")).collect();
        let chosen = PartitionFilter::resolve(&options).unwrap().select(paths.iter().map(String::as_str), 3);
        let mut chosen = Vec::from_iter(chosen);
        chosen.sort_unstable();
        chosen.join(" ")
    }

    #[test]
    fn a_pattern_matches_whole_paths_and_yields_to_a_list() {
        assert_eq!(selected(&[("partition.regex.pattern", "1|.5")]), "05 15 25");
        assert_eq!(
            selected(&[("partition.regex.pattern", ".5"), ("partition.selected", "07, 09,99")]),
            "07 09"
        );
    }

    #[test]
    fn filter_modes_follow_java() {
        assert_eq!(selected(&[(MODE, "RECENT_DAYS")]), "29 30");
        let all_but_latest =
            [("daybased.lookback.partitions", "0"), ("daybased.skipfromlatest.partitions", "27")];
        assert_eq!(selected(&[(MODE, "RECENT_DAYS"), all_but_latest[0], all_but_latest[1]]), "01 02 03");
        let range = [
            (MODE, "SELECTED_PARTITIONS"),
            ("cluster.begin.partition", "08"),
            ("cluster.end.partition", "10"),
        ];
        assert_eq!(selected(&range), "08 09 10");
        assert_eq!(selected(&[(MODE, "DAY_ROLLING")]), "04 28");
    }
}
