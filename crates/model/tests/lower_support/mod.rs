//! Lowers a model for either engine, and runs the form for wonnx on rten.
// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::collections::HashMap;

use contract::summary::Obstacle;
use tensor::{DType, Tensors};
use workbench_model::graph::{Model, Node};
use workbench_model::lower::cpu;
use workbench_model::lower::gpu::{self, Lowered, Wiring};
use workbench_model::rewrite::PassLog;

use crate::support::{run_on_rten, traced};

pub fn for_cpu(model: &Model, feeds: &Tensors) -> Model {
    let trace = cpu::needs_shapes(model).then(|| traced(model, feeds));
    cpu::lower(model, trace.as_ref(), &mut PassLog::default()).unwrap()
}

pub fn for_gpu(model: &Model, feeds: &Tensors) -> Result<Lowered, Obstacle> {
    gpu::lower(&traced(model, feeds), &mut PassLog::default()).inspect(assert_wonnx_can_load)
}

/// The rules of wonnx's loader and optimizer, which a run on rten would not show.
fn assert_wonnx_can_load(Lowered { model, inner_values, .. }: &Lowered) {
    let graph = &model.graph;
    let computed = |node: &Node| node.inputs.iter().filter(|name| !graph.weights.contains_key(*name)).count();
    let makers: HashMap<&str, &Node> = graph.nodes.iter().map(|node| (node.output(0), node)).collect();
    let mut chained_readers: HashMap<&str, usize> = HashMap::new();
    for node in &graph.nodes {
        assert!(computed(node) > 0, "wonnx would fold {node:?}");
        assert!(inner_values.iter().chain(&graph.outputs).any(|value| value.name == node.output(0)));
        let mut weights = node.inputs.iter().filter_map(|name| graph.weights.get(name));
        assert!(node.op == "Reshape" || weights.all(|weight| matches!(weight.dtype, DType::F32 | DType::I32)));
        for mut input in node.inputs.iter().map(String::as_str).filter(|_| node.op != "Reshape") {
            while let Some(view) = makers.get(input).filter(|maker| maker.op == "Reshape" && computed(maker) == 1) {
                input = view.input(0);
            }
            if makers.get(input).is_some_and(|maker| computed(maker) == 1) {
                *chained_readers.entry(input).or_default() += 1;
            }
        }
    }
    assert!(chained_readers.values().all(|&readers| readers == 1), "wonnx would compute a value twice");
}

/// Runs without the third input that only wonnx lets a `Reshape` have, and with the wiring as the cache returns it.
pub fn run_lowered(lowered: &Lowered, feeds: &Tensors) -> Tensors {
    let mut model = lowered.model.clone();
    model.graph.nodes.iter_mut().filter(|node| node.op == "Reshape").for_each(|node| node.inputs.truncate(2));
    let wiring: Wiring = serde_json::from_str(&serde_json::to_string(&lowered.wiring).unwrap()).unwrap();
    let feeds = wiring.feeds(feeds).unwrap();
    let outputs = run_on_rten(&for_cpu(&model, &feeds), &feeds, false);
    wiring
        .outputs(&outputs.into_iter().map(|(name, output)| (name, output.reshaped(&[output.len()]))).collect())
        .unwrap()
}
