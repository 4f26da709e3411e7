//! Keys that Hoodoo has no option for: harmless, unsupported, or mistyped.

use super::keys::SECTIONS;
use crate::error::{Error, Result};

/// What Hudi's Spark bundles declare; `tools/list_hudi_keys.py` makes the list.
const SPARK_KEYS: &str = include_str!("hudi_keys.txt");

const FLINK_KEYS: [&str; 6] = [
    "connector",
    "partition.default_name",
    "path",
    "record.merger.strategy",
    "source.avro-schema",
    "source.avro-schema.path",
];

/// The rest of Flink's keys, those of Hudi's other bundles, and those of the systems around it.
const FAMILIES: [&str; 27] = [
    "archive.",
    "cdc.",
    "changelog.",
    "clean.",
    "compaction.",
    "dfs.",
    "fs.",
    "hadoop.",
    "hive_sync.",
    "hoodie.aws.",
    "hoodie.deltastreamer.",
    "hoodie.gcp.",
    "hoodie.kafka.",
    "hoodie.meta.sync.",
    "hoodie.metrics.",
    "hoodie.record.merge.property.",
    "hoodie.snapshot.",
    "hoodie.streamer.",
    "hoodie.write.lock.app_id",
    "hoodie.write.lock.dynamodb.",
    "index.",
    "lookup.",
    "metadata.",
    "parquet.",
    "read.",
    "spark.",
    "write.",
];

/// Which values of a key leave the result as Hoodoo makes it.
enum Harmless {
    Nothing,
    Only(&'static str),
    HudisOwnClasses,
}

pub(super) struct Refusal {
    pub(super) keys: &'static [&'static str],
    harmless: Harmless,
    pub(super) reason: &'static str,
}

pub(super) const REFUSALS: [Refusal; 10] = [
    Refusal {
        keys: &[
            "hoodie.clustering.execution.strategy.class",
            "hoodie.compaction.payload.class",
            "hoodie.datasource.write.payload.class",
            "hoodie.datasource.write.record.merger.impls",
            "hoodie.write.record.merge.custom.implementation.classes",
            "payload.class",
            "record.merger.impls",
            "write.payload.class",
        ],
        harmless: Harmless::HudisOwnClasses,
        reason: "a class from outside Hudi cannot run without a JVM",
    },
    Refusal {
        keys: &["hoodie.precommit.validators"],
        harmless: Harmless::Nothing,
        reason: "validators cannot run without a JVM",
    },
    Refusal {
        keys: &["hoodie.clustering.preserve.commit.metadata"],
        harmless: Harmless::Only("true"),
        reason: "rows always keep their commit time",
    },
    Refusal {
        keys: &["hoodie.clustering.plan.strategy.earliest.commit.to.cluster"],
        harmless: Harmless::Nothing,
        reason: "files are not chosen by commit",
    },
    Refusal {
        keys: &[
            "hoodie.clean.partition.filter.regex",
            "hoodie.clean.partition.filter.selected",
            "hoodie.cleaner.partition.filter.regex",
            "hoodie.cleaner.partition.filter.selected",
        ],
        harmless: Harmless::Nothing,
        reason: "a clean covers the whole table",
    },
    Refusal {
        keys: &["hoodie.base.file.format", "hoodie.table.base.file.format"],
        harmless: Harmless::Only("parquet"),
        reason: "only Parquet is written",
    },
    Refusal {
        keys: &[
            "parquet.crypto.factory.class",
            "parquet.encryption.column.keys",
            "parquet.encryption.footer.key",
        ],
        harmless: Harmless::Nothing,
        reason: "files are not encrypted",
    },
    Refusal {
        keys: &["hoodie.datasource.query.type"],
        harmless: Harmless::Only("snapshot"),
        reason: "options do not choose the kind of query",
    },
    Refusal {
        keys: &["hoodie.datasource.merge.type"],
        harmless: Harmless::Only("payload_combine"),
        reason: "logs are always merged",
    },
    Refusal {
        keys: &[
            "as.of.instant",
            "hoodie.datasource.read.begin.instanttime",
            "hoodie.datasource.read.end.instanttime",
            "read.end-commit",
            "read.start-commit",
        ],
        harmless: Harmless::Nothing,
        reason: "options do not choose a range of commits",
    },
];

/// Where a key came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// Given one by one, so meant for Hoodoo.
    Typed,
    /// In a file, which may configure Kafka and the like as well.
    File,
}

/// Fails on a value that would change the result in a way that Hoodoo cannot.
pub(super) fn refuse(key: &str, value: &str) -> Result<()> {
    if let Some(refusal) = REFUSALS.iter().find(|refusal| refusal.keys.contains(&key)) {
        let harmless = match refusal.harmless {
            _ if value.is_empty() => true,
            Harmless::Nothing => false,
            Harmless::Only(expected) => value.eq_ignore_ascii_case(expected),
            Harmless::HudisOwnClasses => {
                value.split(',').all(|class| class.trim().starts_with("org.apache.hudi."))
            }
        };
        let refused = || Error::unsupported(format!("{key}={value} is not supported: {}", refusal.reason));
        return harmless.then_some(()).ok_or_else(refused);
    }
    Ok(())
}

/// Accepts a key that is not an option if ignoring it is right.
pub(super) fn check(key: &str, source: Source) -> Result<()> {
    let hudis = || {
        SPARK_KEYS.lines().chain(FLINK_KEYS).chain(REFUSALS.iter().flat_map(|refusal| refusal.keys).copied())
    };
    if hudis().any(|known| known == key) {
        return Ok(());
    }
    let ours =
        || SECTIONS.iter().flat_map(|(_, specs)| *specs).flat_map(|spec| spec.names).map(|(name, _)| *name);
    let slip = nearest(key, ours(), 2);
    let for_hudi = ["hoodie.", "hoodoo.", "clustering."].iter().any(|prefix| key.starts_with(prefix));
    let elsewhere =
        FAMILIES.iter().any(|family| key.starts_with(family)) || (source == Source::File && !for_hudi);
    if slip.is_none() && elsewhere {
        if source != Source::File {
            tracing::warn!("{key} is not an option of Hoodoo's, and is ignored");
        }
        return Ok(());
    }
    let suggestion = slip
        .or_else(|| ours().find(|name| name.ends_with(&format!(".{key}"))))
        .or_else(|| nearest(key, ours().chain(hudis()), key.len() / 3));
    Err(Error::usage(match suggestion {
        Some(name) => format!("unknown option {key}; did you mean {name}?"),
        None => format!("unknown option {key}"),
    }))
}

pub(crate) fn nearest<'a>(
    key: &str,
    names: impl Iterator<Item = &'a str>,
    most_edits: usize,
) -> Option<&'a str> {
    let distances = names.map(|name| (strsim::osa_distance(key, name), name));
    distances.filter(|(edits, _)| *edits <= most_edits).min_by_key(|(edits, _)| *edits).map(|(_, name)| name)
}
