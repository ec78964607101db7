//! The page's imports go one way, from views to state to the host. Neither its files nor some crates' modules form a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const LAYERS: [&str; 3] = ["host", "state", "views"];
/// The crates whose top-level modules form no circle.
const ACYCLIC: [&str; 2] = ["crates/builder/src", "crates/hub/src"];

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
    assert_no_circle(sources(Path::new("src")).iter().map(|path| (path.clone(), imports_of(path))).collect());
}

fn assert_no_circle(mut left: BTreeMap<PathBuf, BTreeSet<PathBuf>>) {
    while let Some(leaf) = left.keys().find(|path| left[*path].iter().all(|other| !left.contains_key(other))).cloned() {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:#?}", left.keys());
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of `a::b`, or of each path in `{a::{b, c}, d}`.
fn first_names(path: &str) -> Vec<&str> {
    let Some(group) = path.strip_prefix('{') else { return words(path).take(1).collect() };
    let mut depth = 0;
    let paths = group.split(';').next().unwrap().split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    paths.filter_map(|path| words(path).next()).collect()
}

#[test]
fn no_modules_of_a_crate_import_each_other_in_a_circle() {
    for folder in ACYCLIC.map(Path::new) {
        let mut modules: BTreeMap<PathBuf, String> = BTreeMap::new();
        for path in sources(folder).into_iter().filter(|path| !path.ends_with("tests.rs")) {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code: String = lines.map(|line| line.split("// ").next().unwrap().to_owned() + "\n").collect();
            let inner = path.strip_prefix(folder).unwrap();
            let to_root = "super::".repeat(inner.iter().count());
            let module = folder.join(inner.iter().next().unwrap()).with_extension("");
            *modules.entry(module).or_default() += &code.replace(&to_root, "crate::");
        }
        let lib = folder.join("lib");
        let uses = || modules[&lib].split("use ").skip(1).map(|rest| rest.split(';').next().unwrap());
        // A module's name, an item that lib.rs takes from a module, or else one of its own.
        let home = |name: &str| {
            let source = uses().find(|path| words(path).any(|word| word == name));
            let mut places = [name].into_iter().chain(source.into_iter().flat_map(words)).map(|name| folder.join(name));
            places.find(|place| modules.contains_key(place)).unwrap_or(lib.clone())
        };
        let mut imports = BTreeMap::new();
        for (module, code) in &modules {
            let named = code.split("crate::").skip(1).flat_map(first_names).map(home);
            let declared = modules.keys().filter(|_| *module == lib).cloned();
            imports.insert(module.clone(), named.chain(declared).filter(|other| other != module).collect());
            // Methods on another module's type let that one call this one with no import.
            for header in code.lines().filter(|line| line.starts_with("impl") && !line.contains(" for ")) {
                let is_own = |name| {
                    ["struct", "enum"].iter().any(|kind| named_after(code, &format!("{kind} ")).any(|own| own == name))
                };
                assert!(words(header).any(is_own), "{module:?} extends another module's type: {header}");
            }
        }
        assert_no_circle(imports);
    }
}

/// Each crate's modules, in the one direction in which they may import.
const LAYERED: [(&str, &[&str]); 2] = [
    ("crates/contract/src", &["format", "settings", "reports", "protocol"]),
    (
        "crates/lab/src",
        &["host", "source", "parts", "workload", "trial", "analysis", "job", "outcome", "artifact", "state"],
    ),
];

#[test]
fn the_folders_of_contract_and_lab_import_only_those_before_them() {
    for (folder, layers) in LAYERED {
        let layer = |name: &str| layers.iter().position(|layer| *layer == name);
        for path in sources(Path::new(folder)).into_iter().filter(|path| !path.ends_with("lib.rs")) {
            let inner = path.strip_prefix(folder).unwrap();
            let own = layer(words(inner.to_str().unwrap()).next().unwrap())
                .unwrap_or_else(|| panic!("{path:?} is in no layer"));
            let text = std::fs::read_to_string(&path).unwrap();
            let code =
                text.split("mod tests {").next().unwrap().replace(&"super::".repeat(inner.iter().count()), "crate::");
            for imported in code.split("crate::").skip(1).flat_map(first_names) {
                assert!(layer(imported).is_some_and(|imported| imported <= own), "{path:?} imports {imported}");
            }
        }
    }
}
