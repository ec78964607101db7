//! BERT, and RoBERTa, which differs in its positions and its heads.

use contract::reports::Head;
use tensor::DType;

use crate::Result;
use crate::blocks::{Activation, Heads, Norm, Projections};
use crate::net::{Module, Net, Value};
use crate::settings::Settings;

/// The keys that BERT's relatives share.
pub struct Shape {
    pub vocabulary: usize,
    pub width: usize,
    pub layers: usize,
    pub heads: Heads,
    pub norm: Norm,
    pub positions: usize,
    inner: usize,
    activation: Activation,
}

impl Shape {
    pub fn of(config: &Settings, usual_vocabulary: usize) -> Result<Self> {
        let width = config.size("hidden_size", 768)?;
        config.require("position_embedding_type", "absolute")?;
        // Google's own checkpoints brought these along.
        config.ignore("directionality pooler_fc_size pooler_num_* pooler_size_per_head pooler_type");
        Ok(Self {
            vocabulary: config.size("vocab_size", usual_vocabulary)?,
            width,
            layers: config.size("num_hidden_layers", 12)?,
            heads: Heads::dividing(width, config, "num_attention_heads", 12)?,
            norm: Norm::layer(width, config.number("layer_norm_eps", 1e-12)?),
            positions: config.size("max_position_embeddings", 512)?,
            inner: config.size("intermediate_size", 3072)?,
            activation: Activation::of(config, "hidden_act", "gelu")?,
        })
    }

    pub fn feed_forward(&self, layer: &Module, x: &str) -> Result<Value> {
        let change =
            layer.mlp(x, ["intermediate.dense", "output.dense"], [self.width, self.inner], self.activation, true)?;
        layer.at("output.LayerNorm").norm(&layer.at("output").sum(&change, x), self.norm)
    }
}

pub fn bert(net: &Net, config: &Settings) -> Result<()> {
    let shape = Shape::of(config, 30_522)?;
    let root = net.start("model");
    let text = net.text();
    let types = net.tokens("token_type_ids");
    tie(net, config, "cls.predictions.decoder.weight")?;
    let states =
        encode(net, config, &shape, [&text.ids, &net.base().at("embeddings").places(&text.ids), &types], &text.flags)?;
    let width = shape.width;
    match net.head {
        Head::SequenceClassification => {
            let pooler = net.base().at("pooler");
            let pooled = pooler.at("dense").linear(&pooler.first_token(&states), [width, width], true)?;
            root.at("classifier").give_classes(&pooler.activate(&pooled, Activation::Tanh), width)
        }
        Head::MaskedToken => {
            let head = root.at("cls.predictions");
            let x = head.at("transform.dense").linear(&states, [width, width], true)?;
            let x = head
                .at("transform.LayerNorm")
                .norm(&head.at("transform").activate(&x, shape.activation), shape.norm)?;
            give_vocabulary(&head, &x, &shape)
        }
        _ => give_by_token(net, &states, width),
    }
}

pub fn roberta(net: &Net, config: &Settings) -> Result<()> {
    roberta_of(net, config, &Shape::of(config, 50_265)?)
}

pub fn xlm_roberta(net: &Net, config: &Settings) -> Result<()> {
    roberta_of(net, config, &Shape::of(config, 30_522)?)
}

fn roberta_of(net: &Net, config: &Settings, shape: &Shape) -> Result<()> {
    net.start("model");
    let text = net.text();
    tie(net, config, "lm_head.decoder.weight")?;
    let positions = positions_after_padding(&net.base().at("embeddings"), &text.ids, config.index("pad_token_id", 1)?);
    let states = encode(net, config, shape, [&text.ids, &positions, &net.int(0)], &text.flags)?;
    give_as_roberta(net, &states, shape)
}

pub fn tie(net: &Net, config: &Settings, head: &str) -> Result<()> {
    if config.flag("tie_word_embeddings", true)? {
        net.weights.tie(head, "embeddings.word_embeddings.weight");
    }
    Ok(())
}

/// They count from the id of padding, which itself stays at that position.
pub fn positions_after_padding(module: &Module, ids: &str, padding: i64) -> Value {
    let is_token = module.cast(&module.op("Not", &[&module.with_int("Equal", ids, padding)]), DType::I64);
    module.with_int("Add", &module.op("Mul", &[&module.with_int("CumSum", &is_token, 1), &is_token]), padding)
}

fn encode(
    net: &Net,
    config: &Settings,
    shape: &Shape,
    [ids, positions, types]: [&str; 3],
    flags: &str,
) -> Result<Value> {
    let Shape { width, heads, norm, .. } = *shape;
    let base = net.base();
    let embeddings = base.at("embeddings");
    let words = embeddings.at("word_embeddings").embed(ids, [shape.vocabulary, width])?;
    let types = embeddings.at("token_type_embeddings").embed(types, [config.size("type_vocab_size", 2)?, width])?;
    let typed = embeddings.sum(&words, &types);
    let places = embeddings.at("position_embeddings").embed(positions, [shape.positions, width])?;
    let mut x = embeddings.at("LayerNorm").norm(&embeddings.sum(&typed, &places), norm)?;
    let mask = base.padding_mask(flags);
    for at in 0..shape.layers {
        let layer = base.at("encoder.layer").at(at);
        let mixed = layer.at("attention.self").self_attention(
            &x,
            Projections::new(["query", "key", "value"], width, true),
            heads,
            Some(&mask),
        )?;
        let output = layer.at("attention.output");
        let change = output.at("dense").linear(&mixed, [width, width], true)?;
        x = shape.feed_forward(&layer, &output.at("LayerNorm").norm(&output.sum(&change, &x), norm)?)?;
    }
    Ok(x)
}

pub fn give_as_roberta(net: &Net, states: &str, shape: &Shape) -> Result<()> {
    let width = shape.width;
    match net.head {
        Head::SequenceClassification => {
            let head = net.root().at("classifier");
            let pooled = head.at("dense").linear(&head.first_token(states), [width, width], true)?;
            head.at("out_proj").give_classes(&head.activate(&pooled, Activation::Tanh), width)
        }
        Head::MaskedToken => {
            let head = net.root().at("lm_head");
            let x = head.activate(&head.at("dense").linear(states, [width, width], true)?, Activation::Gelu);
            give_vocabulary(&head, &head.at("layer_norm").norm(&x, shape.norm)?, shape)
        }
        _ => give_by_token(net, states, width),
    }
}

/// The heads that are one linear layer on each token, and none.
pub fn give_by_token(net: &Net, states: &str, width: usize) -> Result<()> {
    match net.head {
        Head::TokenClassification => net.root().at("classifier").give_token_classes(states, width),
        Head::QuestionAnswering => net.give_answer("qa_outputs", states, width),
        _ => {
            net.give_states(states, width);
            Ok(())
        }
    }
}

/// The bias is saved as the decoder's, as the head's, or as both.
fn give_vocabulary(head: &Module, x: &str, shape: &Shape) -> Result<()> {
    let decoder = head.at("decoder");
    let product = decoder.linear(x, [shape.width, shape.vocabulary], false)?;
    let owner = if head.net.weights.shape(&decoder.name_of("bias")).is_some() { &decoder } else { head };
    head.net.give_token_logits(&owner.add_bias(&product, shape.vocabulary)?, shape.vocabulary);
    Ok(())
}
