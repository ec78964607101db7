//! Which files are the parts of a workload, and what each is built with.

use contract::reports::{AxisRole, Data};
use contract::settings::{Config, Modality, Phase, Workload};
use data::inputs::{self, Layout};
use data::workloads::parts::{self, DECODER, ENCODER, PartSpec, WITH_PAST};
use data::workloads::{WorkloadError, decoding, streaming};

use super::BoundModel;
use crate::source::Model;

/// A decoder's own check needs no more, where its prompt is not made of these inputs.
const CHECKED_TOKENS: usize = 8;

/// The whole workloads that the model looks made for.
pub fn suited(model: &Model) -> Vec<Workload> {
    let summary = &model.opened.summary;
    let ports = model.inputs();
    let is_of_several = parts::role(model.path()).is_some() && beside(model, DECODER).is_some();
    let generates = is_of_several
        || (decoding::is_decoder(summary) && (decoding::has_cache(summary) || decoding::holds_its_encoder(summary)));
    let layout = Layout::of(&ports, Modality::Auto);
    let has_state =
        streaming::pairs(&ports, &summary.outputs, &Default::default()).map_or(true, |pairs| !pairs.is_empty());
    let streams = !generates && has_state && (layout.has_state || layout.modality == Modality::Audio);
    let is_chain = !generates
        && model.converted().is_none()
        && model.dropped_models().iter().any(|other| !parts::is_variant(model.path(), other));
    let all = [(Workload::Generate, generates), (Workload::Stream, streams), (Workload::Pipeline, is_chain)];
    all.into_iter().filter_map(|(workload, suits)| suits.then_some(workload)).collect()
}

fn beside(model: &Model, part: &str) -> Option<String> {
    let neighbours = [model.converted_parts(), model.dropped_models(), model.listed_models()].concat();
    parts::beside(model.path(), part, &neighbours).map(String::from)
}

/// The file that the settings name for that part of a generation, or else the one that lies beside `model`.
pub(super) fn find(model: &Model, part: &str, config: &Config) -> Result<Option<PartSpec>, WorkloadError> {
    let files = [model.converted_parts(), model.dropped_models(), model.listed_models()].concat();
    let path = match config.work.names_file_of(part) {
        true => Some(parts::named(part, &config.work, &files)?.into()),
        false => beside(model, part),
    };
    Ok(path.map(|path| PartSpec { name: part.into(), path, calls: 1 }))
}

/// The part that `model` is, and then any that are known without opening another file.
pub(super) fn first_parts(model: &Model, config: &Config) -> Result<Vec<PartSpec>, WorkloadError> {
    let name = match config.work.workload {
        Workload::Pipeline => {
            let brought = [vec![model.path()], model.dropped_models()].concat();
            return parts::of_pipeline(&config.work, &brought, &model.listed_models());
        }
        Workload::Generate if !decoding::is_decoder(&model.opened.summary) => ENCODER,
        Workload::Generate if parts::role(model.path()) == Some(WITH_PAST) => WITH_PAST,
        Workload::Generate => DECODER,
        Workload::Auto | Workload::Inference | Workload::Stream => "model",
    };
    Ok(vec![PartSpec { name: name.into(), path: model.path().into(), calls: 1 }])
}

/// Whether the user has sized or filled the inputs, which then make the prompt.
pub(crate) fn has_own_inputs(config: &Config) -> bool {
    let inputs = &config.inputs;
    !(inputs.dims.is_empty() && inputs.shapes.is_empty() && inputs.values.is_empty())
}

pub(super) fn config_of(
    model: &BoundModel,
    name: &str,
    is_subject: bool,
    config: &Config,
) -> Result<Config, WorkloadError> {
    let mut inherited = config.clone();
    // Only the subject of a pipeline gets examples.
    if config.work.workload == Workload::Pipeline && !is_subject {
        inherited.export.dtype = config.export.dtype.uncalibrated();
    }
    let mut own = if config.work.is_whole() { inherited.of_part(name, is_subject) } else { inherited };
    if config.work.workload != Workload::Generate {
        return Ok(own);
    }
    let unfit = [
        ("batch", own.inputs.batch.is_some_and(|batch| batch > 1), "it makes one text at a time"),
        ("phase", own.inputs.phase == Phase::Decode, "it runs the prefill and every step"),
        ("fix-axes", own.export.fix_axes, "the sizes change with each token"),
    ];
    if let Some((setting, _, why)) = unfit.into_iter().find(|(_, is_set, _)| *is_set) {
        return Err(WorkloadError::Setting(setting, why));
    }
    let summary = &model.identity.summary;
    let data = model.examples.as_ref().map(|examples| examples.data());
    let is_prompted = model.source.as_ref().is_some_and(|source| source.has_tokenizer())
        && data.is_none_or(|data| data == Data::BuiltIn);
    if name == WITH_PAST {
        own.inputs.phase = Phase::Decode;
    } else if (is_prompted || decoding::follows_an_encoder(summary)) && !has_own_inputs(&own) {
        let axes = inputs::synthetic(&summary.inputs, &own.inputs).map(|plan| plan.axes).unwrap_or_default();
        own.inputs.dims.extend(
            axes.into_iter().filter(|axis| axis.role == AxisRole::Sequence).map(|axis| (axis.name, CHECKED_TOKENS)),
        );
    }
    Ok(own)
}
