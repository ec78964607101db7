//! Whole models, lowered for each engine, against ONNX Runtime's outputs and on a second input.

use rand::SeedableRng;
use rand_pcg::Pcg64;
use tensor::{Tensor, Tensors};
use workbench_model::inspect::summarise;
use workbench_model::lower::cpu;
use workbench_model::rewrite::PassLog;

use crate::lower_support::*;
use crate::support::*;

/// These round their activations too.
const QUANTISED: [(&str, &str); 1] = [("zoo/bert-int8", "DynamicQuantizeLinear")];

fn models() -> Vec<String> {
    ["zoo", "odd-files", "architectures"].into_iter().flat_map(fixtures_in).collect()
}

/// Other pixels, other ids, and a mask with padding at its end.
fn second_input(feeds: &Tensors) -> Tensors {
    let mut rng = Pcg64::seed_from_u64(2);
    let other = |(name, feed): (&String, &Tensor)| {
        let mut values = feed.to_f64s();
        let width = feed.shape.last().copied().unwrap_or(1);
        if name.contains("mask") {
            values.iter_mut().enumerate().filter(|(at, _)| at % width > width * 2 / 3).for_each(|(_, v)| *v = 0.0);
        } else if feed.dtype.is_float() {
            values = noise(&mut rng, &feed.shape).to_f64s();
        } else {
            values.reverse();
        }
        (name.clone(), Tensor::from_f64s(feed.dtype, &feed.shape, values))
    };
    feeds.iter().map(other).collect()
}

#[test]
fn every_model_gives_the_reference_outputs_on_rten() {
    for name in models().into_iter().chain(fixtures_in("operators")) {
        let Fixture { model, inputs, outputs, tolerance } = fixture(&name);
        assert_eq!(cpu::obstacles(&model), [], "{name}");
        assert_close(&traced(&model, &inputs).outputs, &outputs, tolerance, &name);
        assert_close(&run_on_rten(&for_cpu(&model, &inputs), &inputs, true), &outputs, tolerance, &name);
    }
}

#[test]
fn every_model_that_is_not_quantised_lowers_for_wonnx_and_holds_on_a_second_input() {
    for name in models().into_iter().filter(|name| QUANTISED.iter().all(|(quantised, _)| name != quantised)) {
        let Fixture { model, inputs, outputs, tolerance } = fixture(&name);
        assert_eq!(summarise(&model).wonnx_obstacles, [], "{name}");
        let lowered = for_gpu(&model, &inputs).unwrap_or_else(|obstacle| panic!("{name}: {obstacle}"));
        assert_close(&run_lowered(&lowered, &inputs), &outputs, tolerance, &name);
        let second = second_input(&inputs);
        assert_close(&run_lowered(&lowered, &second), &traced(&model, &second).outputs, tolerance, &name);
    }
}

#[test]
fn every_form_of_an_operator_lowers_for_wonnx() {
    for name in fixtures_in("operators").into_iter().filter(|name| !name.contains("/cpu-")) {
        let Fixture { model, inputs, outputs, .. } = fixture(&name);
        assert_eq!(summarise(&model).wonnx_obstacles, [], "{name}");
        let lowered = for_gpu(&model, &inputs).unwrap_or_else(|obstacle| panic!("{name}: {obstacle}"));
        assert_close(&run_lowered(&lowered, &inputs), &outputs, 2e-5, &name);
    }
}

#[test]
fn quantised_models_are_refused_by_operator() {
    for (name, op) in QUANTISED {
        let Fixture { model, inputs, .. } = fixture(name);
        let refusal = for_gpu(&model, &inputs).err().unwrap();
        assert_eq!((refusal.op.as_str(), refusal.reason.as_str()), (op, "wonnx has no quantised arithmetic"));
        assert!(summarise(&model).wonnx_obstacles.contains(&refusal), "{name}");
    }
}

#[test]
fn an_ordinary_model_reaches_rten_unchanged() {
    for name in ["zoo/resnet", "zoo/vit", "zoo/whisper-encoder"] {
        let model = fixture(name).model;
        assert!(!cpu::needs_shapes(&model));
        assert_eq!(cpu::lower(&model, None, &mut PassLog::default()).unwrap(), model, "{name}");
    }
    let int8 = cpu::lower(&fixture("zoo/bert-int8").model, None, &mut PassLog::default()).unwrap();
    assert!(int8.graph.nodes.iter().all(|node| node.op != "Round"), "rten's own quantiser is what gets timed");
}

#[test]
fn weights_are_shared_with_the_source() {
    let Fixture { model, inputs, .. } = fixture("zoo/bert");
    let lowered = crate::lower_support::session_for_gpu(&model, &inputs).unwrap();
    let matrices = model.graph.nodes.iter().filter(|node| node.op == "MatMul");
    for weight in matrices.filter_map(|node| model.graph.weights.get(node.input(1))) {
        assert!(lowered.graph.weights.values().any(|shared| shared.data.as_ptr() == weight.data.as_ptr()));
    }
}
