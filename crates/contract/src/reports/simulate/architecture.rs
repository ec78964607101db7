//! The few sizes that decide how long a model takes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::stand_in::{Block, Residual, StandIn};
use crate::format;
use crate::settings::Modality;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Family {
    #[default]
    TextEncoder,
    Decoder,
    VisionTransformer,
    Resnet,
    AudioEncoder,
    OtherText,
    OtherVision,
    OtherAudio,
    Other,
}

impl Family {
    pub fn modality(self) -> Option<Modality> {
        match self {
            Self::TextEncoder | Self::Decoder | Self::OtherText => Some(Modality::Text),
            Self::VisionTransformer | Self::Resnet | Self::OtherVision => Some(Modality::Vision),
            Self::AudioEncoder | Self::OtherAudio => Some(Modality::Audio),
            Self::Other => None,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::TextEncoder => "Text encoder (like BERT)",
            Self::Decoder => "Decoder (like GPT-2 or Llama)",
            Self::VisionTransformer => "Vision transformer",
            Self::Resnet => "CNN (like ResNet)",
            Self::AudioEncoder => "Audio encoder (like Whisper's)",
            Self::OtherText => "Another text model",
            Self::OtherVision => "Another vision model",
            Self::OtherAudio => "Another audio model",
            Self::Other => "Another model",
        }
    }

    pub fn is_transformer(self) -> bool {
        matches!(self, Self::TextEncoder | Self::Decoder | Self::VisionTransformer | Self::AudioEncoder)
    }

    /// Whether only the parameter count is modelled.
    pub fn is_other(self) -> bool {
        !self.is_transformer() && self != Self::Resnet
    }
}

/// Fields that a family does not use are zero or empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Architecture {
    pub family: Family,
    pub layers: usize,
    pub block: Block,
    pub vocabulary: usize,
    /// Of the head, for each token of a text model and each image of a vision model.
    pub outputs: usize,
    pub patch: usize,
    pub mels: usize,
    /// For each stage of a CNN: how many blocks it has, and its first one.
    pub stages: Vec<(usize, Residual)>,
    /// Of a mixture of experts: the weights that a token does not run, as a multiple of the feed-forward weights that it does.
    pub idle_experts: f64,
    /// Of a model of no known family.
    pub weights: u64,
}

pub const STEM_CHANNELS: usize = 64;

impl Architecture {
    /// Leaves out biases, norms and positions, and takes a language model's head to share its table.
    pub fn parameters(&self) -> u64 {
        let width = self.block.width as f64;
        let tied = self.vocabulary > 0;
        let ends =
            self.vocabulary as f64 + 3.0 * (self.patch as f64).powi(2) + if tied { 0.0 } else { self.outputs as f64 };
        let convolutions = if self.mels > 0 { 3.0 * (self.mels as f64 + width) } else { 0.0 };
        match self.family {
            family if family.is_other() => self.weights,
            Family::Resnet => {
                let blocks = self.stages.iter().flat_map(|&(depth, first)| {
                    (0..depth).map(move |index| if index == 0 { first } else { Residual { stride: 1, ..first } })
                });
                let stem = Some(STEM_CHANNELS);
                let blocks = blocks.collect();
                StandIn::ResNet { image: [1, 3, 1, 1], stem, blocks, classes: self.outputs }.parameters() as u64
            }
            _ => {
                let layer = self.block.parameters() + self.idle_experts * self.block.feed_forward_parameters();
                (self.layers as f64 * layer + (ends + convolutions) * width) as u64
            }
        }
    }
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: ", self.family.label())?;
        if self.family.is_transformer() {
            write!(f, "{} layers of width {}, ", self.layers, self.block.width)?;
        } else if self.family == Family::Resnet {
            let depths: Vec<_> = self.stages.iter().map(|(depth, _)| depth.to_string()).collect();
            write!(f, "{} blocks, ", depths.join(" + "))?;
        }
        write!(f, "about {} parameters", parameter_count(self.parameters()))
    }
}

/// As model names write it: `135 M`, `7.24 B`.
pub fn parameter_count(parameters: u64) -> String {
    format::scaled(parameters as f64, "").replace('G', "B")
}
