//! The mends that must see a node's neighbours. The tracer runs each node alone, so they are made before it.

use std::collections::HashSet;
use std::convert::Infallible;

use crate::graph::{Graph, Node};
use crate::rewrite::{Index, rewrite};
use crate::statics::among;
use crate::types;

/// Far below a transform's rounding, and its reciprocal still finite.
const NUDGE: f64 = 1e-30;
/// The operators that pick the real or the imaginary part out of a spectrum.
const PICKING: &str = "Cast Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze";

/// Leaves out the optional outputs that nothing reads. rten refuses to be asked for them.
pub fn drop_unread_outputs(graph: &mut Graph) {
    let index = Index::of(graph);
    let optional = graph.all_nodes().flat_map(|node| optional_outputs(node).iter().map(|&at| node.output(at)));
    let is_unread = |name: &&str| !name.is_empty() && index.readers(name).is_empty() && !index.is_output(name);
    let unread: HashSet<String> = optional.filter(is_unread).map(String::from).collect();
    graph.for_each_graph(&mut |graph| {
        for node in graph.nodes.iter_mut().filter(|node| node.outputs.iter().any(|name| unread.contains(name))) {
            node.outputs.iter_mut().filter(|name| unread.contains(*name)).for_each(String::clear);
            while node.outputs.pop_if(|name| name.is_empty()).is_some() {}
        }
    });
}

fn optional_outputs(node: &Node) -> &'static [usize] {
    match node.op.as_str() {
        "Dropout" | "MaxPool" | "SimplifiedLayerNormalization" => &[1],
        "LayerNormalization"
        | "com.microsoft.SkipLayerNormalization"
        | "com.microsoft.SkipSimplifiedLayerNormalization" => &[1, 2],
        "Attention" | "com.microsoft.GroupQueryAttention" | "com.microsoft.MultiHeadAttention" => &[3],
        _ => &[],
    }
}

/// A phase is exported as atan(imaginary / real). Where a bin is empty, other engines' transforms leave rounding noise,
/// and rten's leaves exact zeros, whose quotient is NaN. A nudge to the real part makes that phase 0.
pub fn steady_phases(graph: &mut Graph) {
    if !graph.all_nodes().any(is_transform) {
        return;
    }
    let before = graph.clone();
    let index = Index::of(&before);
    let types = types::infer(&before);
    let Ok(_) = rewrite(graph, |node, emit| {
        let is_phase = node.op == "Div"
            && node.check_familiar().is_ok()
            && index.readers(node.output(0)).iter().any(|reader| reader.op == "Atan")
            && [0, 1].iter().all(|&side| is_of_spectrum(node.input(side), &index));
        if let Some(&dtype) = types.get(node.input(1)).filter(|dtype| is_phase && dtype.is_float()) {
            let nudge = emit.scalar(dtype, NUDGE);
            let real = emit.op("Add", &[node.input(1), &nudge]);
            emit.finish(Node { inputs: vec![node.input(0).into(), real], ..node.clone() });
        }
        Ok::<_, Infallible>(())
    });
}

fn is_transform(node: &Node) -> bool {
    among(&node.op, "DFT STFT")
}

fn is_of_spectrum(value: &str, index: &Index) -> bool {
    let mut makers = std::iter::successors(index.producer(value), |maker| index.producer(maker.input(0)));
    makers.find(|maker| !among(&maker.op, PICKING)).is_some_and(is_transform)
}
