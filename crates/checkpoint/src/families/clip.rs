//! CLIP: a text tower and a vision tower, together or alone.

use contract::reports::Head;
use tensor::DType;

use crate::Result;
use crate::blocks::{Activation, BATCH, Heads, Norm, Patches, Projections, SEQUENCE, STATES};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

const TEXTS: &str = "text_batch_size";
const IMAGES: &str = "image_batch_size";
/// Early configs gave this id in error. The end of the text is then the largest id.
const WRONG_END: i64 = 2;

/// A tower's result.
struct Encoded {
    states: Value,
    pooled: Value,
    width: usize,
}

pub fn clip(net: &Net, config: &Settings) -> Result<()> {
    let root = net.start("model");
    let projected = config.size("projection_dim", 512)?;
    config.ignore("logit_scale_init_value");
    let [of_text, of_vision] = [tower_config(config, "text_config")?, tower_config(config, "vision_config")?];
    if net.head == Head::ImageClassification {
        let Encoded { states, width, .. } = vision(net, &of_vision, BATCH)?;
        root.at("classifier").give_classes(&root.mean_of_patches(&states), width)?;
        return super::finish(&of_vision);
    }
    let embed = |layer: &str, Encoded { pooled, width, .. }: Encoded| -> Result<Value> {
        Ok(root.unit_length(&root.at(layer).linear(&pooled, [width, projected], false)?))
    };
    let texts = embed("text_projection", text(net, &of_text, TEXTS)?)?;
    let images = embed("visual_projection", vision(net, &of_vision, IMAGES)?)?;
    let cosines = root.op("MatMul", &[&texts, &root.transpose(&images, &[1, 0])]);
    let by_text = root.op("Mul", &[&cosines, &root.op("Exp", &[&root.weight("logit_scale", &[])?])]);
    net.output("logits_per_image", &root.transpose(&by_text, &[1, 0]), &[&IMAGES, &TEXTS]);
    net.output("logits_per_text", &by_text, &[&TEXTS, &IMAGES]);
    net.output("text_embeds", &texts, &[&TEXTS, &projected]);
    net.output("image_embeds", &images, &[&IMAGES, &projected]);
    super::finish(&of_text).and(super::finish(&of_vision))
}

/// An early config has a second copy, which wins.
fn tower_config(config: &Settings, key: &str) -> Result<Settings> {
    let early = format!("{key}_dict");
    config.ignore(key);
    let own = config.inner(if config.get(&early).is_some() { &early } else { key })?;
    own.ignore("projection_dim");
    Ok(own)
}

pub fn vision_alone(net: &Net, config: &Settings) -> Result<()> {
    net.start("vision_model");
    give(net, config, vision(net, config, BATCH)?, "visual_projection", "image_embeds")
}

pub fn text_alone(net: &Net, config: &Settings) -> Result<()> {
    net.start("text_model");
    give(net, config, text(net, config, BATCH)?, "text_projection", "text_embeds")
}

/// The embedding, if the checkpoint has the `layer` that makes it, and else the states.
fn give(
    net: &Net,
    config: &Settings,
    Encoded { states, pooled, width }: Encoded,
    layer: &str,
    output: &str,
) -> Result<()> {
    let projected = config.size("projection_dim", 512)?;
    match net.weights.shape(&format!("{layer}.weight")) {
        Some(_) => {
            net.output(output, &net.root().at(layer).linear(&pooled, [width, projected], false)?, &[&BATCH, &projected])
        }
        None => {
            net.output(STATES, &states, &[&BATCH, &SEQUENCE, &width]);
            net.output("pooler_output", &pooled, &[&BATCH, &width]);
        }
    }
    Ok(())
}

fn norm_of(config: &Settings, width: usize) -> Result<Norm> {
    Ok(Norm::layer(width, config.number("layer_norm_eps", 1e-5)?))
}

fn text(net: &Net, config: &Settings, batch: &str) -> Result<Encoded> {
    let width = config.size("hidden_size", 512)?;
    let [ids, flags] = ["input_ids", "attention_mask"].map(|name| net.input(name, DType::I64, &[&batch, &SEQUENCE]));
    let tower = net.root().at("text_model");
    let places = tower.places_after(None, &ids);
    let mask = tower.causal_mask(&places, Some(&tower.padding_mask(&flags)), None);
    let embeddings = tower.at("embeddings");
    let words = embeddings.at("token_embedding").embed(&ids, [config.size("vocab_size", 49_408)?, width])?;
    let positions = embeddings
        .at("position_embedding")
        .embed(&places.queries, [config.size("max_position_embeddings", 77)?, width])?;
    let x = layers(&tower, config, embeddings.sum(&words, &positions), [width, 2048, 8], Some(&mask))?;
    let states = tower.at("final_layer_norm").norm(&x, norm_of(config, width)?)?;
    let end = config.index("eos_token_id", 49_407)?;
    let marks = if end == WRONG_END { ids } else { tower.with_int("Equal", &ids, end) };
    Ok(Encoded { pooled: tower.token_at_largest(&states, &tower.to_floats(&marks)), states, width })
}

fn vision(net: &Net, config: &Settings, batch: &str) -> Result<Encoded> {
    let width = config.size("hidden_size", 768)?;
    let norm = norm_of(config, width)?;
    let patches = Patches::of(config, 32)?;
    let pixels =
        net.input("pixel_values", DType::F32, &[&batch, &patches.channels, &patches.image[0], &patches.image[1]]);
    let tower = net.root().at("vision_model");
    let embeddings = tower.at("embeddings");
    let map = embeddings.at("patch_embedding").embed_patches(&pixels, patches, width, false)?;
    let tokens =
        embeddings.after_class_token(&embeddings.weight("class_embedding", &[width])?, &embeddings.as_tokens(&map));
    let placed =
        embeddings.sum(&tokens, &embeddings.at("position_embedding").weight("weight", &[patches.tokens(), width])?);
    // Transformers spells it so.
    let states = layers(&tower, config, tower.at("pre_layrnorm").norm(&placed, norm)?, [width, 3072, 12], None)?;
    Ok(Encoded { pooled: tower.at("post_layernorm").norm(&tower.first_token(&states), norm)?, states, width })
}

fn layers(
    tower: &Module,
    config: &Settings,
    mut x: Value,
    [width, usual_inner, usual_heads]: [usize; 3],
    mask: Option<&str>,
) -> Result<Value> {
    let inner = config.size("intermediate_size", usual_inner)?;
    let heads = Heads::dividing(width, config, "num_attention_heads", usual_heads)?;
    let activation = Activation::of(config, "hidden_act", "quick_gelu")?;
    let norm = norm_of(config, width)?;
    for at in 0..config.size("num_hidden_layers", 12)? {
        let layer = tower.at("encoder.layers").at(at);
        let attention = layer.at("self_attn");
        let projections = Projections::new(["q_proj", "k_proj", "v_proj"], width, true);
        let mixed = attention.self_attention(&layer.at("layer_norm1").norm(&x, norm)?, projections, heads, mask)?;
        x = layer.sum(&x, &attention.at("out_proj").linear(&mixed, [width, width], true)?);
        x = layer.sum(
            &x,
            &layer.at("mlp").mlp(
                &layer.at("layer_norm2").norm(&x, norm)?,
                ["fc1", "fc2"],
                [width, inner],
                activation,
                true,
            )?,
        );
    }
    Ok(x)
}
