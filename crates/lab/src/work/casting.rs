//! Finds and opens the parts of a workload, and says what each is built with.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::reports::{AxisRole, Data};
use contract::settings::{Config, Modality, Phase, Workload};
use data::inputs::{self, Layout};
use data::workloads::parts::{self, DECODER, ENCODER, PartSpec, WITH_PAST};
use data::workloads::{WorkloadError, decoding, streaming};

use super::Ensemble;
use crate::exam::Exam;
use crate::session::Session;
use crate::{Lab, Model};

/// A decoder's own check needs no more, where its prompt is not made of these inputs.
const CHECKED_TOKENS: usize = 8;

/// The whole workloads that the model looks made for.
pub fn suited(model: &Model) -> Vec<Workload> {
    let summary = &model.opened.summary;
    let ports = model.inputs();
    let is_of_several = parts::role(model.path()).is_some() && beside(model, DECODER).is_some();
    let generates = is_of_several || (decoding::is_decoder(summary) && decoding::has_cache(summary));
    let layout = Layout::of(&ports, Modality::Auto);
    let has_state =
        streaming::pairs(&ports, &summary.outputs, &Default::default()).is_ok_and(|pairs| !pairs.is_empty());
    let streams = !generates && has_state && (layout.has_state || layout.modality == Modality::Audio);
    let is_chain = !generates && model.dropped_models().iter().any(|other| !parts::is_variant(model.path(), other));
    let all = [(Workload::Generate, generates), (Workload::Stream, streams), (Workload::Pipeline, is_chain)];
    all.into_iter().filter_map(|(workload, suits)| suits.then_some(workload)).collect()
}

/// In a generation, a decoder leaves them to its encoder.
pub(crate) fn takes_examples(model: &Model, config: &Config) -> bool {
    config.work.workload != Workload::Generate || !decoding::follows_an_encoder(&model.opened.summary)
}

fn beside(model: &Model, part: &str) -> Option<String> {
    let neighbours = [model.dropped_models(), model.listed_models()].concat();
    parts::beside(model.path(), part, &neighbours).map(String::from)
}

fn pipeline(model: &Model, config: &Config) -> Result<Vec<PartSpec>, WorkloadError> {
    let brought = [vec![model.path()], model.dropped_models()].concat();
    parts::of_pipeline(&config.work, &brought, &model.listed_models())
}

pub(super) fn own_member(model: &Model, config: &Config) -> Result<PartSpec, WorkloadError> {
    let name = match config.work.workload {
        Workload::Pipeline => return Ok(pipeline(model, config)?.remove(0)),
        Workload::Generate if !decoding::is_decoder(&model.opened.summary) => ENCODER,
        Workload::Generate if parts::role(model.path()) == Some(WITH_PAST) => WITH_PAST,
        Workload::Generate => DECODER,
        _ => "model",
    };
    Ok(PartSpec { name: name.into(), path: model.path().into(), calls: 1 })
}

/// Whether the user has sized or filled the inputs, which then make the prompt.
pub(super) fn has_own_inputs(config: &Config) -> bool {
    let inputs = &config.inputs;
    !(inputs.dims.is_empty() && inputs.shapes.is_empty() && inputs.values.is_empty())
}

pub(super) fn config_of(session: &Session, name: &str, is_subject: bool, config: &Config) -> Result<Config, Failure> {
    let mut own = config.of_part(name, is_subject);
    if config.work.workload != Workload::Generate {
        return Ok(own);
    }
    let unfit = [
        ("batch", own.inputs.batch.is_some_and(|batch| batch > 1), "it makes one text at a time"),
        ("phase", own.inputs.phase == Phase::Decode, "it runs the prefill and every step"),
        ("fix-axes", own.export.fix_axes, "the sizes change with each token"),
    ];
    if let Some((setting, _, why)) = unfit.into_iter().find(|(_, is_set, _)| *is_set) {
        return Err(WorkloadError::Setting(setting, why).into());
    }
    let summary = &session.base.model.summary;
    let data = session.exam.as_ref().map(|exam| exam.data());
    let is_prompted = session.has_tokenizer() && data.is_none_or(|data| data == Data::BuiltIn);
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

impl Ensemble {
    /// The subject first. The sessions of the rest are then in `others`, in the same order.
    pub(super) async fn cast(&mut self, lab: &Lab, config: &Config) -> Result<Vec<PartSpec>, Failure> {
        let members = match config.work.workload {
            Workload::Pipeline => pipeline(&self.model, config)?,
            Workload::Generate => self.of_generation(lab, config).await?,
            _ => vec![own_member(&self.model, config)?],
        };
        let mut others = Vec::new();
        for member in &members[1..] {
            let at = self.open(lab, member, config).await?;
            others.push(self.others.remove(at));
        }
        self.others = others;
        Ok(members)
    }

    async fn of_generation(&mut self, lab: &Lab, config: &Config) -> Result<Vec<PartSpec>, Failure> {
        let model = self.model.clone();
        let own = own_member(&self.model, config)?;
        let is_named = |part: &str| config.work.parts.get(part).is_some_and(|own| own.contains_key("file"));
        let find = |part: &str| {
            let named = || {
                parts::named(part, &config.work, &[model.dropped_models(), model.listed_models()].concat())
                    .map(String::from)
            };
            let path = if is_named(part) { Some(named()?) } else { beside(&model, part) };
            Ok::<_, WorkloadError>(path.map(|path| PartSpec { name: part.into(), path, calls: 1 }))
        };
        if is_named(&own.name) {
            return Err(WorkloadError::Setting("A file for the loaded part", "load that file in its place").into());
        }
        let mut members = vec![own.clone()];
        let mut decoder = model.opened.summary.clone();
        if own.name != DECODER {
            let member = find(DECODER)?.ok_or(if own.name == ENCODER {
                WorkloadError::NoDecoder
            } else {
                WorkloadError::NoPart(DECODER)
            })?;
            let at = self.open(lab, &member, config).await?;
            decoder = self.others[at].1.base.model.summary.clone();
            members.push(member);
        }
        match (decoding::follows_an_encoder(&decoder), own.name == ENCODER) {
            (true, false) => members.push(find(ENCODER)?.ok_or(WorkloadError::NoPart(ENCODER))?),
            (false, true) => return Err(WorkloadError::NoDecoder.into()),
            _ => {}
        }
        if own.name != WITH_PAST && !decoding::has_cache(&decoder) {
            members.extend(find(WITH_PAST)?);
        }
        let known: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
        match config.work.parts.keys().find(|name| !known.contains(name)) {
            Some(name) => Err(WorkloadError::NoSuchPart { name: name.clone(), known }.into()),
            None => Ok(members),
        }
    }

    /// Returns its place among the others.
    async fn open(&mut self, lab: &Lab, member: &PartSpec, config: &Config) -> Result<usize, Failure> {
        let key = (member.name.clone(), member.path.clone());
        if let Some(at) = self.others.iter().position(|(known, _)| *known == key) {
            return Ok(at);
        }
        let mut model = lab.open_neighbour(&self.model, &member.path, config).await?;
        let is_generating = config.work.workload == Workload::Generate;
        if is_generating {
            model = Rc::new(lab.add_companions(&model, self.scribe.companions().to_vec()).await);
        }
        let exam = (is_generating && member.name == ENCODER).then(|| Exam::of(lab, &model, &self.examples, config));
        let exam = exam.transpose()?.flatten().map(Rc::new);
        self.others.push((key, Session::with_exam(lab, &model, exam, config).await?));
        Ok(self.others.len() - 1)
    }
}
