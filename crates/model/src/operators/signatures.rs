//! The inputs and attributes of each operator that the rewrites here take into account, from opset 7 on.
//! `tests/onnx` holds this to the standard. Add to it only what every rewrite of the operator then honours.

/// Attributes that are 0 or 1 wherever they appear.
pub const FLAGS: &str = "allowzero antialias ceil_mode count_include_pad exclude_outside exclusive fmod input_forget \
    interleaved is_causal keepdims layout linear_before_reset noop_with_empty_axes reverse select_last_index \
    training_mode upper";

const ANY: usize = usize::MAX;

/// The values that an attribute may have, where they are few.
pub fn choices(op: &str, attribute: &str) -> Option<&'static str> {
    Some(match (op, attribute) {
        (_, "auto_pad") => "NOTSET SAME_LOWER SAME_UPPER VALID",
        (_, "approximate") => "none tanh",
        ("BitShift", "direction") => "LEFT RIGHT",
        (_, "direction") => "bidirectional forward reverse",
        ("DepthToSpace" | "SpaceToDepth", "mode") => "CRD DCR",
        ("GridSample", "mode") => "bicubic bilinear cubic linear nearest",
        ("Pad", "mode") => "constant edge reflect wrap",
        ("Resize" | "Upsample", "mode") => "bilinear cubic linear nearest",
        ("Resize", "coordinate_transformation_mode") => {
            "align_corners asymmetric half_pixel half_pixel_symmetric pytorch_half_pixel tf_crop_and_resize \
             tf_half_pixel_for_nn"
        }
        ("Resize", "keep_aspect_ratio_policy") => "not_larger not_smaller stretch",
        ("Resize", "nearest_mode") => "ceil floor round_prefer_ceil round_prefer_floor",
        ("RoiAlign", "coordinate_transformation_mode") => "half_pixel output_half_pixel",
        ("ScatterElements" | "ScatterND", "reduction") => "add max mean min mul none",
        ("com.microsoft.RotaryEmbedding", "is_packed_batching") => "0",
        ("com.microsoft.RotaryEmbedding", "scale") => "1",
        ("com.microsoft.MatMulNBits", "weight_prepacked") => "0",
        _ => return None,
    })
}

/// The most inputs, and the attributes. `None` for an operator that nothing here rewrites.
pub fn of(op: &str) -> Option<(usize, &'static str)> {
    Some(match op {
        "Abs"
        | "Acos"
        | "Acosh"
        | "Asin"
        | "Asinh"
        | "Atan"
        | "Atanh"
        | "BitwiseNot"
        | "Ceil"
        | "Cos"
        | "Cosh"
        | "Det"
        | "DynamicQuantizeLinear"
        | "Erf"
        | "Exp"
        | "Expm1"
        | "Floor"
        | "GlobalAveragePool"
        | "GlobalMaxPool"
        | "HardSwish"
        | "Identity"
        | "IsNaN"
        | "Log"
        | "Log1p"
        | "Mish"
        | "Neg"
        | "NonZero"
        | "Not"
        | "OptionalGetElement"
        | "OptionalHasElement"
        | "Reciprocal"
        | "Relu"
        | "Round"
        | "SequenceLength"
        | "Sigmoid"
        | "Sign"
        | "Sin"
        | "Sinh"
        | "Size"
        | "Softplus"
        | "Softsign"
        | "Sqrt"
        | "Tan"
        | "Tanh" => (1, ""),
        "Add" | "And" | "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" | "Div" | "Equal" | "Expand" | "Greater"
        | "GreaterOrEqual" | "Less" | "LessOrEqual" | "MatMul" | "Mul" | "Or" | "PRelu" | "Pow" | "SequenceAt"
        | "SequenceErase" | "StringConcat" | "Sub" | "Tile" | "Xor" => (2, ""),
        "AffineGrid" => (2, "align_corners"),
        "ArgMax" | "ArgMin" => (1, "axis keepdims select_last_index"),
        "Attention" => (
            7,
            "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale \
             softcap softmax_precision",
        ),
        "AveragePool" => (1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"),
        "BatchNormalization" => (5, "epsilon momentum spatial training_mode"),
        "Bernoulli" => (1, "dtype seed"),
        "BitCast" => (1, "to"),
        "BitShift" => (2, "direction"),
        "BlackmanWindow" | "HannWindow" => (1, "output_datatype periodic"),
        "Cast" => (1, "round_mode saturate to"),
        "CastLike" => (2, "round_mode saturate"),
        "CausalConvWithState" => (4, "activation dilation"),
        "Celu" | "Elu" | "LeakyRelu" | "Swish" | "ThresholdedRelu" => (1, "alpha"),
        "CenterCropPad" | "Squeeze" | "Unsqueeze" => (2, "axes"),
        "Clip" => (3, "max min"),
        "Col2Im" => (3, "dilations pads strides"),
        "Compress" | "Gather" | "GatherElements" => (2, "axis"),
        "Concat" => (ANY, "axis"),
        "ConcatFromSequence" => (1, "axis new_axis"),
        "ConstantOfShape" => (1, "value"),
        "Conv" => (3, "auto_pad dilations group kernel_shape pads strides"),
        "ConvInteger" => (4, "auto_pad dilations group kernel_shape pads strides"),
        "ConvTranspose" => (3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"),
        "CumProd" | "CumSum" => (2, "exclusive reverse"),
        "DFT" => (3, "axis inverse onesided"),
        "DeformConv" => (5, "dilations group kernel_shape offset_group pads strides"),
        "DepthToSpace" | "SpaceToDepth" => (1, "blocksize mode"),
        "DequantizeLinear" => (3, "axis block_size output_dtype"),
        "DequantizePacked" => (1, "format output_dtype shape"),
        "Dropout" => (3, "ratio seed"),
        "Einsum" => (ANY, "equation"),
        "EyeLike" => (1, "dtype k"),
        "Flatten" | "Hardmax" | "LogCumSumExp" | "LogSoftmax" | "Softmax" => (1, "axis"),
        "GRU" => {
            (6, "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset")
        }
        "GatherND" => (2, "batch_dims"),
        "GeGLU" => (2, "approximate"),
        "Gelu" => (1, "approximate"),
        "Gemm" => (3, "alpha beta transA transB"),
        "GlobalLpPool" => (1, "p"),
        "GridSample" => (2, "align_corners mode padding_mode"),
        "GroupNormalization" => (3, "epsilon num_groups stash_type"),
        "GroupedMatMul" => (4, "transB"),
        "HammingWindow" => (1, "alpha beta output_datatype periodic"),
        "HardSigmoid" => (1, "alpha beta"),
        "If" => (1, "else_branch then_branch"),
        "ImageDecoder" => (1, "pixel_format"),
        "InstanceNormalization" => (3, "epsilon"),
        "IsInf" => (1, "detect_negative detect_positive"),
        "LRN" => (1, "alpha beta bias size"),
        "LSTM" => (8, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"),
        "LayerNormalization" => (3, "axis epsilon stash_type"),
        "LinearAttention" => (6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"),
        "Loop" | "SequenceMap" => (ANY, "body"),
        "LpNormalization" => (1, "axis p"),
        "LpPool" => (1, "auto_pad ceil_mode dilations kernel_shape p pads strides"),
        "MatMulInteger" => (4, ""),
        "Max" | "Mean" | "Min" | "SequenceConstruct" | "Sum" => (ANY, ""),
        "MaxPool" => (1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"),
        "MaxRoiPool" => (2, "pooled_shape spatial_scale"),
        "MaxUnpool" => (3, "kernel_shape pads strides"),
        "MeanVarianceNormalization" => (1, "axes epsilon"),
        "MelWeightMatrix" => (5, "output_datatype"),
        "Mod" => (2, "fmod"),
        "Multinomial" => (1, "dtype sample_size seed"),
        "NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss" => (3, "ignore_index reduction"),
        "NonMaxSuppression" => (5, "center_point_box"),
        "OneHot" | "Scatter" => (3, "axis"),
        "Optional" => (1, "type"),
        "Pack" => (1, "axis bits group_size output_type radix"),
        "Pad" => (4, "mode pads value"),
        "QLinearConv" => (9, "auto_pad dilations group kernel_shape pads strides"),
        "QLinearMatMul" => (8, ""),
        "QuantizeLinear" => (3, "axis block_size output_dtype precision saturate"),
        "RMSNormalization" => (2, "axis epsilon stash_type"),
        "RNN" => (6, "activation_alpha activation_beta activations clip direction hidden_size layout"),
        "RandomNormal" => (0, "dtype mean scale seed shape"),
        "RandomNormalLike" => (1, "dtype mean scale seed"),
        "RandomUniform" => (0, "dtype high low seed shape"),
        "RandomUniformLike" => (1, "dtype high low seed"),
        "Range" => (3, "stash_type"),
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean" | "ReduceMin"
        | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => (2, "axes keepdims noop_with_empty_axes"),
        "RegexFullMatch" => (1, "pattern"),
        "Reshape" => (2, "allowzero"),
        "Resize" => (
            4,
            "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
             keep_aspect_ratio_policy mode nearest_mode",
        ),
        "ReverseSequence" => (2, "batch_axis time_axis"),
        "RoiAlign" => {
            (3, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale")
        }
        "RotaryEmbedding" => (4, "interleaved num_heads rotary_embedding_dim"),
        "STFT" => (4, "onesided"),
        "Scan" => (
            ANY,
            "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes \
             scan_output_directions",
        ),
        "ScatterElements" => (3, "axis reduction"),
        "ScatterND" => (3, "reduction"),
        "Selu" => (1, "alpha gamma"),
        "SequenceEmpty" => (0, "dtype"),
        "SequenceInsert" | "Where" => (3, ""),
        "Shape" => (1, "end start"),
        "Shrink" => (1, "bias lambd"),
        "Slice" => (5, "axes ends starts"),
        "Split" => (2, "axis num_outputs split"),
        "SplitToSequence" => (2, "axis keepdims"),
        "StringNormalizer" => (1, "case_change_action is_case_sensitive locale stopwords"),
        "StringSplit" => (1, "delimiter maxsplit"),
        "SwiGLU" => (2, "alpha"),
        "TensorScatter" => (3, "axis mode"),
        "TfIdfVectorizer" => (
            1,
            "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s \
             pool_strings weights",
        ),
        "TopK" => (2, "axis k largest sorted"),
        "Transpose" => (1, "perm"),
        "Trilu" => (2, "upper"),
        "Unique" => (1, "axis sorted"),
        "Unpack" => (2, "axis bits group_size radix"),
        "Upsample" => (2, "mode scales"),

        // Outside the standard.
        "SimplifiedLayerNormalization" => (2, "axis epsilon stash_type"),
        "com.microsoft.Gelu" => (1, ""),
        "com.microsoft.BiasGelu" | "com.microsoft.FastGelu" => (2, ""),
        "com.microsoft.QuickGelu" => (1, "alpha"),
        "com.microsoft.FusedMatMul" => (2, "alpha transA transB transBatchA transBatchB"),
        "com.microsoft.MatMulNBits" => (6, "K N accuracy_level bits block_size weight_prepacked"),
        "com.microsoft.RotaryEmbedding" => (4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"),
        "com.microsoft.SkipLayerNormalization" => (5, "epsilon"),
        "com.microsoft.SkipSimplifiedLayerNormalization" => (4, "epsilon"),
        _ => return None,
    })
}
