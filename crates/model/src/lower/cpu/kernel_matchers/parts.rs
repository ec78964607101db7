//! A matched graph as the segments of a plan.

use std::collections::BTreeMap;

use bytes::Bytes;
use kernels::KernelSpec;
use kernels::convolution::Filters;
use kernels::epilogue::Epilogue;
use kernels::matrix::MatrixSpec;
use runner::plan::Kind;

use crate::graph::Model;
use crate::lower::segments::{File, Segment, Segmented};

pub struct Matched {
    pub segments: Vec<Segment>,
    pub count: usize,
    /// Such as "17 depthwise convolutions".
    pub words: String,
}

pub(super) enum Work {
    Rten(Box<Segment>),
    /// With its weights.
    Kernel(Box<KernelSpec>, Bytes),
    If(Vec<Parts>),
    /// With the node's own inputs.
    Loop(Vec<String>, Vec<Parts>),
}

/// One graph. Each part that is not rten's comes with a model of the one node that stands in for it.
pub(super) struct Parts {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub parts: Vec<(Model, Work)>,
}

impl Work {
    /// Of a kernel that takes images with their channels last.
    pub fn image_epilogue(&mut self) -> Option<&mut Epilogue> {
        let Self::Kernel(spec, _) = self else { return None };
        match &mut **spec {
            KernelSpec::Convolution(spec) => Some(&mut spec.epilogue),
            KernelSpec::Elementwise(spec) => Some(&mut spec.epilogue),
            KernelSpec::Linear(_) | KernelSpec::Attention(_) => None,
        }
    }
}

impl Parts {
    pub fn has_kernels(&self) -> bool {
        self.parts.iter().any(|(_, work)| !matches!(work, Work::Rten(_)))
    }

    pub fn finish(self) -> Matched {
        let mut writer = Writer::default();
        let segments = writer.segmented(self).segments;
        let words =
            writer.kinds.iter().map(|(kind, &count)| format!("{count} {kind}{}", if count == 1 { "" } else { "s" }));
        Matched { segments, count: writer.kinds.values().sum(), words: Vec::from_iter(words).join(", ") }
    }
}

#[derive(Default)]
struct Writer {
    kinds: BTreeMap<&'static str, usize>,
    /// Those that have been written, by their numbers.
    matrices: Vec<(Bytes, MatrixSpec)>,
}

impl Writer {
    fn segmented(&mut self, Parts { inputs, outputs, parts }: Parts) -> Segmented {
        let segments = parts.into_iter().map(|(model, work)| self.segment(model, work)).collect();
        Segmented { inputs, outputs, segments, decoder: None }
    }

    fn segment(&mut self, model: Model, work: Work) -> Segment {
        let (kind, chunks) = match work {
            Work::Rten(segment) => return *segment,
            Work::Kernel(spec, weights) => (Kind::Tuned, self.kernel(*spec, weights)),
            Work::If(bodies) => (Kind::If, self.bodies(Vec::new(), bodies)),
            Work::Loop(inputs, bodies) => (Kind::Loop, self.bodies(inputs, bodies)),
        };
        Segment::of(kind, model, File::Other(chunks))
    }

    fn kernel(&mut self, mut spec: KernelSpec, mut weights: Bytes) -> Vec<Bytes> {
        *self.kinds.entry(kind(&spec)).or_default() += 1;
        if let KernelSpec::Linear(linear) = &mut spec {
            let known = self.matrices.iter().position(|(bytes, matrix)| *bytes == weights && *matrix == linear.matrix);
            linear.matrix_number = known.unwrap_or(self.matrices.len());
            match known {
                Some(_) => weights.clear(),
                None => self.matrices.push((weights.clone(), linear.matrix.clone())),
            }
        }
        vec![spec.encode().into(), weights]
    }

    fn bodies(&mut self, inputs: Vec<String>, bodies: Vec<Parts>) -> Vec<Bytes> {
        let segment = |body: Parts| {
            let body = self.segmented(body);
            let file = File::Other(body.encode());
            Segment { kind: Kind::Body, reads: body.inputs, writes: body.outputs, model: Model::default(), file }
        };
        Segmented { inputs, outputs: Vec::new(), segments: bodies.into_iter().map(segment).collect(), decoder: None }
            .encode()
    }
}

fn kind(spec: &KernelSpec) -> &'static str {
    match spec {
        KernelSpec::Linear(spec) if spec.matrix.multiplies_codes => "int8 product",
        KernelSpec::Linear(_) => "product",
        KernelSpec::Convolution(spec) => match &spec.filters {
            Filters::Dense(matrix) if matrix.multiplies_codes => "int8 convolution",
            Filters::Dense(_) if spec.suits_winograd() => "Winograd convolution",
            Filters::Dense(_) => "convolution",
            Filters::Depthwise(_) => "depthwise convolution",
            Filters::MaxPool => "pool",
        },
        KernelSpec::Elementwise(_) => "elementwise layer",
        KernelSpec::Attention(_) => "attention",
    }
}
