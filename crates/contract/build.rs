//! Reads each engine's version from its lock file, so that a report names the very one that was built.

use std::fs;

fn read(path: &str) -> String {
    println!("cargo::rerun-if-changed={path}");
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn crate_version(lock_file: &str, name: &str) -> Option<String> {
    let lock: serde_json::Value = toml::from_str(&read(lock_file)).ok()?;
    let package = lock["package"].as_array()?.iter().find(|package| package["name"] == name)?;
    package["version"].as_str().map(String::from)
}

fn node_package_version(lock_file: &str, name: &str) -> Option<String> {
    let lock: serde_json::Value = serde_json::from_str(&read(lock_file)).ok()?;
    lock["packages"][format!("node_modules/{name}")]["version"].as_str().map(String::from)
}

fn main() {
    for (variable, version) in [
        ("RTEN_VERSION", crate_version("../../Cargo.lock", "rten")),
        ("WONNX_VERSION", crate_version("../wonnx-worker/Cargo.lock", "wonnx")),
        ("ONNXRUNTIME_VERSION", node_package_version("../../package-lock.json", "onnxruntime-web")),
        ("ORT_TRANSFORMERS_4", node_package_version("../../package-lock.json", "ort-transformers-4")),
        ("ORT_TRANSFORMERS_3", node_package_version("../../package-lock.json", "ort-transformers-3")),
        ("ORT_TRANSFORMERS_2", node_package_version("../../package-lock.json", "ort-transformers-2")),
    ] {
        let version = version.unwrap_or_else(|| panic!("no lock file gives {variable}"));
        println!("cargo::rustc-env={variable}={version}");
    }
}
