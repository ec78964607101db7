//! A simulated model declares the inputs that its export would, so that shapes are bound as for a real one.

use contract::reports::simulate::{Architecture, Family};
use contract::reports::{Dim, Hint, InputPlan, ModelSummary, Port};
use contract::settings::Modality;
use data::hints;
use tensor::DType;

/// The sizes of one run. A family reads only those that apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    pub batch: usize,
    pub tokens: usize,
    pub past: usize,
    pub height: usize,
    pub width: usize,
    /// Spectrogram frames, at 100 a second.
    pub frames: usize,
}

impl Default for Workload {
    fn default() -> Self {
        Self { batch: 1, tokens: 128, past: 0, height: 224, width: 224, frames: 3000 }
    }
}

impl Workload {
    /// `inputs` was planned for [`summary`].
    pub fn of(inputs: &InputPlan) -> Self {
        let size = |name: &str| inputs.axes.iter().find(|axis| axis.name == name).map(|axis| axis.size);
        let usual = Self::default();
        Self {
            batch: size("batch_size").unwrap_or(usual.batch),
            tokens: size("sequence_length").unwrap_or(usual.tokens),
            past: size("past_sequence_length").unwrap_or(usual.past),
            height: size("height").unwrap_or(usual.height),
            width: size("width").unwrap_or(usual.width),
            // Sound is sampled 16,000 times a second.
            frames: size("frames").or(size("num_samples").map(|n| n.div_ceil(160))).unwrap_or(usual.frames),
        }
    }
}

/// Its inputs, with what its config files say.
pub fn ports(model: &Architecture, hints: &[Hint]) -> Vec<Port> {
    hints::added(&summary(model).inputs, hints)
}

pub fn summary(model: &Architecture) -> ModelSummary {
    let port = |name: &str, dtype, rest: &[Dim]| {
        let shape = Some([&[Dim::Named("batch_size".into())], rest].concat());
        Port { name: name.into(), dtype, shape, ..Port::default() }
    };
    let free = |name: &str| Dim::Named(name.into());
    let fixed = Dim::Fixed;
    let mut inputs = vec![match model.family.modality() {
        Some(Modality::Text) => port("input_ids", DType::I64, &[free("sequence_length")]),
        Some(Modality::Vision) => port("pixel_values", DType::F32, &[fixed(3), free("height"), free("width")]),
        Some(_) if model.mels > 0 => port("input_features", DType::F32, &[fixed(model.mels), free("frames")]),
        Some(_) => port("input_values", DType::F32, &[free("num_samples")]),
        None => port("input", DType::F32, &[]),
    }];
    if model.family == Family::Decoder {
        let past = [fixed(model.block.kv_heads), free("past_sequence_length"), fixed(model.block.head_width)];
        inputs.push(port("past_key_values.0.key", DType::F32, &past));
    }
    ModelSummary { inputs, parameters: model.parameters(), ..ModelSummary::default() }
}
