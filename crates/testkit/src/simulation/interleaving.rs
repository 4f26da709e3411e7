//! Several hosts at work on one table, in an order that the seed decides.

use std::time::Duration;

use chrono::TimeDelta;
use fastrand::Rng;
use hoodoo::ErrorKind;
use hoodoo::ambient::Clock;
use hoodoo::cluster::Mode;
use hoodoo::rollback::Target;

use super::model::{Effect, texts};
use super::operations::{Operation, Stage};
use super::tables::{CITIES, CONTESTED_KEYS, KINDS, rows};
use super::world::{Call, LONG_WHILE, Mishap, World};
use super::{Failure, Record};

const HOSTS: usize = 3;
const OPERATIONS_PER_HOST: usize = 3;
const MOST_SKEW_MILLISECONDS: i64 = 5000;

/// Runs writers, services, readers and a stream side by side, with clocks that differ, and with faults and pauses.
pub fn interleave(seed: u64) -> Result<Record, Failure> {
    let mut random = Rng::with_seed(seed);
    let kind = &KINDS[seed as usize % KINDS.len()];
    // A quarter of the seeds have the lock file, which only a holder that lives can free.
    let (has_lease, mishaps) = match random.u32(..8) {
        0 => (false, &[][..]),
        1 => (false, &[Mishap::Pause][..]),
        2 => (true, &[][..]),
        _ => (true, &Mishap::ALL[..]),
    };
    let stage = Stage::new(World::new(kind.start(), random.u64(..)), kind, has_lease);
    stage.world.state().note(format!(
        "a table of kind {}, with {}",
        kind.name,
        if has_lease { "a lease" } else { "a lock file" }
    ));
    let hosts = Vec::from_iter((0..HOSTS).map(|_| random.fork()));
    stage.alone(|| stage.must(&Operation::Stream));
    stage.world.run(HOSTS, |host| {
        let mut random = hosts[host].clone();
        let skew = TimeDelta::milliseconds(random.i64(-MOST_SKEW_MILLISECONDS..=MOST_SKEW_MILLISECONDS));
        for _ in 0..OPERATIONS_PER_HOST {
            let process = stage.world.spawn(host, skew, choose_mishaps(&mut random, mishaps));
            process.sleep(Duration::from_millis(random.u64(..500)));
            let operation = choose_operation(&mut random, &stage, host, process.number);
            // A read that a clean or a rollback overtakes may fail. Others may only be told to try again.
            if let Err(error) = stage.run(&process, &operation)
                && !process.met_mishap()
            {
                let mut state = stage.world.state();
                match (error.kind(), &operation) {
                    (_, Operation::Write { effect: Effect::Upsert | Effect::Delete, .. })
                        if mishaps.is_empty() =>
                    {
                        state.expect(Err(format!("process {} could not write: {error}", process.number)))
                    }
                    (ErrorKind::Conflict, _) => state.count("conflicts", 1),
                    (ErrorKind::Failed, Operation::Read | Operation::Stream) => {
                        state.count("overtaken reads", 1)
                    }
                    (ErrorKind::Failed, _)
                        if error.to_string().contains("no such file")
                            || error.to_string().contains("is missing") =>
                    {
                        state.count("overtaken operations", 1)
                    }
                    _ => state
                        .expect(Err(format!("process {} failed without a fault: {error}", process.number))),
                }
            }
        }
    });
    stage.alone(|| {
        stage.world.state().wait(LONG_WHILE);
        let expected = texts(stage.world.state().model.current());
        stage.must(&Operation::Stream);
        stage.expect_recovery(&expected);
    });
    stage.world.outcome()
}

/// Stops a reader after its call with this `number`, for as long as it takes another host to replace the files that
/// it set out to read, clean them, and archive their commits. It must then fail or give a state that the table had.
pub fn overtake_reader(number: usize) -> Result<Record, Failure> {
    let kind = KINDS.iter().find(|kind| kind.name == "8 cow without metadata").unwrap();
    let stage = Stage::new(World::new(kind.start(), 0), kind, true);
    stage.world.run(2, |host| {
        let run =
            |mishaps, operation| stage.run(&stage.world.spawn(host, TimeDelta::zero(), mishaps), &operation);
        if host == 0 {
            return drop(run(vec![(Call::Read(number), Mishap::Pause)], Operation::Read));
        }
        stage.world.spawn(host, TimeDelta::zero(), Vec::new()).sleep(LONG_WHILE / 10);
        run(Vec::new(), Operation::Cluster { mode: Mode::ScheduleAndExecute, sorts: false }).unwrap();
        for ts in 10..13 {
            let (effect, rows) = (Effect::Upsert, rows([0], ts));
            run(Vec::new(), Operation::Write { effect, rows, fills_small_files: false, runs_services: true })
                .unwrap();
        }
    });
    stage.world.outcome()
}

fn choose_mishaps(random: &mut Rng, among: &[Mishap]) -> Vec<(Call, Mishap)> {
    let count = if among.is_empty() { 0 } else { [0, 0, 0, 1, 1, 2][random.usize(..6)] };
    let mishap = |_| {
        let call = match random.u32(..8) {
            0 => Call::Completion,
            1 | 2 => Call::Read(random.usize(..90)),
            _ => Call::Write(random.usize(..28)),
        };
        (call, *random.choice(among).unwrap())
    };
    (0..count).map(mishap).collect()
}

/// The first host mostly writes, and the last mostly runs services.
fn choose_operation(random: &mut Rng, stage: &Stage, host: usize, process: usize) -> Operation {
    if random.usize(..10) < [9, 6, 1][host] {
        return choose_write(random, stage, process as i64);
    }
    let mode = *random
        .choice(&[Mode::Schedule, Mode::Execute, Mode::ScheduleAndExecute, Mode::ScheduleAndExecute])
        .unwrap();
    match random.u32(..14) {
        0..5 => Operation::Cluster { mode, sorts: random.bool() },
        5..7 => Operation::Compact(mode),
        7 => Operation::Clean,
        8 => Operation::Archive,
        9 => Operation::RollBack(Target::Dead),
        // One host only, since there is one consumer.
        10.. if host == HOSTS - 1 && random.bool() => Operation::Stream,
        _ => Operation::Read,
    }
}

fn choose_write(random: &mut Rng, stage: &Stage, process: i64) -> Operation {
    let effect = match random.u32(..10) {
        0 => Effect::Insert,
        1 => Effect::Overwrite,
        2 | 3 => Effect::Delete,
        _ => Effect::Upsert,
    };
    let effect = if stage.kind.takes(effect) { effect } else { Effect::Upsert };
    // In no order, so that merging by event time differs from merging by arrival.
    let ts = random.i64(1..100) * 1000 + process;
    let mut written = match effect {
        Effect::Insert | Effect::Overwrite => rows([CONTESTED_KEYS + 2 * process + random.i64(0..2)], ts),
        Effect::Upsert | Effect::Delete => {
            rows((0..random.u32(1..4)).map(|_| random.i64(0..CONTESTED_KEYS)), ts)
        }
    };
    if effect == Effect::Upsert && stage.kind.moves_keys() && random.u32(..4) == 0 {
        written.values_mut().for_each(|row| row.city = CITIES[random.usize(..2)]);
    }
    Operation::Write {
        effect,
        rows: written,
        fills_small_files: random.bool(),
        runs_services: random.u32(..3) == 0,
    }
}
