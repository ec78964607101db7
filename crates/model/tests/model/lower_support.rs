//! Lowers a model for either engine, and runs the form for wonnx on rten.
// Each test binary uses its own part of this.

use std::collections::HashMap;

use contract::reports::Obstacle;
use runner::plan::Kind;
use tensor::{DType, Tensors};
use workbench_model::graph::{Model, Node, ValueInfo};
use workbench_model::lower::cpu;
use workbench_model::lower::gpu::{self, Lowered, Wiring};
use workbench_model::lower::segments::{File, Segment, Segmented};
use workbench_model::rewrite::PassLog;

use crate::support::{run_on_rten, traced};

pub fn for_cpu(model: &Model, feeds: &Tensors) -> Model {
    let trace = cpu::needs_shapes(model).then(|| traced(model, feeds));
    cpu::lower(model, trace.as_ref(), &mut PassLog::default()).unwrap()
}

pub fn for_gpu(model: &Model, feeds: &Tensors) -> Result<Lowered, Obstacle> {
    gpu::lower(&traced(model, feeds), gpu::Shaders::Stock, &mut PassLog::default())
        .inspect(|lowered| lowered.segmented.segments.iter().for_each(assert_wonnx_can_load))
}

/// Of a model that is not too deep for one session.
pub fn session_for_gpu(model: &Model, feeds: &Tensors) -> Result<Model, Obstacle> {
    let [only] = <[Segment; 1]>::try_from(for_gpu(model, feeds)?.segmented.segments).ok().unwrap();
    Ok(only.model)
}

/// The rules of wonnx's loader and optimizer, which a run on rten would not show.
pub fn assert_wonnx_can_load(Segment { model, file, .. }: &Segment) {
    let File::Graph(inner_values) = file else { panic!("a session is a graph") };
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

/// With the wiring as the cache returns it.
pub fn run_lowered(lowered: &Lowered, feeds: &Tensors) -> Tensors {
    let wiring: Wiring = serde_json::from_str(&serde_json::to_string(&lowered.wiring).unwrap()).unwrap();
    wiring.outputs(&run_segments(&lowered.segmented, wiring.feeds(feeds).unwrap())).unwrap()
}

/// Every graph on rten, and wonnx's without the third input that only wonnx lets a `Reshape` have.
pub fn run_segments(segmented: &Segmented, mut values: Tensors) -> Tensors {
    for Segment { kind, reads, model, file, .. } in &segmented.segments {
        let given: Tensors = reads.iter().map(|name| (name.clone(), values[name].clone())).collect();
        let wiring = || match file {
            File::Other(chunks) => serde_json::from_slice::<Wiring>(&chunks.concat()).unwrap(),
            File::Graph(_) => unreachable!(),
        };
        values.extend(match kind {
            Kind::Inlet => wiring().feeds(&given).unwrap(),
            Kind::Outlet => wiring().outputs(&given).unwrap(),
            Kind::Wonnx => {
                let mut model = model.clone();
                model
                    .graph
                    .nodes
                    .iter_mut()
                    .filter(|node| node.op == "Reshape")
                    .for_each(|node| node.inputs.truncate(2));
                let sizes = |port: &ValueInfo| {
                    Vec::from_iter(port.shape.iter().flatten().map(|dim| dim.to_string().parse().unwrap()))
                };
                let shaped = model
                    .graph
                    .inputs
                    .iter()
                    .map(|port| (port.name.clone(), given[&port.name].reshaped(&sizes(port))))
                    .collect();
                let outputs = run_on_rten(&for_cpu(&model, &shaped), &shaped, false);
                outputs.into_iter().map(|(name, output)| (name, output.reshaped(&[output.len()]))).collect()
            }
            _ => run_on_rten(model, &given, true),
        });
    }
    segmented.outputs.iter().map(|name| (name.clone(), values[name].clone())).collect()
}
