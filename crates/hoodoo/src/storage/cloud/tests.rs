//! Nothing here reaches a network. `interop/test_stores.py` has the real servers.

use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;

use super::settings::Environment;
use super::*;
use crate::error::ErrorKind;

fn address(url: &str) -> Address {
    Address::parse(url).unwrap().unwrap()
}

fn settings(url: &str, given: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Settings> {
    let mut options = Options::default();
    given.iter().try_for_each(|(key, value)| options.set_storage(key, value))?;
    let environment: Environment =
        variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Settings::for_table(&address(url), &options, &environment)
}

#[test]
fn urls_are_read_as_hadoop_reads_them() {
    let s3 = address("S3A://lake//a%20b/t/");
    assert_eq!(
        (s3.bucket.as_str(), s3.prefix.as_str(), s3.uri.as_str()),
        ("lake", "a%20b/t", "s3a://lake/a%20b/t")
    );
    assert_eq!(address("gs://lake").uri, "gs://lake");
    assert_eq!(Address::parse("file:///data/t").unwrap(), None);

    let azure =
        settings("abfss://lake@acme.dfs.core.windows.net/t", &[], &[("AZURE_STORAGE_ACCOUNT", "other")])
            .unwrap();
    assert_eq!(azure.get("azure_storage_account_name"), Some("acme"));
    assert_eq!(azure.get("azure_storage_endpoint"), Some("https://acme.blob.core.windows.net"));
}

#[test]
fn a_url_with_a_secret_is_refused_without_repeating_it() {
    for url in
        ["s3://id:hush@lake/t", "s3://id:hush/more@lake/t", "abfss://c@a.dfs.core.windows.net/t?sig=hush"]
    {
        let error = Address::parse(url).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && !error.to_string().contains("hush"), "{error}");
    }
}

#[test]
fn a_mistyped_key_is_an_error_and_no_value_is_shown() {
    let error = Options::default().set("aws_secret_acces_key", "hush-hush").unwrap_err();
    assert_eq!(
        error.to_string(),
        "unknown storage option aws_secret_acces_key; did you mean aws_secret_access_key?"
    );
    let options = Options::default().with("spark.hadoop.fs.s3a.secret.key", "hush-hush").unwrap();
    assert_eq!(options.storage().get("aws_secret_access_key"), Some("hush-hush"));
    assert!(!format!("{options:?}").contains("hush"));
}

#[test]
fn sources_of_credentials_are_never_mixed() {
    let variables = [
        ("AWS_ACCESS_KEY_ID", "theirs"),
        ("AWS_SECRET_ACCESS_KEY", "theirs"),
        ("AWS_SESSION_TOKEN", "theirs"),
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1"),
        ("AWS_REGION", "eu-west-1"),
    ];
    let given = [("ACCESS_KEY_ID", "ours"), ("aws_secret_access_key", "ours"), ("endpoint", "127.0.0.1:2")];
    let settings = settings("s3://lake/t", &given, &variables).unwrap();
    let keys =
        ["aws_access_key_id", "aws_session_token", "aws_endpoint", "aws_endpoint_url_s3", "aws_region"];
    assert_eq!(
        keys.map(|key| settings.get(key)),
        [Some("ours"), None, Some("https://127.0.0.1:2"), None, Some("eu-west-1")]
    );
}

#[test]
fn profiles_are_read_as_editors_save_them() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".aws")).unwrap();
    let config = "\u{feff}[default]\r\nregion = us-west-2\r\n\r\n; work\r\n[profile work]\r\nregion=eu-north-1\r\ns3 =\r\n  max_concurrent_requests = 4\r\n";
    std::fs::write(home.path().join(".aws/config"), config).unwrap();
    let credentials = "[default]\naws_access_key_id = home\n[work]\nAWS_ACCESS_KEY_ID = work\naws_secret_access_key = a/b+c\\d=\n";
    std::fs::write(home.path().join(".aws/credentials"), credentials).unwrap();
    let home = ("HOME", home.path().to_str().unwrap());
    let found = |given: &[_], variables: &[_]| {
        let settings = settings("s3://lake/t", given, variables).unwrap();
        ["aws_access_key_id", "aws_secret_access_key", "aws_region"]
            .map(|key| settings.get(key).unwrap_or("-"))
            .join(" ")
    };
    assert_eq!(found(&[], &[home]), "home - us-west-2");
    assert_eq!(found(&[], &[home, ("AWS_PROFILE", "work")]), "work a/b+c\\d= eu-north-1");
    assert_eq!(
        found(&[], &[home, ("AWS_PROFILE", "work"), ("AWS_ACCESS_KEY_ID", "set")]),
        "set - eu-north-1"
    );
    assert_eq!(
        found(&[("aws_profile", "work")], &[home, ("AWS_ACCESS_KEY_ID", "set")]),
        "work a/b+c\\d= eu-north-1"
    );
    let missing = settings("s3://lake/t", &[("aws_profile", "play")], &[home, ("AWS_ACCESS_KEY_ID", "set")]);
    assert!(missing.err().unwrap().to_string().contains("profile play"));
}

#[test]
fn the_metadata_service_can_be_ruled_out() {
    let error = settings("s3://lake/t", &[], &[("AWS_EC2_METADATA_DISABLED", "true")]).err().unwrap();
    assert!(error.to_string().contains("no AWS credentials"));
}

#[test]
fn errors_lose_their_secrets() {
    let redactor =
        settings("s3://lake/t", &[("aws_secret_access_key", "hush-hush")], &[]).unwrap().redactor();
    let said = "GET https://me:pass@host/c/x?sig=abc in 1s, hush-hush: <?xml version=\"1.0\"?><Error><Code>ExpiredToken</Code>\
                <Message>It has expired.</Message><Token-0>issued</Token-0></Error>";
    assert_eq!(redactor.text(said), "GET https://host/c/x in 1s, [secret]: ExpiredToken: It has expired.");
}

fn in_memory() -> Link {
    let redactor = Redactor::new(std::iter::empty());
    Link { store: Arc::new(InMemory::new()), runtime: runtime::handle().unwrap(), redactor }
}

fn put(link: &Link, key: &Path, content: &[u8]) {
    link.call(async |store| store.put(key, content.to_vec().into()).await).unwrap();
}

#[test]
fn any_reads_through_a_small_cache_give_the_files_bytes() {
    let (link, mut random) = (in_memory(), fastrand::Rng::with_seed(7));
    let files = [1, 70_000, 2 << 20, 5 << 20, 9 << 20].map(|size| {
        let mut block = vec![0; 4093];
        random.fill(&mut block);
        let (key, content) = (Path::from(size.to_string()), block.repeat(size / 4093 + 1)[..size].to_vec());
        put(&link, &key, &content);
        (key, content)
    });
    let cache = Cache::new(link, 4 << 20);
    let mut ends = [0; 5];
    for step in 0..1500 {
        if step % 200 == 0 {
            let sizes = files.iter().map(|(key, content)| (key.clone(), content.len() as u64));
            cache.expect(sizes.collect(), if random.bool() { Extent::Whole } else { Extent::Footer });
        }
        let index = random.usize(..files.len());
        let (key, content) = &files[index];
        let start = if random.bool() { ends[index] % content.len() } else { random.usize(..content.len()) };
        let longest = 1 << random.u32(..24);
        ends[index] = content.len().min(start + random.usize(1..=longest));
        let read = cache.read(key, content.len() as u64, start as u64..ends[index] as u64).unwrap();
        assert!(read == content[start..ends[index]], "step {step}");
    }
}

#[test]
fn a_listing_ends_the_life_of_what_has_changed() {
    let link = in_memory();
    let cache = Cache::new(link.clone(), 4 << 20);
    for folder in ["t/p", "t/.hoodie"].map(|folder| Path::parse(folder).unwrap()) {
        let key = Path::parse(format!("{folder}/.f_1.log.1_0-0-0")).unwrap();
        for content in ["old", "new"] {
            put(&link, &key, content.as_bytes());
            cache.listed(
                &folder,
                &link.call(async |store| store.list_with_delimiter(Some(&folder)).await).unwrap().objects,
            );
            assert_eq!(cache.read(&key, 3, 0..3).unwrap(), content);
        }
        assert!(cache.read(&key, 2, 0..2).unwrap_err().to_string().contains("should have 2 bytes"));
    }
}
