//! What each input and output of a generating model is for.

use contract::reports::{AxisRole, Dim, InputPlan, ModelSummary, Port};
use contract::settings::Modality;
use runner::workload::{Cache, Input, Stage, Supply};

use super::WorkloadError;
use crate::inputs::{Layout, is_cache, mentions};

/// An encoder's result, as its output and as its decoder's input.
pub const HIDDEN_STATES: &str = "last_hidden_state";
pub const ENCODER_STATES: &str = "encoder_hidden_states";

fn is_ids(port: &Port) -> bool {
    port.dtype.is_integer() && (port.name.ends_with("input_ids") || ["ids", "tokens"].contains(&port.name.as_str()))
}

fn logits(model: &ModelSummary) -> Option<&Port> {
    model.outputs.iter().find(|port| mentions(&port.name, &["logits"]) && port.dims().len() != 2)
}

/// Whether it could run the steps of a generation.
pub fn is_decoder(model: &ModelSummary) -> bool {
    logits(model).is_some() && model.inputs.iter().any(|port| is_ids(port) || port.name == "inputs_embeds")
}

pub fn has_cache(model: &ModelSummary) -> bool {
    model.inputs.iter().any(is_cache)
}

pub fn follows_an_encoder(model: &ModelSummary) -> bool {
    is_decoder(model) && model.inputs.iter().any(|port| port.name == ENCODER_STATES || port.name.contains(".encoder."))
}

/// Whether one file is both halves: it takes the prompt's ids, and the decoder's own beside them.
pub fn holds_its_encoder(model: &ModelSummary) -> bool {
    let ids = || model.inputs.iter().filter(|port| is_ids(port));
    ids().any(is_the_decoders) && !ids().all(is_the_decoders)
}

fn is_the_decoders(port: &Port) -> bool {
    mentions(&port.name, &["decoder", "tgt", "target"])
}

/// The rows of its table of positions, where it is given those.
pub fn most_positions(model: &ModelSummary) -> Option<usize> {
    model.inputs.iter().find(|port| mentions(&port.name, &["position_ids"]))?.table_rows
}

pub fn takes_ids(model: &ModelSummary) -> bool {
    model.inputs.iter().any(is_ids)
}

/// The outputs that are carried to inputs.
pub fn presents(model: &ModelSummary) -> Vec<String> {
    model.inputs.iter().filter(|port| is_cache(port)).filter_map(|port| present_of(port, &model.outputs)).collect()
}

fn present_of(past: &Port, outputs: &[Port]) -> Option<String> {
    let names = [past.name.replacen("past_key_values", "present", 1), past.name.replacen("past", "present", 1)];
    names.into_iter().find(|name| outputs.iter().any(|output| output.name == *name))
}

fn input(port: &Port, supply: Supply) -> Input {
    let rank = port.shape.as_ref().map_or(2, Vec::len);
    Input { name: port.name.clone(), dtype: port.dtype, rank, supply }
}

pub fn encoder(part: usize, model: &ModelSummary) -> Stage {
    let supply = |port: &Port| match () {
        () if is_ids(port) => Supply::Ids,
        () if takes_ids(model) && mentions(&port.name, &["mask"]) => Supply::Mask,
        () if takes_ids(model) && mentions(&port.name, &["type_ids"]) => Supply::Types,
        () => Supply::Given,
    };
    let states = model.outputs.iter().find(|port| port.name == HIDDEN_STATES).or(model.outputs.first());
    let inputs = model.inputs.iter().map(|port| input(port, supply(port))).collect();
    Stage { part, result: states.map(|port| port.name.clone()).unwrap_or_default(), inputs, caches: Vec::new() }
}

/// `plan` has the sizes that the model does not declare, and `first` is the decoder that fills its cache.
pub fn decoder(
    part: usize,
    model: &ModelSummary,
    plan: &InputPlan,
    first: &ModelSummary,
) -> Result<Stage, WorkloadError> {
    let mut stage =
        Stage { part, result: logits(model).ok_or(WorkloadError::NoDecoder)?.name.clone(), ..Stage::default() };
    let layout = Layout::of(&model.inputs, Modality::Text);
    for ((port, roles), planned) in model.inputs.iter().zip(&layout.roles).zip(&plan.inputs) {
        let named = |words: &[&str]| mentions(&port.name, words);
        let is_the_encoders = holds_its_encoder(model) && !is_the_decoders(port);
        let has_ids = stage.inputs.iter().any(|input| input.supply == Supply::Ids);
        let supply = match () {
            () if is_cache(port) => {
                let size = |((role, &size), dim): ((&AxisRole, &usize), &Dim)| match (role, dim) {
                    (AxisRole::Past | AxisRole::Encoder, Dim::Named(_) | Dim::Unknown) => 0,
                    _ => size,
                };
                stage.caches.push(Cache {
                    input: port.name.clone(),
                    output: present_of(port, &first.outputs)
                        .ok_or_else(|| WorkloadError::NoPresent(port.name.clone()))?,
                    dtype: port.dtype,
                    empty: roles.iter().zip(&planned.shape).zip(port.dims()).map(size).collect(),
                    is_constant: roles.contains(&AxisRole::Encoder),
                });
                continue;
            }
            () if is_ids(port) && model == first && matches!(port.dims().last(), Some(Dim::Fixed(_))) => {
                return Err(WorkloadError::FixedLength(port.name.clone()));
            }
            () if is_ids(port) && is_the_encoders => Supply::Prompt,
            () if is_ids(port) && !has_ids => Supply::Ids,
            () if is_the_encoders && named(&["mask"]) && port.dims().len() <= 2 => Supply::EncodedMask,
            () if is_the_encoders && named(&["position", "type_ids"]) => {
                return Err(WorkloadError::UnknownInput(port.name.clone()));
            }
            () if named(&[ENCODER_STATES]) => Supply::Encoded,
            () if named(&["encoder_attention_mask"]) => Supply::EncodedMask,
            () if named(&["mask"]) && port.dims().len() <= 2 => Supply::Mask,
            () if named(&["position"]) => Supply::Positions,
            () if named(&["type_ids"]) => Supply::Types,
            () if named(&["use_cache"]) => Supply::IsLater,
            () if named(&["logits_to_keep"]) => Supply::One,
            () => return Err(WorkloadError::UnknownInput(port.name.clone())),
        };
        stage.inputs.push(input(port, supply));
    }
    Ok(stage)
}

/// The elements of each cache, after so many tokens and so many positions of the encoder.
pub fn cache_elements(cache: &Cache, tokens: usize, encoded: usize) -> u64 {
    tensor::element_count(&cache.shape(if cache.is_constant { encoded } else { tokens }))
}
