//! What the worker that converts a checkpoint is asked. Parts are noted in brackets.
//!
//! It is handed a few tensors at a time, and keeps none. So it never holds a whole model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::protocol::Failure;
use crate::reports::Converted;
use crate::settings::{HeadChoice, Precision};

/// The role of that worker.
pub const CONVERTER_ROLE: &str = "converter";
/// The start of a safetensors file that holds its header, if it has under 15,000 tensors.
pub const HEADER_BYTES: u64 = 2_000_000;

call::calls! {
    enum ConverterRequest, trait ConverterCalls, error Failure;

    /// \[the first [`HEADER_BYTES`] of each file of weights\]. It refuses all that the headers show to be wrong.
    fn plan(Plan(Checkpoint)) -> Conversion;

    /// \[that batch's spans\] → \[the next piece of that part's external data\]
    fn convert(Convert { part: usize, batch: usize }) -> ();

    /// → \[that part's ONNX file\], after all of its batches.
    fn write_graph(WriteGraph(usize)) -> ();

    /// \[a piece of a file\] → its hash, and if it `copies`, \[the piece\].
    fn checksum(Checksum { copies: bool }) -> String;
}

/// Files go by their paths in the checkpoint's folder. An adapter's lie beside those of its base.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub texts: BTreeMap<String, String>,
    /// The safetensors files, with their sizes.
    pub weights: Vec<(String, u64)>,
    pub head: HeadChoice,
    /// What its weights are rounded to, if they would take more than `largest_bytes` in fp32.
    pub dtype: Precision,
    pub largest_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversion {
    pub converted: Converted,
    /// Of the converter's code.
    pub version: String,
    /// The first is the one that takes the examples.
    pub parts: Vec<PlannedPart>,
    /// The companion files that it had to write or to complete, by their names.
    pub companions: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedPart {
    /// Such as `encoder_model.onnx`.
    pub file_name: String,
    /// That of its external data.
    pub data_name: String,
    pub batches: Vec<Vec<Span>>,
}

/// Some bytes of one of the files of weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}
