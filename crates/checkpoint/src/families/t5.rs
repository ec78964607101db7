//! T5 and Flan-T5: an encoder and a decoder with relative biases, whose scores are not scaled.

use contract::reports::Head;
use tensor::DType;

use crate::Result;
use crate::blocks::{Activation, BATCH, Buckets, CrossAttention, Decoding, Heads, LOGITS, Norm, Places, Projections};
use crate::net::{Module, Net, Value};
use crate::recipe::Form;
use crate::settings::Settings;

struct Shape {
    vocabulary: usize,
    width: usize,
    inner: usize,
    heads: Heads,
    norm: Norm,
    activation: Activation,
    is_gated: bool,
    buckets: Buckets,
}

pub fn t5(net: &Net, config: &Settings) -> Result<()> {
    let shape = Shape::of(config)?;
    let layers = config.size("num_layers", 6)?;
    let decoder_layers = config.size("num_decoder_layers", layers)?;
    let is_tied = config.flag("tie_word_embeddings", true)?;
    // Transformers 5 calls every T5 tied, and has this key for those that are not.
    let scales_states = config.flag("scale_decoder_outputs", is_tied)?;
    for copy in ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"] {
        net.weights.tie(copy, "shared.weight");
    }
    if is_tied && (scales_states || net.weights.shape("lm_head.weight").is_none()) {
        net.weights.tie("lm_head.weight", "decoder.embed_tokens.weight");
    }
    if net.head == Head::None {
        net.weights.leave_out("decoder.*");
        return shape.encoder(net.start("model"), layers);
    }
    shape.encoder(net.start("encoder_model"), layers)?;
    shape.decoder(net.start("decoder_model_merged"), decoder_layers, scales_states)
}

impl Shape {
    fn of(config: &Settings) -> Result<Self> {
        let width = config.size("d_model", 512)?;
        let kind = config.text("feed_forward_proj", "relu")?;
        let usual_activation = if kind == "gated-gelu" { "gelu_new" } else { kind.trim_start_matches("gated-") };
        let buckets = Buckets {
            count: config.count("relative_attention_num_buckets", 32)?,
            longest: config.count("relative_attention_max_distance", 128)?,
            looks_ahead: true,
        };
        let are_sound = buckets.count >= 4 && buckets.longest > buckets.count / 2;
        are_sound.then_some(()).ok_or_else(|| {
            config.refusal("relative_attention_num_buckets", "4 or more, and under twice the longest distance")
        })?;
        config.ignore("n_positions");
        Ok(Self {
            vocabulary: config.size("vocab_size", 32_128)?,
            width,
            inner: config.size("d_ff", 2048)?,
            heads: Heads { scale: 1.0, ..Heads::new(config.count("num_heads", 8)?, config.count("d_kv", 64)?) },
            norm: Norm::rms(width, config.number("layer_norm_epsilon", 1e-6)?, Form::AsStored),
            activation: Activation::of(config, "dense_act_fn", usual_activation)?,
            is_gated: config.flag("is_gated_act", kind.starts_with("gated-"))?,
            buckets,
        })
    }

    fn encoder(&self, root: Module, layers: usize) -> Result<()> {
        let text = root.net.text();
        let stack = root.at("encoder");
        let mut x = stack.at("embed_tokens").embed(&text.ids, [self.vocabulary, self.width])?;
        let bias = self.bias(&stack, &stack.places_after(None, &text.ids), true)?;
        let mask = stack.sum(&bias, &stack.padding_mask(&text.flags));
        for at in 0..layers {
            let block = stack.at("block").at(at).at("layer");
            x = self.feed_forward(&block.at(1), &self.self_attention(&block.at(0), &x, &mask, None)?)?;
        }
        root.net.give_states(&stack.at("final_layer_norm").norm(&x, self.norm)?, self.width);
        Ok(())
    }

    fn decoder(&self, root: Module, layers: usize, scales_states: bool) -> Result<()> {
        let net = root.net;
        let decoding = Decoding::AFTER_ENCODER;
        let ids = net.input("input_ids", DType::I64, &[&BATCH, &decoding.sequence]);
        let cross = CrossAttention::new(net, self.width, true);
        let stack = root.at("decoder");
        let mut x = stack.at("embed_tokens").embed(&ids, [self.vocabulary, self.width])?;
        let places = stack.places_after(Some(&decoding.past_length(&stack)), &ids);
        let mask = stack.sum(&self.bias(&stack, &places, false)?, &stack.causal_mask(&places, None, None));
        for at in 0..layers {
            let block = stack.at("block").at(at).at("layer");
            x = self.self_attention(&block.at(0), &x, &mask, Some((&decoding, at)))?;
            let layer = block.at(1);
            let attention = layer.at("EncDecAttention");
            let mixed = cross.attend(
                &attention,
                &layer.at("layer_norm").norm(&x, self.norm)?,
                self.projections(),
                self.heads,
                at,
            )?;
            x = self.feed_forward(&block.at(2), &layer.sum(&x, &self.join(&attention, &mixed)?))?;
        }
        let mut states = stack.at("final_layer_norm").norm(&x, self.norm)?;
        if scales_states {
            states = root.with_float("Mul", &states, (self.width as f64).sqrt().recip());
        }
        let logits = root.at("lm_head").linear(&states, [self.width, self.vocabulary], false)?;
        net.output(LOGITS, &logits, &[&BATCH, &decoding.sequence, &self.vocabulary]);
        Ok(())
    }

    /// The first block's, which the others use too.
    fn bias(&self, stack: &Module, places: &Places, looks_ahead: bool) -> Result<Value> {
        let table = stack.at("block.0.layer.0.SelfAttention.relative_attention_bias");
        table.relative_bias(places, Buckets { looks_ahead, ..self.buckets }, self.buckets.count, self.heads.count)
    }

    fn projections(&self) -> Projections<'static> {
        Projections::new(["q", "k", "v"], self.width, false)
    }

    fn join(&self, attention: &Module, mixed: &str) -> Result<Value> {
        attention.at("o").linear(mixed, [self.heads.total_width(), self.width], false)
    }

    fn self_attention(&self, layer: &Module, x: &str, mask: &str, cache: Option<(&Decoding, usize)>) -> Result<Value> {
        let attention = layer.at("SelfAttention");
        let projected =
            attention.project(&layer.at("layer_norm").norm(x, self.norm)?, self.projections(), self.heads)?;
        Ok(layer.sum(x, &self.join(&attention, &attention.attend_with_cache(&projected, self.heads, mask, cache))?))
    }

    fn feed_forward(&self, layer: &Module, x: &str) -> Result<Value> {
        let normal = layer.at("layer_norm").norm(x, self.norm)?;
        let mlp = layer.at("DenseReluDense");
        let widths = [self.width, self.inner];
        let change = match self.is_gated {
            true => mlp.gated_mlp(&normal, ["wi_0", "wi_1", "wo"], widths, self.activation, false)?,
            false => mlp.mlp(&normal, ["wi", "wo"], widths, self.activation, false)?,
        };
        Ok(layer.sum(x, &change))
    }
}
