//! A sample of the simulation. The `simulate` binary of the test kit runs all of it, and replays a failure.

use std::collections::BTreeMap;

use hoodoo_testkit::simulation::{cases, interleave, overtake_reader};

#[test]
fn interleavings_keep_to_the_model() {
    let mut tally = BTreeMap::<_, u64>::new();
    // An overwrite dies with its inflight file on the way. A clean overtakes a write. A stale plan precedes a good
    // one. A writer wakes up after another has rolled its version 6 log back. A clean dies in the metadata table.
    for seed in (0..12).chain([1629, 4671, 4775, 7152, 8030]) {
        let record = interleave(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        record.tally.into_iter().for_each(|(event, times)| *tally.entry(event).or_default() += times);
    }
    for event in ["writes", "retries", "clusterings", "Pause"] {
        assert!(tally.contains_key(event), "no {event} in {tally:?}");
    }
}

#[test]
fn a_seed_replays_call_for_call() {
    assert_eq!(interleave(7).unwrap(), interleave(7).unwrap());
}

#[test]
fn faults_leave_the_old_table_or_the_new() {
    let cases = cases(|scenario| [0, 7, 22].contains(&scenario));
    for (number, case) in (0..).zip(&cases).step_by(cases.len() / 12) {
        case.run(number).unwrap_or_else(|failure| panic!("{case}: {failure}"));
    }
}

#[test]
fn a_read_that_the_cleaner_overtakes_misses_no_rows() {
    let reads = (1..6).filter_map(|call| {
        let record = overtake_reader(call).unwrap_or_else(|failure| panic!("call {call}: {failure}"));
        record.tally.get("reads").copied()
    });
    assert!(reads.sum::<u64>() > 0);
}
