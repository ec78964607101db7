//! DistilBERT: BERT under other names, with no token types.

use contract::reports::Head;

use super::bert::{give_by_token, tie};
use crate::Result;
use crate::blocks::{Activation, Heads, Norm, Projections};
use crate::net::Net;
use crate::settings::Settings;

pub fn distilbert(net: &Net, config: &Settings) -> Result<()> {
    let vocabulary = config.size("vocab_size", 30_522)?;
    let width = config.size("dim", 768)?;
    let inner = config.size("hidden_dim", 3072)?;
    let heads = Heads::dividing(width, config, "n_heads", 12)?;
    let activation = Activation::of(config, "activation", "gelu")?;
    let norm = Norm::layer(width, 1e-12);
    // Sinusoidal positions are saved like learnt ones.
    config.ignore("sinusoidal_pos_embds tie_weights_");
    let root = net.start("model");
    let text = net.text();
    tie(net, config, "vocab_projector.weight")?;
    let base = net.base();
    let embeddings = base.at("embeddings");
    let words = embeddings.at("word_embeddings").embed(&text.ids, [vocabulary, width])?;
    let places = embeddings
        .at("position_embeddings")
        .embed(&embeddings.places(&text.ids), [config.size("max_position_embeddings", 512)?, width])?;
    let mut x = embeddings.at("LayerNorm").norm(&embeddings.sum(&words, &places), norm)?;
    let mask = base.padding_mask(&text.flags);
    for at in 0..config.size("n_layers", 6)? {
        let layer = base.at("transformer.layer").at(at);
        let mixed = layer.at("attention").self_attention(
            &x,
            Projections::new(["q_lin", "k_lin", "v_lin"], width, true),
            heads,
            Some(&mask),
        )?;
        let change = layer.at("attention.out_lin").linear(&mixed, [width, width], true)?;
        x = layer.at("sa_layer_norm").norm(&layer.sum(&change, &x), norm)?;
        let change = layer.at("ffn").mlp(&x, ["lin1", "lin2"], [width, inner], activation, true)?;
        x = layer.at("output_layer_norm").norm(&layer.sum(&change, &x), norm)?;
    }
    match net.head {
        Head::SequenceClassification => {
            let pooled = root.at("pre_classifier").linear(&root.first_token(&x), [width, width], true)?;
            root.at("classifier").give_classes(&root.activate(&pooled, Activation::Relu), width)
        }
        Head::MaskedToken => {
            let x = root.activate(&root.at("vocab_transform").linear(&x, [width, width], true)?, activation);
            let logits = root.at("vocab_projector").linear(
                &root.at("vocab_layer_norm").norm(&x, norm)?,
                [width, vocabulary],
                true,
            )?;
            net.give_token_logits(&logits, vocabulary);
            Ok(())
        }
        _ => give_by_token(net, &x, width),
    }
}
