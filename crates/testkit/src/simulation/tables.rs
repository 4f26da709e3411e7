//! The kinds of table that are simulated, each with some history.

use std::sync::OnceLock;

use hoodoo::write::{self, Request};
use hoodoo_format::config::PROPERTIES_PATH;
use object_store::PutMode;

use super::model::{Effect, Model, Row, Rows};
use super::operations::{Operation, Setting, Stage, input};
use super::world::{Change, State, World};

pub const CITIES: [&str; 2] = ["even", "odd"];
/// Upserts and deletes fight over the keys below this. Inserts and overwrites bring keys above it.
pub const CONTESTED_KEYS: i64 = 12;

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// What creates it.
    settings: &'static [Setting],
    start: OnceLock<State>,
}

const V6: Setting = ("hoodie.write.table.version", "6");
const V8: Setting = ("hoodie.write.table.version", "8");
const MOR: Setting = ("table.type", "mor");
const BARE: Setting = ("metadata.enabled", "false");
const RECORDS: Setting = ("index.type", "GLOBAL_RECORD_LEVEL_INDEX");
const BUCKETS: Setting = ("index.type", "BUCKET");
const TWO: Setting = ("hoodie.bucket.index.num.buckets", "2");
const RING: Setting = ("hoodie.index.bucket.engine", "CONSISTENT_HASHING");
const NON_BLOCKING: Setting = ("hoodie.write.concurrency.mode", "NON_BLOCKING_CONCURRENCY_CONTROL");
const BY_TS: Setting = ("ordering.fields", "ts");

pub static KINDS: [Kind; 12] = [
    Kind::new("6 mor", &[V6, MOR]),
    Kind::new("9 cow record index", &[RECORDS]),
    Kind::new("6 cow", &[V6]),
    Kind::new("6 cow without metadata", &[V6, BARE]),
    Kind::new("6 mor without metadata", &[V6, MOR, BARE]),
    Kind::new("8 cow without metadata", &[V8, BARE]),
    Kind::new("9 mor", &[MOR]),
    Kind::new("9 mor without metadata", &[MOR, BARE]),
    Kind::new("6 mor buckets without metadata", &[V6, MOR, BUCKETS, TWO, BARE]),
    Kind::new("9 cow buckets without metadata", &[BUCKETS, TWO, BARE]),
    Kind::new("9 mor ring without metadata", &[MOR, BUCKETS, TWO, RING, BARE]),
    Kind::new("8 mor non-blocking", &[V8, MOR, BUCKETS, TWO, NON_BLOCKING, BY_TS]),
];

impl Kind {
    const fn new(name: &'static str, settings: &'static [Setting]) -> Self {
        Self { name, settings, start: OnceLock::new() }
    }

    /// What every process on it must be told.
    pub fn lasting_settings(&self) -> impl Iterator<Item = Setting> {
        self.settings.iter().copied().filter(|setting| [BARE, NON_BLOCKING].contains(setting))
    }

    /// Whether an upsert moves a key to another partition.
    pub fn moves_keys(&self) -> bool {
        !self.settings.contains(&BUCKETS)
    }

    /// Whether the model knows what `effect` does to it. Hudi's merge of an older row after a delete depends on
    /// when the table was compacted, and a ring cannot be overwritten.
    pub fn takes(&self, effect: Effect) -> bool {
        match effect {
            Effect::Delete => !self.settings.contains(&BY_TS),
            Effect::Overwrite => !self.settings.contains(&RING),
            Effect::Upsert | Effect::Insert => true,
        }
    }

    /// Small files and logs in both partitions, and a metadata table that is about to compact.
    pub fn start(&'static self) -> State {
        let build = || {
            let mut state = State::new(Model::new(self.settings.contains(&BY_TS)));
            state.apply(0, PROPERTIES_PATH, Change::Put(self.properties().into(), PutMode::Create)).unwrap();
            let stage = Stage::new(World::new(state, 0), self, true);
            stage.alone(|| {
                for (keys, ts) in [0..2, 2..4, 4..6, 0..3, 6..8, 3..5].into_iter().zip(1..) {
                    stage.must(&Operation::write(Effect::Upsert, rows(keys, ts)));
                }
            });
            stage.world.outcome().unwrap_or_else(|failure| panic!("{}: {failure}", self.name));
            stage.world.state().clone()
        };
        self.start.get_or_init(build).clone()
    }

    /// A write of no rows makes the table, and commits nothing.
    fn properties(&self) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let fields = [
            ("hoodie.datasource.write.recordkey.field", "id"),
            ("hoodie.datasource.write.partitionpath.field", "city"),
        ];
        let mut options = hoodoo::Options::default();
        fields.iter().chain(self.settings).for_each(|(key, value)| options.set(key, value).unwrap());
        let table = folder.path().join("simulated");
        write::write(table.to_str().unwrap(), input(&Rows::new()), &options, &Request::default()).unwrap();
        std::fs::read(table.join(PROPERTIES_PATH)).unwrap()
    }
}

/// Rows in the partitions that their keys belong to unless they have moved.
pub fn rows(keys: impl IntoIterator<Item = i64>, ts: i64) -> Rows {
    keys.into_iter().map(|id| (id, Row { city: CITIES[id as usize % 2], ts })).collect()
}
