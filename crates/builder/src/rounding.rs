//! Calibrated rounding, which takes minutes. It is done a piece at a time, so that the lab can show its progress.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use contract::protocol::builder::{RoundingProgress, Texts};
use contract::protocol::{Failure, UserError};
use contract::reports::Obstacle;
use contract::settings::{BuildOptions, Optimize, Precision};
use futures::channel::mpsc::{self, Receiver, Sender};
use futures::future::{Either, LocalBoxFuture, select};
use futures::{FutureExt, SinkExt, StreamExt};
use model::calibration::{Layerwise, TextSampler};
use model::export::{Codebook, Guidance};
use runner::EngineError;
use tensor::Tensors;

use crate::calibration::{hash_of, prepared};
use crate::request::decoded;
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

/// All of a build's options that its codes depend on.
#[derive(Clone, Copy, PartialEq)]
struct Variant {
    optimize: Optimize,
    opset: Option<i64>,
    precision: Precision,
    is_mixed: bool,
}

pub struct RoundingData {
    pub hash: String,
    examples: Rc<Examples>,
    /// Only the last, since each is as large as a build.
    done: RefCell<Option<(Variant, Rc<Codebook>)>>,
    work: RefCell<Option<Work>>,
}

struct Examples {
    feeds: RefCell<Vec<Tensors>>,
    /// Until they have become feeds.
    texts: RefCell<Option<Texts>>,
}

struct Work {
    variant: Variant,
    codebook: LocalBoxFuture<'static, Result<Codebook, Failure>>,
    progress: Receiver<RoundingProgress>,
}

impl Variant {
    fn of(export: &BuildOptions) -> Self {
        Self {
            optimize: export.optimize,
            opset: export.opset,
            precision: export.precision(),
            is_mixed: export.mixes_storage(),
        }
    }

    /// A mixed one has the same codes in the usual schemes, and more.
    fn serves(self, other: Self) -> bool {
        self == other || self == Self { is_mixed: true, ..other }
    }
}

impl RoundingData {
    pub fn new(texts: Option<Texts>, parts: &[Bytes]) -> Result<Self, Failure> {
        let described = Bytes::from(serde_json::to_vec(&texts).expect("texts are plain data"));
        let hash = hash_of(parts.iter().chain([&described]));
        let feeds = RefCell::new(parts.iter().map(decoded).collect::<Result<_, _>>()?);
        Ok(Self {
            hash,
            examples: Examples { feeds, texts: texts.into() }.into(),
            done: None.into(),
            work: None.into(),
        })
    }

    /// Those of the whole model, which serve its modules too.
    pub async fn codebook(&self, subject: &Rc<Subject>, export: &BuildOptions) -> Result<Rc<Codebook>, Failure> {
        loop {
            if let Some(codebook) = self.finished(export) {
                return Ok(codebook);
            }
            self.advance(subject, export).await?;
        }
    }

    /// A language model has none until it has written them.
    pub fn feeds(&self) -> Vec<Tensors> {
        self.examples.feeds.borrow().clone()
    }

    fn finished(&self, export: &BuildOptions) -> Option<Rc<Codebook>> {
        let (variant, codebook) = self.done.borrow().clone()?;
        variant.serves(Variant::of(export)).then_some(codebook)
    }

    /// `None` once the codebook is made.
    pub async fn advance(
        &self,
        subject: &Rc<Subject>,
        export: &BuildOptions,
    ) -> Result<Option<RoundingProgress>, Failure> {
        if self.finished(export).is_some() {
            return Ok(None);
        }
        self.done.take();
        let variant = Variant::of(export);
        let mut work = self.work.take().filter(|work| work.variant == variant).unwrap_or_else(|| {
            let (sender, progress) = mpsc::channel(0);
            let codebook = calibrate(subject.clone(), export.clone(), self.examples.clone(), sender).boxed_local();
            Work { variant, codebook, progress }
        });
        let progress = match select(&mut work.codebook, work.progress.next()).await {
            Either::Left((codebook, _)) => {
                self.done.replace(Some((variant, codebook?.into())));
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
    mut progress: Sender<RoundingProgress>,
) -> Result<Codebook, Failure> {
    // A mistyped name is not worth the wait.
    Guidance::of(&subject.source.model, &export.in_effect()).map_err(Failure::refused)?;
    let (model, prepared) = prepared(&subject, &export)?;
    let layerwise = Layerwise::new(model, &prepared, export.mixes_storage());
    let texts = examples.texts.borrow().clone().filter(|_| layerwise.layers() > 0);
    if let Some(Texts { decoder, starts: mut texts, most_tokens }) = texts {
        let sampler = TextSampler { model: &subject.source.model, decoder: &decoder };
        // It is rten that writes.
        if subject.trace_on_rten(&subject.model).await.is_ok() {
            let show = async |done, of| _ = progress.send(RoundingProgress::Tokens(done, of)).await;
            let written = sampler.continue_all(&mut texts, WRITTEN_LENGTH.min(most_tokens), show).await;
            written.map_err(|error| Failure::refused(NotRounded::Text(error)))?;
        }
        examples.feeds.replace(texts.iter().map(|text| sampler.prefill(text)).collect());
        examples.texts.take();
    }
    let feeds = examples.feeds.borrow().clone();
    let show = async |done| _ = progress.send(RoundingProgress::Layers(done, layerwise.layers())).await;
    let codebook = layerwise.round(&feeds, subject.trace_options(), show).await;
    codebook.map_err(|error| Failure::refused(NotRounded::Example(error.obstacle)))
}
