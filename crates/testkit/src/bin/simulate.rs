//! Runs the simulation at length, or replays one run with its trace.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use hoodoo_testkit::simulation::{Failure, Record, cases, interleave};

const USAGE: &str = "usage: simulate seeds FIRST COUNT [STEP]   interleavings
       simulate faults FIRST COUNT [STEP]  a fault at each call; COUNT may be past the last
With a COUNT of 1, the trace is printed.";

const MOST_FAILURES_SHOWN: u64 = 40;

fn main() -> ExitCode {
    hoodoo::forbid_the_global_pool();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let numbers: Option<Vec<u64>> = arguments.iter().skip(1).map(|number| number.parse().ok()).collect();
    let (first, count, step) = match numbers.as_deref() {
        Some(&[first, count]) => (first, count, 1),
        Some(&[first, count, step]) if step > 0 => (first, count, step),
        _ => return usage(),
    };
    let numbers = (first..).step_by(step as usize).take(count as usize);
    match arguments[0].as_str() {
        "seeds" => run(numbers.collect(), |seed| (format!("seed {seed}"), interleave(seed))),
        "faults" => {
            let cases = cases(|_| true);
            let numbers = numbers.take_while(|&number| number < cases.len() as u64);
            run(numbers.collect(), |number| {
                let case = &cases[number as usize];
                (format!("fault {number} ({case})"), case.run(number))
            })
        }
        _ => usage(),
    }
}

fn usage() -> ExitCode {
    eprintln!("{USAGE}");
    ExitCode::from(2)
}

fn run(numbers: Vec<u64>, one: impl Fn(u64) -> (String, Result<Record, Failure>) + Sync) -> ExitCode {
    let (started, next, failures) = (Instant::now(), AtomicU64::new(0), AtomicU64::new(0));
    let tally = Mutex::new(BTreeMap::<String, u64>::new());
    let work = || {
        while let Some(&number) = numbers.get(next.fetch_add(1, Ordering::Relaxed) as usize) {
            let (name, outcome) = one(number);
            if numbers.len() == 1 {
                println!("{}", outcome.as_ref().map_or_else(|it| &it.trace, |it| &it.trace).join("\n"));
            }
            match (outcome, tally.lock()) {
                (Ok(record), Ok(mut tally)) => {
                    record
                        .tally
                        .into_iter()
                        .for_each(|(event, times)| *tally.entry(event).or_default() += times);
                }
                (Err(failure), _) if failures.fetch_add(1, Ordering::Relaxed) < MOST_FAILURES_SHOWN => {
                    println!("{name}: {failure}");
                }
                _ => {}
            }
        }
    };
    // Twice the cores, since a run often waits for one of its threads to wake.
    let threads = 2 * std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failures = failures.into_inner();
    println!("{:?}", tally.into_inner().unwrap_or_default());
    println!("{} runs, {failures} failed, in {:.0} s", numbers.len(), started.elapsed().as_secs_f64());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
