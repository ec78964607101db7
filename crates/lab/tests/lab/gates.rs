//! Ruined models, from their files to the gates that they must fail.

use contract::reports::{Gate, State, Sweep};
use contract::settings::Task;
use model::file;
use model::graph::{Node, ValueInfo};
use tensor::{DType, Tensor};
use workbench_lab::LocalFile;

use crate::fixtures::*;

/// The zoo's BERT with one more node, whose second input is `weight`.
fn bert_with(path: &str, op: &str, weight: Tensor, output: &str) -> LocalFile {
    let mut model = file::read(read(BERT)).unwrap();
    let graph = &mut model.graph;
    graph.rename(&|name| (name == "last_hidden_state").then(|| "states".into()));
    graph.nodes.push(Node::new(op, &["states", "added"], &[output]));
    graph.weights.insert("added".into(), weight);
    graph.outputs = vec![ValueInfo { name: output.into(), dtype: DType::F32, ..ValueInfo::default() }];
    file(path, file::encode(&model))
}

fn compared(mut dropped: Vec<LocalFile>, query: &str) -> Sweep {
    dropped.extend(files(&[TOKENIZER]));
    Dropped::briefly(dropped).sweep(&format!("job=compare&against=file%3Druined.onnx&dim.sequence_length=8&{query}"))
}

fn results(gates: &[Gate]) -> Vec<(&str, bool)> {
    gates.iter().map(|gate| (gate.name.as_str(), gate.passed)).collect()
}

#[test]
fn an_embedder_is_judged_by_its_own_pooling_and_by_any_where_that_is_not_known() {
    let with_first = |path, first: f32| {
        bert_with(path, "Mul", Tensor::f32s(&[8, 1], [vec![first], vec![1.0; 7]].concat()), "last_hidden_state")
    };
    let judged = |pooling: &str, query: &str| {
        let mut dropped = vec![with_first("model.onnx", 1.0), with_first("ruined.onnx", 0.0)];
        dropped.extend((!pooling.is_empty()).then(|| file("1_Pooling/config.json", pooling.to_string())));
        let sweep = compared(dropped, &format!("min-agreement=0.6&{query}"));
        (sweep.gates[0].passed, sweep.cells[1].quality().unwrap().worst == Some(0.0))
    };
    assert_eq!(judged(r#"{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}"#, ""), (false, true));
    assert_eq!(judged("", "pooling=cls"), (false, true));
    assert!(!judged("", "").0);
    assert_eq!(judged(r#"{"pooling_mode": "cls"}"#, "pooling=last"), (true, false));
}

#[test]
fn an_encoder_is_not_held_to_its_last_token() {
    let with_last = |path, last: f32| {
        bert_with(path, "Mul", Tensor::f32s(&[8, 1], [vec![1.0; 7], vec![last]].concat()), "last_hidden_state")
    };
    let passes = |query: &str| {
        compared(vec![with_last("model.onnx", 1.0), with_last("ruined.onnx", 0.0)], query).gates[0].passed
    };
    assert!(passes("min-agreement=0.8") && !passes("min-agreement=0.8&pooling=last"));
}

#[test]
fn a_tagger_that_finds_nothing_fails_each_gate_and_wins_no_search() {
    let width = file::read(read(BERT))
        .unwrap()
        .graph
        .weights
        .values()
        .find(|own| own.shape.first() == Some(&100))
        .unwrap()
        .shape[1];
    let tagger = |path, gain: f32| {
        let weights = (0..2 * width).map(|at| if at == 1 { gain } else { 0.0 }).collect();
        bert_with(path, "MatMul", Tensor::f32s(&[width, 2], weights), "logits")
    };
    let config = file("config.json", r#"{"id2label": {"0": "O", "1": "B-PER"}}"#);
    let dropped = vec![tagger("model.onnx", 1.0), tagger("ruined.onnx", 0.0), config];
    let sweep = compared(dropped.clone(), "min-agreement=0.99&min-worst=0.5&max-lost=0.1&max-kl=100");
    let wanted = [("min-agreement", false), ("min-worst", false), ("max-lost", false), ("max-kl", true)];
    assert_eq!((sweep.cells[1].quality().unwrap().task, results(&sweep.gates)), (Task::Entities, wanted.into()));
    assert_eq!(sweep.gates[2].value, Some(1.0));

    let query = "job=best&vary.dtype=source&vary.runtime=rust&dim.sequence_length=8&error-limit=9&max-lost=0.1";
    let search = Dropped::briefly(dropped).with(files(&[TOKENIZER])).sweep(query);
    assert!(
        matches!(&search.cells[1].state, State::Dropped(reason) if reason.contains("entities")),
        "{:?}",
        search.cells[1].state
    );
    assert_eq!((search.winner().unwrap().0, results(&search.gates)), (0, vec![("max-lost", true)]));
}

#[test]
fn a_gate_that_cannot_be_measured_fails_and_says_why() {
    let report =
        dropped(&[BERT, TOKENIZER]).report("dtype=int8&min-agreement=0.9&max-lost=0&max-kl=1&max-accuracy-drop=0.5");
    assert_eq!(
        Vec::from_iter(report.gates.iter().map(|gate| gate.value.is_some() && gate.passed)),
        [true, false, false, false]
    );
    assert!(report.gates[1].reason.contains("this model's task is embedding"));
}
