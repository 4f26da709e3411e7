//! Another table as the source: its rows, and then its changes.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::{eq, neq};
use arrow::datatypes::{DataType, Field, Schema};

use super::Request;
use super::batch::Batch;
use super::source::{Feed, Flow, Position};
use crate::error::{Error, Result};
use crate::input::{Address, DELETE_COLUMN, Place};
use crate::options::{Options, keys};
use crate::schema::{TableSchema, field_path};
use crate::stream::{self, Checkpoint, Event, Start, Stream};
use crate::table::Table;
use crate::write::Operation;

/// Properties of a table that say how its folders are named, and are options of the same name.
const FOLDER_PROPERTIES: [&str; 5] = [
    "hoodie.datasource.write.hive_style_partitioning",
    "hoodie.datasource.write.partitionpath.urlencode",
    "hoodie.datasource.write.slash.separated.date.partitioning",
    "hoodie.deltastreamer.keygen.timebased.",
    "hoodie.keygen.timebased.",
];

/// `options`, with the key and the partitions of `source` where they give none.
///
/// The ordering field is not copied: the source has applied it, and a key that was deleted there may well return
/// with a lower value.
pub(super) fn with_layout_of(source: &Table, options: &Options) -> Result<Options> {
    let (config, mut inherited) = (source.config(), Options::default());
    let columns = TableSchema::load(source, &source.timeline()?)?.file_schema();
    // Flink records its default key field even for a table that has no such column.
    let key = config.key_fields();
    if key != ["uuid"] || field_path(columns.fields(), "uuid").is_some() {
        inherited.set(keys::KEY_FIELDS.name(), &key.join(","))?;
    }
    if options.given(&keys::PARTITION_FIELDS).is_some() || config.partition_fields().is_empty() {
        return Ok(options.clone().over(inherited));
    }
    inherited.set(
        keys::PARTITION_FIELDS.name(),
        config.get("hoodie.table.partition.fields").unwrap_or_default(),
    )?;
    for (name, value) in config.properties.iter() {
        let names_time_generator = name.starts_with("hoodie.table.keygenerator.")
            && ["timestamp", "custom"].iter().any(|kind| value.to_ascii_lowercase().contains(kind));
        if names_time_generator {
            inherited.set(keys::KEY_GENERATOR.name(), value)?;
        } else if FOLDER_PROPERTIES.iter().any(|prefix| name.starts_with(prefix)) {
            inherited.set(name, value)?;
        }
    }
    // A key that moves arrives as a delete and an insert, and one that lives in two partitions must stay two rows.
    if options.given(&keys::INDEX_TYPE).is_none() && !options.get(&keys::RECORD_INDEX) {
        inherited.set(keys::GLOBAL_KEYS.name(), "false")?;
    }
    Ok(options.clone().over(inherited))
}

pub(super) struct Upstream {
    stream: Stream,
    operation: Operation,
    next: Address,
    /// The consumer's place in the source table, and the position at the last cut.
    consumer: Option<(Checkpoint, stream::Position)>,
}

impl Upstream {
    pub fn open(
        source: &Table,
        saved: Option<Position>,
        operation: Operation,
        options: &Options,
        request: &Request,
    ) -> Result<Self> {
        if operation == Operation::Delete {
            return Err(Error::usage("a table's changes are upserted or inserted, not deleted"));
        }
        let from = request.from.as_deref().map(|text| Start::parse(source, text)).transpose()?;
        let wanted = stream::Request {
            from: from.unwrap_or_default(),
            until_idle: request.until_idle,
            changes: true,
            ..stream::Request::default()
        };
        let saved = saved.map(|saved| stream::Position::from_json(&saved.text)).transpose()?;
        let stream = Stream::open(source, &wanted, saved, options)?;
        let consumer = request.consumer.as_ref().map(|name| Checkpoint::consumer(source, name, options));
        let next = Address { source: source.storage().uri("").into(), place: Place::Row(1) };
        let consumer = consumer.transpose()?.map(|consumer| (consumer, stream.position()));
        let mut upstream = Self { stream, operation, next, consumer };
        upstream.settle().map(|()| upstream)
    }

    /// `rows`, with the mark of a delete in place of the kind of change.
    fn marked(&self, mut rows: RecordBatch) -> Result<RecordBatch> {
        let kinds = rows.remove_column(rows.num_columns().saturating_sub(1));
        let kinds = kinds.as_string::<i32>();
        if self.operation != Operation::Upsert {
            return match neq(kinds, &StringArray::new_scalar("insert"))?.true_count() {
                0 => Ok(rows),
                _ => Err(Error::failed(format!(
                    "{} has updated or deleted rows, which {} cannot follow: upsert into a table with a key",
                    self.next.source, self.operation
                ))),
            };
        }
        let (schema, mut columns, _) = rows.into_parts();
        let mark = Arc::new(Field::new(DELETE_COLUMN, DataType::Boolean, true));
        columns.push(Arc::new(eq(kinds, &StringArray::new_scalar("delete"))?));
        let fields: Vec<_> = schema.fields().iter().cloned().chain([mark]).collect();
        Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
    }
}

impl Feed for Upstream {
    fn fill(&mut self, batch: &mut Batch, wait: Duration) -> Result<Flow> {
        match self.stream.poll(wait)? {
            Event::Rows(rows) => {
                let rows = self.marked(rows)?;
                if self.operation == Operation::Upsert {
                    batch.spool.expect_deletes();
                }
                batch.push_rows(&rows, std::slice::from_ref(&self.next))?;
                self.next.place = self.next.place.plus(rows.num_rows() as u64);
                Ok(Flow::More)
            }
            Event::Waiting => Ok(Flow::More),
            Event::Idle => Ok(Flow::Idle),
            Event::End => Ok(Flow::End),
        }
    }

    fn cut(&mut self, _: &mut Batch) -> Result<Option<Position>> {
        let position = self.stream.position();
        let text = position.to_json();
        if let Some((_, at_cut)) = &mut self.consumer {
            *at_cut = position;
        }
        Ok(Some(text.into()))
    }

    fn settle(&mut self) -> Result<()> {
        self.consumer.iter_mut().try_for_each(|(consumer, position)| consumer.save(position))
    }
}
