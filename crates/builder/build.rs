//! Derives the builder's version from its source, so that a change to any pass retires every cached build.

include!("source_hash.rs");

fn main() -> io::Result<()> {
    let sources = [
        "src",
        "../contract/src/settings/precision.rs",
        "../model/src",
        "../runner/src",
        "../tensor/src",
        "../kernels/src",
        "../../Cargo.lock",
    ];
    export_hash("BUILDER_VERSION", &sources)
}
