//! The user's own copy of ONNX Runtime Web: which release it is, and which of its files the server may give.

use std::collections::BTreeMap;

use contract::protocol::command::OwnOrt;
use contract::settings::{OLDEST_ORT_MINOR, Ort, OrtBuild};
use serde::Deserialize;

use crate::resolve_files::Disk;

const PACKAGE: &str = "onnxruntime-web";
/// What a bare import gives, as releases have named it, the newest first.
const SCRIPTS: [&str; 3] = ["ort.min.mjs", "esm/ort.min.js", "ort.min.js"];
const WASM_STEM: &str = "ort-wasm-simd-threaded";
const SERVED: &str = "default, transformers-4, transformers-3 and transformers-2";
const MOST_FILES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OwnOrtError {
    #[error("There is no package in {0}. Name the folder in which {PACKAGE} is installed, or one of {SERVED}.")]
    NoPackage(String),
    #[error("{0} is not a copy of {PACKAGE}. Name that package's folder, or one of {SERVED}.")]
    NotThePackage(String),
    #[error("{0} is {PACKAGE} {1}, and the oldest that can be run is 1.{OLDEST_ORT_MINOR}. Install a newer one.")]
    TooOld(String, String),
    #[error("{0} lacks its built files in dist/. Install the package again.")]
    NotBuilt(String),
}

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: String,
}

/// With where each file that it may load lies, by its path within `dist`.
pub(crate) fn find(disk: &impl Disk, folder: &str) -> Result<(OwnOrt, BTreeMap<String, String>), OwnOrtError> {
    let text = disk.text(&format!("{folder}/package.json")).ok_or_else(|| OwnOrtError::NoPackage(folder.into()))?;
    let manifest = serde_json::from_str(&text).ok().filter(|manifest: &Manifest| manifest.name == PACKAGE);
    let Manifest { version, .. } = manifest.ok_or_else(|| OwnOrtError::NotThePackage(folder.into()))?;
    let build = OrtBuild { ort: Ort::Own, version: version.clone(), library: None };
    if build.minor().is_some_and(|minor| minor < OLDEST_ORT_MINOR) {
        return Err(OwnOrtError::TooOld(folder.into(), version));
    }
    let dist = format!("{folder}/dist");
    let place = |name: &str| Some((name.to_string(), disk.find(&format!("{dist}/{name}"))?.path));
    let not_built = || OwnOrtError::NotBuilt(folder.into());
    let (script, script_path) = SCRIPTS.into_iter().find_map(place).ok_or_else(not_built)?;
    let code = disk.text(&script_path).unwrap_or_default();
    let stems = [".jsep", ".asyncify"].map(|variant| format!("{WASM_STEM}{variant}"));
    let stem = stems.into_iter().find(|stem| code.contains(stem)).unwrap_or(WASM_STEM.into());
    let (_, wasm_path) = place(&format!("{stem}.wasm")).ok_or_else(not_built)?;
    let loaded = [script_path.clone(), wasm_path].into_iter().chain(place(&format!("{stem}.mjs")).map(|own| own.1));
    let download_bytes = loaded.map(|path| disk.gzip_bytes(&path)).sum();
    let of_wasm = disk.list(&dist, false, MOST_FILES).into_iter().filter(|name| name.starts_with("ort-wasm"));
    let files = of_wasm.filter_map(|name| place(&name)).chain([(script.clone(), script_path)]).collect();
    Ok((OwnOrt { version, script, download_bytes }, files))
}
