use std::collections::HashSet;
use std::time::Duration;

use super::*;
use crate::error::ErrorKind;

fn given(key: &str, value: &str) -> Result<Options> {
    Options::default().with(key, value)
}

fn loaded(content: &str) -> Result<Options> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), content).unwrap();
    let mut options = Options::default();
    options.load(file.path()).map(|()| options)
}

#[test]
fn names_are_unique_and_defaults_parse() {
    let mut seen = HashSet::new();
    for spec in SECTIONS.iter().flat_map(|(_, specs)| *specs) {
        assert!(spec.names.iter().all(|(name, _)| seen.insert(name)), "{spec:?}");
        assert!(spec.default.is_none_or(|default| spec.names[0].1.parse(default).is_some()), "{spec:?}");
    }
}

#[test]
fn each_spelling_has_its_own_unit() {
    let limit = |key, value| given(key, value).unwrap().get(&keys::SMALL_FILE_LIMIT);
    assert_eq!(Options::default().get(&keys::SMALL_FILE_LIMIT), 600 << 20);
    assert_eq!(limit("clustering.plan.strategy.small.file.limit", "3"), 3 << 20);
    assert_eq!(limit("hoodie.clustering.plan.strategy.small.file.limit", "3"), 3);
    assert_eq!(limit("clustering.plan.strategy.small.file.limit", "1.5 KiB"), 1536);
    assert_eq!(limit("properties.hoodie.clustering.plan.strategy.small.file.limit", "2g"), 2 << 30);
    assert_eq!(given("hoodoo.busy.wait", "250ms").unwrap().get(&keys::BUSY_WAIT), Duration::from_millis(250));
    assert_eq!(given("hoodie.layout.optimize.strategy", "Z-Order").unwrap().get(&keys::LAYOUT), "zorder");
}

#[test]
fn a_bad_value_is_a_usage_error() {
    for value in ["lots", "-1", "1.2.3", "12 parsecs", "99999999999TiB", "MiB", "é"] {
        assert_eq!(given("hoodoo.memory", value).unwrap_err().kind(), ErrorKind::Usage, "{value}");
    }
}

#[test]
fn a_mistyped_key_gets_a_suggestion() {
    for (typed, meant) in [
        ("clustering.plan.strategy.sort.colums", "clustering.plan.strategy.sort.columns"),
        ("sort.columns", "clustering.plan.strategy.sort.columns"),
        ("write.ignore.faild", "write.ignore.failed"),
        ("hoodie.clean.polcy", "hoodie.clean.policy"),
    ] {
        let error = given(typed, "x").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(error.to_string().ends_with(&format!("did you mean {meant}?")), "{error}");
    }
}

#[test]
fn a_jobs_properties_file_loads() {
    let options = loaded(
        "\u{feff}hoodie.clustering.plan.strategy.max.num.groups=7\r\nclustering.plan.strategy.max.num.groups=5\r\n\
         hoodie.upsert.shuffle.parallelism=2\r\nwrite.tasks=4\r\nbootstrap.servers=localhost:9092\r\n\
         hoodie.streamer.source.kafka.topic=t\r\nclustering.plan.strategy.sort.columns=\r\n",
    );
    let options = options.unwrap();
    assert_eq!(options.get(&keys::MAX_GROUPS), 7);
    assert_eq!(options.given(&keys::SORT_COLUMNS), None);
    assert_eq!(loaded("hoodie.clustering.plan.sort=a").unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn a_key_that_would_change_the_result_is_refused() {
    let key = "hoodie.datasource.write.payload.class";
    assert_eq!(given(key, "com.example.Payload").unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(given(key, "org.apache.hudi.common.model.DefaultHoodieRecordPayload").is_ok());
}

#[test]
fn the_reference_page_is_current() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/options.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&page, reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(page).unwrap() == reference(),
        "run UPDATE_DOCS=1 cargo test --lib options"
    );
}
