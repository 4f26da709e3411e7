//! The services on tables that Hoodoo writes itself, with their metadata tables.

use std::collections::BTreeMap;

use serde_json::Value;

use super::*;
use crate::runs::run_all;
use crate::writes::{created, every_kind, operation, put};

const CITIES: [&str; 2] = ["oslo", "rome"];
const RECORD_INDEX: (&str, &str) = ("index.type", "GLOBAL_RECORD_LEVEL_INDEX");
const TIGHT: Settings =
    &[("clean.retain_commits", "2"), ("archive.min_commits", "3"), ("archive.max_commits", "4")];

/// The step at which each key was last written.
type Model = BTreeMap<usize, usize>;

/// Set `HOODOO_SEED` to play other games.
fn seed() -> u64 {
    std::env::var("HOODOO_SEED").map_or(0, |seed| seed.parse().unwrap())
}

fn row(id: usize, step: usize) -> Value {
    json!([id, CITIES[id % 2], step, "x"])
}

fn texts(model: &Model) -> Vec<String> {
    let mut rows: Vec<_> =
        model.iter().map(|(id, step)| format!("{id}|{}|{step}|x", CITIES[id % 2])).collect();
    rows.sort_unstable();
    rows
}

fn write_randomly(
    table: &TestTable,
    model: &mut Model,
    step: usize,
    random: &mut fastrand::Rng,
    settings: Settings,
) {
    let ids = BTreeSet::from([random.usize(..8), random.usize(..8)]);
    let name = ["upsert", "upsert", "upsert", "upsert", "delete", "insert_overwrite", "delete_partition"]
        [random.usize(..7)];
    put(table, ids.iter().map(|&id| row(id, step)).collect(), &[settings, &[operation(name)]].concat());
    match name {
        "upsert" => {}
        "delete" => model.retain(|id, _| !ids.contains(id)),
        _ => model.retain(|id, _| ids.iter().all(|written| written % 2 != id % 2)),
    }
    model.extend(ids.iter().filter(|_| !name.starts_with("delete")).map(|&id| (id, step)));
}

/// Enough commits follow the savepoint for the metadata table to compact them.
fn wander_off_and_restore(kind: Settings, seed: u64) {
    let (mut random, settings) = (fastrand::Rng::with_seed(seed), [kind, TIGHT].concat());
    let table = created((0..4).map(|id| row(id, 0)).collect(), &settings);
    let (mut model, mut saved) = (Model::from_iter((0..4).map(|id| (id, 0))), Model::new());
    for step in 1..=22 {
        println!("{kind:?}, seed {seed}, step {step}");
        match step {
            7 => saved = save(&table.open(), None).map(|_| model.clone()).unwrap(),
            12 => drop(run_all(&table, &[("clustering.plan.strategy.sort.columns", "id")])),
            18 => {
                let savepoint = restore(&table.open()).unwrap().savepoint.unwrap();
                savepoint::delete(&table.open(), &options(&[]), &savepoint, false).unwrap();
                model = saved.clone();
            }
            _ if random.usize(..5) == 0 => {
                let quiet = [kind, &[("hoodie.table.services.enabled", "false")]].concat();
                put(&table, json!([row(9, step), row(0, step)]), &quiet);
                roll_back(&table.open(), Target::Latest).unwrap();
            }
            _ => write_randomly(&table, &mut model, step, &mut random, &settings),
        }
        assert_eq!(table.rows(), texts(&model));
        if step >= 18 {
            assert_sound(&table);
        }
    }
}

#[test]
fn random_writes_rollbacks_and_a_restore_agree_with_a_model() {
    let kinds = every_kind().zip(seed()..).filter(|(_, seed)| seed % 3 != 0);
    kinds.for_each(|(kind, seed)| wander_off_and_restore(&kind, seed));
}

#[test]
fn the_same_with_a_record_index() {
    let kinds = every_kind().zip(seed()..).filter(|(_, seed)| seed % 3 == 0);
    kinds.for_each(|(kind, seed)| wander_off_and_restore(&[kind[0], kind[1], RECORD_INDEX], seed));
}

#[test]
fn an_appending_writer_leaves_no_cleans_and_spares_the_next_one_any_listing() {
    let settings = [operation("insert"), ("clean.retain_commits", "2")];
    let table = created(json!([row(0, 0)]), &settings);
    (1..8).for_each(|step| drop(put(&table, json!([row(step, step)]), &settings)));
    assert_eq!(times_of(&table, Action::Clean), [""; 0]);
    assert_eq!(clean(&table, &settings).partitions_listed, 0);
}

#[test]
fn a_clean_with_no_retention_keeps_what_the_last_write_was_told_to() {
    let table = created(json!([row(0, 0)]), &[("clean.retain_commits", "100")]);
    assert_eq!(clean(&table, &[]).retention.commits, Some(100));
    put(&table, json!([row(0, 1)]), &[("clean.retain_commits", "40")]);
    assert_eq!(clean(&table, &[]).retention.commits, Some(40));
}
