//! Calibrated rounding, which takes minutes. It is done a piece at a time, so that the lab can show its progress.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::builder::{RoundingProgress, Texts};
use contract::protocol::{Failure, UserError};
use contract::reports::Obstacle;
use contract::settings::{BuildOptions, Optimize, OrtLimits, Precision};
use futures::channel::mpsc::{self, Receiver, Sender};
use futures::future::{Either, LocalBoxFuture, select};
use futures::{FutureExt, SinkExt, StreamExt};
use model::calibration::{Layerwise, TextSampler, Tuning};
use model::export::Guidance;
use model::trace::TraceError;
use runner::EngineError;
use tensor::Tensors;

use crate::calibration::{CalibrationData, Learnt, prepared};
use crate::request::{decoded, needed};
use crate::source::hash_of;
use crate::subject::Subject;

/// A language model continues each text to so many tokens, or as far as it has positions.
const WRITTEN_LENGTH: usize = 128;

#[derive(Debug, thiserror::Error)]
enum NotRounded {
    #[error("The rounding could not be calibrated, since the model fails on an example. {0}. Set rounding to nearest.")]
    Example(Obstacle),
    #[error(
        "The rounding could not be calibrated, since rten could not have the model write its text ({0}). Set rounding to nearest."
    )]
    Text(EngineError),
}

impl UserError for NotRounded {}

/// All that a build's codes depend on, beside the data here.
#[derive(Clone, PartialEq)]
struct Variant {
    optimize: Optimize,
    opset: Option<i64>,
    ort_limits: Option<OrtLimits>,
    precision: Precision,
    is_mixed: bool,
    /// The hash of the examples that give its ranges, and so its smoothing.
    ranges: Option<String>,
}

pub struct RoundingData {
    pub hash: String,
    examples: Rc<Examples>,
    /// Only the last, since each is as large as a build.
    done: RefCell<Option<(Variant, Learnt)>>,
    work: RefCell<Option<Work>>,
}

struct Examples {
    feeds: RefCell<Vec<Tensors>>,
    /// Until they have become feeds.
    texts: RefCell<Option<Texts>>,
}

struct Work {
    variant: Variant,
    learnt: LocalBoxFuture<'static, Result<Learnt, Failure>>,
    progress: Receiver<RoundingProgress>,
}

/// The examples of a precision that needs ranges.
type ForRanges = Option<Rc<CalibrationData>>;

impl Variant {
    fn of(export: &BuildOptions, for_ranges: &ForRanges) -> Self {
        Self {
            optimize: export.optimize,
            opset: export.opset,
            ort_limits: export.ort_limits,
            precision: export.precision(),
            is_mixed: export.mixes_storage(),
            ranges: for_ranges.as_ref().map(|data| data.hash.clone()),
        }
    }

    /// A mixed one has the same codes in the usual schemes, and more.
    fn serves(&self, other: &Self) -> bool {
        self == other || *self == Self { is_mixed: true, ..other.clone() }
    }
}

impl RoundingData {
    pub fn new(texts: Option<Texts>, parts: &[Bytes]) -> Result<Self, Failure> {
        let described = Bytes::from(serde_json::to_vec(&texts).expect("texts are plain data"));
        let hash = hash_of(parts.iter().chain([&described])).to_hex().to_string();
        let feeds = RefCell::new(parts.iter().map(decoded).collect::<Result<_, _>>()?);
        Ok(Self {
            hash,
            examples: Examples { feeds, texts: texts.into() }.into(),
            done: None.into(),
            work: None.into(),
        })
    }

    /// A language model has none until it has written them.
    pub fn feeds(&self) -> Vec<Tensors> {
        self.examples.feeds.borrow().clone()
    }

    pub async fn learnt(
        &self,
        subject: &Rc<Subject>,
        export: &BuildOptions,
        for_ranges: ForRanges,
    ) -> Result<Learnt, Failure> {
        while self.advance(subject, export, for_ranges.clone()).await?.is_some() {}
        needed(self.done.borrow().as_ref().map(|(_, learnt)| learnt.clone()))
    }

    /// `None` once all is learnt.
    pub async fn advance(
        &self,
        subject: &Rc<Subject>,
        export: &BuildOptions,
        for_ranges: ForRanges,
    ) -> Result<Option<RoundingProgress>, Failure> {
        let variant = Variant::of(export, &for_ranges);
        if self.done.borrow().as_ref().is_some_and(|(known, _)| known.serves(&variant)) {
            return Ok(None);
        }
        self.done.take();
        let mut work = self.work.take().filter(|work| work.variant == variant).unwrap_or_else(|| {
            let (sender, progress) = mpsc::channel(0);
            let learnt =
                calibrate(subject.clone(), export.clone(), self.examples.clone(), for_ranges, sender).boxed_local();
            Work { variant, learnt, progress }
        });
        let progress = match select(&mut work.learnt, work.progress.next()).await {
            Either::Left((learnt, _)) => {
                self.done.replace(Some((work.variant, learnt?)));
                return Ok(None);
            }
            Either::Right((progress, _)) => progress,
        };
        self.work.replace(Some(work));
        Ok(progress)
    }
}

/// It waits at each message to `progress` until that has been taken.
async fn calibrate(
    subject: Rc<Subject>,
    export: BuildOptions,
    examples: Rc<Examples>,
    for_ranges: ForRanges,
    mut progress: Sender<RoundingProgress>,
) -> Result<Learnt, Failure> {
    // A mistyped name is not worth the wait.
    Guidance::of(&subject.source.model, &export.in_effect()).map_err(Failure::refused)?;
    let (model, prepared) = prepared(&subject, &export)?;
    let texts = examples.texts.borrow().clone().filter(|_| Layerwise::has_work(&model, &prepared));
    if let Some(texts) = texts {
        examples.feeds.replace(write(&subject, texts, &mut progress).await?);
        examples.texts.take();
    }
    let feeds = examples.feeds.borrow().clone();
    let failed = |error: TraceError| Failure::refused(NotRounded::Example(error.obstacle));
    if export.precision().row().rounds_activations {
        _ = progress.send(RoundingProgress::Activations).await;
    }
    let tuning = match for_ranges {
        Some(data) => data.tuning(&subject, &export).await?,
        None => Tuning::find(&model, &prepared, &feeds, subject.trace_options()).await.map_err(failed)?.into(),
    };
    let layerwise = Layerwise::new(model, &prepared, &tuning.smoothing, export.mixes_storage());
    let show = async |done| _ = progress.send(RoundingProgress::Layers(done, layerwise.layers())).await;
    let codebook = layerwise.round(&feeds, subject.trace_options(), show).await.map_err(failed)?;
    Ok(Learnt { tuning, codebook: Some(codebook.into()) })
}

/// Returns the inputs of each text's prefill. A model that rten cannot run is calibrated on the starts alone.
async fn write(
    subject: &Subject,
    texts: Texts,
    progress: &mut Sender<RoundingProgress>,
) -> Result<Vec<Tensors>, Failure> {
    let Texts { decoder, starts: mut texts, most_tokens } = texts;
    let sampler = TextSampler { model: &subject.source.model, decoder: &decoder };
    if subject.trace_on_rten(&subject.model).await.is_ok() {
        let show = async |done, of| _ = progress.send(RoundingProgress::Tokens(done, of)).await;
        let written = sampler.continue_all(&mut texts, WRITTEN_LENGTH.min(most_tokens), show).await;
        written.map_err(|error| Failure::refused(NotRounded::Text(error)))?;
    }
    Ok(texts.iter().map(|text| sampler.prefill(text)).collect())
}
