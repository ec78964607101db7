//! A lowered model as the segments of a [`Plan`], and the file that an engine loads them from.

use std::collections::HashMap;

use bytes::Bytes;
use runner::decoder::DecoderPlan;
use runner::plan::{self, Kind, Plan, Repeat};
use tensor::DType;

use crate::file;
use crate::graph::{Graph, Model, ValueInfo};

/// A shorter weight takes less room than the note of its repeat.
const SHORTEST_REPEAT: usize = 256;

pub struct Segmented {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub segments: Vec<Segment>,
    pub decoder: Option<DecoderPlan>,
}

pub struct Segment {
    pub kind: Kind,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Its nodes lead back to the source, even where its file is no graph.
    pub model: Model,
    pub file: File,
}

pub enum File {
    /// The segment's model, with these inner values declared.
    Graph(Vec<ValueInfo>),
    Other(Vec<Bytes>),
}

pub fn names(ports: &[ValueInfo]) -> Vec<String> {
    ports.iter().map(|port| port.name.clone()).collect()
}

impl Segment {
    pub fn of(kind: Kind, model: Model, file: File) -> Self {
        let Graph { inputs, outputs, .. } = &model.graph;
        Self { kind, reads: names(inputs), writes: names(outputs), model, file }
    }
}

impl Segmented {
    pub fn count(&self, kind: Kind) -> usize {
        self.segments.iter().filter(|segment| segment.kind == kind).count()
    }

    pub fn gives_kernels_codes(&self) -> bool {
        let kernels = self.segments.iter().filter(|segment| matches!(segment.kind, Kind::Tuned));
        kernels
            .flat_map(|segment| &segment.model.graph.inputs)
            .any(|input| matches!(input.dtype, DType::I8 | DType::U8))
    }

    /// How many times a run waits for the GPU.
    pub fn read_backs(&self) -> usize {
        let on_gpu = self.segments.iter().filter(|segment| segment.kind == Kind::Wonnx);
        // A decoder runs one of its two forms.
        on_gpu.map(|segment| segment.writes.len()).sum::<usize>() / (1 + usize::from(self.decoder.is_some()))
    }

    /// As pieces to be joined in order.
    pub fn encode(&self) -> Vec<Bytes> {
        let Self { inputs, outputs, decoder, .. } = self;
        let mut plan =
            Plan { inputs: inputs.clone(), outputs: outputs.clone(), segments: Vec::new(), decoder: decoder.clone() };
        let mut chunks = Vec::new();
        let mut length = 0;
        // Of each chunk in the file, by its address.
        let mut places = HashMap::new();
        for Segment { kind, reads, writes, model, file } in &self.segments {
            let own = match file {
                File::Graph(inner_values) if *kind == Kind::Wonnx => {
                    file::encode_chunks(&super::gpu::with_shaders_in_names(model), inner_values)
                }
                File::Graph(inner_values) => file::encode_chunks(model, inner_values),
                File::Other(chunks) => chunks.clone(),
            };
            let start = length;
            let mut repeats = Vec::new();
            for chunk in own {
                let source = places.entry((chunk.as_ptr(), chunk.len())).or_insert(length..length + chunk.len());
                if source.end <= start && chunk.len() >= SHORTEST_REPEAT {
                    repeats.push(Repeat { at: length - start, source: source.clone() });
                } else {
                    length += chunk.len();
                    chunks.push(chunk);
                }
            }
            let (reads, writes) = (reads.clone(), writes.clone());
            plan.segments.push(plan::Segment { kind: *kind, reads, writes, bytes: length - start, repeats });
        }
        chunks.push(plan.ending());
        chunks
    }
}
