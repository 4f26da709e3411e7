//! The library's imports against the table in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// The top-level modules, highest first.
fn documented_order() -> Vec<&'static str> {
    let rows = include_str!("../../../../docs/architecture.md").lines();
    let lists = rows.filter_map(|row| row.split_once("| `crates/hoodoo`: ")?.1.split(" |").next());
    lists.flat_map(|list| list.split(", ")).map(|name| name.trim_matches('`')).collect()
}

/// The top-level module and the code of each file, without comments and unit tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |path: &Path| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs")?;
        let text = fs::read_to_string(path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next()?.lines();
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        let module = name.split('/').next()?;
        (name != "lib" && !name.ends_with("tests")).then(|| (module.to_owned(), code.join("\n")))
    };
    paths.filter_map(|path| source(&path)).collect()
}

#[test]
fn a_module_imports_only_those_listed_after_it() {
    let (order, sources) = (documented_order(), sources());
    let modules = BTreeSet::from_iter(sources.iter().map(|(module, _)| module.as_str()));
    assert_eq!(modules, BTreeSet::from_iter(order.iter().copied()));

    let place = |module: &str| order.iter().position(|listed| *listed == module);
    let import = Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap();
    let mut upward = BTreeSet::new();
    for (module, code) in &sources {
        let lists = import.captures_iter(code).map(|found| found.get(1).unwrap().as_str());
        for name in lists.flat_map(|list| list.split(['{', '}', ',', ':'])).map(str::trim) {
            // The root's own names stand for the modules that define them.
            if place(&name.to_lowercase()).is_some_and(|imported| Some(imported) < place(module)) {
                upward.insert(format!("{module} imports {name}"));
            }
        }
    }
    assert_eq!(upward, BTreeSet::new());
}
