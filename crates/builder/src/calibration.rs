//! The examples that a build is calibrated on, and what it learns from them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::{Failure, UserError};
use contract::reports::Obstacle;
use contract::settings::{BuildOptions, Optimize, OrtLimits};
use model::calibration::Tuning;
use model::export::{self, Codebook, Evaluation, Guidance, Prepared};
use model::graph::Model;
use model::rewrite::PassLog;
use tensor::Tensors;

use crate::request::decoded;
use crate::source::hash_of;
use crate::subject::Subject;

#[derive(Debug, thiserror::Error)]
#[error("The model could not be calibrated, since it fails on an example. {0}. Use int8, which needs no calibration.")]
struct NotCalibrated(Obstacle);

impl UserError for NotCalibrated {}

/// What decides the graph that ranges are of.
type GraphSettings = (Optimize, Option<i64>, Option<OrtLimits>);

/// What one build has learnt from them.
#[derive(Clone, Default)]
pub struct Learnt {
    pub tuning: Rc<Tuning>,
    pub codebook: Option<Rc<Codebook>>,
}

impl Learnt {
    pub fn added_to<'a>(&'a self, named: Guidance<'a>, is_for_a_module: bool) -> Guidance<'a> {
        let Tuning { smoothing, ranges, unsmoothed_ranges } = &*self.tuning;
        let is_unsmoothed = is_for_a_module && !smoothing.is_empty() && ranges.is_some();
        Guidance {
            smoothing: (!is_unsmoothed).then_some(smoothing),
            ranges: if is_unsmoothed { unsmoothed_ranges } else { ranges }.as_ref(),
            codebook: self.codebook.as_deref(),
            ..named
        }
    }
}

/// The inputs that ranges are measured on, and layers ranked on.
pub struct CalibrationData {
    pub hash: String,
    pub examples: Vec<Tensors>,
    tunings: RefCell<HashMap<GraphSettings, Rc<Tuning>>>,
}

impl CalibrationData {
    pub fn new(parts: &[Bytes]) -> Result<Self, Failure> {
        let examples = parts.iter().map(decoded).collect::<Result<_, _>>()?;
        Ok(Self { hash: hash_of(parts).to_hex().to_string(), examples, tunings: RefCell::default() })
    }

    pub async fn tuning(&self, subject: &Subject, export: &BuildOptions) -> Result<Rc<Tuning>, Failure> {
        let key = (export.optimize, export.opset, export.ort_limits);
        if let Some(tuning) = self.tunings.borrow().get(&key) {
            return Ok(tuning.clone());
        }
        let (model, prepared) = prepared(subject, export)?;
        let tuning = Tuning::find(&model, &prepared, &self.examples, subject.trace_options()).await;
        let tuning = Rc::new(tuning.map_err(|error| Failure::refused(NotCalibrated(error.obstacle)))?);
        self.tunings.borrow_mut().insert(key, tuning.clone());
        Ok(tuning)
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
