use super::*;
use crate::error::ErrorKind;
use crate::view::LogFile;

const UNSORTED: Limits = Limits {
    target_bytes: 1000,
    group_bytes: 1000,
    given_group_bytes: None,
    budget: u64::MAX,
    max_groups: 30,
    single_slice_groups: true,
    sorted: false,
};
const SORTED: Limits = Limits { group_bytes: 2000, sorted: true, ..UNSORTED };

fn file(output_bytes: u64) -> Candidate {
    let (partition, file_id, base_instant) = (String::new(), output_bytes.to_string(), "1".to_owned());
    let slice = FileSlice { partition, file_id, base_instant, base: None, logs: Vec::new() };
    Candidate { slice, output_bytes, in_order: false, bounds: Vec::new() }
}

fn with_log(mut candidate: Candidate) -> Candidate {
    candidate.slice.logs.push(LogFile { name: "log".into(), size: 1, instant: "2".into(), version: 1 });
    candidate
}

fn sorted_at(instant: &str, bytes: u64) -> Candidate {
    let mut candidate = Candidate { in_order: true, ..file(bytes) };
    candidate.slice.base_instant = instant.to_owned();
    candidate
}

fn sizes(grouping: &Grouping) -> Vec<Vec<u64>> {
    grouping
        .groups
        .iter()
        .map(|group| group.iter().map(|candidate| candidate.output_bytes).collect())
        .collect()
}

fn reasons(grouping: &Grouping) -> Vec<Reason> {
    grouping.left_out.iter().map(|(_, reason)| reason.clone()).collect()
}

#[test]
fn slices_are_packed_largest_first_and_small_groups_joined() {
    let grouping = SizeBased.group([100, 450, 600, 500, 60].map(file).into(), &UNSORTED);
    assert_eq!(sizes(&grouping), [vec![600, 100, 60], vec![500, 450]]);
}

#[test]
fn full_and_lone_files_are_left_unless_they_have_logs() {
    let grouping = SizeBased.group([800, 700, 400].map(file).into(), &UNSORTED);
    assert_eq!(reasons(&grouping), [Reason::NearTarget, Reason::NothingToMerge, Reason::NothingToMerge]);
    assert_eq!(sizes(&SizeBased.group(vec![with_log(file(900))], &UNSORTED)), [[900]]);
    let never_alone = Limits { single_slice_groups: false, ..UNSORTED };
    assert!(SizeBased.group(vec![with_log(file(900))], &never_alone).groups.is_empty());
}

#[test]
fn groups_that_gain_nothing_do_not_count_towards_the_limit() {
    let grouping =
        SizeBased.group([700, 500, 500, 450, 450].map(file).into(), &Limits { max_groups: 1, ..UNSORTED });
    assert_eq!(sizes(&grouping), [[500, 500]]);
    assert_eq!(reasons(&grouping), [Reason::NothingToMerge, Reason::TooManyGroups, Reason::TooManyGroups]);
}

#[test]
fn a_sorted_group_is_left_only_if_one_clustering_wrote_all_of_it() {
    let left = |candidates: [Candidate; 2]| reasons(&SizeBased.group(candidates.into(), &SORTED));
    assert_eq!(
        left([sorted_at("5", 900), sorted_at("5", 100)]),
        [Reason::AlreadySorted, Reason::AlreadySorted]
    );
    assert_eq!(left([sorted_at("5", 900), sorted_at("6", 100)]), []);
    assert_eq!(left([sorted_at("1", 900), file(100)]), []);
    assert_eq!(left([sorted_at("5", 900), with_log(sorted_at("5", 100))]), []);
}

#[test]
fn single_file_sort_never_merges() {
    assert_eq!(sizes(&SingleFileSort.group([1, 2].map(file).into(), &SORTED)), [[1], [2]]);
    assert_eq!(reasons(&SingleFileSort.group(vec![with_log(file(1))], &UNSORTED)), [Reason::NothingToSort]);
}

#[test]
fn every_slice_is_placed_once_and_a_second_run_finds_nothing() {
    let limits = Limits { max_groups: usize::MAX, ..UNSORTED };
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let largest = random.u64(1..1200);
        let files: Vec<_> = (0..random.usize(..60)).map(|_| file(random.u64(..=largest))).collect();
        let first = SizeBased.group(files.clone(), &limits);
        assert_eq!(first.groups.iter().map(Vec::len).sum::<usize>() + first.left_out.len(), files.len());
        assert!(first.groups.iter().all(|group| output_bytes(group) <= limits.group_bytes));

        let untouched = first.left_out.iter().map(|(slice, _)| slice.file_id.parse().unwrap());
        let after = first.groups.iter().map(|group| output_bytes(group)).chain(untouched).map(file).collect();
        assert!(SizeBased.group(after, &limits).groups.is_empty(), "seed {seed}");
    }
}

#[test]
fn strategies_answer_to_javas_class_names() {
    let in_place = |class| {
        named(&format!("org.apache.hudi.client.clustering.plan.strategy.{class}")).unwrap().in_place()
    };
    assert!(!in_place("FlinkSizeBasedClusteringPlanStrategy"));
    assert!(in_place("SparkSingleFileSortPlanStrategy"));
    let refusal = |name| named(name).err().map(|error| error.kind());
    assert_eq!(refusal("com.example.SizeBasedClusteringPlanStrategy"), Some(ErrorKind::Unsupported));
    assert_eq!(refusal("sise"), Some(ErrorKind::Usage));
}
