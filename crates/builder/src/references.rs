//! Runs a source or a build on each reference, with a subject's inputs, when that is first asked for.

use std::rc::Rc;

use contract::protocol::NoTrace;
use contract::reports::Obstacle;
use model::equivalence::compute_alike;
use model::graph::Model;
use model::trace::Trace;
use model::{draws, lower, nudge};
use tensor::Tensors;

use crate::once::get_or_init;
use crate::reference_cache::ReferenceCache;
use crate::subject::Subject;

#[derive(Clone, Copy)]
pub struct References<'a> {
    pub subject: &'a Subject,
    pub cache: &'a ReferenceCache,
}

impl<'a> References<'a> {
    pub fn of_source(subject: &'a Subject) -> Self {
        Self { subject, cache: &subject.references }
    }

    /// Those of rten, unless it cannot be trusted with the model.
    pub async fn outputs(self) -> Option<Tensors> {
        match self.on_rten().await {
            Ok(trace) if trace.narrowing.is_none() => Some(trace.outputs.clone()),
            _ => self.on_onnxruntime().await.clone().ok(),
        }
    }

    /// The model itself, or for a random one a copy with fixed draws.
    pub async fn compared(self) -> &'a Result<Model, Obstacle> {
        let choose = async {
            if self.subject.is_random().await {
                draws::with_fixed_draws(&self.cache.model)
            } else {
                Ok(self.cache.model.clone())
            }
        };
        get_or_init(&self.cache.compared, choose).await
    }

    pub async fn on_rten(self) -> &'a Result<Rc<Trace>, NoTrace> {
        let run = async {
            let model = self.compared().await.as_ref();
            let model = model.map_err(|obstacle| NoTrace::Unsupported(obstacle.clone()))?;
            // A build that only tidies the source need not be run: the source has been.
            self.subject
                .trace_on_rten(if compute_alike(model, &self.subject.model) { &self.subject.model } else { model })
                .await
        };
        get_or_init(&self.cache.on_rten, run).await
    }

    pub async fn on_onnxruntime(self) -> &'a Result<Tensors, String> {
        let run = async {
            let model = self.compared().await.as_ref().map_err(Obstacle::to_string)?;
            lower::onnxruntime::fault(model).map_or(Ok(()), |obstacle| Err(obstacle.to_string()))?;
            self.subject.engines.fallback.run(model, &self.subject.feeds).await.map_err(|error| error.to_string())
        };
        get_or_init(&self.cache.on_onnxruntime, run).await
    }

    /// As [`References::on_onnxruntime`], with the last bits of the inputs and weights changed.
    pub async fn nudged(self) -> &'a Option<Tensors> {
        let run = async {
            let model = nudge::weights(self.compared().await.as_ref().ok()?);
            self.subject.engines.fallback.run(&model, &nudge::inputs(&self.subject.feeds)).await.ok()
        };
        get_or_init(&self.cache.nudged, run).await
    }
}
