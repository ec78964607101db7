//! What the tests of this crate share: fixtures, seeded tensors, and running a model on rten.
// Each test binary uses its own part of this.

use std::path::PathBuf;

use rand::Rng;
use rand_pcg::Pcg64;
use tensor::{Tensor, Tensors};
use workbench_model::file::{self, Parsed};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::trace::{Trace, TraceOptions, trace};
use workbench_model::{npz, provenance, repair, types};

pub fn fixture_path(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

/// The folders of `tests/fixtures/{group}` that have reference outputs, as `group/name`.
pub fn fixtures_in(group: &str) -> Vec<String> {
    let entries = std::fs::read_dir(fixture_path(group)).unwrap().map(Result::unwrap);
    let runnable = entries.filter(|entry| entry.path().join("outputs.npz").exists());
    let mut names: Vec<_> = runnable.map(|entry| format!("{group}/{}", entry.file_name().display())).collect();
    names.sort();
    names
}

pub struct Fixture {
    /// Repaired.
    pub model: Model,
    pub inputs: Tensors,
    /// ONNX Runtime's.
    pub outputs: Tensors,
    pub tolerance: f64,
}

pub fn fixture(folder: &str) -> Fixture {
    let bytes = |name: &str| std::fs::read(fixture_path(folder).join(name)).unwrap();
    let parsed = Parsed::new(bytes("model.onnx").into()).unwrap();
    let data = parsed.data_locations().unwrap().into_iter().map(|name| (name.clone(), bytes(&name).into())).collect();
    let mut model = parsed.into_model(&data).unwrap();
    repair::fill_default_attributes(&mut model);
    let tolerance =
        [("fp16", 1e-2), ("int8", 5e-2)].iter().find(|(kind, _)| folder.ends_with(kind)).map_or(1e-3, |t| t.1);
    let arrays = |name| npz::read(&bytes(name)).unwrap();
    Fixture { model, inputs: arrays("inputs.npz"), outputs: arrays("outputs.npz"), tolerance }
}

/// Uniform in −1..1.
pub fn noise(rng: &mut Pcg64, shape: &[usize]) -> Tensor {
    Tensor::f32s(shape, (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect())
}

pub fn named<const N: usize>(tensors: [(&str, Tensor); N]) -> Tensors {
    tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect()
}

/// A repaired model whose inputs have the shapes of `feeds`, and whose outputs are the last node's.
pub fn model_of(nodes: Vec<Node>, feeds: &Tensors, weights: Tensors, opset: i64) -> Model {
    let inputs = feeds.iter().map(|(name, feed)| ValueInfo::fixed(name, feed.dtype, &feed.shape)).collect();
    let mut graph = Graph { nodes, weights, inputs, ..Graph::default() };
    let types = types::infer(&graph);
    let output = |name: &String| ValueInfo { name: name.clone(), dtype: types[name], ..ValueInfo::default() };
    graph.outputs = graph.nodes.last().unwrap().outputs.iter().filter(|name| !name.is_empty()).map(output).collect();
    provenance::mark_as_source(&mut graph);
    let mut model = Model::new(graph, opset);
    repair::fill_default_attributes(&mut model);
    model
}

/// With `use_cache_branch` fixed, as a run has it.
pub fn traced(model: &Model, feeds: &Tensors) -> Trace {
    trace(model, feeds, &TraceOptions { fixed: &["use_cache_branch".into()], ..TraceOptions::default() }).unwrap()
}

/// Runs a whole, lowered model as the CPU worker does.
pub fn run_on_rten(model: &Model, feeds: &Tensors, optimizer: bool) -> Tensors {
    cpu::run_once(file::encode(model), feeds, optimizer).unwrap()
}

/// Each output's largest error must be within `tolerance` of its largest value.
#[track_caller]
pub fn assert_close(got: &Tensors, expected: &Tensors, tolerance: f64, what: &str) {
    for (name, expected) in expected {
        let got = got.get(name).unwrap_or_else(|| panic!("{what}: no output {name}"));
        assert_eq!(got.shape, expected.shape, "{what}: shape of {name}");
        let limit = tolerance * expected.max_abs();
        for (at, (a, b)) in got.to_f64s().into_iter().zip(expected.to_f64s()).enumerate() {
            let close = a == b || (a - b).abs() <= limit || (a.is_nan() && b.is_nan());
            assert!(close, "{what}: {name}[{at}] is {a}, not {b}");
        }
    }
}
