//! Rotary positions. The angles are computed from the positions, so the file holds no table of them.

use std::f64::consts::TAU;

use tensor::Tensor;

use crate::Result;
use crate::net::{Module, Value};
use crate::settings::Settings;

/// How fast each pair of a head's numbers turns.
#[derive(Clone, PartialEq)]
pub struct Frequencies(Vec<f32>);

#[derive(Clone, Copy)]
enum Scaling {
    None,
    Linear,
    Llama3,
}

/// The factors for some positions, which all layers share.
pub struct Rotation {
    cosines: Value,
    /// Negated in the first half.
    sines: Value,
    width: usize,
}

impl Frequencies {
    /// For one type of layer, such as `full_attention`. Transformers 5 has all in `rope_parameters`. Version 4 has the
    /// `base` in a key that differs by family, and `rope_scaling` for the layers that `are_scaled`.
    pub fn of(config: &Settings, layer_type: &str, base: f64, are_scaled: bool, width: usize) -> Result<Self> {
        config.require("partial_rotary_factor", 1)?;
        width.is_multiple_of(2).then_some(()).ok_or_else(|| config.refusal("head_dim", "an even number"))?;
        let mut own = config.inner("rope_parameters")?;
        if own.values().contains_key(layer_type) {
            own.ignore("full_attention sliding_attention");
            own.finish()?;
            own = own.inner(layer_type)?;
        }
        if are_scaled && config.get("rope_scaling").is_some() {
            own.values()
                .is_empty()
                .then_some(())
                .ok_or_else(|| config.refusal("rope_scaling", "null beside rope_parameters"))?;
            own = config.inner("rope_scaling")?;
        }
        own.require("partial_rotary_factor", 1)?;
        let base = own.number("rope_theta", base)?;
        let key = if own.values().contains_key("rope_type") { "rope_type" } else { "type" };
        let scaling = own.choice(
            key,
            "default",
            &[("default", Scaling::None), ("linear", Scaling::Linear), ("llama3", Scaling::Llama3)],
        )?;
        own.ignore("type");
        let needed = |key: &str| own.optional_number(key)?.ok_or_else(|| own.refusal(key, "a number"));
        let mut frequencies = Vec::new();
        for pair in 0..width / 2 {
            // In 32 bits, as Transformers does: a late position multiplies any difference.
            let plain = f64::from((base.powf(f64::from((2 * pair) as f32 / width as f32)) as f32).recip());
            let unscaled_share = match scaling {
                Scaling::None => {
                    frequencies.push(plain as f32);
                    continue;
                }
                Scaling::Linear => 0.0,
                Scaling::Llama3 => {
                    let turns = needed("original_max_position_embeddings")? * plain / TAU;
                    let low = needed("low_freq_factor")?;
                    ((turns - low) / (needed("high_freq_factor")? - low)).clamp(0.0, 1.0)
                }
            };
            frequencies.push((plain * (unscaled_share + (1.0 - unscaled_share) / needed("factor")?)) as f32);
        }
        own.finish().map(|()| Self(frequencies))
    }
}

impl Module<'_> {
    /// `positions` are batch × tokens, where the batch may be 1.
    pub fn rotation(&self, positions: &str, Frequencies(frequencies): &Frequencies) -> Rotation {
        let positions = self.to_floats(&self.with_ints("Unsqueeze", positions, &[2, 3]));
        let angles =
            self.op("Mul", &[&positions, &self.net.constant(Tensor::f32s(&[frequencies.len()], frequencies.clone()))]);
        let [cosines, sines] = ["Cos", "Sin"].map(|op| self.op(op, &[&angles]));
        Rotation {
            cosines: self.concat(&[&cosines, &cosines], -1),
            sines: self.concat(&[&self.op("Neg", &[&sines]), &sines], -1),
            width: 2 * frequencies.len(),
        }
    }

    /// `x` has its heads split.
    pub fn rotate(&self, x: &str, rotation: &Rotation) -> Value {
        let [first, second] = self.split(x, rotation.width / 2);
        let swapped = self.concat(&[&second, &first], -1);
        self.sum(&self.op("Mul", &[x, &rotation.cosines]), &self.op("Mul", &[&swapped, &rotation.sines]))
    }
}
