//! What queries scan now, and what they would scan if the table were clustered for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::queries::Workload;
use super::sample::{Limits, Sample};
use super::trial::Bench;
use crate::datafile::{Codecs, Scratch, WriteSettings};
use crate::error::Result;
use crate::filter::Column;
use crate::memory::working_bytes;
use crate::options::{Options, keys};
use crate::read::State;
use crate::select::Selection;
use crate::slice::{Meter, SliceReader};
use crate::sort::{Layout, Order, SortColumn};
use crate::view::FileSlice;

/// Each further column of an order takes from what it does for the others.
const MOST_SORT_COLUMNS: usize = 3;
const PARTITIONS_PER_QUERY: usize = 8;
/// For all sampled partitions together.
const SAMPLE: Limits = Limits { read_bytes: 1 << 30, rows: 1 << 20, memory_bytes: 512 << 20 };
const LEAST_SAMPLE_ROWS: usize = 1 << 16;
/// A layout is worth a rewrite if it scans at most this share.
const WORTHWHILE: f64 = 0.8;

/// The bytes that queries scan, as a read's report counts them.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    /// What each scans now.
    pub queries: Vec<QueryForecast>,
    /// What they scan now, together.
    pub bytes_scanned: u64,
    /// The layouts that were tried, the best first.
    pub layouts: Vec<LayoutForecast>,
    /// The best of them, if it saves enough to be worth a rewrite.
    pub recommended: Option<Order>,
}

/// One query on the table as it is.
#[derive(Clone, Debug, Serialize)]
pub struct QueryForecast {
    /// Its text.
    pub query: String,
    /// The bytes that it scans.
    pub bytes_scanned: u64,
    /// The file groups that they lie in.
    pub file_groups: u64,
}

/// The queries on the table once every partition is in one order.
#[derive(Clone, Debug, Serialize)]
pub struct LayoutForecast {
    /// The order.
    pub order: Order,
    /// The bytes that they would scan together.
    pub bytes_scanned: u64,
    /// The same for each query.
    pub by_query: Vec<u64>,
}

pub(super) fn make(
    state: &State,
    workload: &Workload,
    current: Option<&Order>,
    options: &Options,
) -> Result<Option<Forecast>> {
    if workload.queries.is_empty() {
        return Ok(None);
    }
    let (mut queries, mut touched) = (Vec::new(), Vec::new());
    for (text, selection) in &workload.queries {
        let scanned = scanned_now(state, selection, options)?;
        let (bytes_scanned, file_groups) =
            (scanned.iter().map(|(_, bytes)| bytes).sum(), scanned.len() as u64);
        queries.push(QueryForecast { query: text.clone(), bytes_scanned, file_groups });
        touched.push(scanned.into_iter().map(|(slice, _)| slice.partition.as_str()).collect::<BTreeSet<_>>());
    }
    let bytes_scanned: u64 = queries.iter().map(|query| query.bytes_scanned).sum();
    let mut layouts = try_out(state, workload, &touched, candidates(state, workload, current), options)?;
    layouts.sort_by_key(|layout| layout.bytes_scanned);
    let best = layouts.first().filter(|best| (best.bytes_scanned as f64) < WORTHWHILE * bytes_scanned as f64);
    Ok(Some(Forecast { queries, bytes_scanned, recommended: best.map(|best| best.order.clone()), layouts }))
}

/// Plans the read, footers and page indexes included, and fetches no page.
fn scanned_now<'a>(
    state: &'a State,
    selection: &Selection,
    options: &Options,
) -> Result<Vec<(&'a FileSlice, u64)>> {
    let reader = state.reader(selection, options);
    let scanned = state.candidates(selection, options).0.into_par_iter().map(|slice| {
        let meter = Arc::<Meter>::default();
        reader.clone().with_meter(Arc::clone(&meter)).predict(slice, selection.stored())?;
        Ok((meter.skipped_slices() == 0).then(|| (slice, meter.bytes())))
    });
    scanned.filter_map(Result::transpose).collect()
}

/// Each much used column in front of the others, curves through them, and the table's own layout.
fn candidates(state: &State, workload: &Workload, current: Option<&Order>) -> Vec<Order> {
    let columns = &workload.sortable[..workload.sortable.len().min(MOST_SORT_COLUMNS)];
    let order = |layout, columns: Vec<&Column>| {
        let column = |column: &Column| SortColumn { name: column.name.clone(), descending: false };
        Order { layout, columns: columns.into_iter().map(column).collect() }
    };
    let led_by = |first| {
        order(Layout::Linear, [first].into_iter().chain(columns.iter().filter(|it| *it != first)).collect())
    };
    let mut orders: Vec<_> = columns.iter().map(led_by).collect();
    for count in 2..=columns.len() {
        orders.extend(
            [Layout::Hilbert, Layout::ZOrder].map(|curve| order(curve, columns[..count].iter().collect())),
        );
    }
    let exists =
        |column: &SortColumn| Column::find(state.schema.file_schema().fields(), &column.name).is_ok();
    let current = current.filter(|order| !orders.contains(order) && order.columns.iter().all(exists));
    current.cloned().into_iter().chain(orders).collect()
}

/// Tries `orders` on some of the partitions that each query has `touched`, and scales up by size.
fn try_out(
    state: &State,
    workload: &Workload,
    touched: &[BTreeSet<&str>],
    orders: Vec<Order>,
    options: &Options,
) -> Result<Vec<LayoutForecast>> {
    let partitions: BTreeMap<_, _> = state
        .slices
        .chunk_by(|a, b| a.partition == b.partition)
        .map(|own| (own[0].partition.as_str(), own))
        .collect();
    let spread =
        touched.iter().flat_map(|own| own.iter().step_by(own.len().div_ceil(PARTITIONS_PER_QUERY).max(1)));
    let sampled: BTreeSet<&str> = spread.copied().filter(|_| !orders.is_empty()).collect();

    let (schema, selections) = (state.schema.file_schema(), || workload.queries.iter().map(|(_, it)| it));
    let filtered =
        selections().flat_map(|selection| selection.filter().columns()).map(|column| column.path[0]);
    let filtered: BTreeSet<_> = filtered.filter(|&column| column < schema.fields().len()).collect();
    let mut columns: BTreeSet<_> = selections().flat_map(Selection::stored).copied().collect();
    for column in orders.iter().flat_map(|order| &order.columns) {
        columns.insert(Column::find(schema.fields(), &column.name)?.path[0]);
    }
    let (columns, memory) = (Vec::from_iter(columns), working_bytes(options.memory_cap())?);
    let spill_dir = Some(options.spill_dir());
    let bench = Bench {
        columns: &columns,
        schema: Arc::new(schema.project(&columns)?),
        filtered: &Vec::from_iter(filtered),
        settings: &WriteSettings {
            target_bytes: options.get(&keys::TARGET_FILE_BYTES),
            compression: Codecs::resolve(options)?.for_slices(state.table.storage(), &state.slices)?,
            uses_bloom_index: false,
            footer: Vec::new(),
        },
        scratch: &Scratch::for_job(spill_dir.as_deref(), memory / 2),
        memory_bytes: memory / 2,
    };
    let limits = Limits {
        read_bytes: SAMPLE.read_bytes / sampled.len().max(1) as u64,
        rows: (SAMPLE.rows / sampled.len().max(1)).max(LEAST_SAMPLE_ROWS),
        memory_bytes: SAMPLE.memory_bytes.min(memory / 5),
    };
    let reader =
        SliceReader::new(&state.table, &state.present, state.schema.clone()).with_spill_dir(spill_dir);
    let mut scanned = vec![vec![0.0; touched.len()]; orders.len()];
    for &partition in &sampled {
        let sample = Sample::take(&reader, partitions[partition], &columns, limits)?;
        for (order, scanned) in orders.iter().zip(&mut scanned) {
            let trial = bench.try_out(&sample, order)?;
            for (at, selection) in selections().enumerate().filter(|(at, _)| touched[*at].contains(partition))
            {
                scanned[at] += trial.scanned(selection, partition)?;
            }
        }
    }
    let bytes = |partition: &&str| partitions[partition].iter().map(FileSlice::bytes).sum::<u64>();
    let scale = |own: &BTreeSet<&str>| {
        own.iter().map(bytes).sum::<u64>() as f64
            / own.intersection(&sampled).map(bytes).sum::<u64>().max(1) as f64
    };
    let layouts = orders.into_iter().zip(scanned).map(|(order, scanned)| {
        let by_query: Vec<_> =
            scanned.iter().zip(touched).map(|(bytes, own)| (bytes * scale(own)) as u64).collect();
        LayoutForecast { order, bytes_scanned: by_query.iter().sum(), by_query }
    });
    Ok(layouts.collect())
}
