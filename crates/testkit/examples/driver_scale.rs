//! Measures the driver of a clustering over a store in memory, which counts requests and has no latency.
//!
//! `cargo run --release --example driver_scale -- PARTITIONS FILES_IN_EACH`

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use hoodoo::cluster::{Request, cluster};
use hoodoo::engine::{Event, Job, Step, Task};
use hoodoo::storage::Storage;
use hoodoo::{Options, Table, worker};
use hoodoo_testkit::{TestTable, columns, file_id, json};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};

fn main() -> Result<(), Box<dyn Error>> {
    let sizes = std::env::args().skip(1).map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [partitions, files] = sizes[..] else { return Err("give PARTITIONS and FILES_IN_EACH".into()) };
    let table = table_of(partitions, files)?;
    println!("the store itself takes {} MiB", status_mib("VmRSS:")?);

    let mut step = Stopwatch::start()?;
    let driven = table.clone();
    let job = Job::start(100, move |engine| {
        cluster(&driven, &Options::default(), &Request { engine: Some(engine), ..Request::default() })
    })?;
    let Step::Execute(tasks) = job.wait()? else { return Err("nothing was planned".into()) };
    let tasks = tasks.into_iter().map(|task| task.to_bytes()).collect::<Result<Vec<_>, _>>()?;
    step.lap("plan")?;
    println!("{} tasks of {} MiB in all", tasks.len(), tasks.iter().map(Vec::len).sum::<usize>() >> 20);

    let events = simulate(&table, &tasks)?;
    step = Stopwatch::start()?;
    job.commit(events);
    let Step::Done(report) = job.wait()? else { return Err("a second plan was made".into()) };
    step.lap("commit")?;
    println!("{} files became {}, with {} rows", report.before.files, report.after.files, report.rows);
    for file in table.storage().list(".hoodie/timeline")?.files.iter().filter(|file| file.size > 10_000) {
        println!("{} has {} bytes", file.name, file.size);
    }
    Ok(())
}

/// Executes the first task. The others are alike, so each gets a copy of its file and of its event.
fn simulate(table: &Table, tasks: &[Vec<u8>]) -> Result<Vec<Event>, Box<dyn Error>> {
    fn partition(task: &[u8]) -> Result<&str, Box<dyn Error>> {
        let text = str::from_utf8(task)?;
        Ok(&text[text.find("day=").ok_or("no partition")?..][.."day=000000".len()])
    }
    let (storage, task) = (table.storage(), Task::from_bytes(&tasks[0])?);
    let event = worker::execute_on(table, &task, &Options::default(), Default::default())?;
    let (event, first) = (String::from_utf8(event.to_bytes()?)?, partition(&tasks[0])?);
    let staged = storage.list_deep(".hoodie/.aux")?.into_iter().find(|path| path.ends_with(".parquet"));
    let staged = format!(".hoodie/.aux/{}", staged.ok_or("no file was staged")?);
    let copy = |(number, task): (usize, &Vec<u8>)| {
        let own = partition(task)?;
        storage.put(&staged.replace(first, own), storage.get(&staged)?)?;
        let event = event.replace(first, own).replace("\"number\":0", &format!("\"number\":{number}"));
        Ok(Event::from_bytes(event.as_bytes())?)
    };
    tasks.iter().enumerate().map(copy).collect()
}

/// Every base file is the same one-row file.
fn table_of(partitions: usize, files: usize) -> hoodoo::Result<Table> {
    let mut seed = TestTable::cow(9, &columns("id long, name string"));
    let time = seed.commit().base("seed", &file_id(0), json!([[0, "a"]])).complete();
    let (from, to) = (seed.open(), Storage::over(Arc::new(Counting::default()), "s3a://lake/events"));
    let (from, mut content) = (from.storage(), Bytes::new());
    for path in from.list_deep("")? {
        if path.starts_with(".hoodie/") {
            to.put(&path, from.get(&path)?)?;
        } else if path.ends_with(".parquet") {
            content = from.get(&path)?;
        }
    }
    for partition in 0..partitions {
        to.put(&format!("day={partition:06}/.hoodie_partition_metadata"), "")?;
        for file in partition * files..(partition + 1) * files {
            to.put(&format!("day={partition:06}/{}_0-1-0_{time}.parquet", file_id(file)), content.clone())?;
        }
    }
    Table::over(to)
}

/// Lists, reads, writes, copies and deletes.
static REQUESTS: [AtomicU64; 5] = [const { AtomicU64::new(0) }; 5];

struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Result<Self, Box<dyn Error>> {
        REQUESTS.iter().for_each(|count| count.store(0, Relaxed));
        // Resets the peak.
        std::fs::write("/proc/self/clear_refs", "5")?;
        Ok(Self(Instant::now()))
    }

    fn lap(&mut self, name: &str) -> Result<(), Box<dyn Error>> {
        let [lists, reads, writes, copies, deletes] = REQUESTS.each_ref().map(|count| count.load(Relaxed));
        println!(
            "{name}: {:.1} s, peak {} MiB; {lists} lists, {reads} reads, {writes} writes, {copies} copies, {deletes} deletes",
            self.0.elapsed().as_secs_f64(),
            status_mib("VmHWM:")?
        );
        Self::start().map(|next| *self = next)
    }
}

fn status_mib(field: &str) -> Result<u64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1).ok_or("no such field")?;
    Ok(kib.parse::<u64>()? >> 10)
}

#[derive(Debug, Default)]
struct Counting(InMemory);

impl Counting {
    fn counted(&self, kind: usize) -> &InMemory {
        REQUESTS[kind].fetch_add(1, Relaxed);
        &self.0
    }
}

impl fmt::Display for Counting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Counting {
    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.counted(0).list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> object_store::Result<ListResult> {
        self.counted(0).list_with_delimiter(prefix).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        self.counted(1).get_opts(path, options).await
    }

    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> object_store::Result<PutResult> {
        self.counted(2).put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        self.counted(2).put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> object_store::Result<()> {
        self.counted(3).copy_opts(from, to, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        self.0.delete_stream(paths.inspect(|_| _ = REQUESTS[4].fetch_add(1, Relaxed)).boxed())
    }
}
