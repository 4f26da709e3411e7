//! `hoodoo demo`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, StringArray,
    TimestampMicrosecondArray,
};
use hoodoo::cluster::{self, Report};
use hoodoo::input::Input;
use hoodoo::{Context, Error, Options, Result, Table, inspect, write};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::common::Common;
use crate::output::{self, Timed, count};

const CITIES: [&str; 4] = ["lima", "nairobi", "osaka", "oslo"];
const COMMITS: i64 = 50;
const ROWS_PER_COMMIT: i64 = 10_000;
/// 2026-01-01, in microseconds.
const FIRST_TRIP: i64 = 1_767_225_600_000_000;
/// The files are small, so that so few rows still fill several.
const SORTED: [(&str, &str); 2] = [
    ("clustering.plan.strategy.sort.columns", "fare"),
    ("clustering.plan.strategy.target.file.max.bytes", "400KiB"),
];

/// Make a table of many small files, cluster it, and show before and after
#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder to keep the table in [default: a temporary one, removed afterwards]
    dir: Option<PathBuf>,
    /// Sort by fare into several files, and draw each file's range before and after as SVG
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

#[derive(Serialize)]
struct Json<'a> {
    /// None if the table was not kept.
    table: Option<&'a str>,
    #[serde(flatten)]
    run: Timed<'a, Report>,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let (options, temporary) = (common.options()?, tempfile::tempdir()?);
    let folder = args.dir.clone().unwrap_or_else(|| temporary.path().join("trips"));
    let location = folder.to_str().ok_or_else(|| Error::usage("the folder's name must be UTF-8"))?;
    if folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::usage(format!("{location} is not an empty folder: give the demo a new folder")));
    }
    let say = |text: String| if common.json { Ok(()) } else { output::print(text) };

    let rows = count((COMMITS * ROWS_PER_COMMIT) as u64, "made-up trip");
    say(format!("Writing {rows} in {COMMITS} commits, as a streaming job would."))?;
    write_trips(location, &options).context(|| "cannot make the demo's table")?;

    say("Clustering, and comparing the output with the input.\n".to_owned())?;
    let fares = inspect::Request { columns: vec!["fare".to_owned()], ..inspect::Request::default() };
    let measure =
        || inspect::inspect(&Table::open(location)?, &fares, &options).map(|mut it| it.depths.remove(0));
    let before = args.picture.as_ref().map(|_| measure()).transpose()?;
    let settings = SORTED.iter().filter(|_| before.is_some());
    let clustering =
        settings.copied().try_fold(options.clone(), |options, (key, value)| options.with(key, value))?;
    let started = Instant::now();
    let request = cluster::Request { verify: true, ..cluster::Request::default() };
    let report = cluster::cluster(&Table::open(location)?, &clustering, &request)?;
    let (elapsed, kept) = (started.elapsed(), args.dir.is_some().then_some(location));
    if let Some((file, before)) = args.picture.as_ref().zip(before) {
        let panels =
            [("As a stream wrote it", &before), ("After hoodoo cluster --sort-by fare", &measure()?)];
        crate::rows::save(file, &inspect::picture(&panels))?;
    }
    if common.json {
        return output::print_json(&Json { table: kept, run: Timed::new(&report, elapsed) });
    }
    let sides = [("before", report.before), ("after", report.after)].map(|(side, totals)| {
        let sizes =
            [totals.bytes / totals.files.max(1), totals.bytes].map(|bytes| HumanBytes(bytes).to_string());
        let [each, all] = sizes;
        [side.to_owned(), totals.files.to_string(), each, all]
    });
    say(output::columns(["", "FILES", "EACH", "IN ALL"], sides.into_iter()))?;
    let seconds = elapsed.as_secs_f64();
    say(format!("\n{} rewritten, checked and committed in {seconds:.2} s.", count(report.rows, "row")))?;
    say(match kept {
        Some(table) => format!("Try: hoodoo timeline {table}\n     hoodoo read {table} --limit 5"),
        None => "To keep the table, name a folder: hoodoo demo DIR".to_owned(),
    })
}

fn write_trips(location: &str, options: &Options) -> Result<()> {
    let options = (options.clone().with("hoodie.datasource.write.recordkey.field", "trip")?)
        .with("hoodie.datasource.write.partitionpath.field", "city")?
        .with("write.operation", "insert")?;
    let mut random = fastrand::Rng::with_seed(0);
    for commit in 0..COMMITS {
        let batch = trips(commit * ROWS_PER_COMMIT, &mut random)?;
        let input = Input::batches(RecordBatchIterator::new([Ok(batch.clone())], batch.schema()));
        write::write(location, input, &options, &write::Request::default())?;
    }
    Ok(())
}

fn trips(first: i64, random: &mut fastrand::Rng) -> Result<RecordBatch> {
    let ids = first..first + ROWS_PER_COMMIT;
    let cities = StringArray::from_iter(ids.clone().map(|_| random.choice(CITIES)));
    let started =
        TimestampMicrosecondArray::from_iter_values(ids.clone().map(|id| FIRST_TRIP + id * 1_000_000));
    let drivers =
        StringArray::from_iter_values(ids.clone().map(|_| format!("driver-{}", random.u16(..2000))));
    let fares = Float64Array::from_iter_values(ids.clone().map(|_| f64::from(random.u16(300..6000)) / 100.0));
    let columns: [(&str, ArrayRef); 5] = [
        ("trip", Arc::new(Int64Array::from_iter_values(ids))),
        ("city", Arc::new(cities)),
        ("started", Arc::new(started.with_timezone("UTC"))),
        ("driver", Arc::new(drivers)),
        ("fare", Arc::new(fares)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
