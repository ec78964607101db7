//! What each reference has given so far for one model, a source or a build.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::NoTrace;
use contract::reports::Obstacle;
use model::graph::Model;
use model::trace::Trace;
use tensor::Tensors;

#[derive(Default)]
pub struct ReferenceCache {
    pub model: Model,
    pub compared: OnceCell<Result<Model, Obstacle>>,
    pub on_rten: OnceCell<Result<Rc<Trace>, NoTrace>>,
    pub on_onnxruntime: OnceCell<Result<Tensors, String>>,
    pub nudged: OnceCell<Option<Tensors>>,
}

impl ReferenceCache {
    pub fn of(model: Model) -> Self {
        Self { model, ..Self::default() }
    }

    /// `trace` is of the model that is `compared`.
    pub fn adopt(&self, trace: Rc<Trace>) {
        _ = self.on_rten.set(Ok(trace));
    }
}
