//! Whisper: an encoder of mel features, and a decoder.

use contract::reports::Head;
use tensor::DType;

use crate::Result;
use crate::blocks::{Activation, BATCH, CrossAttention, Decoding, Heads, LOGITS, Norm, Projections, STATES};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

/// They are about training, timestamps or other heads. Transformers reads `scale_embedding`, and never applies it.
const WITHOUT_EFFECT: &str = "scale_embedding num_hidden_layers apply_spec_augment mask_time_* mask_feature_* median_filter_width \
    classifier_proj_size use_weighted_layer_sum";

/// The encoder's or the decoder's.
struct Stack {
    layers: usize,
    width: usize,
    inner: usize,
    heads: Heads,
    norm: Norm,
    activation: Activation,
}

pub fn whisper(net: &Net, config: &Settings) -> Result<()> {
    config.ignore(WITHOUT_EFFECT);
    if config.flag("tie_word_embeddings", true)? {
        net.weights.tie("proj_out.weight", "decoder.embed_tokens.weight");
    }
    if net.head == Head::None {
        config.ignore("decoder_* vocab_size max_target_positions");
        net.weights.leave_out("decoder.*");
        net.start("model");
        return encoder(net, config);
    }
    net.start("encoder_model");
    encoder(net, config)?;
    decoder(net, config)
}

fn encoder(net: &Net, config: &Settings) -> Result<()> {
    let stack = Stack::of(config, "encoder")?;
    let Stack { width, heads, norm, .. } = stack;
    let bins = config.size("num_mel_bins", 80)?;
    let positions = config.size("max_source_positions", 1500)?;
    let encoder = net.base().at("encoder");
    let mut x = net.input("input_features", DType::F32, &[&BATCH, &bins, &(2 * positions)]);
    for (name, inputs, stride) in [("conv1", bins, 1), ("conv2", width, 2)] {
        x = encoder
            .activate(&encoder.at(name).convolve(&x, &[width, inputs, 3], &[stride], 1, true)?, Activation::Gelu);
    }
    x = encoder
        .sum(&encoder.transpose(&x, &[0, 2, 1]), &encoder.at("embed_positions").weight("weight", &[positions, width])?);
    for at in 0..stack.layers {
        let layer = encoder.at("layers").at(at);
        x = stack.attention(&layer, "self_attn", &x, |attention, x| {
            attention.self_attention(x, stack.projections(), heads, None)
        })?;
        x = stack.feed_forward(&layer, &x)?;
    }
    net.output(STATES, &encoder.at("layer_norm").norm(&x, norm)?, &[&BATCH, &positions, &width]);
    Ok(())
}

fn decoder(net: &Net, config: &Settings) -> Result<()> {
    let stack = Stack::of(config, "decoder")?;
    let Stack { width, heads, norm, .. } = stack;
    let vocabulary = config.size("vocab_size", 51_865)?;
    let root = net.start("decoder_model_merged");
    let decoding = Decoding::AFTER_ENCODER;
    let ids = net.input("input_ids", DType::I64, &[&BATCH, &decoding.sequence]);
    let cross = CrossAttention::new(net, width, false);
    let decoder = net.base().at("decoder");
    let places = decoder.places_after(Some(&decoding.past_length(&decoder)), &ids);
    let mask = decoder.causal_mask(&places, None, None);
    let words = decoder.at("embed_tokens").embed(&ids, [vocabulary, width])?;
    let mut x = decoder.sum(
        &words,
        &decoder.at("embed_positions").embed(&places.queries, [config.size("max_target_positions", 448)?, width])?,
    );
    for at in 0..stack.layers {
        let layer = decoder.at("layers").at(at);
        x = stack.attention(&layer, "self_attn", &x, |attention, x| {
            Ok(attention.attend_with_cache(
                &attention.project(x, stack.projections(), heads)?,
                heads,
                &mask,
                Some((&decoding, at)),
            ))
        })?;
        x = stack.attention(&layer, "encoder_attn", &x, |attention, x| {
            cross.attend(attention, x, stack.projections(), heads, at)
        })?;
        x = stack.feed_forward(&layer, &x)?;
    }
    let logits = root.at("proj_out").linear(&decoder.at("layer_norm").norm(&x, norm)?, [width, vocabulary], false)?;
    net.output(LOGITS, &logits, &[&BATCH, &decoding.sequence, &vocabulary]);
    Ok(())
}

impl Stack {
    /// `side` is what its keys start with.
    fn of(config: &Settings, side: &str) -> Result<Self> {
        let width = config.size("d_model", 384)?;
        Ok(Self {
            layers: config.size(&format!("{side}_layers"), 4)?,
            width,
            inner: config.size(&format!("{side}_ffn_dim"), 1536)?,
            heads: Heads::dividing(width, config, &format!("{side}_attention_heads"), 6)?,
            norm: Norm::layer(width, 1e-5),
            activation: Activation::of(config, "activation_function", "gelu")?,
        })
    }

    fn projections(&self) -> Projections<'static> {
        Projections { names: ["q_proj", "k_proj", "v_proj"], inputs: self.width, biases: [true, false, true] }
    }

    /// With its norm, its last layer and its residual. `mix` does the rest.
    fn attention(
        &self,
        layer: &Module,
        name: &str,
        x: &str,
        mix: impl FnOnce(&Module, &str) -> Result<Value>,
    ) -> Result<Value> {
        let attention = layer.at(name);
        let mixed = mix(&attention, &layer.at(format!("{name}_layer_norm")).norm(x, self.norm)?)?;
        Ok(layer.sum(x, &attention.at("out_proj").linear(&mixed, [self.width, self.width], true)?))
    }

    fn feed_forward(&self, layer: &Module, x: &str) -> Result<Value> {
        let normal = layer.at("final_layer_norm").norm(x, self.norm)?;
        Ok(layer.sum(x, &layer.mlp(&normal, ["fc1", "fc2"], [self.width, self.inner], self.activation, true)?))
    }
}
