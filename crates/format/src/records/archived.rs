//! The archived timeline: log blocks in layout 1, and the manifest of Parquet files in layout 2.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::avro::{drop_nulls, malformed, to_json, to_value};
use super::{CommitMetadata, service_schemas};
use crate::Result;
use crate::instant::{Action, Instant, State};
use crate::log::{BlockKind, Header, HeaderKey, encode_avro_records, write_block};

/// One file of the active timeline.
#[derive(Clone, Copy, Debug)]
pub struct StateFile<'a> {
    /// What its name says.
    pub instant: &'a Instant,
    /// When it was written, as an instant time.
    pub written: &'a str,
    /// Its bytes.
    pub content: &'a [u8],
}

/// A log block of `HoodieArchivedMetaEntry` records, one for each of `files`.
pub fn archive_block<'a>(files: impl IntoIterator<Item = StateFile<'a>>) -> Result<Vec<u8>> {
    let declared = service_schemas::archived_entry().to_string();
    let schema = Schema::parse_str(&declared).map_err(malformed)?;
    let writer = GenericDatumWriter::builder(&schema).build().map_err(malformed)?;
    let datum = |StateFile { instant, written, content }: StateFile| {
        let mut entry = json!({
            "commitTime": instant.time,
            "actionType": instant.action.name(),
            "actionState": instant.state.to_string().to_ascii_uppercase(),
            "stateTransitionTime": written,
        });
        match field_of(instant) {
            Some(field) if !content.is_empty() => {
                entry[field] = to_json(content).map_err(|cause| malformed(format!("{instant}: {cause}")))?;
            }
            Some(field @ "hoodieCommitMetadata") => {
                entry[field] =
                    json!({"partitionToWriteStats": {}, "extraMetadata": {}, "operationType": "UNKNOWN"});
            }
            _ => {}
        }
        writer.write_value_to_vec(to_value(entry, &schema)?).map_err(malformed)
    };
    let datums = files.into_iter().map(datum).collect::<Result<Vec<_>>>()?;
    let (mut block, header) = (Vec::new(), Header::default().with(HeaderKey::Schema, declared));
    write_block(&mut block, BlockKind::AvroData, &header, &encode_avro_records(&datums));
    Ok(block)
}

fn field_of(instant: &Instant) -> Option<&'static str> {
    Some(match (instant.action, instant.state) {
        (Action::Commit | Action::DeltaCommit, _) => "hoodieCommitMetadata",
        (Action::ReplaceCommit, State::Requested) => "hoodieRequestedReplaceMetadata",
        (Action::ReplaceCommit, State::Inflight) => "HoodieInflightReplaceMetadata",
        (Action::ReplaceCommit, State::Completed) => "hoodieReplaceCommitMetadata",
        (Action::Compaction | Action::LogCompaction, State::Requested) => "hoodieCompactionPlan",
        (Action::Clean, State::Completed) => "hoodieCleanMetadata",
        (Action::Clean, _) => "hoodieCleanerPlan",
        (Action::Rollback, State::Completed) => "hoodieRollbackMetadata",
        _ => return None,
    })
}

/// Reads the `HoodieArchivedMetaEntry` records of one block of a layout 1 archive.
#[derive(Debug)]
pub struct ArchivedEntries(Schema);

impl ArchivedEntries {
    /// `schema` is in the block's header.
    pub fn new(schema: &str) -> Result<Self> {
        Schema::parse_str(schema).map(Self).map_err(malformed)
    }

    /// The instant and the record in `datum`, if it stands for a completed write.
    pub fn completed_write(&self, mut datum: &[u8]) -> Result<Option<(Instant, CommitMetadata)>> {
        super::avro::allow_large_records();
        let reader = GenericDatumReader::builder(&self.0).build().map_err(malformed)?;
        let mut entry =
            Json::try_from(reader.read_value(&mut datum).map_err(malformed)?).map_err(malformed)?;
        drop_nulls(&mut entry);
        // The oldest releases archived completed files only, and did not name the state.
        let is_completed = entry["actionState"].as_str().is_none_or(|state| state == "COMPLETED");
        let action = entry["actionType"].as_str().and_then(Action::parse);
        let (Some(time), Some(action)) = (entry["commitTime"].as_str(), action) else { return Ok(None) };
        let instant = Instant::completed(time, action, None);
        let Some(field) = field_of(&instant).filter(|_| is_completed && action.writes_data()) else {
            return Ok(None);
        };
        let record = entry.get_mut(field).map(Json::take).map(serde_json::from_value).transpose();
        Ok(Some((instant, record.map_err(malformed)?.unwrap_or_default())))
    }
}

/// The live files of a layout 2 archive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// In no particular order.
    pub files: Vec<HistoryFile>,
}

/// A Parquet file of archived instants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryFile {
    /// See [`HistoryName`].
    pub file_name: String,
    /// Its length in bytes.
    pub file_len: u64,
}

/// `<least time>_<greatest time>_<level>.parquet`, where both are requested times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryName<'a> {
    /// The time of its first instant.
    pub least: &'a str,
    /// The time of its last instant.
    pub greatest: &'a str,
    /// How many merges led to it.
    pub level: u32,
}

impl<'a> HistoryName<'a> {
    /// The parts of `name`, if it has that form.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (least, rest) = name.strip_suffix(".parquet")?.split_once('_')?;
        let (greatest, level) = rest.split_once('_')?;
        Some(Self { least, greatest, level: level.parse().ok()? })
    }
}

impl std::fmt::Display for HistoryName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}_{}.parquet", self.least, self.greatest, self.level)
    }
}
