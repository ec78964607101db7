//! The examples that a build is calibrated on, and that its layers are measured on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::builder::{ProbeFeeds, ProbeScore};
use contract::protocol::clues::TaskClues;
use contract::protocol::{Failure, UserError};
use contract::reports::{Layer, Obstacle};
use contract::settings::{BuildOptions, Optimize, Task};
use data::agreement::{self, Case, Judge};
use model::calibration::Ranges;
use model::export::{self, Evaluation, Guidance, Prepared, SWITCHES};
use model::graph::{Model, Node};
use model::modules::{Kept, LayerNames};
use model::rewrite::PassLog;
use model::trace::TraceOptions;
use model::{draws, file};
use tensor::{DType, Tensor, Tensors};

use crate::request::{decoded, needed};
use crate::subject::Subject;

#[derive(Debug, thiserror::Error)]
#[error("The model could not be calibrated, since it fails on an example. {0}. Use int8, which needs no calibration.")]
struct NotCalibrated(Obstacle);

impl UserError for NotCalibrated {}

/// What decides the graph that ranges are of.
type LevelAndOpset = (Optimize, Option<i64>);

pub struct CalibrationData {
    pub hash: String,
    examples: Vec<Tensors>,
    ranges: RefCell<HashMap<LevelAndOpset, Rc<Ranges>>>,
}

impl CalibrationData {
    pub fn new(parts: &[Bytes]) -> Result<Self, Failure> {
        let mut hasher = blake3::Hasher::new();
        parts.iter().for_each(|part| _ = hasher.update(blake3::hash(part).as_bytes()));
        let examples = parts.iter().map(decoded).collect::<Result<_, _>>()?;
        Ok(Self { hash: hasher.finalize().to_hex().to_string(), examples, ranges: RefCell::default() })
    }

    /// Those of the whole model, which serve its modules too.
    pub async fn ranges(&self, subject: &Subject, export: &BuildOptions) -> Result<Rc<Ranges>, Failure> {
        let key = (export.optimize, export.opset);
        if let Some(ranges) = self.ranges.borrow().get(&key) {
            return Ok(ranges.clone());
        }
        let (model, _) = prepared(subject, export)?;
        let fallback = Some(&*subject.engines.fallback);
        let skips_rten = subject.engines.rten_crash.is_some();
        let options = TraceOptions { drops_large_constants: true, fallback, skips_rten, ..TraceOptions::default() };
        let ranges = Ranges::measure(&model, &self.examples, options).await;
        let ranges = Rc::new(ranges.map_err(|error| Failure::refused(NotCalibrated(error.obstacle)))?);
        self.ranges.borrow_mut().insert(key, ranges.clone());
        Ok(ranges)
    }
}

/// The whole model in floats, with its axes free, since the examples have their own sizes.
pub fn prepared(subject: &Subject, export: &BuildOptions) -> Result<(Model, Prepared), Failure> {
    let mut model = subject.source.model.clone();
    let export = BuildOptions { fix_axes: false, ..export.clone() };
    let evaluation = if subject.engines.rten_crash.is_none() { Evaluation::Constants } else { Evaluation::Unavailable };
    let prepared =
        export::prepare(&mut model, &export, evaluation, &mut PassLog::default()).map_err(Failure::refused)?;
    Ok((model, prepared))
}

/// The builder's side of measuring a build's layers. An engine runs the model that it makes.
pub struct Probing {
    subject: Rc<Subject>,
    calibration: Rc<CalibrationData>,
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
        calibration: Rc<CalibrationData>,
        export: &BuildOptions,
        clues: TaskClues,
    ) -> Result<(Self, Vec<Layer>, Vec<Bytes>), Failure> {
        let (mut model, prepared) = prepared(&subject, export)?;
        let is_static = export.dtype.row().needs_examples;
        let ranges = if is_static { Some(calibration.ranges(&subject, export).await?) } else { None };
        let kept = Kept::of(&subject.source.model, export.keep.as_deref()).map_err(Failure::refused)?;
        let guidance = Guidance { kept, ranges: ranges.as_deref(), ..Guidance::default() };
        let layers = prepared.probe(&mut model, &guidance, LayerNames::new(&subject.source.model));
        let engine = contract::settings::EngineKind::unlowered();
        let blocked = |obstacle| Failure::Unsupported(engine, obstacle);
        if model.graph.all_nodes().any(Node::is_random) {
            model = draws::with_fixed_draws(&model).map_err(blocked)?;
        }
        if let Some(newest) = engine.row().newest_opset {
            export::bring_down(&mut model, newest, &mut PassLog::default()).map_err(blocked)?;
        }
        Ok((
            Self { subject, calibration, clues, exact: HashMap::new(), judge: None },
            layers,
            file::encode_chunks(&model, &[]),
        ))
    }

    pub fn feeds(&self, ProbeFeeds { example, switches }: ProbeFeeds) -> Result<Tensors, Failure> {
        let mut feeds = needed(self.calibration.examples.get(example))?.clone();
        let switches =
            Tensor::from_elements(DType::Bool, &[switches.len()], switches.into_iter().map(u8::from).collect());
        feeds.insert(SWITCHES.into(), switches);
        Ok(feeds)
    }

    /// The first outputs of each example are those that the later ones are held to.
    pub fn score_probe(&mut self, example: usize, mut outputs: Tensors) -> Result<ProbeScore, Failure> {
        let feeds = needed(self.calibration.examples.get(example))?;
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
        Ok(ProbeScore { agreement: judge.judgement().quality.agreement, error: 1.0 - plain.agreement.unwrap_or(1.0) })
    }
}
