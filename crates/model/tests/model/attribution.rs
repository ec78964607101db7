//! The nodes behind the kernels of an engine that names one node of each at most, as ONNX Runtime does.

use contract::reports::OperatorRole;
use runner::profile::Kernel;
use tensor::{DType, Tensor, Tensors};
use workbench_model::attribution::{ProfileOptions, TaggedModel, Traces};
use workbench_model::graph::{Graph, Model, Node, ValueInfo};
use workbench_model::modules::NodeNames;
use workbench_model::provenance::mark_as_source;
use workbench_model::trace::{TraceOptions, trace};

/// Each node is its operator, its name and its inputs: `Add sum x,w`. Each kernel is its operator and the node that it is
/// named after, if any. Returns each kernel's sources.
fn sources(nodes: &str, kernels: &str) -> Vec<String> {
    let node = |text: &str| {
        let words = Vec::from_iter(text.split(' '));
        let node = Node::new(words[0], &Vec::from_iter(words[2].split(',')), &Vec::from_iter(words[1].split(',')));
        if node.op == "Cast" { node.with("to", DType::F32) } else { node }
    };
    let nodes = Vec::from_iter(nodes.split("; ").map(node));
    let square = Tensor::f32s(&[8, 8], vec![0.5; 64]);
    let weights = [("w".into(), square.clone()), ("b".into(), Tensor::f32s(&[8], vec![0.5; 8]))].into();
    let port = |name: &str| vec![ValueInfo::fixed(name, DType::F32, &[8, 8])];
    let mut graph =
        Graph { inputs: port("x"), outputs: port(nodes.last().unwrap().output(0)), nodes, weights, ..Graph::default() };
    mark_as_source(&mut graph);
    let source = Model::new(graph, 17);
    let traced = trace(&source, &Tensors::from([("x".into(), square)]), &TraceOptions::default()).unwrap();
    let tagged = TaggedModel::of(source.clone());
    let kernel = |text: &str| {
        let (op, after) = text.split_once(' ').unwrap_or((text, ""));
        let named = tagged.model.graph.nodes.iter().find(|node| node.output(0) == after);
        let name = named.map_or(format!("{op}_token_1"), |node| format!("{}/Fusion/", node.name));
        Kernel { name, op: op.into(), ms: vec![1.0], ..Kernel::default() }
    };
    let traces = Traces { source: Some(&traced), built: Some(&traced) };
    let kernels = Vec::from_iter(kernels.split("; ").map(kernel));
    let rows = tagged.operators(
        &kernels,
        &NodeNames::of(&source),
        traces,
        ProfileOptions { clock_step_ms: 0.0, keeps_fp16: false },
    );
    assert!(rows.iter().all(|row| (row.role == OperatorRole::Copy) == row.op.starts_with("Memcpy")));
    rows.into_iter().map(|row| row.sources.join(",")).collect()
}

#[test]
fn a_nameless_fusion_gets_the_nodes_at_its_place_in_the_run() {
    let gelu = |of: &str| {
        format!(
            "MatMul {of} x,w; Add {of}1 {of},b; Div {of}2 {of}1,b; Erf {of}3 {of}2; Add {of}4 {of}3,b; Mul {of}5 {of}1,{of}4"
        )
    };
    let nodes = format!("{}; {}; Add sum p5,q5; LayerNormalization y sum,b", gelu("p"), gelu("q"));
    assert_eq!(
        sources(&nodes, "MatMul q; BiasGelu; MemcpyToHost; MatMul p; BiasGelu; SkipLayerNormalization"),
        ["q", "q1,q2,q3,q4,q5", "", "p", "p1,p2,p3,p4,p5", "sum,y"]
    );
}

#[test]
fn a_fusion_takes_no_node_that_waits_for_a_later_kernel_and_a_helper_takes_none() {
    let nodes = "MatMul p x,w; MatMul q x,w; Add y p,q";
    assert_eq!(sources(nodes, "Reshape p; Gemm p; Gemm q"), ["", "p", "q,y"]);
}

#[test]
fn a_quantised_product_takes_its_scaling_and_its_bias_from_the_activation_after_it() {
    let nodes = "DynamicQuantizeLinear codes,scale,zero x; Mul both scale,b; MatMulInteger sums codes,codes; Cast wide sums; \
                 Mul scaled wide,both; Add biased scaled,b; Erf erf biased; Mul y biased,erf";
    assert_eq!(sources(nodes, "DynamicQuantizeMatMul sums; Gelu"), ["codes,both,sums,wide,scaled,biased", "erf,y"]);
}
