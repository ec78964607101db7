fn main() {
    println!("cargo::rustc-check-cfg=cfg(split)");
    println!("cargo::rerun-if-env-changed=WORKBENCH_SPLIT");
    // Such a page runs only after scripts/split-page.mjs, which follows the relocations to find what can be moved.
    if std::env::var_os("WORKBENCH_SPLIT").is_some() {
        println!("cargo::rustc-cfg=split");
        println!("cargo::rustc-link-arg-bins=--emit-relocs");
        // Function names would be a fifth of the download, but wasm-bindgen reads the list of features.
        println!("cargo::rustc-link-arg-bins=--strip-all");
        println!("cargo::rustc-link-arg-bins=--keep-section=target_features");
    }
}
