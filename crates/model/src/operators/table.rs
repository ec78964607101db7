//! The table of operators. One that is not listed is elementwise if it is a standard one, and else of unknown cost.

use super::Cost::*;
use super::Expansion::*;
use super::Quantisation::*;
use super::composite::{self, attention, grouped, projected, recurrent, resize};
use super::{Cost, Expansion, Learned, Operator, Quantisation, Randomness, formulas};
use crate::graph::Node;

const PLAIN: Operator = Operator {
    quantisation: None,
    randomness: Randomness::Never,
    cost: Elementwise,
    learned: Learned::All,
    rotates: false,
    expansion: None,
    rten_lacks: |_| false,
};
const NORMALISES: Operator = PLAIN.costs(PerInput(7));
const MOVES: Operator = PLAIN.costs(MovesData);
const INTEGER: Operator = PLAIN.quantised(Integer);
const PACKED: Operator = Operator { learned: Learned::PackedMatrix, ..PLAIN.quantised(PackedWeights).costs(MatMul) };
const CONV: Cost = Conv { filters: 1, bias: Some(2) };
const ROTATES: Operator = Operator { rotates: true, ..PLAIN };

pub fn row(op: &str) -> Operator {
    match op {
        // Products and windows.
        "MatMul" => PLAIN.costs(MatMul),
        "Gemm" | "com.microsoft.FusedGemm" => PLAIN.costs(Gemm),
        "Einsum" => PLAIN.costs(Einsum),
        "com.microsoft.FusedMatMul" => PLAIN.costs(Gemm).expands(OnEngine(composite::fused_matmul)).not_on_rten(),
        "Conv" | "com.microsoft.FusedConv" => PLAIN.costs(CONV),
        "STFT" => PLAIN.costs(ShortTimeFourier),
        "CausalConvWithState" | "DFT" | "DeformConv" | "Det" | "LinearAttention" => PLAIN.costs(Unknown),
        "ConvTranspose" => PLAIN.costs(ConvTranspose),
        "MaxPool" | "AveragePool" | "LpPool" => PLAIN.costs(Pool),
        "Resize" => PLAIN.learns(1).expands(AtShapes(resize::expand)).not_on_rten_if(resize::rten_lacks),
        "Upsample" => PLAIN.learns(1),
        "RNN" | "GRU" | "LSTM" => {
            PLAIN.costs(Recurrent).expands(AtShapes(recurrent::expand)).not_on_rten_if(recurrent::rten_lacks)
        }

        // Attention.
        "Attention" => PLAIN.costs(Attention).expands(AtShapes(attention::attention)),
        "com.microsoft.MultiHeadAttention" => PLAIN.costs(Attention).expands(AtShapes(attention::multi_head_attention)),
        "com.microsoft.GroupQueryAttention" => PLAIN.costs(Attention).expands(AtShapes(grouped::attention)),
        "com.microsoft.Attention" => {
            PLAIN.costs(ProjectedAttention).expands(OnEngine(projected::attention)).not_on_rten()
        }
        "RotaryEmbedding" | "com.microsoft.RotaryEmbedding" => ROTATES.expands(AtShapes(attention::rotary_embedding)),
        "com.microsoft.GemmaRotaryEmbedding" | "com.microsoft.MRotaryEmbedding" | "com.microsoft.RMSNormRotary" => {
            ROTATES
        }

        // Activations and comparisons.
        "Gelu" => PLAIN.expands(Formula(formulas::gelu)),
        "com.microsoft.BiasAdd"
        | "com.microsoft.BiasGelu"
        | "com.microsoft.BiasSplitGelu"
        | "com.microsoft.FastGelu"
        | "com.microsoft.Gelu"
        | "com.microsoft.QuickGelu" => PLAIN,
        "HardSwish" => PLAIN.expands(Formula(formulas::hard_swish)),
        "Swish" => PLAIN.expands(Formula(formulas::swish)),
        "SwiGLU" | "GeGLU" => PLAIN.expands(Formula(formulas::gated_unit)).not_on_rten(),
        "Expm1" => PLAIN.expands(Formula(formulas::exp_minus_one)).not_on_rten(),
        "Log1p" => PLAIN.expands(Formula(formulas::log_of_one_plus)).not_on_rten(),
        "Mish" => PLAIN.expands(Formula(formulas::mish)).not_on_rten(),
        "Celu" => PLAIN.expands(Formula(formulas::celu)).not_on_rten(),
        "Selu" => PLAIN.expands(OnEngine(composite::selu)).not_on_rten(),
        "Shrink" => PLAIN.expands(OnEngine(composite::shrink)).not_on_rten(),
        "ThresholdedRelu" => PLAIN.expands(OnEngine(composite::thresholded_relu)).not_on_rten(),
        "Hardmax" => PLAIN.expands(OnEngine(composite::hardmax)).not_on_rten(),
        "LessOrEqual" | "GreaterOrEqual" => PLAIN.expands(Formula(formulas::or_equal)),

        // Reductions and normalisations.
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean" | "ReduceMin"
        | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" | "GlobalAveragePool" | "GlobalMaxPool" | "ArgMax"
        | "ArgMin" => PLAIN.costs(PerInput(1)),
        "Softmax" | "LogSoftmax" => PLAIN.costs(PerInput(5)),
        "BatchNormalization" => PLAIN.costs(PerInput(2)),
        "LayerNormalization" | "RMSNormalization" => NORMALISES.expands(Static(formulas::normalisation)),
        "GroupNormalization" => NORMALISES.expands(OnEngine(composite::group_norm)).not_on_rten(),
        "MeanVarianceNormalization" => NORMALISES.expands(OnEngine(composite::mean_variance_norm)).not_on_rten(),
        "com.microsoft.SkipLayerNormalization" | "com.microsoft.SkipSimplifiedLayerNormalization" => {
            NORMALISES.expands(OnEngine(composite::skip_norm))
        }
        "InstanceNormalization"
        | "LpNormalization"
        | "SimplifiedLayerNormalization"
        | "com.microsoft.EmbedLayerNormalization" => NORMALISES,
        "LRN" => PLAIN.expands(OnEngine(composite::local_response_norm)).not_on_rten(),

        // Moving data.
        "CastLike" => MOVES.expands(Static(formulas::cast_like)),
        "Trilu" => MOVES.expands(Formula(formulas::triangle)),
        "SpaceToDepth" => MOVES.expands(AtShapes(composite::space_to_depth)).not_on_rten(),
        "Cast" | "Concat" | "ConstantOfShape" | "DepthToSpace" | "Expand" | "Flatten" | "Gather" | "GatherElements"
        | "GatherND" | "Identity" | "Pad" | "Reshape" | "ReverseSequence" | "Scatter" | "ScatterElements"
        | "ScatterND" | "Slice" | "Split" | "Squeeze" | "Tile" | "Transpose" | "Unsqueeze" => MOVES,
        "ConcatFromSequence" | "SequenceAt" | "SequenceConstruct" | "SequenceEmpty" | "SequenceErase"
        | "SequenceInsert" | "SequenceLength" | "SequenceMap" | "SplitToSequence" => MOVES,

        // Random.
        "Bernoulli" | "Multinomial" | "RandomNormal" | "RandomNormalLike" | "RandomUniform" | "RandomUniformLike" => {
            Operator { randomness: Randomness::Always, ..PLAIN }
        }
        "Dropout" => Operator { randomness: Randomness::InTraining(2), ..MOVES },

        // Quantised.
        "QuantizeLinear" => PLAIN.quantised(Quantises).learns(1),
        "com.microsoft.QuantizeLinear" | "com.microsoft.QuantizeBFP" | "com.microsoft.QuantizeWithOrder" => {
            PLAIN.quantised(Quantises)
        }
        "DynamicQuantizeLinear" => PLAIN.quantised(QuantisesDynamically),
        "DequantizeLinear" => PLAIN.quantised(Dequantises).learns(1),
        "DequantizePacked"
        | "com.microsoft.DequantizeLinear"
        | "com.microsoft.DequantizeBFP"
        | "com.microsoft.DequantizeWithOrder" => PLAIN.quantised(Dequantises),
        "com.microsoft.MatMulNBits" => PACKED,
        "com.microsoft.MatMulBnb4" => PACKED,
        "com.microsoft.GatherBlockQuantized" => PLAIN.quantised(PackedWeights).learns(1),
        "com.microsoft.MatMulBlockQuantizedFp4Weight"
        | "com.microsoft.MatMulBlockQuantizedFp8Weight"
        | "com.microsoft.MatMulFpQ4"
        | "com.microsoft.MatMulNBitsMlp"
        | "com.microsoft.MatMulNBitsQLoRA"
        | "com.microsoft.MatMulNBitsQkv"
        | "com.microsoft.QMoE" => PLAIN.quantised(PackedWeights).costs(Unknown),
        "MatMulInteger" => INTEGER.costs(MatMul).learns(2),
        "ConvInteger" => INTEGER.costs(Conv { filters: 1, bias: None }).learns(2),
        "com.microsoft.DynamicQuantizeLSTM" => INTEGER.costs(Recurrent),
        "QLinearConv" | "com.microsoft.QLinearConv" => INTEGER.costs(Conv { filters: 3, bias: Some(8) }),
        "QLinearMatMul"
        | "com.microsoft.DynamicQuantizeMatMul"
        | "com.microsoft.MatMulInteger16"
        | "com.microsoft.MatMulIntegerToFloat" => INTEGER.costs(MatMul),
        "com.microsoft.QGemm" => INTEGER.costs(Gemm),
        "com.microsoft.QAttention" => {
            INTEGER.costs(ProjectedAttention).expands(OnEngine(projected::attention)).not_on_rten()
        }
        "com.microsoft.QLinearAveragePool" => INTEGER.costs(Pool),
        "com.microsoft.QLinearGlobalAveragePool"
        | "com.microsoft.QLinearReduceMean"
        | "com.microsoft.ReduceSumInteger" => INTEGER.costs(PerInput(1)),
        "com.microsoft.QLinearSoftmax" => INTEGER.costs(PerInput(5)),
        "com.microsoft.MulInteger"
        | "com.microsoft.QEmbedLayerNormalization"
        | "com.microsoft.QLinearAdd"
        | "com.microsoft.QLinearConcat"
        | "com.microsoft.QLinearLeakyRelu"
        | "com.microsoft.QLinearMul"
        | "com.microsoft.QLinearSigmoid"
        | "com.microsoft.QLinearWhere"
        | "com.microsoft.QOrderedGelu" => INTEGER,
        "com.microsoft.QOrderedAttention"
        | "com.microsoft.QOrderedLayerNormalization"
        | "com.microsoft.QOrderedLongformerAttention"
        | "com.microsoft.QOrderedMatMul"
        | "com.ms.internal.nhwc.QLinearAveragePool"
        | "com.ms.internal.nhwc.QLinearConv"
        | "com.ms.internal.nhwc.QLinearConvTranspose" => INTEGER.costs(Unknown),

        _ if op.contains('.') => PLAIN.costs(Unknown),
        _ => PLAIN,
    }
}

impl Operator {
    const fn costs(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    const fn quantised(self, kind: Quantisation) -> Self {
        Self { quantisation: Some(kind), ..self }
    }

    const fn learns(self, inputs: usize) -> Self {
        Self { learned: Learned::First(inputs), ..self }
    }

    const fn expands(self, expansion: Expansion) -> Self {
        Self { expansion: Some(expansion), ..self }
    }

    const fn not_on_rten(self) -> Self {
        self.not_on_rten_if(|_| true)
    }

    const fn not_on_rten_if(self, rten_lacks: fn(&Node) -> bool) -> Self {
        Self { rten_lacks, ..self }
    }
}
