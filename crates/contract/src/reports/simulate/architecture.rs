//! The few sizes that decide how long a model takes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::stand_in::{Activation, Block, Residual, StandIn};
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

/// No model comes near this in any one size, and sums of such sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 20;
pub const STEM_CHANNELS: usize = 64;

impl Architecture {
    /// The family's usual design at this depth and width.
    pub fn transformer(family: Family, layers: usize, width: usize) -> Self {
        let heads = (width / 64).max(1);
        let causal = family == Family::Decoder;
        let block = Block {
            width,
            heads,
            kv_heads: heads,
            head_width: width / heads,
            ffn: width.saturating_mul(4),
            activation: if causal { Activation::GeluTanh } else { Activation::Gelu },
            masked: causal || family == Family::TextEncoder,
            causal,
            ..Block::default()
        };
        let plain = Self { family, layers, block, ..Self::default() };
        match family {
            Family::Decoder => Self { vocabulary: 50_257, outputs: 50_257, ..plain },
            Family::VisionTransformer => Self { patch: 16, ..plain },
            Family::AudioEncoder => Self { mels: 80, ..plain },
            _ => Self { vocabulary: 30_522, ..plain },
        }
    }

    /// `depths` has the blocks of each stage.
    pub fn resnet(depths: &[usize], bottleneck: bool) -> Self {
        let stage = |(index, &depth): (usize, &usize)| {
            let inner = STEM_CHANNELS << index.min(8);
            let stride = if index == 0 { 1 } else { 2 };
            let channels = if bottleneck { 4 * inner } else { inner };
            (depth, Residual { channels, stride, bottleneck: bottleneck.then_some(inner) })
        };
        let stages = depths.iter().enumerate().map(stage).collect();
        Self { family: Family::Resnet, stages, outputs: 1000, ..Self::default() }
    }

    /// ResNet-18 to ResNet-200, by that number.
    pub fn standard_resnet(layers: usize) -> Option<Self> {
        let (depths, bottleneck) = match layers {
            10 => ([1, 1, 1, 1], false),
            18 => ([2, 2, 2, 2], false),
            34 => ([3, 4, 6, 3], false),
            26 => ([2, 2, 2, 2], true),
            50 => ([3, 4, 6, 3], true),
            101 => ([3, 4, 23, 3], true),
            152 => ([3, 8, 36, 3], true),
            200 => ([3, 24, 36, 3], true),
            _ => return None,
        };
        Some(Self::resnet(&depths, bottleneck))
    }

    /// A typical member of the family with about so many parameters.
    pub fn sized(family: Family, parameters: u64) -> Self {
        let target = parameters as f64;
        let candidates: Vec<Self> = match family {
            _ if family.is_other() => Vec::new(),
            Family::Resnet => (10..=200).filter_map(Self::standard_resnet).collect(),
            // Published transformers are about 64 times as wide as they are deep, and wider when very large.
            _ => (2..=256).map(|n| Self::transformer(family, n.min(16 + n / 4), 64 * n)).collect(),
        };
        let distance = |candidate: &Self| (candidate.parameters() as f64 / target).ln().abs();
        let nearest = candidates.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let mut nearest = nearest.unwrap_or(Self { family, weights: parameters, ..Self::default() });
        if family.is_transformer() {
            let missing_layers = (target - nearest.parameters() as f64) / nearest.block.parameters();
            nearest.layers = (nearest.layers as f64 + missing_layers).round().max(1.0) as usize;
        }
        nearest
    }

    /// The same design at another depth and width.
    pub fn reshaped(&self, layers: usize, width: usize) -> Self {
        let scale = |size: usize| (size as f64 * width as f64 / self.block.width as f64).round().max(1.0) as usize;
        let kv_heads = scale(self.block.kv_heads);
        let ffn = scale(self.block.ffn);
        let heads = kv_heads.saturating_mul(self.block.heads / self.block.kv_heads.max(1));
        Self { layers, block: Block { width, heads, kv_heads, ffn, ..self.block }, ..self.clone() }
    }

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

    /// Whether stand-ins can be made of it. A config.json may say anything.
    pub fn is_sound(&self) -> bool {
        let fits = |size: &usize| (1..=LARGEST_SIZE).contains(size);
        let Block { width, heads, kv_heads, head_width, ffn, rotary, .. } = self.block;
        let ends = [self.vocabulary, self.outputs].iter().all(|&size| size <= LARGEST_SIZE);
        ends && match self.family {
            family if family.is_other() => self.weights > 0,
            Family::Resnet => {
                let sound = |&(depth, first): &(usize, Residual)| {
                    (1..=1000).contains(&depth) && [first.channels, first.bottleneck.unwrap_or(1)].iter().all(fits)
                };
                (1..=8).contains(&self.stages.len()) && self.stages.iter().all(sound)
            }
            family => {
                [self.layers, width, heads, kv_heads, head_width, ffn].iter().all(fits)
                    && heads.is_multiple_of(kv_heads)
                    && (!rotary || head_width.is_multiple_of(2))
                    && (family != Family::VisionTransformer || fits(&self.patch))
                    && (family != Family::AudioEncoder || fits(&self.mels))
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
