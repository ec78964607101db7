//! What each engine refuses, and the faults of rten that ONNX Runtime has no answer for.

use tensor::{DType, Tensor, Tensors};
use workbench_model::graph::{Model, Node};
use workbench_model::inspect::summarise;
use workbench_model::lower::{cpu, gpu};
use workbench_model::rewrite::PassLog;
use workbench_model::trace::{TraceOptions, trace};

use crate::lower_support::*;
use crate::support::*;

fn ops(obstacles: Vec<contract::reports::Obstacle>) -> Vec<String> {
    obstacles.into_iter().map(|obstacle| obstacle.op).collect()
}

fn three_ids() -> Tensors {
    named([("x", Tensor::i64s(&[3], vec![5, 0, 7]))])
}

#[test]
fn wonnx_refuses_a_size_that_the_values_of_an_input_decide() {
    let feeds = named([("x", Tensor::f32s(&[4], vec![1.0; 4])), ("end", Tensor::i64s(&[1], vec![2]))]);
    let nodes = vec![Node::new("Slice", &["x", "start", "end"], &["y"])];
    let model = model_of(nodes, &feeds, named([("start", Tensor::i64s(&[1], vec![0]))]), 17);
    let refusal = for_gpu(&model, &feeds).err().unwrap();
    assert!(refusal.op == "Slice" && refusal.reason.contains("depends on the values"), "{refusal}");
}

#[test]
fn wonnx_refuses_whole_numbers_that_a_float_would_round() {
    let product = |factor: i64| {
        let weights = named([("k", Tensor::i64s(&[], vec![factor]))]);
        for_gpu(&model_of(vec![Node::new("Mul", &["x", "k"], &["y"])], &three_ids(), weights, 17), &three_ids())
    };
    assert!(product(3_000_001).err().unwrap().reason.contains("2^24"));
    let large = named([("x", Tensor::i64s(&[3], vec![1, 2, (1 << 24) + 1]))]);
    assert_eq!(product(1).unwrap().wiring.unwrap().feeds(&large), Err(gpu::WiringError::Inexact("x".into())));
}

#[test]
fn a_graph_that_would_overflow_wonnxs_stack_is_in_two_sessions() {
    let feeds = named([("0", Tensor::f32s(&[1], vec![1.0]))]);
    let chain = (0..1401).map(|at: usize| Node::new("Tanh", &[&at.to_string()], &[&(at + 1).to_string()]));
    let lowered = for_gpu(&model_of(chain.collect(), &feeds, named([]), 17), &feeds).unwrap();
    let sizes = lowered.segmented.segments.iter().map(|session| session.model.graph.nodes.len());
    assert_eq!(Vec::from_iter(sizes), [1400, 1]);
}

#[test]
fn what_folds_away_is_no_obstacle_to_wonnx() {
    let after = |first: &str| {
        let nodes = vec![
            Node::new(first, &["x"], &["a"]),
            Node::new("NonZero", &["a"], &["b"]),
            Node::new("NonZero", &["b"], &["c"]),
        ];
        ops(summarise(&model_of(nodes, &three_ids(), named([]), 17)).wonnx_obstacles)
    };
    assert_eq!(after("Abs"), ["NonZero"]);
    assert!(after("Shape").is_empty());
}

#[test]
fn obstacles_are_found_inside_subgraphs() {
    let feeds = named([("x", Tensor::f32s(&[1], vec![1.0])), ("flag", Tensor::scalar(DType::Bool, 1.0))]);
    let branch = |op: &str, output: &str| {
        let mut graph = model_of(vec![Node::new(op, &["x"], &[output])], &feeds, named([]), 17).graph;
        graph.inputs.clear();
        graph
    };
    let node = Node::new("If", &["flag"], &["y"]).with("then_branch", branch("Det", "a"));
    let model = model_of(vec![node.with("else_branch", branch("Abs", "b"))], &feeds, named([]), 17);
    assert_eq!(ops(cpu::obstacles(&model)), ["Det"]);
    assert_eq!(ops(summarise(&model).wonnx_obstacles), ["If", "Det"]);
}

#[test]
fn rten_is_refused_what_it_would_get_wrong() {
    let refused = |model: Model| {
        let obstacle = trace(&model, &three_ids(), &TraceOptions::default()).unwrap_err().obstacle;
        assert_eq!(cpu::lower(&model, None, &mut PassLog::default()), Err(obstacle.clone()));
        assert_eq!(cpu::obstacles(&model), std::slice::from_ref(&obstacle));
        obstacle.op
    };
    let huge = || named([("k", Tensor::i64s(&[], vec![1 << 40]))]);
    for op in ["NonMaxSuppression", "Add"] {
        assert_eq!(refused(model_of(vec![Node::new(op, &["x", "k"], &["y"])], &three_ids(), huge(), 17)), op);
    }
    let bounded = model_of(vec![Node::new("Min", &["x", "k"], &["y"])], &three_ids(), huge(), 17);
    assert_eq!(traced(&bounded, &three_ids()).outputs["y"].to_i64s(), [5, 0, 7]);
}

#[test]
fn none_of_no_truth_values_is_true() {
    let feeds = named([("x", Tensor::from_f64s(DType::Bool, &[2, 0], []))]);
    for (op, expected) in [("ReduceMax", [0, 0]), ("ReduceMin", [1, 1])] {
        let model = model_of(vec![Node::new(op, &["x"], &["y"]).with("axes", vec![1])], &feeds, named([]), 13);
        assert_eq!(run_on_rten(&for_cpu(&model, &feeds), &feeds, true)["y"].to_i64s(), expected);
    }
}

#[test]
fn bfloat16_is_widened_once_and_not_in_each_run() {
    let feeds = named([("x", Tensor::f32s(&[2], vec![1.0, 2.0]))]);
    let nodes = vec![
        Node::new("Cast", &["x"], &["narrow"]).with("to", DType::BF16),
        Node::new("Mul", &["narrow", "w"], &["y"]),
    ];
    let weights = named([("w", Tensor::from_f64s(DType::BF16, &[2], [0.5, -3.0]))]);
    let lowered = for_cpu(&model_of(nodes, &feeds, weights, 17), &feeds);
    assert_eq!((lowered.graph.nodes.len(), lowered.graph.weights["w"].dtype), (1, DType::F32));
    assert_eq!(run_on_rten(&lowered, &feeds, true)["y"].to_f32s(), [0.5, -6.0]);
}
