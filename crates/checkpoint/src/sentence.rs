//! The modules that sentence-transformers puts after a model. They add the output `sentence_embedding`.

use std::collections::HashMap;

use data::checkpoints::{MODULES, WEIGHTS};
use serde_json::Value as Json;

use crate::blocks::{Activation, BATCH, STATES};
use crate::net::{Module, Net, Value};
use crate::recipe::{Form, Recipe};
use crate::settings::{Settings, parse};
use crate::stored::{Files, Stored};
use crate::weights::Weights;
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Pooling {
    First,
    Max,
    Mean,
    MeanByRoot,
    WeightedMean,
    Last,
}

/// The key that turns each on, and its name in `pooling_mode`. Several are joined in this order.
const POOLINGS: [(&str, &str, Pooling); 6] = [
    ("pooling_mode_cls_token", "cls", Pooling::First),
    ("pooling_mode_max_tokens", "max", Pooling::Max),
    ("pooling_mode_mean_tokens", "mean", Pooling::Mean),
    ("pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Pooling::MeanByRoot),
    ("pooling_mode_weightedmean_tokens", "weightedmean", Pooling::WeightedMean),
    ("pooling_mode_lasttoken", "lasttoken", Pooling::Last),
];
const ACTIVATIONS: [(&str, Activation); 5] = [
    ("torch.nn.modules.activation.Tanh", Activation::Tanh),
    ("torch.nn.modules.linear.Identity", Activation::Identity),
    ("torch.nn.modules.activation.ReLU", Activation::Relu),
    ("torch.nn.modules.activation.GELU", Activation::Gelu),
    ("torch.nn.modules.activation.Sigmoid", Activation::Sigmoid),
];
const EMBEDDING: &str = "sentence_embedding";

enum Step {
    Dense { path: String, config: Settings, tensors: Vec<(String, Stored)> },
    Normalize,
}

pub struct SentenceModules {
    poolings: Vec<Pooling>,
    steps: Vec<Step>,
}

fn unsupported(value: &str, wanted: &str) -> Error {
    Error::Unsupported {
        file: MODULES.into(),
        key: "type".into(),
        value: format!("\"{value}\""),
        wanted: wanted.into(),
    }
}

impl SentenceModules {
    /// `None` where nothing follows the model.
    pub fn read(files: &Files) -> Result<Option<Self>> {
        let texts = &files.checkpoint.texts;
        let Some(text) = texts.get(MODULES) else { return Ok(None) };
        let listed = parse(MODULES, text)?;
        let listed =
            listed.as_array().ok_or_else(|| Error::NotJson { file: MODULES.into(), why: "it is no list".into() })?;
        let mut modules: Option<Self> = None;
        for (at, module) in listed.iter().enumerate() {
            let [kind, path] = ["type", "path"].map(|key| module[key].as_str().unwrap_or_default());
            let config = || Settings::of_file(texts, &format!("{path}/config.json"));
            let class = kind.rsplit('.').next().filter(|_| kind.starts_with("sentence_transformers."));
            match (class, &mut modules) {
                (Some("Transformer"), None) if at == 0 => {}
                (Some("Pooling"), None) => modules = Some(Self { poolings: poolings(&config()?)?, steps: Vec::new() }),
                (Some("Dense"), Some(modules)) => {
                    let tensors = files.tensors(&format!("{path}/{WEIGHTS}"))?;
                    modules.steps.push(Step::Dense { path: path.into(), config: config()?, tensors });
                }
                (Some("Normalize"), Some(modules)) => modules.steps.push(Step::Normalize),
                _ => return Err(unsupported(kind, "a Transformer, a Pooling, and then any Dense or Normalize")),
            }
        }
        Ok(modules)
    }

    pub fn add_to(self, net: &Net) -> Result<()> {
        let each_width = net
            .width_of(STATES, "attention_mask")
            .ok_or_else(|| unsupported("Pooling", "a model of text before it"))?;
        let pooler = net.root().at("pooling");
        let mask = pooler.to_floats("attention_mask");
        let pooled = Vec::from_iter(self.poolings.iter().map(|&pooling| pool(&pooler, pooling, &mask)));
        let mut x = if pooled.len() > 1 {
            pooler.concat(&Vec::from_iter(pooled.iter().map(String::as_str)), 1)
        } else {
            pooled[0].clone()
        };
        let mut width = each_width * pooled.len();
        for step in self.steps {
            match step {
                Step::Normalize => x = net.root().at("normalize").unit_length(&x),
                Step::Dense { path, config, tensors } => {
                    (x, width) = dense(&net.root().at(path), &x, width, &config, Weights::new("", tensors, None)?)?;
                }
            }
        }
        net.output(EMBEDDING, &x, &[&BATCH, &width]);
        Ok(())
    }
}

fn poolings(config: &Settings) -> Result<Vec<Pooling>> {
    let by_name: HashMap<&str, Pooling> = POOLINGS.iter().map(|&(_, name, pooling)| (name, pooling)).collect();
    let named = config.read(
        "pooling_mode",
        "cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken",
        |modes: &Json| {
            let modes = modes.as_array().map_or(std::slice::from_ref(modes), Vec::as_slice);
            modes.iter().map(|mode| by_name.get(mode.as_str()?).copied()).collect::<Option<Vec<_>>>()
        },
    )?;
    let mut switched = Vec::new();
    for (key, name, pooling) in POOLINGS {
        switched.extend(config.flag(key, name == "mean")?.then_some(pooling));
    }
    // The graph is not told where a prompt ends.
    config.require("include_prompt", true)?;
    config.ignore("word_embedding_dimension embedding_dimension");
    config.finish()?;
    Some(named.unwrap_or(switched))
        .filter(|all| !all.is_empty())
        .ok_or_else(|| config.refusal("pooling_mode", "at least one mode"))
}

fn pool(module: &Module, pooling: Pooling, mask: &str) -> Value {
    let counted = || module.op("Mul", &[mask, &module.with_float("Add", &module.to_floats(&module.places(mask)), 1.0)]);
    match pooling {
        Pooling::First => module.first_token(STATES),
        Pooling::Mean => module.weighted_mean(STATES, mask),
        Pooling::WeightedMean => module.weighted_mean(STATES, &counted()),
        Pooling::MeanByRoot => {
            module.op("Div", &[&module.weighted_sum(STATES, mask), &module.op("Sqrt", &[&module.total(mask)])])
        }
        Pooling::Last => module.token_at_largest(STATES, &counted()),
        Pooling::Max => {
            let hidden = module.with_ints("Unsqueeze", &module.hiding(mask), &[2]);
            module.reduce("ReduceMax", &module.op("Add", &[STATES, &hidden]), 1, false)
        }
    }
}

/// With its width.
fn dense(module: &Module, x: &str, inputs: usize, config: &Settings, weights: Weights) -> Result<(Value, usize)> {
    let outputs = config.size("out_features", inputs)?;
    let attach = |name: &str, shape: &[usize], form: Form| -> Result<Value> {
        Ok(module.net.attach(module.name_of(name), Recipe { form, ..weights.take(name, shape, false)? }))
    };
    let mut x = module.op("MatMul", &[x, &attach("linear.weight", &[outputs, inputs], Form::Transposed)?]);
    if config.flag("bias", true)? {
        x = module.op("Add", &[&x, &attach("linear.bias", &[outputs], Form::AsStored)?]);
    }
    let x = module.activate(&x, config.choice("activation_function", ACTIVATIONS[0].0, &ACTIVATIONS)?);
    config.require("in_features", inputs)?;
    config.require("module_input_name", EMBEDDING)?;
    config.require("module_output_name", EMBEDDING)?;
    config.finish()?;
    weights.finish("", module.net.head).map(|()| (x, outputs))
}
