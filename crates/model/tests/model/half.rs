//! What makes an fp16 build safe: finding its large values, and running it with fp16's own rounding.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use tensor::{DType, Tensor, Tensors};
use workbench_model::export::{emulating_fp16, magnitudes};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::lower;
use workbench_model::rewrite::PassLog;

use crate::support::*;

fn run(model: &Model, feeds: &Tensors) -> Vec<f32> {
    run_on_rten(&lower::cpu::lower(model, None, &mut PassLog::default()).unwrap(), feeds, true)[0].to_f32s()
}

#[test]
fn the_emulation_rounds_and_overflows_as_fp16_does() {
    let mut rng = Pcg64::seed_from_u64(3);
    let spread = (0..2000).map(|_| rng.random_range(-1.0..1.0) * 2f32.powi(rng.random_range(-28..20)));
    let values = Vec::from_iter(spread.chain([0.0, 65504.0, 65519.0, 65520.0, f32::MIN, f32::NEG_INFINITY, f32::NAN]));
    let feeds = named([("x", Tensor::f32s(&[values.len()], values))]);
    let cast = |from, to, dtype: DType| Node::new("Cast", &[from], &[to]).with("to", dtype);
    let model =
        model_of(vec![cast("x", "half", DType::F16), cast("half", "y", DType::F32)], &feeds, Tensors::new(), 17);
    let rounded = run(&emulating_fp16(&model).unwrap(), &feeds);
    for ((got, right), x) in rounded.into_iter().zip(feeds[0].cast(DType::F16).to_f32s()).zip(feeds[0].to_f32s()) {
        // A tie may go either way.
        assert!(got == right || (got - x).abs() == (right - x).abs() || (got.is_nan() && right.is_nan()), "{x}: {got}");
    }
}

#[test]
fn magnitudes_are_found_in_the_branch_that_runs_and_in_every_round_of_a_loop() {
    let port = |name, dtype, shape: &[usize]| ValueInfo::fixed(name, dtype, shape);
    let graph = |inputs, nodes, outputs| Graph { inputs, nodes, outputs, ..Graph::default() };
    let branch =
        |op, name| graph(vec![], vec![Node::new(op, &["x", "x"], &[name])], vec![port(name, DType::F32, &[1])]);
    let body = graph(
        vec![port("round", DType::I64, &[]), port("goes_on", DType::Bool, &[]), port("so_far", DType::F32, &[1])],
        vec![Node::new("Identity", &["goes_on"], &["still"]), Node::new("Div", &["so_far", "x"], &["shrunk"])],
        vec![port("still", DType::Bool, &[]), port("shrunk", DType::F32, &[1])],
    );
    let nodes = vec![
        Node::new("If", &["yes"], &["chosen"])
            .with("then_branch", branch("Mul", "square"))
            .with("else_branch", branch("Add", "twice")),
        Node::new("Loop", &["rounds", "yes", "chosen"], &["last"]).with("body", body),
        Node::new("Sub", &["last", "x"], &["y"]),
    ];
    let feeds = named([("x", Tensor::f32s(&[1], vec![-4.0])), ("yes", Tensor::scalar(DType::Bool, 1.0))]);
    for opset in [13, 18] {
        let model = model_of(nodes.clone(), &feeds, named([("rounds", Tensor::scalar(DType::I64, 2.0))]), opset);
        let (watching, names) = magnitudes::watching(&model).unwrap();
        let found = Vec::from_iter(names.iter().map(String::as_str).zip(run(&watching, &feeds)));
        assert_eq!(found, [("twice", 0.0), ("square", 16.0), ("shrunk", 4.0), ("y", 5.0)]);
    }
}
