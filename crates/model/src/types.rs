//! Element types of inner values. They come from the graph, because rten forgets them.

use std::collections::HashMap;

use tensor::DType;

use crate::graph::{Graph, Node, ValueInfo};

/// A value that holds tensors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Container {
    Sequence,
    Optional,
}

impl Container {
    pub fn of_port(port: &ValueInfo) -> Option<Self> {
        // The number of the encoded type's field.
        match port.other_type.as_ref()?.first()? >> 3 {
            4 => Some(Self::Sequence),
            9 => Some(Self::Optional),
            _ => None,
        }
    }
}

/// The type of every value in `graph` and its subgraphs.
pub fn infer(graph: &Graph) -> HashMap<String, DType> {
    let mut types = HashMap::new();
    infer_into(graph, &mut types);
    types
}

/// Adds the types of `graph`'s values to `types`, which holds those of the graphs around it.
pub fn infer_into(graph: &Graph, types: &mut HashMap<String, DType>) {
    types.extend(graph.inputs.iter().map(|input| (input.name.clone(), input.dtype)));
    types.extend(graph.weights.iter().map(|(name, weight)| (name.clone(), weight.dtype)));
    for node in &graph.nodes {
        node.subgraphs().for_each(|inner| infer_into(inner, types));
        for (index, output) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let dtype = output_type(node, index, &|name| types.get(name).copied().unwrap_or_default());
            types.insert(output.clone(), dtype);
        }
    }
}

/// The type of one output of `node`. For a sequence, it is the type of the elements.
pub fn output_type(node: &Node, index: usize, type_of: &dyn Fn(&str) -> DType) -> DType {
    let input = |index: usize| type_of(node.input(index));
    let attribute = |name: &str| node.int(name).filter(|&code| code != 0).map(DType::from_code);
    let graph_output = |name: &str, index: usize| {
        let output = node.graph(name).and_then(|graph| graph.outputs.get(index));
        output.map_or(DType::Unknown, |o| if o.dtype == DType::Unknown { type_of(&o.name) } else { o.dtype })
    };
    match (node.op.as_str(), index) {
        ("And" | "Or" | "Xor" | "Not" | "IsNaN" | "IsInf" | "Equal", _)
        | ("Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual", _)
        | ("Dropout", 1) => DType::Bool,
        ("Shape" | "Size" | "ArgMax" | "ArgMin" | "NonZero" | "NonMaxSuppression" | "SequenceLength", _)
        | ("TopK" | "MaxPool" | "Unique", 1..) => DType::I64,
        ("MatMulInteger" | "ConvInteger", _) => DType::I32,
        ("DynamicQuantizeLinear", 0 | 2) => DType::U8,
        ("DynamicQuantizeLinear" | "com.microsoft.MatMulIntegerToFloat", _) | ("LayerNormalization", 1..) => DType::F32,
        ("Cast" | "BitCast", _) => attribute("to").unwrap_or_default(),
        ("CastLike" | "Where" | "DequantizeLinear", _) => input(1),
        ("OneHot" | "com.microsoft.QAttention" | "com.microsoft.GatherBlockQuantized", _) => input(2),
        ("QuantizeLinear", _) if node.input(2).is_empty() => attribute("output_dtype").unwrap_or(DType::U8),
        ("QuantizeLinear", _) => input(2),
        ("QLinearConv" | "QLinearMatMul", _) => input(7),
        ("ConstantOfShape", _) => node.tensor("value").map_or(DType::F32, |value| value.dtype),
        ("RandomNormal" | "RandomUniform" | "SequenceEmpty", _) => attribute("dtype").unwrap_or(DType::F32),
        ("Multinomial", _) => attribute("dtype").unwrap_or(DType::I32),
        ("RandomNormalLike" | "RandomUniformLike" | "EyeLike" | "Bernoulli", _) => {
            attribute("dtype").unwrap_or(input(0))
        }
        ("If", _) => graph_output("then_branch", index),
        ("Loop", _) => graph_output("body", index + 1),
        ("Scan", _) => graph_output("body", index),
        _ => input(0),
    }
}
