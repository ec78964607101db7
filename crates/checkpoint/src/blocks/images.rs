//! Convolutions, and the patches that a vision transformer cuts a picture into.

use model::graph::Node;
use tensor::DType;

use super::BATCH;
use crate::Result;
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub struct Patches {
    pub channels: usize,
    /// The height and the width of the picture that it was trained on, and of a patch.
    pub image: [usize; 2],
    pub patch: [usize; 2],
}

impl Patches {
    pub fn of(config: &Settings, usual_patch: usize) -> Result<Self> {
        Ok(Self {
            channels: config.size("num_channels", 3)?,
            image: config.sides("image_size", 224)?,
            patch: config.sides("patch_size", usual_patch)?,
        })
    }

    pub fn grid(&self) -> [usize; 2] {
        [0, 1].map(|side| self.image[side] / self.patch[side])
    }

    /// With the class token.
    pub fn tokens(&self) -> usize {
        1 + self.grid().iter().product::<usize>()
    }
}

impl Net {
    /// With no `sides`, of any size.
    pub fn pixels(&self, channels: usize, sides: Option<[usize; 2]>) -> Value {
        let [height, width] =
            sides.map_or(["height", "width"].map(String::from), |sides| sides.map(|side| side.to_string()));
        self.input("pixel_values", DType::F32, &[&BATCH, &channels, &height, &width])
    }
}

impl Module<'_> {
    /// `shape` is the outputs, the inputs, and the filter's size along each axis.
    pub fn convolve(&self, x: &str, shape: &[usize], strides: &[usize], pad: usize, has_bias: bool) -> Result<Value> {
        let signed = |sizes: &[usize]| Vec::from_iter(sizes.iter().map(|&size| size as i64));
        let mut node = Node::new("Conv", &[x, &self.weight("weight", shape)?], &[]);
        node.inputs.extend(has_bias.then(|| self.weight("bias", &shape[..1])).transpose()?);
        let node = node.with("kernel_shape", signed(&shape[2..])).with("strides", signed(strides)).with("group", 1);
        Ok(self
            .node(node.with("pads", vec![pad as i64; 2 * strides.len()]).with("dilations", vec![1_i64; strides.len()])))
    }

    /// As batch × width × rows × columns.
    pub fn embed_patches(&self, pixels: &str, patches: Patches, width: usize, has_bias: bool) -> Result<Value> {
        self.convolve(
            pixels,
            &[width, patches.channels, patches.patch[0], patches.patch[1]],
            &patches.patch,
            0,
            has_bias,
        )
    }

    /// From batch × width × rows × columns to batch × tokens × width.
    pub fn as_tokens(&self, map: &str) -> Value {
        self.transpose(&self.with_ints("Reshape", map, &[0, 0, -1]), &[0, 2, 1])
    }

    /// Of all tokens but the class token.
    pub fn mean_of_patches(&self, states: &str) -> Value {
        self.reduce("ReduceMean", &self.slice(states, 1, 1, i32::MAX.into()), 1, false)
    }

    pub fn after_class_token(&self, class_token: &str, tokens: &str) -> Value {
        let batch = self.slice(&self.op("Shape", &[tokens]), 0, 0, 1);
        let for_each = self.op("Expand", &[class_token, &self.concat(&[&batch, &self.net.ints(&[1, 1])], 0)]);
        self.concat(&[&for_each, tokens], 1)
    }
}
