//! How a model's examples are read, turned into tensors, and judged.

use serde::{Deserialize, Serialize};

use super::{ImageChannels, ImageFit, JudgeOn, Pooling, Task};

/// `None` and `auto` follow the files that came with the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExampleSettings {
    pub task: Task,
    pub judge: JudgeOn,
    /// The ones to judge, with commas.
    pub outputs: Option<String>,
    pub pooling: Pooling,
    pub text_column: Option<String>,
    pub pair_column: Option<String>,
    pub label_column: Option<String>,
    /// Height and width.
    pub image_size: Option<[usize; 2]>,
    pub image_fit: ImageFit,
    pub image_channels: ImageChannels,
    /// What a pixel's value, from 0 to 255, is multiplied by.
    pub image_scale: Option<f64>,
    /// For each channel, in the model's order.
    pub image_mean: Option<[f64; 3]>,
    pub image_std: Option<[f64; 3]>,
    pub sample_rate: Option<usize>,
}
