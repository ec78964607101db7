//! What a stand-in is made of, and what it costs. `model::stand_in` turns one into a graph.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    #[default]
    Gelu,
    GeluTanh,
    Relu,
    Silu,
}

/// One transformer layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub width: usize,
    pub heads: usize,
    /// Divides `heads`.
    pub kv_heads: usize,
    pub head_width: usize,
    pub ffn: usize,
    pub activation: Activation,
    /// Whether the feed-forward layer has a third matrix.
    pub gated: bool,
    /// Rotary positions, RMS norms and no biases, as in Llama.
    pub rotary: bool,
    pub masked: bool,
    /// A decoder has a mask row for each token, and gives out its keys and values.
    pub causal: bool,
}

/// One ResNet block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Residual {
    pub channels: usize,
    pub stride: usize,
    /// The inner channels of a bottleneck; `None` for a basic block.
    pub bottleneck: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandIn {
    /// Token lookup, positions and a norm.
    Embedding { batch: usize, tokens: usize, width: usize },
    /// Patch convolution, positions and a norm. `image` is batch, channels, height and width.
    Patches { image: [usize; 4], patch: usize, width: usize },
    /// Whisper's two convolutions, positions and a norm.
    Spectrogram { batch: usize, mels: usize, frames: usize, width: usize },
    /// `copies` layers in a row, whose tokens also attend to `past` others.
    Blocks { batch: usize, tokens: usize, past: usize, block: Block, copies: usize },
    /// One matrix product.
    Linear { rows: usize, inputs: usize, outputs: usize },
    /// An optional stem of so many channels, blocks, and a classifier unless `classes` is 0.
    ResNet { image: [usize; 4], stem: Option<usize>, blocks: Vec<Residual>, classes: usize },
    /// What an engine does fastest: a product of square matrices, and then a sum of two large tensors.
    Peaks { side: usize },
}

/// In floats, since a config's sizes overflow wasm's 32-bit `usize` when multiplied.
fn product<const N: usize>(sizes: [usize; N]) -> f64 {
    sizes.iter().map(|&size| size as f64).product()
}

impl Block {
    /// Of its matrices.
    pub fn parameters(&self) -> f64 {
        product([2, self.width, self.heads + self.kv_heads, self.head_width]) + self.feed_forward_parameters()
    }

    pub fn feed_forward_parameters(&self) -> f64 {
        product([2 + usize::from(self.gated), self.width, self.ffn])
    }
}

impl StandIn {
    /// Next to no work: what any run costs on a device.
    pub const EMPTY: Self = Self::Linear { rows: 4, inputs: 4, outputs: 4 };

    /// Of its matrices and kernels.
    pub fn parameters(&self) -> f64 {
        self.layers().iter().map(|(weights, _)| weights).sum()
    }

    /// Of its matrix products and convolutions; one per value for a lookup.
    pub fn flops(&self) -> f64 {
        let unweighted = match *self {
            Self::Embedding { batch, tokens, width } => product([batch, tokens, width]),
            Self::Blocks { batch, tokens, past, block, copies } => {
                product([4, copies, batch, tokens, tokens + past, block.heads, block.head_width])
            }
            _ => 0.0,
        };
        unweighted + self.layers().iter().map(|(weights, uses)| 2.0 * weights * uses).sum::<f64>()
    }

    /// Whether it has a matrix of weights, which is all that int8 quantises.
    pub fn has_matrix(&self) -> bool {
        matches!(self, Self::Blocks { .. } | Self::Linear { .. } | Self::ResNet { classes: 1.., .. })
    }

    /// What one run streams from memory: the weights, and past keys and values.
    pub fn bytes(&self) -> f64 {
        let past = match *self {
            Self::Blocks { batch, past, block, copies, .. } => {
                product([2, copies, batch, past, block.kv_heads, block.head_width])
            }
            _ => 0.0,
        };
        4.0 * (self.parameters() + past)
    }

    /// Each layer's weights, and how often a run uses them.
    fn layers(&self) -> Vec<(f64, f64)> {
        match *self {
            Self::Embedding { .. } => Vec::new(),
            Self::Patches { image: [batch, channels, y, x], patch, width } => {
                vec![(product([channels, patch, patch, width]), product([batch, y / patch.max(1), x / patch.max(1)]))]
            }
            Self::Spectrogram { batch, mels, frames, width } => vec![
                (product([3, mels, width]), product([batch, frames])),
                (product([3, width, width]), product([batch, frames.div_ceil(2)])),
            ],
            Self::Blocks { batch, tokens, block, copies, .. } => {
                vec![(block.parameters() * copies as f64, product([batch, tokens]))]
            }
            Self::Peaks { side } => vec![(product([side, side]), side as f64)],
            Self::Linear { rows, inputs, outputs } => vec![(product([inputs, outputs]), rows as f64)],
            Self::ResNet { image: [batch, mut channels, y, x], stem, ref blocks, classes } => {
                let pixels = |stride: usize| product([batch, y.div_ceil(stride.max(1)), x.div_ceil(stride.max(1))]);
                let mut layers = Vec::new();
                let mut stride = 1;
                if let Some(stem) = stem {
                    layers.push((product([49, channels, stem]), pixels(2)));
                    channels = stem;
                    stride = 4;
                }
                for block in blocks {
                    let before = pixels(stride);
                    let after = pixels(stride * block.stride);
                    let out = block.channels;
                    match block.bottleneck {
                        Some(inner) => layers
                            .extend([(product([channels, inner]), before), (product([inner, 9 * inner + out]), after)]),
                        None => layers.push((product([9, channels + out, out]), after)),
                    }
                    if channels != out || block.stride != 1 {
                        layers.push((product([channels, out]), after));
                    }
                    channels = out;
                    stride *= block.stride;
                }
                layers.push((product([channels, classes]), batch as f64));
                layers
            }
        }
    }
}
