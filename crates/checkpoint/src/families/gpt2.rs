//! GPT-2: learnt positions, and matrices that are stored transposed.

use contract::reports::Head;

use super::llama::Prompt;
use crate::Result;
use crate::blocks::{Activation, Heads, Norm};
use crate::net::Net;
use crate::settings::Settings;

pub fn gpt2(net: &Net, config: &Settings) -> Result<()> {
    let vocabulary = config.size("vocab_size", 50_257)?;
    let width = config.size("n_embd", 768)?;
    let inner = config.size("n_inner", 4 * width)?;
    let heads = Heads::dividing(width, config, "n_head", 12)?;
    let norm = Norm::layer(width, config.number("layer_norm_epsilon", 1e-5)?);
    let activation = Activation::of(config, "activation_function", "gelu_new")?;
    let scale = if config.flag("scale_attn_weights", true)? { heads.scale } else { 1.0 };
    let scales_by_layer = config.flag("scale_attn_by_inverse_layer_idx", false)?;
    config.ignore("n_ctx n_special predict_special_tokens summary_* reorder_and_upcast_attn");
    let root = net.start("model");
    let prompt = Prompt::declare(net);
    if config.flag("tie_word_embeddings", true)? {
        net.weights.tie("lm_head.weight", "wte.weight");
    }
    let base = net.base();
    let words = base.at("wte").embed(&prompt.ids, [vocabulary, width])?;
    let mut x = base.sum(&words, &base.at("wpe").embed(&prompt.positions, [config.size("n_positions", 1024)?, width])?);
    let mask = base.causal_mask(&prompt.places, Some(&prompt.padding), None);
    for at in 0..config.size("n_layer", 12)? {
        let layer = base.at("h").at(at);
        let attention = layer.at("attn");
        let joint = attention.at("c_attn").transposed_linear(&layer.at("ln_1").norm(&x, norm)?, [width, 3 * width])?;
        let projected = attention.split(&joint, width).map(|own| attention.split_heads(&own, heads.count, heads.width));
        let heads = Heads { scale: if scales_by_layer { scale / (at + 1) as f64 } else { scale }, ..heads };
        let mixed = attention.attend_with_cache(
            &projected,
            heads,
            &mask,
            prompt.decoding.as_ref().map(|decoding| (decoding, at)),
        );
        x = layer.sum(&x, &attention.at("c_proj").transposed_linear(&mixed, [width, width])?);
        let mlp = layer.at("mlp");
        let raised = mlp.at("c_fc").transposed_linear(&layer.at("ln_2").norm(&x, norm)?, [width, inner])?;
        x = layer.sum(&x, &mlp.at("c_proj").transposed_linear(&mlp.activate(&raised, activation), [inner, width])?);
    }
    let states = base.at("ln_f").norm(&x, norm)?;
    match net.head {
        Head::None => net.give_states(&states, width),
        _ => net.give_token_logits(&root.at("lm_head").linear(&states, [width, vocabulary], false)?, vocabulary),
    }
    Ok(())
}
