//! Derives the converter's version from its source, so that a change retires every cached conversion.

include!("../builder/source_hash.rs");

fn main() -> io::Result<()> {
    export_hash("CONVERTER_VERSION", &["src", "../model/src", "../tensor/src", "../../Cargo.lock"])
}
