//! The page's imports go one way, from views to state to the host, and form no circle between files either.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const LAYERS: [&str; 3] = ["host", "state", "views"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The module names that follow `prefix` in `code`.
fn named_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next())
}

#[test]
fn no_layer_imports_one_above_it() {
    for path in sources(Path::new("src")) {
        let layer = |name: &str| LAYERS.iter().position(|layer| name.starts_with(layer));
        let Some(own) = layer(path.strip_prefix("src").unwrap().to_str().unwrap()) else { continue };
        for imported in named_after(&std::fs::read_to_string(&path).unwrap(), "crate::") {
            assert!(layer(imported).is_some_and(|imported| imported <= own), "{path:?} imports {imported}");
        }
    }
}

#[test]
fn no_sibling_files_import_each_other_in_a_circle() {
    let imports_of = |path: &PathBuf| {
        let code = std::fs::read_to_string(path).unwrap();
        named_after(&code, "super::").map(|name| path.with_file_name(format!("{name}.rs"))).collect()
    };
    let mut left: BTreeMap<_, BTreeSet<_>> =
        sources(Path::new("src")).iter().map(|path| (path.clone(), imports_of(path))).collect();
    while let Some(leaf) = left.keys().find(|path| left[*path].iter().all(|other| !left.contains_key(other))).cloned() {
        left.remove(&leaf);
    }
    assert_eq!(left.into_keys().collect::<Vec<_>>(), [] as [PathBuf; 0]);
}
