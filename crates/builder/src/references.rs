//! What each reference gives for one model, a source or a build. Each is run when it is first asked for.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::NoTrace;
use contract::reports::Obstacle;
use model::equivalence::compute_alike;
use model::graph::Model;
use model::trace::Trace;
use model::{draws, lower, nudge};
use tensor::Tensors;

use crate::subject::Subject;

pub struct References {
    pub model: Model,
    compared: OnceCell<Result<Model, Obstacle>>,
    on_rten: OnceCell<Result<Rc<Trace>, NoTrace>>,
    on_second: OnceCell<Result<Tensors, String>>,
    nudged: OnceCell<Option<Tensors>>,
}

/// What `cell` holds, which `make` makes the first time.
pub async fn kept<T>(cell: &OnceCell<T>, make: impl Future<Output = T>) -> &T {
    if let Some(value) = cell.get() {
        return value;
    }
    let value = make.await;
    cell.get_or_init(|| value)
}

impl References {
    pub fn of(model: Model) -> Self {
        let (compared, on_rten, on_second, nudged) = Default::default();
        Self { model, compared, on_rten, on_second, nudged }
    }

    /// `trace` is of the model that is [compared](References::compared).
    pub fn adopt(&self, trace: Rc<Trace>) {
        _ = self.on_rten.set(Ok(trace));
    }

    /// The model itself, or for a random one its twin with fixed draws.
    pub async fn compared(&self, subject: &Subject) -> &Result<Model, Obstacle> {
        let choose = async {
            if subject.is_random().await { draws::with_fixed_draws(&self.model) } else { Ok(self.model.clone()) }
        };
        kept(&self.compared, choose).await
    }

    pub async fn on_rten(&self, subject: &Subject) -> &Result<Rc<Trace>, NoTrace> {
        let run = async {
            let model = self.compared(subject).await.as_ref();
            let model = model.map_err(|obstacle| NoTrace::Unsupported(obstacle.clone()))?;
            // A build that only tidies the source need not be run: the source has been.
            subject.trace_on_rten(if compute_alike(model, &subject.model) { &subject.model } else { model }).await
        };
        kept(&self.on_rten, run).await
    }

    pub async fn on_second(&self, subject: &Subject) -> &Result<Tensors, String> {
        let run = async {
            let model = self.compared(subject).await.as_ref().map_err(Obstacle::to_string)?;
            lower::onnxruntime::fault(model).map_or(Ok(()), |obstacle| Err(obstacle.to_string()))?;
            subject.evaluators.second.run(model, &subject.feeds).await.map_err(|error| error.to_string())
        };
        kept(&self.on_second, run).await
    }

    /// As [`References::on_second`], with the last bits of the inputs and weights changed.
    pub async fn nudged(&self, subject: &Subject) -> &Option<Tensors> {
        let run = async {
            let model = nudge::weights(self.compared(subject).await.as_ref().ok()?);
            subject.evaluators.second.run(&model, &nudge::inputs(&subject.feeds)).await.ok()
        };
        kept(&self.nudged, run).await
    }
}
