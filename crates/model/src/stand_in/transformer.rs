//! A transformer's stems and layers.

use contract::reports::simulate::{Activation, Block};
use tensor::DType;

use super::net::Net;
use crate::graph::{Node, ValueInfo};

/// A lookup costs the same in a table of any length.
const TABLE_ROWS: usize = 256;

/// What every layer of one stand-in shares.
struct Layer {
    block: Block,
    batch: usize,
    tokens: usize,
    past: usize,
    mask: Option<String>,
}

impl Net {
    pub fn embedding(&mut self, batch: usize, tokens: usize, width: usize) -> String {
        self.graph.inputs.push(ValueInfo::fixed("input_ids", DType::I64, &[batch, tokens]));
        let table = self.random(&[TABLE_ROWS, width], 1);
        let rows = self.op("Gather", &[&table, "input_ids"]);
        self.positioned(&rows, tokens, width)
    }

    pub fn patches(&mut self, image: [usize; 4], patch: usize, width: usize) -> String {
        let [batch, channels, y, x] = image;
        let pixels = self.input("pixel_values", &image);
        let grid = self.conv(&pixels, &[width, channels, patch, patch], patch, 0);
        let tokens = (y / patch) * (x / patch);
        let flat = self.shaped("Reshape", &grid, &[batch, width, tokens]);
        let rows = self.transpose(&flat, &[0, 2, 1]);
        self.positioned(&rows, tokens, width)
    }

    pub fn spectrogram(&mut self, batch: usize, mels: usize, frames: usize, width: usize) -> String {
        let mut x = self.input("input_features", &[batch, mels, frames]);
        for (channels, stride) in [(mels, 1), (width, 2)] {
            let features = self.conv(&x, &[width, channels, 3], stride, 1);
            x = self.activate(&features, Activation::Gelu);
        }
        let rows = self.transpose(&x, &[0, 2, 1]);
        self.positioned(&rows, frames.div_ceil(2), width)
    }

    fn positioned(&mut self, x: &str, tokens: usize, width: usize) -> String {
        let sum = self.with_random("Add", x, &[1, tokens, width]);
        self.layer_norm(&sum, width)
    }

    pub fn blocks(&mut self, batch: usize, tokens: usize, past: usize, block: Block, copies: usize) -> String {
        let mut x = self.input("hidden_states", &[batch, tokens, block.width]);
        let mask_rows = if block.causal { tokens } else { 1 };
        let mask = block.masked.then(|| self.input("score_bias", &[batch, 1, mask_rows, past + tokens]));
        let layer = Layer { block, batch, tokens, past, mask };
        for _ in 0..copies {
            for sublayer in [Self::attention, Self::feed_forward] {
                let normal =
                    if block.rotary { self.rms_norm(&x, block.width) } else { self.layer_norm(&x, block.width) };
                let change = sublayer(self, &normal, &layer);
                x = self.op("Add", &[&x, &change]);
            }
        }
        x
    }

    fn feed_forward(&mut self, x: &str, layer: &Layer) -> String {
        let Block { width, ffn, activation, gated, rotary, .. } = layer.block;
        let wide = self.linear(x, width, ffn, !rotary);
        let mut active = self.activate(&wide, activation);
        if gated {
            let gate = self.linear(x, width, ffn, !rotary);
            active = self.op("Mul", &[&active, &gate]);
        }
        self.linear(&active, ffn, width, !rotary)
    }

    fn attention(&mut self, x: &str, layer: &Layer) -> String {
        let Block { width, heads, kv_heads, head_width, causal, rotary, .. } = layer.block;
        let [query, key, value] = [heads, kv_heads, kv_heads].map(|heads| {
            let projected = self.linear(x, width, heads * head_width, !rotary);
            self.shaped("Reshape", &projected, &[layer.batch, layer.tokens, heads, head_width])
        });
        let query = self.by_head(&query, rotary, layer);
        let key = if causal || rotary || layer.past > 0 || kv_heads < heads {
            let key = self.by_head(&key, rotary, layer);
            let key = self.with_past(key, layer);
            self.transpose(&key, &[0, 1, 3, 2])
        } else {
            self.transpose(&key, &[0, 2, 3, 1])
        };
        let value = self.by_head(&value, false, layer);
        let value = self.with_past(value, layer);

        let [query, key] = [query, key].map(|side| self.with_scalar("Mul", &side, (head_width as f64).powf(-0.25)));
        let mut scores = self.op("MatMul", &[&query, &key]);
        if let Some(mask) = &layer.mask {
            scores = self.op("Add", &[&scores, mask]);
        }
        let shares = self.node(Node::new("Softmax", &[&scores], &[]).with("axis", -1));
        let mixed = self.op("MatMul", &[&shares, &value]);
        let by_token = self.transpose(&mixed, &[0, 2, 1, 3]);
        let joined = self.shaped("Reshape", &by_token, &[layer.batch, layer.tokens, heads * head_width]);
        self.linear(&joined, heads * head_width, width, !rotary)
    }

    fn by_head(&mut self, x: &str, rotate: bool, layer: &Layer) -> String {
        let x = self.transpose(x, &[0, 2, 1, 3]);
        if !rotate {
            return x;
        }
        let size = layer.block.head_width;
        let [front, back] = [[0, size / 2], [size / 2, size]].map(|[start, end]| {
            let [start, end, axis] = [start, end, 3].map(|value| self.ints(&[value]));
            self.op("Slice", &[&x, &start, &end, &axis])
        });
        let negated = self.op("Neg", &[&back]);
        let turned = self.concat(&negated, &front, 3);
        let [cosine, sine] = [x, turned].map(|side| self.with_random("Mul", &side, &[1, 1, layer.tokens, size]));
        self.op("Add", &[&cosine, &sine])
    }

    /// Joins keys or values to the earlier ones, and repeats them for the heads that share them.
    fn with_past(&mut self, mut x: String, layer: &Layer) -> String {
        let Layer { batch, tokens, past, .. } = layer;
        let Block { heads, kv_heads, head_width, .. } = layer.block;
        if *past > 0 {
            let name = format!("earlier_{}", self.graph.inputs.len());
            let earlier = self.input(&name, &[*batch, kv_heads, *past, head_width]);
            x = self.concat(&earlier, &x, 2);
        }
        if layer.block.causal {
            self.output(x.clone());
        }
        if kv_heads == heads {
            return x;
        }
        let grouped = self.shaped("Unsqueeze", &x, &[2]);
        let shared = self.shaped("Expand", &grouped, &[*batch, kv_heads, heads / kv_heads, past + tokens, head_width]);
        self.shaped("Reshape", &shared, &[*batch, heads, past + tokens, head_width])
    }
}
