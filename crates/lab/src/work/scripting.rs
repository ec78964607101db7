//! From the loaded parts and the settings to the script that their worker plays.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::evaluator::Encode;
use contract::reports::Data;
use contract::settings::{Config, USUAL_NEW_TOKENS, Workload};
use data::workloads::parts::{DECODER, ENCODER, PartSpec, WITH_PAST};
use data::workloads::{WorkloadError, decoding, streaming};
use runner::workload::{Generation, WorkloadSpec};

use super::casting::has_own_inputs;
use super::{Ensemble, Manner};
use crate::Lab;
use crate::exam::Exam;
use crate::trial::Trial;

const USUAL_QUESTION: &str = "Explain in a few sentences why the sky is blue.";
const USUAL_OPENING: &str = "The sky is blue because";

pub(super) struct Cast<'a> {
    pub members: &'a [PartSpec],
    pub trials: &'a [Trial],
    pub exams: &'a [Option<Rc<Exam>>],
}

/// Where a script's tensors come from.
#[derive(Clone, Copy)]
pub(super) enum Given {
    Nothing,
    /// The inputs that the first part to run was checked on.
    Bound,
    Example(usize),
    /// The whole of that example's sound.
    Wave(usize),
}

#[derive(Clone)]
pub(super) struct Cue {
    pub script: WorkloadSpec,
    pub given: Given,
}

pub(super) struct Plot {
    pub cue: Cue,
    /// The part that is fed first, and its examples.
    pub lead: usize,
    pub exam: Option<Rc<Exam>>,
    /// What the cue is made of, and the same in words.
    pub data: Data,
    pub words: String,
    /// Of a stream.
    pub chunk_ms: f64,
}

impl Ensemble {
    pub(super) async fn plot(&self, lab: &Lab, cast: &Cast<'_>, config: &Config) -> Result<Plot, Failure> {
        let part = |name: &str| cast.members.iter().position(|member| member.name == name);
        let is_generating = config.work.workload == Workload::Generate;
        let lead = part(ENCODER).or(part(DECODER)).filter(|_| is_generating).unwrap_or(0);
        let report = &cast.trials[lead].report;
        let exam = cast.exams[lead].clone();
        let data = report.timed_on();
        let script = WorkloadSpec::Pipeline(cast.members.iter().map(|member| member.calls).collect());
        let cue = Cue { script, given: Given::Nothing };
        let mut plot = Plot { cue, lead, exam, data, words: data.as_timed().into(), chunk_ms: 0.0 };
        if is_generating {
            let summary = |at: usize| &cast.trials[at].report.model.summary;
            let first = part(DECODER).ok_or(WorkloadError::NoDecoder)?;
            let stage = |at: usize| decoding::decoder(at, summary(at), &cast.trials[at].report.inputs, summary(first));
            let stages = Generation {
                encoder: part(ENCODER).map(|at| decoding::encoder(at, summary(at))),
                decoder: stage(first)?,
                with_past: part(WITH_PAST).map(stage).transpose()?,
                ..Generation::default()
            };
            let of_lead = config.of_part(&cast.members[lead].name, lead == 0);
            self.prompt(lab, stages, decoding::takes_ids(summary(lead)), &of_lead, &mut plot).await?;
        } else if config.work.workload == Workload::Stream {
            let summary = &report.model.summary;
            let rate = report.sound.map_or(1, |sound| sound.sample_rate);
            let (stream, chunk_ms) =
                streaming::script(&summary.inputs, &summary.outputs, &report.inputs, &config.work, rate)?;
            let given = match plot.exam.as_ref().filter(|_| data == Data::Sound) {
                Some(_) if stream.window == 0 => {
                    return Err(WorkloadError::Setting("A sound file", "the input is not a row of samples").into());
                }
                Some(exam) => Given::Wave(exam.timed_example()),
                None => Given::Bound,
            };
            plot.cue = Cue { script: WorkloadSpec::Stream(stream), given };
            plot.chunk_ms = chunk_ms;
        }
        Ok(plot)
    }

    async fn prompt(
        &self,
        lab: &Lab,
        stages: Generation,
        takes_text: bool,
        config: &Config,
        plot: &mut Plot,
    ) -> Result<(), Failure> {
        let generation_config = self.scribe.generation_config(lab).await?;
        let settings = &config.work;
        let mut script = Generation {
            start: Some(generation_config.start.clone()).filter(|start| !start.is_empty()).unwrap_or(vec![0]),
            most_tokens: settings.max_new_tokens.unwrap_or(USUAL_NEW_TOKENS),
            ends: if self.manner == Manner::Interleaved { Vec::new() } else { generation_config.ends.clone() },
            suppressed: generation_config.suppressed.clone(),
            suppressed_first: generation_config.suppressed_first.clone(),
            ..stages
        };
        let usual = if generation_config.has_template && !settings.raw_prompt { USUAL_QUESTION } else { USUAL_OPENING };
        let text = match (settings.prompt.clone(), &plot.exam) {
            (Some(_), _) if !generation_config.has_tokenizer => return Err(WorkloadError::NoTokenizer.into()),
            (Some(prompt), _) if !takes_text => {
                script.start = self.scribe.encode(lab, Encode::Bare(prompt)).await?;
                None
            }
            (Some(_), _) if has_own_inputs(config) => {
                return Err(WorkloadError::Setting(
                    "A size or a value of an input",
                    "the prompt sets them. Remove one or the other",
                )
                .into());
            }
            (Some(prompt), _) => Some((prompt, Data::Text, "your prompt")),
            (None, Some(exam)) if plot.data == Data::Text => {
                exam.line(exam.timed_example()).await?.map(|line| (line, Data::Text, Data::Text.as_timed()))
            }
            _ if takes_text
                && generation_config.has_tokenizer
                && plot.data == Data::Synthetic
                && !has_own_inputs(config) =>
            {
                Some((usual.into(), Data::BuiltIn, "a built-in prompt"))
            }
            _ => None,
        };
        if let Some((text, data, words)) = text {
            plot.data = data;
            plot.words = words.into();
            script.prompt = Some(self.scribe.prompt(lab, text, settings.raw_prompt).await?);
        }
        let begun_with =
            if script.encoder.is_some() { Some(&script.start) } else { script.prompt.as_ref() }.map_or(1, Vec::len);
        if let Some(most) = generation_config.most_positions.filter(|&most| begun_with + script.most_tokens > most + 1)
        {
            return Err(WorkloadError::TooLong(begun_with, script.most_tokens, most).into());
        }
        plot.cue = Cue { script: WorkloadSpec::Generation(script.into()), given: Given::Bound };
        Ok(())
    }
}
