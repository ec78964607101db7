//! A decoder's key-value cache, under the names that Transformers.js feeds and reads.

use model::graph::Node;
use tensor::DType;

use super::attention::BY_HEAD;
use super::{BATCH, Heads, Projections};
use crate::Result;
use crate::net::{Module, Net, Value};

/// The names of a decoder's ports and axes.
pub struct Decoding {
    /// What stands between a layer's number and `key`.
    infix: &'static str,
    pub sequence: &'static str,
    past: &'static str,
}

impl Decoding {
    pub const ALONE: Self = Self { infix: "", sequence: "sequence_length", past: "past_sequence_length" };
    pub const AFTER_ENCODER: Self =
        Self { infix: "decoder.", sequence: "decoder_sequence_length", past: "past_decoder_sequence_length" };

    /// The axis of all tokens so far.
    pub fn total(&self) -> String {
        format!("{} + {}", self.past, self.sequence)
    }

    /// How many tokens the cache holds.
    pub fn past_length(&self, module: &Module) -> Value {
        module.size(&format!("past_key_values.0.{}key", self.infix), 2)
    }

    /// `kind` is `key` or `value`.
    pub(super) fn append(&self, module: &Module, layer: usize, kind: &str, new: &str, heads: Heads) -> Value {
        let name = format!("{layer}.{}{kind}", self.infix);
        let past = module.net.input(
            &format!("past_key_values.{name}"),
            DType::F32,
            &[&BATCH, &heads.groups, &self.past, &heads.width],
        );
        let present = module.concat(&[&past, new], 2);
        module.net.output(&format!("present.{name}"), &present, &[&BATCH, &heads.groups, &self.total(), &heads.width]);
        present
    }
}

/// A decoder's attention to its encoder. Only the first step projects the encoder's states.
pub struct CrossAttention {
    states: Value,
    is_cached: Value,
    mask: Option<Value>,
}

impl CrossAttention {
    /// Declares its inputs.
    pub fn new(net: &Net, width: usize, has_mask: bool) -> Self {
        let length = "encoder_sequence_length";
        let flags = has_mask.then(|| net.input("encoder_attention_mask", DType::I64, &[&BATCH, &length]));
        Self {
            mask: flags.map(|flags| net.root().padding_mask(&flags)),
            states: net.input("encoder_hidden_states", DType::F32, &[&BATCH, &length, &width]),
            is_cached: net.input("use_cache_branch", DType::Bool, &[&1]),
        }
    }

    pub fn attend(
        &self,
        module: &Module,
        x: &str,
        projections: Projections,
        heads: Heads,
        layer: usize,
    ) -> Result<Value> {
        let net = module.net;
        let queries = module.project_one(x, projections, 0, heads)?;
        let mix = |keys: &str, values: &str| {
            module.mix(&queries, &module.transpose(keys, &[0, 1, 3, 2]), values, heads, self.mask.as_deref())
        };
        let [past_keys, past_values] = ["key", "value"].map(|kind| {
            let axes: [crate::net::Axis; 4] = [&BATCH, &heads.groups, &"encoder_sequence_length_out", &heads.width];
            net.input(&format!("past_key_values.{layer}.encoder.{kind}"), DType::F32, &axes)
        });
        // Only the first step's are kept, so the later ones give none and save the copy.
        let none = |past: &str| module.slice(past, 2, 0, 0);
        let later = net.branch(|| Ok([mix(&past_keys, &past_values), none(&past_keys), none(&past_values)]))?;
        let first = net.branch(|| {
            let by_head = |which| {
                module.project_one(&self.states, projections, which, heads).map(|own| module.transpose(&own, &BY_HEAD))
            };
            let keys = by_head(1)?;
            let values = by_head(2)?;
            Ok([mix(&keys, &values), keys, values])
        })?;
        let [mixed, keys, values] =
            module.add(Node::new("If", &[&self.is_cached], &[]).with("then_branch", later).with("else_branch", first));
        for (kind, present) in [("key", keys), ("value", values)] {
            net.output(
                &format!("present.{layer}.encoder.{kind}"),
                &present,
                &[&BATCH, &heads.groups, &"encoder_cache_length", &heads.width],
            );
        }
        Ok(mixed)
    }
}
