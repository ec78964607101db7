//! ViT, which takes pictures of one size.

use contract::reports::Head;

use crate::Result;
use crate::blocks::{Activation, BATCH, Heads, Norm, Patches, Projections, STATES};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

pub fn vit(net: &Net, config: &Settings) -> Result<()> {
    let width = config.size("hidden_size", 768)?;
    let inner = config.size("intermediate_size", 3072)?;
    let heads = Heads::dividing(width, config, "num_attention_heads", 12)?;
    let norm = Norm::layer(width, config.number("layer_norm_eps", 1e-12)?);
    let activation = Activation::of(config, "hidden_act", "gelu")?;
    let has_bias = config.flag("qkv_bias", true)?;
    let patches = Patches::of(config, 16)?;
    config.ignore("encoder_stride pooler_act pooler_output_size");
    let root = net.start("model");
    let base = net.base();
    let embeddings = base.at("embeddings");
    let map = embeddings.at("patch_embeddings.projection").embed_patches(
        &net.pixels(patches.channels, Some(patches.image)),
        patches,
        width,
        true,
    )?;
    let tokens =
        embeddings.after_class_token(&embeddings.weight("cls_token", &[1, 1, width])?, &embeddings.as_tokens(&map));
    let mut x = embeddings.sum(&tokens, &embeddings.weight("position_embeddings", &[1, patches.tokens(), width])?);
    for at in 0..config.size("num_hidden_layers", 12)? {
        let layer = base.at("encoder.layer").at(at);
        x = layer.sum(&attention(&layer, &layer.at("layernorm_before").norm(&x, norm)?, heads, has_bias)?, &x);
        let normal = layer.at("layernorm_after").norm(&x, norm)?;
        x = layer
            .at("output")
            .sum(&layer.mlp(&normal, ["intermediate.dense", "output.dense"], [width, inner], activation, true)?, &x);
    }
    let states = base.at("layernorm").norm(&x, norm)?;
    if net.head == Head::None {
        net.output(STATES, &states, &[&BATCH, &patches.tokens(), &width]);
        return Ok(());
    }
    root.at("classifier").give_classes(&root.first_token(&states), width)
}

pub fn attention(layer: &Module, x: &str, heads: Heads, has_bias: bool) -> Result<Value> {
    let width = heads.total_width();
    let mixed = layer.at("attention.attention").self_attention(
        x,
        Projections::new(["query", "key", "value"], width, has_bias),
        heads,
        None,
    )?;
    layer.at("attention.output.dense").linear(&mixed, [width, width], true)
}
