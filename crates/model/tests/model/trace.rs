use tensor::{DType, Tensor};
use workbench_model::graph::Node;
use workbench_model::trace::{Cause, TraceOptions, trace};
use workbench_model::{cost, file, npz};

use crate::support::*;

#[test]
fn a_written_model_reads_back_the_same_and_gives_the_reference_outputs() {
    for name in ["zoo/bert", "zoo/bert-fp16", "zoo/llama-q4", "zoo/whisper-decoder-merged", "odd-files/local-function"]
    {
        let fixture = fixture(name);
        let mut copy = file::read(file::encode(&fixture.model).into()).unwrap();
        // Only a build writes these.
        copy.graph.inner_values = fixture.model.graph.inner_values.clone();
        assert_eq!(copy.graph, fixture.model.graph, "{name}");
        let outputs = traced(&copy, &fixture.inputs).outputs;
        assert_close(&outputs, &fixture.outputs, fixture.tolerance, name);
        assert_eq!(npz::read(&npz::write(&outputs).unwrap()).unwrap(), outputs);
    }
}

#[test]
fn only_what_follows_from_shapes_is_constant() {
    let feeds = named([("mask", Tensor::i64s(&[1, 3], vec![1, 1, 0]))]);
    let nodes = vec![
        Node::new("Shape", &["mask"], &["shape"]),
        Node::new("Cast", &["mask"], &["flags"]).with("to", DType::Bool),
        Node::new("NonZero", &["flags"], &["where"]),
        Node::new("Shape", &["where"], &["count"]),
    ];
    let trace = traced(&model_of(nodes, &feeds, named([]), 17), &feeds);
    assert_eq!(trace.facts["shape"].constant.as_ref().unwrap().to_i64s(), [1, 3]);
    assert_eq!((trace.facts["flags"].dtype, &trace.facts["flags"].constant), (DType::Bool, &None));
    assert_eq!(trace.facts["count"].constant, None);
    assert_eq!(trace.inputs_that_decide_work(), ["mask"]);
}

#[test]
fn a_failure_says_whether_other_inputs_could_help() {
    let zeros = |shape: &[usize]| Tensor::f32s(shape, vec![0.0; shape.iter().product()]);
    let ints = |values: &[i64]| Tensor::i64s(&[values.len()], values.to_vec());
    let on = |op: &str| Node::new(op, &["x", "w"], &["y"]);
    let unary = |op: &str| Node::new(op, &["x"], &["y"]);
    let cases = [
        (unary("Det"), zeros(&[2, 2]), zeros(&[1]), Cause::Unsupported, "Det"),
        (unary("Sqrt"), ints(&[4]), zeros(&[1]), Cause::Unsupported, "type"),
        (on("Add"), ints(&[4]), ints(&[1 << 40]), Cause::Unsupported, "32 bits"),
        (on("Conv"), zeros(&[1, 1, 2, 2, 2]), zeros(&[1; 5]), Cause::Unsupported, "dims"),
        (on("Add"), zeros(&[2]), zeros(&[3]), Cause::FailsOnInputs, "shapes"),
        (on("Reshape"), zeros(&[2]), ints(&[3]), Cause::FailsOnInputs, "shape"),
        (Node::new("Gather", &["w", "x"], &["y"]), ints(&[7]), zeros(&[3]), Cause::FailsOnInputs, "7"),
        (
            unary("SpaceToDepth").with("blocksize", 4),
            zeros(&[1, 1, 2, 2]),
            zeros(&[1]),
            Cause::FailsOnInputs,
            "blocksize",
        ),
        (
            on("Expand"),
            zeros(&[1]),
            ints(&[100_000; 2]),
            Cause::TooLarge,
            "its output is over the limit on tensor size: 40.0 GB",
        ),
        (
            Node::new("RNN", &["x", "w", "w"], &["y"]),
            zeros(&[2001, 1, 1]),
            zeros(&[1; 3]),
            Cause::TooLarge,
            "2001 steps",
        ),
    ];
    for (node, x, w, cause, words) in cases {
        let op = node.op.clone();
        let feeds = named([("x", x)]);
        let error =
            trace(&model_of(vec![node], &feeds, named([("w", w)]), 17), &feeds, &TraceOptions::default()).unwrap_err();
        assert_eq!((error.cause, &error.obstacle.op), (cause, &op), "{error}");
        assert!(error.obstacle.reason.contains(words), "{error}");
    }
}

#[test]
fn flops_count_a_multiply_add_as_two() {
    let fixture = fixture("odd-files/minus-one-axes");
    assert_eq!(cost::total_flops(&traced(&fixture.model, &fixture.inputs)), Some(2 * (4 * 6 * 6) * (3 * 3 * 3)));
}
