//! What each version of the standard opset after 11 added.

use tensor::DType::{self, *};

use crate::graph::{Attr, Node};
use crate::statics::among;

pub fn added_operator(version: i64, op: &str) -> bool {
    let added = match version {
        12 => "Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
        14 => "HardSwish Trilu",
        15 => "Bernoulli CastLike Optional OptionalGetElement OptionalHasElement",
        16 => "GridSample",
        17 => "BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT SequenceMap",
        18 => "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization Mish",
        19 => "DeformConv",
        20 => "AffineGrid Gelu ImageDecoder RegexFullMatch StringConcat StringSplit",
        23 => "Attention RMSNormalization RotaryEmbedding",
        24 => "Swish TensorScatter",
        26 => "BitCast CumProd",
        27 => "CausalConvWithState LinearAttention",
        28 => "SwiGLU",
        29 => "DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack",
        _ => "",
    };
    among(op, added)
}

/// The attributes that `version` gave `op`.
pub fn added_attributes(version: i64, op: &str) -> &'static [&'static str] {
    match (version, op) {
        (12, "ArgMax" | "ArgMin") => &["select_last_index"],
        (12, "GatherND") => &["batch_dims"],
        (14, "BatchNormalization") => &["training_mode"],
        (14, "GRU" | "LSTM" | "RNN") => &["layout"],
        (16, "ScatterElements" | "ScatterND") => &["reduction"],
        (18, "LpPool") => &["ceil_mode", "dilations"],
        (18, "Resize") => &["antialias", "axes", "keep_aspect_ratio_policy"],
        (19, "AveragePool") => &["dilations"],
        (19, "Cast" | "CastLike" | "QuantizeLinear") => &["saturate"],
        (21, "DequantizeLinear" | "QuantizeLinear") => &["block_size", "output_dtype"],
        (23, "DequantizeLinear") => &["output_dtype"],
        (23, "QuantizeLinear") => &["precision"],
        (24, "Cast" | "CastLike") => &["round_mode"],
        (25, "Attention") => &["left_window_size", "right_window_size"],
        (27, "Range") => &["stash_type"],
        (29, "CausalConvWithState") => &["dilation"],
        (29, "LinearAttention") => &["v_num_heads"],
        _ => &[],
    }
}

/// Whether an added attribute asks for what the operator did before it had one.
pub fn changes_nothing(name: &str, value: &Attr) -> bool {
    match (name, value) {
        // These apply only to types that are refused on their own account.
        ("saturate" | "round_mode" | "stash_type", _) => true,
        ("left_window_size" | "right_window_size", value) => *value == Attr::Int(-1),
        ("dilation", value) => *value == Attr::Int(1),
        ("dilations", Attr::Ints(steps)) => steps.iter().all(|&step| step == 1),
        (_, Attr::Text(text)) => matches!(text.as_str(), "none" | "stretch"),
        (_, value) => *value == Attr::Int(0),
    }
}

/// A mode of `node` that came with `version`.
pub fn added_mode(version: i64, node: &Node) -> Option<&str> {
    let (attribute, modes) = match (version, node.op.as_str()) {
        (18, "ScatterElements" | "ScatterND") => ("reduction", "max min"),
        (19, "Pad") => ("mode", "wrap"),
        (19, "Resize") => ("coordinate_transformation_mode", "half_pixel_symmetric"),
        (29, "ScatterElements" | "ScatterND") => ("reduction", "mean"),
        _ => return None,
    };
    node.text(attribute).filter(|mode| among(mode, modes))
}

/// The operators that first took bf16 in opset 22.
const LATE_BF16: &str = "Acos Acosh Asin Asinh Atan Atanh AveragePool Bernoulli Conv ConvTranspose Cos Cosh DeformConv \
    Det Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish \
    InstanceNormalization LSTM LpNormalization LpPool MaxPool MaxRoiPool MaxUnpool Mish Multinomial \
    NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu \
    Sin Sinh Softplus Softsign Tan ThresholdedRelu";

/// Whether `op` first read or made values of `dtype` in `version`.
pub fn added_type(version: i64, op: &str, dtype: DType) -> bool {
    let ops = match (version, dtype) {
        (13, BF16) | (19, F8E4M3FN | F8E4M3FNUZ | F8E5M2 | F8E5M2FNUZ) | (21, U4 | I4) => return true,
        (23, F4E2M1) | (24, F8E8M0) | (25, U2 | I2) => return true,
        (14, BF16) => "BatchNormalization CumSum",
        (16, BF16) => "GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Scan Where",
        (22, BF16) => LATE_BF16,
        (12, I8 | U8) => "Clip Max MaxPool Min Pow ReduceMax ReduceMin",
        (12, _) if dtype.is_integer() => "Clip Max Min Pow",
        (13, Bool | String | Complex64 | Complex128) => "Pad",
        (14, I8 | U8 | I16 | U16) => "Add Div Mul Relu Sub",
        (14, I32 | I64) => "Relu",
        (14, F16) => "CumSum",
        (19, F16 | BF16) => "DequantizeLinear QuantizeLinear",
        (19, String) => "Equal",
        (20, Bool) => "ReduceMax ReduceMin",
        (20, F16) => "IsInf",
        (20, BF16) => "ConstantOfShape IsInf",
        (21, I16 | U16) => "DequantizeLinear QuantizeLinear",
        (21, F16 | BF16) => "QLinearMatMul",
        (24, BF16) => "SplitToSequence TopK",
        (27, F16 | BF16) => "Range",
        (28, BF16) => {
            "Celu Compress Einsum OneHot Optional OptionalGetElement OptionalHasElement ReverseSequence Unique"
        }
        (28, F16 | F64) => "Celu",
        (28, I8 | I16 | I32 | I64) => "BitShift",
        _ => "",
    };
    among(op, ops)
}
