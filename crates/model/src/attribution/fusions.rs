//! What the engines' fused kernels are made of.

use crate::statics::among;

/// Each field lists operators.
pub struct Fusion {
    kernels: &'static str,
    /// One node of these is in every such kernel.
    pub keys: &'static str,
    /// Any number of these may lead to that node.
    pub before: &'static str,
    /// Each of these may follow it once.
    pub after: &'static str,
}

const fn fusion(kernels: &'static str, keys: &'static str, before: &'static str, after: &'static str) -> Fusion {
    Fusion { kernels, keys, before, after }
}

const ONNXRUNTIME: [Fusion; 13] = [
    fusion(
        "Conv FusedConv NhwcFusedConv",
        "Conv",
        "Pad",
        "BatchNormalization Mul Add Add Relu Clip LeakyRelu Sigmoid Tanh HardSigmoid HardSwish",
    ),
    fusion("Gemm FusedGemm", "MatMul Gemm", "Transpose", "Add Relu LeakyRelu Sigmoid Tanh HardSigmoid"),
    fusion("FusedMatMul", "MatMul", "Transpose Div Mul", "Div Mul"),
    fusion("DynamicQuantizeMatMul", "MatMulInteger", "DynamicQuantizeLinear", "Mul Cast Mul Add"),
    fusion("MatMulIntegerToFloat", "MatMulInteger MatMul", "Mul DequantizeLinear", "Cast Mul Add"),
    fusion("MatMulNBits", "MatMulNBits MatMul", "", "Add"),
    fusion(
        "QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool QLinearMatMul QLinearMul",
        "Gemm Add AveragePool Concat Conv GlobalAveragePool MatMul Mul",
        "DequantizeLinear",
        "Relu Clip QuantizeLinear",
    ),
    fusion("BiasGelu FastGelu Gelu", "Erf Gelu Tanh", "Add Div Mul Pow", "Add Mul Mul"),
    fusion("QuickGelu HardSwish", "Sigmoid HardSigmoid", "Mul Sigmoid HardSigmoid", "Mul"),
    fusion(
        "LayerNormalization SimplifiedLayerNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization",
        "LayerNormalization SimplifiedLayerNormalization Pow",
        "Add Div Mul Pow Reciprocal ReduceMean Sqrt Sub",
        "ReduceMean Add Sqrt Reciprocal Div Mul Mul Add",
    ),
    fusion("EmbedLayerNormalization", "LayerNormalization", "Add Gather", ""),
    fusion("Attention", "Softmax", "Add Div MatMul Mul Reshape Transpose", "MatMul Transpose Reshape"),
    fusion("BiasSoftmax", "Softmax", "Add", ""),
];

pub fn of_kernel(op: &str) -> Option<&'static Fusion> {
    ONNXRUNTIME.iter().find(|fusion| among(op, fusion.kernels))
}

/// What to call a kernel of these operators where its engine does not say, unless the one with most work names it.
pub fn name_of(ops: &[&str]) -> Option<&'static str> {
    const KNOWN: [(&str, &str); 5] = [
        ("ReduceMean Sub Sqrt", "LayerNormalization"),
        ("ReduceMean Sqrt", "RMSNormalization"),
        ("Erf Mul", "Gelu"),
        ("Tanh Mul", "Gelu"),
        ("Sigmoid Mul", "Swish"),
    ];
    KNOWN.iter().find(|(parts, _)| parts.split(' ').all(|part| ops.contains(&part))).map(|&(_, name)| name)
}
