//! Each operation with each fault at each of its storage calls, and with another during the recovery.

use std::fmt;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hoodoo::ErrorKind;
use hoodoo::cluster::Mode;
use hoodoo::rollback::Target;

use super::model::Effect;
use super::operations::{Operation, Stage};
use super::tables::{KINDS, Kind, rows};
use super::world::{Call, LONG_WHILE, Mishap, State, World};
use super::{Failure, Record};

/// An operation, a table that gives it work, and what it does without a fault.
#[derive(Debug)]
struct Scenario {
    name: String,
    kind: &'static Kind,
    start: State,
    operation: Operation,
    old: Vec<String>,
    new: Vec<String>,
    calls: Vec<Call>,
}

/// One fault in one operation.
#[derive(Clone, Debug)]
pub struct Case {
    scenario: Arc<Scenario>,
    call: Call,
    mishap: Mishap,
}

const CLUSTER: Operation = Operation::Cluster { mode: Mode::ScheduleAndExecute, sorts: true };
const COMPACT: Operation = Operation::Compact(Mode::ScheduleAndExecute);

/// The cases of the scenarios whose numbers, from 0, are `wanted`.
pub fn cases(wanted: impl Fn(usize) -> bool) -> Vec<Case> {
    let upsert = |ts| Operation::write(Effect::Upsert, rows([1, 2, 9], ts));
    let crash = vec![(Call::Completion, Mishap::CrashBefore)];
    let sound = |operation| (operation, Vec::new());
    let many_commits = || [CLUSTER].into_iter().chain((10..15).map(upsert)).map(sound);
    let recipes = [
        ("upsert", vec![], upsert(10)),
        (
            "upsert under a plan",
            vec![sound(Operation::Cluster { mode: Mode::Schedule, sorts: false })],
            upsert(10),
        ),
        ("upsert after a crash", vec![(upsert(10), crash.clone())], upsert(11)),
        ("upsert that compacts the metadata table", (10..13).map(upsert).map(sound).collect(), upsert(20)),
        ("delete", vec![], Operation::write(Effect::Delete, rows([1, 2], 10))),
        ("overwrite", vec![], Operation::write(Effect::Overwrite, rows([20], 10))),
        ("cluster", vec![], CLUSTER),
        ("cluster after a crash", vec![(CLUSTER, crash.clone())], CLUSTER),
        ("compact", vec![], COMPACT),
        ("compact after a crash", vec![(COMPACT, crash.clone())], COMPACT),
        ("clean", vec![], Operation::Clean),
        ("archive", many_commits().chain([sound(Operation::Clean)]).collect(), Operation::Archive),
        ("roll back a dead write", vec![(upsert(10), crash)], Operation::RollBack(Target::Dead)),
        ("roll back a commit", vec![sound(upsert(10))], Operation::RollBack(Target::Latest)),
        ("savepoint", vec![], Operation::Savepoint),
        ("restore", vec![sound(Operation::Savepoint), sound(upsert(10))], Operation::Restore),
    ];
    let all = KINDS[..2].iter().flat_map(|kind| recipes.iter().map(move |recipe| (kind, recipe)));
    let mut cases = Vec::new();
    for (_, (kind, (name, setup, operation))) in all.enumerate().filter(|(number, _)| wanted(*number)) {
        let scenario =
            Arc::new(Scenario::new(format!("{name} on {}", kind.name), kind, setup, operation.clone()));
        for &call in &scenario.calls {
            // A crash at a read is one at the next write, and a late or lost read is a failed one.
            let mishaps = match call {
                Call::Read(_) => &[Mishap::FailBefore, Mishap::Pause][..],
                Call::DataRead(_) => &[Mishap::FailBefore],
                Call::Write(_) | Call::Completion => &Mishap::ALL,
            };
            cases.extend(mishaps.iter().map(|&mishap| Case {
                scenario: Arc::clone(&scenario),
                call,
                mishap,
            }));
        }
    }
    cases
}

impl Scenario {
    fn new(
        name: String,
        kind: &'static Kind,
        setup: &[(Operation, Vec<(Call, Mishap)>)],
        operation: Operation,
    ) -> Self {
        let (stage, built) = (Stage::new(World::new(kind.start(), 1), kind, true), Mutex::new(None));
        stage.alone(|| {
            for (operation, mishaps) in setup {
                match mishaps.is_empty() {
                    true => stage.must(operation),
                    false => drop(stage.run(&stage.spawn(mishaps.clone()), operation)),
                }
            }
            stage.world.state().wait(LONG_WHILE);
            // By its time, so that running it again does not undo one more.
            let operation = match &operation {
                Operation::RollBack(Target::Latest) => {
                    let timeline = stage.open(&stage.spawn(Vec::new())).unwrap().timeline().unwrap();
                    Operation::RollBack(Target::At(
                        timeline.completed_writes().next_back().unwrap().time.clone(),
                    ))
                }
                operation => operation.clone(),
            };
            let (old, process) = (stage.rows(), stage.spawn(Vec::new()));
            let start = stage.world.state().clone();
            stage.run(&process, &operation).unwrap();
            let (new, calls) = (stage.rows(), process.calls().collect());
            *built.lock().unwrap() =
                Some(Self { name: name.clone(), kind, start, operation, old, new, calls });
        });
        stage.world.outcome().unwrap_or_else(|failure| panic!("{name}: {failure}"));
        built.into_inner().unwrap().unwrap()
    }
}

impl Case {
    /// Checks that the table is wholly old or wholly new after the fault, and after a second one that `seed` puts
    /// into the next run; that an acknowledged run is there; and that a third run finishes and cleans up.
    pub fn run(&self, seed: u64) -> Result<Record, Failure> {
        let Scenario { kind, start, operation, old, new, calls, .. } = &*self.scenario;
        let mut random = Rng::with_seed(seed);
        let writes = calls.iter().filter(|call| matches!(call, Call::Write(_))).count();
        let second = (Call::Write(random.usize(..=writes * 3 / 2)), *random.choice(&Mishap::ALL).unwrap());
        let stage = Stage::new(World::new(start.clone(), seed), kind, true);
        stage.alone(|| {
            let mut is_done = false;
            for mishaps in [vec![(self.call, self.mishap)], vec![second], Vec::new()] {
                let is_last = mishaps.is_empty();
                let result = stage.run(&stage.spawn(mishaps), operation);
                // Repeating an undoing or a savepoint that has been done is a wrong request.
                is_done |= result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Usage);
                if let Some(error) = result.err().filter(|_| is_last && !is_done) {
                    stage.world.state().expect(Err(format!("the run after the faults failed: {error}")));
                }
                stage.world.state().wait(LONG_WHILE);
                if is_done {
                    break;
                }
                stage.expect_rows(&[old, new], "after a fault");
            }
            stage.expect_recovery(new);
        });
        stage.world.outcome()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {:?} at {:?}", self.scenario.name, self.mishap, self.call)
    }
}
