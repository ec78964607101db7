//! MPNet: RoBERTa with a relative bias that all layers share.

use super::bert::{Shape, give_as_roberta, positions_after_padding, tie};
use crate::Result;
use crate::blocks::{Buckets, Projections};
use crate::net::Net;
use crate::settings::Settings;

/// Transformers uses these, whatever the config says.
const PADDING: i64 = 1;
const BUCKETS: Buckets = Buckets { count: 32, longest: 128, looks_ahead: true };

pub fn mpnet(net: &Net, config: &Settings) -> Result<()> {
    let shape = Shape::of(config, 30_527)?;
    let Shape { width, heads, norm, .. } = shape;
    let rows = config.size("relative_attention_num_buckets", BUCKETS.count)?;
    (rows >= BUCKETS.count)
        .then_some(())
        .ok_or_else(|| config.refusal("relative_attention_num_buckets", "32 or more"))?;
    net.start("model");
    let text = net.text();
    tie(net, config, "lm_head.decoder.weight")?;
    let base = net.base();
    let embeddings = base.at("embeddings");
    let positions = positions_after_padding(&embeddings, &text.ids, PADDING);
    let words = embeddings.at("word_embeddings").embed(&text.ids, [shape.vocabulary, width])?;
    let places = embeddings.at("position_embeddings").embed(&positions, [shape.positions, width])?;
    let mut x = embeddings.at("LayerNorm").norm(&embeddings.sum(&words, &places), norm)?;
    let encoder = base.at("encoder");
    let bias = encoder.at("relative_attention_bias").relative_bias(
        &encoder.places_after(None, &text.ids),
        BUCKETS,
        rows,
        heads.count,
    )?;
    let mask = encoder.sum(&bias, &encoder.padding_mask(&text.flags));
    for at in 0..shape.layers {
        let layer = encoder.at("layer").at(at);
        let attention = layer.at("attention");
        let mixed = attention.at("attn").self_attention(
            &x,
            Projections::new(["q", "k", "v"], width, true),
            heads,
            Some(&mask),
        )?;
        let change = attention.at("attn.o").linear(&mixed, [width, width], true)?;
        x = shape.feed_forward(&layer, &attention.at("LayerNorm").norm(&attention.sum(&change, &x), norm)?)?;
    }
    give_as_roberta(net, &x, &shape)
}
