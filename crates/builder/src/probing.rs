//! The builder's side of measuring a build's layers. An engine runs the model that it makes.

use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::Failure;
use contract::protocol::builder::{Probe, ProbeFeeds, ProbeScore, Probed};
use contract::protocol::clues::TaskClues;
use contract::reports::Quality;
use contract::settings::Task;
use data::agreement::{self, Case, Judge};
use data::workloads::decoding::{ENCODER_STATES, HIDDEN_STATES};
use model::export::{self, Guidance, SWITCHES};
use model::graph::Node;
use model::modules::LayerNames;
use model::rewrite::PassLog;
use model::{draws, file};
use tensor::{DType, Tensor, Tensors};

use crate::calibration::prepared;
use crate::learning::Calibration;
use crate::request::needed;
use crate::subject::Subject;

pub struct Probing {
    subject: Rc<Subject>,
    examples: Vec<Tensors>,
    clues: TaskClues,
    /// With every switch off, for each example that has been scored.
    exact: HashMap<usize, Tensors>,
    /// Of the examples since the last first one.
    judge: Option<Judge>,
}

impl Probing {
    /// Returns the layers, and the file for ONNX Runtime.
    pub async fn start(
        subject: Rc<Subject>,
        calibration: &Calibration,
        Probe { export, clues, is_on_rounding_data }: Probe,
    ) -> Result<(Self, Probed, Vec<Bytes>), Failure> {
        let export = &export;
        let (mut model, prepared) = prepared(&subject, export)?;
        let named = Guidance::of(&subject.source.model, export).map_err(Failure::refused)?;
        let learnt = calibration.learn(&subject, export).await?;
        let guidance = learnt.added_to(named, false);
        let examples = match is_on_rounding_data {
            true => needed(calibration.rounding.as_ref())?.feeds(),
            false => needed(calibration.data.as_ref())?.examples.clone(),
        };
        let layers = prepared.probe(&mut model, &guidance, LayerNames::new(&subject.source.model));
        let engine = contract::settings::EngineKind::unlowered();
        let blocked = |obstacle| Failure::Unsupported(engine, obstacle);
        if model.graph.all_nodes().any(Node::is_random) {
            model = draws::with_fixed_draws(&model).map_err(blocked)?;
        }
        if let Some(newest) = engine.row().newest_opset {
            export::bring_down(&mut model, newest, &mut PassLog::default()).map_err(blocked)?;
        }
        let probed = Probed { layers, examples: examples.len() };
        Ok((
            Self { subject, examples, clues, exact: HashMap::new(), judge: None },
            probed,
            file::encode_chunks(&model, &[]),
        ))
    }

    /// `encoded` are the outputs of the encoder that the model follows.
    pub fn feeds(
        &self,
        ProbeFeeds { example, switches }: ProbeFeeds,
        encoded: Option<Tensors>,
    ) -> Result<Tensors, Failure> {
        let mut feeds = needed(self.examples.get(example))?.clone();
        if let Some((own, encoded)) = feeds.get_mut(ENCODER_STATES).zip(encoded) {
            let states =
                encoded.get(HIDDEN_STATES).or(encoded.values().next()).filter(|states| states.shape == own.shape);
            *own = needed(states)?.cast(own.dtype);
        }
        let switches =
            Tensor::from_elements(DType::Bool, &[switches.len()], switches.into_iter().map(u8::from).collect());
        feeds.insert(SWITCHES.into(), switches);
        Ok(feeds)
    }

    /// The first outputs of each example are those that the later ones are held to.
    pub fn score_probe(&mut self, example: usize, mut outputs: Tensors) -> Result<ProbeScore, Failure> {
        let feeds = needed(self.examples.get(example))?;
        let case = Case::of(&self.subject.source.summary.inputs, self.clues.modality, feeds);
        let new_judge = |outputs: &Tensors| Judge::new(&self.clues, &case, outputs).map_err(Failure::refused);
        let Some(exact) = self.exact.get(&example) else {
            let judged = new_judge(&outputs)?.outputs();
            outputs.retain(|name, _| judged.contains(name));
            self.exact.insert(example, outputs);
            return Ok(ProbeScore::default());
        };
        let judge = self.judge.take().filter(|_| example > 0).map_or_else(|| new_judge(exact), Ok)?;
        let judge = self.judge.insert(judge);
        judge.add_run(&case, exact, &outputs);
        let as_tensors = TaskClues { set: Task::Tensor, ..self.clues.clone() };
        let plain = agreement::of_run(&as_tensors, &case, exact, &outputs).map_err(Failure::refused)?;
        let Quality { agreement, details, .. } = judge.judgement().quality;
        Ok(ProbeScore { agreement, kl_divergence: details.kl_divergence, error: 1.0 - plain.agreement.unwrap_or(1.0) })
    }
}
