//! Llama, and the decoders that differ from it in a few switches: Mistral, Qwen2, Qwen3 and Gemma 3.

use contract::reports::Head;
use tensor::DType;

use crate::Result;
use crate::blocks::{Activation, BATCH, Decoding, Frequencies, Heads, Norm, Places, Projections, Rotation};
use crate::net::{Module, Net, Value};
use crate::recipe::Form;
use crate::settings::Settings;

pub const FULL: &str = "full_attention";
pub const SLIDING: &str = "sliding_attention";

/// Which layers see only a window of the tokens.
pub struct LayerTypes(Vec<bool>);

impl LayerTypes {
    /// As the config lists them, or else by the family's `rule`.
    pub fn of(config: &Settings, layers: usize, rule: impl Fn(usize) -> bool) -> Result<Self> {
        let listed = config.read("layer_types", "full_attention or sliding_attention for each layer", |list| {
            let types = list.as_array().filter(|list| list.len() == layers)?.iter();
            types.map(|own| (own == FULL || own == SLIDING).then_some(own == SLIDING)).collect()
        })?;
        Ok(Self(listed.unwrap_or_else(|| (0..layers).map(rule).collect())))
    }

    pub fn is_sliding(&self, layer: usize) -> bool {
        self.0[layer]
    }
}

/// A decoder's inputs. With no head it is an embedder, and has no cache.
pub struct Prompt {
    pub ids: Value,
    pub positions: Value,
    pub places: Places,
    pub padding: Value,
    pub decoding: Option<Decoding>,
}

impl Prompt {
    pub fn declare(net: &Net) -> Self {
        let base = net.base();
        let ids = net.tokens("input_ids");
        if net.head == Head::None {
            let padding = base.padding_mask(&net.tokens("attention_mask"));
            let places = base.places_after(None, &ids);
            return Self {
                positions: base.with_ints("Unsqueeze", &places.queries, &[0]),
                ids,
                places,
                padding,
                decoding: None,
            };
        }
        let decoding = Decoding::ALONE;
        let padding = base.padding_mask(&net.input("attention_mask", DType::I64, &[&BATCH, &decoding.total()]));
        let places = base.places_after(Some(&decoding.past_length(&base)), &ids);
        Self { positions: net.tokens("position_ids"), ids, places, padding, decoding: Some(decoding) }
    }
}

/// What a key is where the config lacks it.
struct Defaults {
    vocabulary: usize,
    width: usize,
    inner: usize,
    layers: usize,
    heads: usize,
    /// `None` is as many as the heads, and for `head_width` an equal share of the width.
    groups: Option<usize>,
    head_width: Option<usize>,
}

const LLAMA: Defaults =
    Defaults { vocabulary: 32_000, width: 4096, inner: 11_008, layers: 32, heads: 32, groups: None, head_width: None };
const QWEN: Defaults = Defaults { vocabulary: 151_936, inner: 22_016, groups: Some(32), ..LLAMA };

struct Decoder {
    vocabulary: usize,
    width: usize,
    inner: usize,
    heads: Heads,
    norm: Norm,
    activation: Activation,
    is_tied: bool,
    /// Of the queries, keys and values; of attention's output; and of the MLP.
    biases: [bool; 3],
    normalises_heads: bool,
    layer_types: LayerTypes,
    window: Option<usize>,
    /// For the full layers, and for the sliding ones.
    frequencies: [Frequencies; 2],
    gemma: Option<Gemma>,
}

/// It also scales its embeddings, and normalises the result of each block.
struct Gemma {
    logit_cap: Option<f64>,
    is_bidirectional: bool,
}

pub fn llama(net: &Net, config: &Settings) -> Result<()> {
    // The first only splits the products. SmolLM's trainer writes the others.
    config.ignore("pretraining_tp is_llama_config");
    config.require("rope_interleaved", false)?;
    let has_bias = config.flag("attention_bias", false)?;
    Decoder { biases: [has_bias, has_bias, config.flag("mlp_bias", false)?], ..Decoder::of(config, LLAMA)? }.build(net)
}

pub fn mistral(net: &Net, config: &Settings) -> Result<()> {
    let decoder = Decoder::of(config, Defaults { inner: 14_336, groups: Some(8), ..LLAMA })?;
    config.require("attention_bias", false)?;
    let layer_types = LayerTypes(vec![true; decoder.layer_types.0.len()]);
    Decoder { window: config.nullable_size("sliding_window", 4096)?, layer_types, ..decoder }.build(net)
}

pub fn qwen2(net: &Net, config: &Settings) -> Result<()> {
    config.require("use_mrope", false)?;
    Decoder { biases: [true, false, false], ..Decoder::of_qwen(config, QWEN)? }.build(net)
}

pub fn qwen3(net: &Net, config: &Settings) -> Result<()> {
    let has_bias = config.flag("attention_bias", false)?;
    let decoder = Decoder::of_qwen(config, Defaults { head_width: Some(128), ..QWEN })?;
    Decoder { biases: [has_bias, has_bias, false], normalises_heads: true, ..decoder }.build(net)
}

pub fn gemma3(net: &Net, config: &Settings) -> Result<()> {
    let defaults = Defaults {
        vocabulary: 262_208,
        width: 2304,
        inner: 9216,
        layers: 26,
        heads: 8,
        groups: Some(4),
        head_width: Some(256),
    };
    let decoder = Decoder::of(config, defaults)?;
    let head_width = decoder.heads.width;
    let has_bias = config.flag("attention_bias", false)?;
    let period = config.size("sliding_window_pattern", 6)?;
    let window = config.size("sliding_window", 4096)?;
    let is_bidirectional = config.flag("use_bidirectional_attention", false)?;
    (!is_bidirectional || net.head == Head::None)
        .then_some(())
        .ok_or_else(|| config.refusal("use_bidirectional_attention", "false under a head"))?;
    config.require("attn_logit_softcapping", serde_json::Value::Null)?;
    Decoder {
        heads: Heads { scale: config.number("query_pre_attn_scalar", 256.0)?.sqrt().recip(), ..decoder.heads },
        norm: Norm::rms(decoder.width, config.number("rms_norm_eps", 1e-6)?, Form::PlusOne),
        activation: Activation::of(config, "hidden_activation", "gelu_pytorch_tanh")?,
        is_tied: config.flag("tie_word_embeddings", true)?,
        biases: [has_bias, has_bias, false],
        normalises_heads: true,
        layer_types: LayerTypes::of(config, decoder.layer_types.0.len(), |at| (at + 1) % period != 0)?,
        window: Some(window),
        frequencies: [
            Frequencies::of(config, FULL, config.number("rope_theta", 1e6)?, true, head_width)?,
            Frequencies::of(config, SLIDING, config.number("rope_local_base_freq", 1e4)?, false, head_width)?,
        ],
        gemma: Some(Gemma { logit_cap: config.optional_number("final_logit_softcapping")?, is_bidirectional }),
        ..decoder
    }
    .build(net)
}

impl Decoder {
    fn of(config: &Settings, defaults: Defaults) -> Result<Self> {
        let width = config.size("hidden_size", defaults.width)?;
        let count = config.count("num_attention_heads", defaults.heads)?;
        let groups = config.nullable_size("num_key_value_heads", defaults.groups.unwrap_or(count))?.unwrap_or(count);
        count
            .is_multiple_of(groups)
            .then_some(())
            .ok_or_else(|| config.refusal("num_key_value_heads", "a divisor of the heads"))?;
        let heads = Heads {
            groups,
            ..Heads::new(count, config.count("head_dim", defaults.head_width.unwrap_or(width / count))?)
        };
        let frequencies = Frequencies::of(config, FULL, config.number("rope_theta", 10_000.0)?, true, heads.width)?;
        config.ignore("max_position_embeddings");
        Ok(Self {
            vocabulary: config.size("vocab_size", defaults.vocabulary)?,
            width,
            inner: config.size("intermediate_size", defaults.inner)?,
            heads,
            norm: Norm::rms(width, config.number("rms_norm_eps", 1e-6)?, Form::AsStored),
            activation: Activation::of(config, "hidden_act", "silu")?,
            is_tied: config.flag("tie_word_embeddings", false)?,
            biases: [false; 3],
            normalises_heads: false,
            layer_types: LayerTypes(vec![false; config.size("num_hidden_layers", defaults.layers)?]),
            window: None,
            frequencies: [frequencies.clone(), frequencies],
            gemma: None,
        })
    }

    fn of_qwen(config: &Settings, defaults: Defaults) -> Result<Self> {
        let decoder = Self::of(config, defaults)?;
        let window = if config.flag("use_sliding_window", false)? {
            config.nullable_size("sliding_window", 4096)?
        } else {
            None
        };
        config.ignore("sliding_window");
        let first_sliding = config.index("max_window_layers", 28)? as usize;
        let layer_types =
            LayerTypes::of(config, decoder.layer_types.0.len(), |at| window.is_some() && at >= first_sliding)?;
        Ok(Self { window, layer_types, ..decoder })
    }

    fn build(&self, net: &Net) -> Result<()> {
        let root = net.start("model");
        let prompt = Prompt::declare(net);
        if self.is_tied {
            net.weights.tie("lm_head.weight", "embed_tokens.weight");
        }
        let base = net.base();
        let mut x = base.at("embed_tokens").embed(&prompt.ids, [self.vocabulary, self.width])?;
        if self.gemma.is_some() {
            x = base.at("embed_tokens").with_float("Mul", &x, (self.width as f64).sqrt());
        }
        // For the full layers and the sliding ones, where there are any.
        let shared = [false, true].map(|is_sliding| {
            self.layer_types.0.contains(&is_sliding).then(|| {
                let rotation =
                    base.at("rotary_emb").rotation(&prompt.positions, &self.frequencies[usize::from(is_sliding)]);
                (rotation, self.mask(&base, &prompt, self.window.filter(|_| is_sliding)))
            })
        });
        for (at, &is_sliding) in self.layer_types.0.iter().enumerate() {
            let (rotation, mask) = shared[usize::from(is_sliding)].as_ref().expect("this layer is of that type");
            x = self.layer(
                &base.at("layers").at(at),
                &x,
                rotation,
                mask,
                prompt.decoding.as_ref().map(|decoding| (decoding, at)),
            )?;
        }
        let states = base.at("norm").norm(&x, self.norm)?;
        if net.head == Head::None {
            net.give_states(&states, self.width);
            return Ok(());
        }
        let mut logits = root.at("lm_head").linear(&states, [self.width, self.vocabulary], false)?;
        if let Some(cap) = self.gemma.as_ref().and_then(|gemma| gemma.logit_cap) {
            logits = root.with_float("Mul", &root.op("Tanh", &[&root.with_float("Div", &logits, cap)]), cap);
        }
        net.give_token_logits(&logits, self.vocabulary);
        Ok(())
    }

    fn mask(&self, base: &Module, Prompt { places, padding, .. }: &Prompt, window: Option<usize>) -> Value {
        match (self.gemma.as_ref().is_some_and(|gemma| gemma.is_bidirectional), window) {
            (true, Some(window)) => base.local_mask(places, padding, window / 2),
            (true, None) => padding.clone(),
            (false, _) => base.causal_mask(places, Some(padding), window),
        }
    }

    fn layer(
        &self,
        layer: &Module,
        x: &str,
        rotation: &Rotation,
        mask: &str,
        cache: Option<(&Decoding, usize)>,
    ) -> Result<Value> {
        let Self { width, heads, norm, biases: [has_input_bias, has_output_bias, has_mlp_bias], .. } = *self;
        let attention = layer.at("self_attn");
        let projections = Projections::new(["q_proj", "k_proj", "v_proj"], width, has_input_bias);
        let [queries, keys, values] =
            attention.project(&layer.at("input_layernorm").norm(x, norm)?, projections, heads)?;
        let rotated = |x: Value, name: &str| -> Result<Value> {
            let x = if self.normalises_heads { attention.at(name).norm(&x, norm.over(heads.width))? } else { x };
            Ok(attention.rotate(&x, rotation))
        };
        let mixed = attention.attend_with_cache(
            &[rotated(queries, "q_norm")?, rotated(keys, "k_norm")?, values],
            heads,
            mask,
            cache,
        );
        let change = attention.at("o_proj").linear(&mixed, [heads.total_width(), width], has_output_bias)?;
        let mlp = |x: &str| {
            layer.at("mlp").gated_mlp(
                x,
                ["gate_proj", "up_proj", "down_proj"],
                [width, self.inner],
                self.activation,
                has_mlp_bias,
            )
        };
        let normal = |name: &str, x: &str| layer.at(name).norm(x, norm);
        if self.gemma.is_none() {
            let x = layer.sum(x, &change);
            return Ok(layer.sum(&x, &mlp(&normal("post_attention_layernorm", &x)?)?));
        }
        let x = layer.sum(x, &normal("post_attention_layernorm", &change)?);
        Ok(layer.sum(&x, &normal("post_feedforward_layernorm", &mlp(&normal("pre_feedforward_layernorm", &x)?)?)?))
    }
}
