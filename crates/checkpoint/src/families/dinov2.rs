//! DINOv2: a ViT that scales each block's result, and resizes its positions to the picture.

use contract::reports::Head;
use model::graph::Node;

use super::vit::attention;
use crate::Result;
use crate::blocks::{Activation, Heads, Norm, Patches};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

/// They are about training, or its use as a backbone.
const WITHOUT_EFFECT: &str = "drop_path_rate layerscale_value use_mask_token stage_names out_features out_indices apply_layernorm reshape_hidden_states";

pub fn dinov2(net: &Net, config: &Settings) -> Result<()> {
    let width = config.size("hidden_size", 768)?;
    let inner = (width as f64 * config.number("mlp_ratio", 4.0)?).min(1e8) as usize;
    let heads = Heads::dividing(width, config, "num_attention_heads", 12)?;
    let norm = Norm::layer(width, config.number("layer_norm_eps", 1e-6)?);
    let activation = Activation::of(config, "hidden_act", "gelu")?;
    let has_bias = config.flag("qkv_bias", true)?;
    let is_gated = config.flag("use_swiglu_ffn", false)?;
    let patches = Patches::of(config, 14)?;
    (patches.grid()[0] == patches.grid()[1]).then_some(()).ok_or_else(|| config.refusal("image_size", "a square"))?;
    config.ignore(WITHOUT_EFFECT);
    let root = net.start("model");
    let base = net.base();
    let embeddings = base.at("embeddings");
    let map = embeddings.at("patch_embeddings.projection").embed_patches(
        &net.pixels(patches.channels, None),
        patches,
        width,
        true,
    )?;
    let positions = embeddings.weight("position_embeddings", &[1, patches.tokens(), width])?;
    let placed = embeddings.sum(&map, &resized(&embeddings, &positions, patches, width, &map));
    let class_token =
        embeddings.sum(&embeddings.weight("cls_token", &[1, 1, width])?, &embeddings.slice(&positions, 1, 0, 1));
    let mut x = embeddings.after_class_token(&class_token, &embeddings.as_tokens(&placed));
    for at in 0..config.size("num_hidden_layers", 12)? {
        let layer = base.at("encoder.layer").at(at);
        let scaled = |name: &str, change: Value| -> Result<Value> {
            let scale = layer.at(name);
            Ok(scale.op("Mul", &[&change, &scale.weight("lambda1", &[width])?]))
        };
        x = layer
            .sum(&scaled("layer_scale1", attention(&layer, &layer.at("norm1").norm(&x, norm)?, heads, has_bias)?)?, &x);
        let normal = layer.at("norm2").norm(&x, norm)?;
        let mlp = layer.at("mlp");
        let change = match is_gated {
            true => mlp.joint_gated_mlp(
                &normal,
                ["weights_in", "weights_out"],
                [width, (inner * 2 / 3).next_multiple_of(8)],
                Activation::Silu,
                true,
            )?,
            false => mlp.mlp(&normal, ["fc1", "fc2"], [width, inner], activation, true)?,
        };
        x = layer.sum(&scaled("layer_scale2", change)?, &x);
    }
    let states = base.at("layernorm").norm(&x, norm)?;
    if net.head == Head::None {
        net.give_states(&states, width);
        return Ok(());
    }
    root.at("classifier")
        .give_classes(&root.concat(&[&root.first_token(&states), &root.mean_of_patches(&states)], 1), 2 * width)
}

/// The patches' positions, bicubically at the size of `map`.
fn resized(module: &Module, positions: &str, patches: Patches, width: usize, map: &str) -> Value {
    let side = patches.grid()[0] as i64;
    let of_patches = module.slice(positions, 1, 1, patches.tokens() as i64);
    let grid =
        module.transpose(&module.with_ints("Reshape", &of_patches, &[1, side, side, width as i64]), &[0, 3, 1, 2]);
    let sizes = module.concat(&[&module.net.ints(&[1]), &module.slice(&module.op("Shape", &[map]), 0, 1, 4)], 0);
    let resize =
        Node::new("Resize", &[&grid, "", "", &sizes], &[]).with("mode", "cubic").with("cubic_coeff_a", -0.75_f32);
    module.node(resize.with("coordinate_transformation_mode", "half_pixel"))
}
