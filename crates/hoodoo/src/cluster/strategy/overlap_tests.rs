//! The overlap strategy over many rounds, on files that are lists of keys and take a byte for each.

use hoodoo_pages::Bounds;

use super::*;

struct Model {
    files: Vec<(Candidate, Vec<u64>)>,
    limits: Limits,
    made: usize,
}

impl Model {
    fn new(target_bytes: u64) -> Self {
        let (group_bytes, given_group_bytes, budget) = (2 * target_bytes, None, u64::MAX);
        let (max_groups, single_slice_groups, sorted) = (30, true, true);
        let limits = Limits {
            target_bytes,
            group_bytes,
            given_group_bytes,
            budget,
            max_groups,
            single_slice_groups,
            sorted,
        };
        Self { files: Vec::new(), limits, made: 0 }
    }

    /// Adds a file, or if `in_order` the files that sorting the keys makes.
    fn add(&mut self, mut keys: Vec<u64>, in_order: bool) {
        self.made += 1;
        keys.sort();
        let per_file = if in_order { self.limits.target_bytes as usize } else { keys.len() };
        for (index, keys) in keys.chunks(per_file).enumerate() {
            let (file_id, base_instant) = (format!("{}-{index}", self.made), self.made.to_string());
            let slice =
                FileSlice { partition: String::new(), file_id, base_instant, base: None, logs: Vec::new() };
            let [min, max] = [keys[0], keys[keys.len() - 1]].map(|key| key.to_be_bytes().to_vec());
            let (output_bytes, bounds) = (keys.len() as u64, vec![Some(Bounds { min, max })]);
            self.files.push((Candidate { slice, output_bytes, in_order, bounds }, keys.to_vec()));
        }
    }

    /// Returns the keys rewritten.
    fn cluster(&mut self) -> usize {
        let candidates = self.files.iter().map(|(candidate, _)| candidate.clone()).collect();
        let groups = Overlap.group(candidates, &self.limits).groups;
        let rewrite = |group: Vec<Candidate>| {
            let taken =
                self.files.extract_if(.., |(file, _)| group.iter().any(|one| one.slice == file.slice));
            let keys: Vec<_> = taken.flat_map(|(_, keys)| keys).collect();
            self.add(keys.clone(), true);
            keys.len()
        };
        groups.into_iter().map(rewrite).sum()
    }

    /// The keys in the files that a query for each hundredth of all keys must open.
    fn scanned(&self) -> usize {
        let hundredth = |key: u64| (key / (u64::MAX / 100)) as usize;
        let queries = |keys: &[u64]| hundredth(keys[keys.len() - 1]) - hundredth(keys[0]) + 1;
        self.files.iter().map(|(_, keys)| queries(keys) * keys.len()).sum()
    }
}

#[test]
fn random_appends_cost_a_fifth_of_full_sorts_and_at_most_double_the_scans() {
    for files in [1, 8, 40] {
        let mut random = fastrand::Rng::with_seed(files);
        let mut keys = |count| Vec::from_iter((0..count).map(|_| random.u64(..)));
        let (mut model, mut all) = (Model::new(4000 / files), keys(4000));
        model.add(all.clone(), true);
        let (mut rewritten, mut scanned, mut sorted_rewritten, mut sorted_scanned) = (0, 0, 0, 0);
        for round in 0..100 {
            let new = keys(40);
            all.extend(&new);
            all.sort();
            model.add(new, false);
            rewritten += model.cluster();
            assert_eq!(model.cluster(), 0, "round {round} with {files} files");
            let mut sorted = Model::new(model.limits.target_bytes);
            sorted.add(all.clone(), true);
            scanned += model.scanned();
            sorted_scanned += sorted.scanned();
            sorted_rewritten += all.len();
        }
        assert!(rewritten <= sorted_rewritten / 5, "{files} files: {rewritten} of {sorted_rewritten}");
        assert!(scanned <= 2 * sorted_scanned, "{files} files: {scanned} against {sorted_scanned}");
    }
}

#[test]
fn appends_in_key_order_fill_files_at_a_logarithmic_cost() {
    let (mut model, mut rewritten) = (Model::new(640), 0);
    for round in 0..200 {
        model.add((round * 10..(round + 1) * 10).collect(), false);
        rewritten += model.cluster();
        assert!(model.cluster() == 0 && model.files.len() <= 10, "round {round}");
    }
    assert!(rewritten < 7 * 2000, "{rewritten}");
}

#[test]
fn groups_of_a_given_size_are_not_shuffled_for_ever() {
    let mut model = Model::new(100);
    (model.limits.group_bytes, model.limits.given_group_bytes) = (300, Some(300));
    (0..9).for_each(|file| model.add((file..900).step_by(9).collect(), false));
    assert_eq!((model.cluster(), model.cluster()), (900, 0));
}

#[test]
fn runs_within_a_budget_come_to_an_end() {
    let mut model = Model::new(100);
    (model.limits.group_bytes, model.limits.budget) = (200, 400);
    (0..16).for_each(|file| {
        model.add((file..1600).step_by(16).map(|key| key * (u64::MAX / 1600)).collect(), false)
    });
    let before = model.scanned();
    assert!((0..20).any(|_| model.cluster() == 0));
    assert!(model.scanned() < before / 6, "{} of {before}", model.scanned());
}
