//! ModernBERT: rotary positions, and local layers between the global ones.

use contract::reports::Head;

use super::llama::{FULL, LayerTypes, SLIDING};
use crate::Result;
use crate::blocks::{Activation, Frequencies, Heads, Norm};
use crate::net::Net;
use crate::settings::Settings;

/// Beside those of training and of flash attention, Transformers reads neither `layer_norm_eps` nor `position_embedding_type`.
const WITHOUT_EFFECT: &str = "max_position_embeddings deterministic_flash_attn reference_compile repad_logits_with_grad sparse_pred* \
    layer_norm_eps position_embedding_type";

pub fn modernbert(net: &Net, config: &Settings) -> Result<()> {
    let vocabulary = config.size("vocab_size", 50_368)?;
    let width = config.size("hidden_size", 768)?;
    let inner = config.size("intermediate_size", 1152)?;
    let heads = Heads::dividing(width, config, "num_attention_heads", 12)?;
    let norm = Norm::layer_with(width, config.number("norm_eps", 1e-5)?, config.flag("norm_bias", false)?);
    let activation = Activation::of(config, "hidden_activation", "gelu")?;
    let has_attention_bias = config.flag("attention_bias", false)?;
    let has_mlp_bias = config.flag("mlp_bias", false)?;
    let layers = config.size("num_hidden_layers", 22)?;
    let period = config.size("global_attn_every_n_layers", 3)?;
    let layer_types = LayerTypes::of(config, layers, |at| at % period != 0)?;
    let global_base = config.number("global_rope_theta", 160_000.0)?;
    let local_base = config.number(
        "local_rope_theta",
        if config.values().contains_key("local_rope_theta") { global_base } else { 10_000.0 },
    )?;
    config.ignore(WITHOUT_EFFECT);

    let root = net.start("model");
    let text = net.text();
    if config.flag("tie_word_embeddings", true)? {
        net.weights.tie("decoder.weight", "embeddings.tok_embeddings.weight");
    }
    let base = net.base();
    let places = base.places_after(None, &text.ids);
    let positions = base.with_ints("Unsqueeze", &places.queries, &[0]);
    let padding = base.padding_mask(&text.flags);
    let local = (
        base.rotation(&positions, &Frequencies::of(config, SLIDING, local_base, true, heads.width)?),
        base.local_mask(&places, &padding, config.size("local_attention", 128)? / 2),
    );
    let global = (base.rotation(&positions, &Frequencies::of(config, FULL, global_base, true, heads.width)?), padding);
    let mut x = base
        .at("embeddings.norm")
        .norm(&base.at("embeddings.tok_embeddings").embed(&text.ids, [vocabulary, width])?, norm)?;
    for at in 0..layers {
        let layer = base.at("layers").at(at);
        let (rotation, mask) = if layer_types.is_sliding(at) { &local } else { &global };
        let normal = if at == 0 { x.clone() } else { layer.at("attn_norm").norm(&x, norm)? };
        let attention = layer.at("attn");
        let joint = attention.at("Wqkv").linear(&normal, [width, 3 * width], has_attention_bias)?;
        let [queries, keys, values] =
            attention.split(&joint, width).map(|own| attention.split_heads(&own, heads.count, heads.width));
        let mixed = attention.attend(
            &[attention.rotate(&queries, rotation), attention.rotate(&keys, rotation), values],
            heads,
            Some(mask),
        );
        x = layer.sum(&x, &attention.at("Wo").linear(&mixed, [width, width], has_attention_bias)?);
        let normal = layer.at("mlp_norm").norm(&x, norm)?;
        x = layer.sum(
            &x,
            &layer.at("mlp").joint_gated_mlp(&normal, ["Wi", "Wo"], [width, inner], activation, has_mlp_bias)?,
        );
    }
    let states = base.at("final_norm").norm(&x, norm)?;

    let pools_first = config.choice("classifier_pooling", "cls", &[("cls", true), ("mean", false)])?;
    let has_head_bias = config.flag("classifier_bias", false)?;
    let head_activation = Activation::of(config, "classifier_activation", "gelu")?;
    let has_decoder_bias = config.flag("decoder_bias", true)?;
    let head = |x: &str| {
        let head = root.at("head");
        head.at("norm")
            .norm(&head.activate(&head.at("dense").linear(x, [width, width], has_head_bias)?, head_activation), norm)
    };
    if net.head != Head::MaskedToken {
        net.weights.leave_out("decoder.*");
    }
    match net.head {
        Head::SequenceClassification => {
            let pooled = if pools_first {
                root.first_token(&states)
            } else {
                root.weighted_mean(&states, &root.to_floats(&text.flags))
            };
            root.at("classifier").give_classes(&head(&pooled)?, width)?;
        }
        Head::TokenClassification => root.at("classifier").give_token_classes(&head(&states)?, width)?,
        Head::QuestionAnswering => net.give_answer("classifier", &head(&states)?, width)?,
        Head::MaskedToken => net.give_token_logits(
            &root.at("decoder").linear(&head(&states)?, [width, vocabulary], has_decoder_bias)?,
            vocabulary,
        ),
        _ => net.give_states(&states, width),
    }
    Ok(())
}
