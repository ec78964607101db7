//! The workers that time models, as the page sees them.

use std::cell::RefCell;
use std::rc::Rc;

use contract::protocol::{Failure, Request, RunnerRequest, Started};
use contract::spec::EngineKind;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsValue;

use crate::browser;
use crate::link::Link;

/// Where a model is to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub engine: EngineKind,
    pub webgpu: bool,
    pub threads: usize,
}

pub struct Runner {
    link: Link,
    pub threads: usize,
    pub started: Started,
    /// Why it has fewer threads than were asked for.
    pub threads_failure: Option<Failure>,
}

impl Runner {
    async fn start(placement: Placement) -> Result<Self, Failure> {
        let start = async |role: &str, threads: usize, threads_failure: Option<Failure>| {
            let link = Link::spawn(role)?;
            let (started, _) = link.call(Request::Runner(RunnerRequest::Start { threads }), &[]).await?;
            Ok(Self { link, threads, started, threads_failure })
        };
        match (placement.engine, placement.threads) {
            (EngineKind::Wonnx, _) => start("wonnx", 1, None).await,
            (EngineKind::Onnxruntime, threads) => start("onnxruntime", threads, None).await,
            (EngineKind::Rten, _) if !browser::is_isolated() => start("single", 1, None).await,
            // One thread too, so that a sweep of threads changes nothing else.
            (EngineKind::Rten, threads) => match start("threads", threads, None).await {
                Err(failure) => start("single", 1, (threads > 1).then_some(failure)).await,
                runner => runner,
            },
        }
    }

    pub async fn call<R: DeserializeOwned>(
        &self,
        request: RunnerRequest,
        parts: &[JsValue],
    ) -> Result<(R, Vec<JsValue>), Failure> {
        self.link.call(Request::Runner(request), parts).await
    }
}

/// A worker for each placement, started on first use. Trials that share one of these share workers; a trial whose
/// memory is to be measured needs its own. A worker ends when these and its trials are gone.
#[derive(Default)]
pub struct Runners(RefCell<Vec<(Placement, Rc<Runner>)>>);

impl Runners {
    pub(super) async fn get(&self, placement: Placement) -> Result<Rc<Runner>, Failure> {
        if let Some((_, runner)) = self.0.borrow().iter().find(|(known, _)| *known == placement) {
            return Ok(runner.clone());
        }
        let runner = Rc::new(Runner::start(placement).await?);
        self.0.borrow_mut().push((placement, runner.clone()));
        Ok(runner)
    }

    /// After a crash or a GPU error, nothing more can be trusted to that worker.
    pub(super) fn retire(&self, placement: Placement) {
        self.0.borrow_mut().retain(|(known, _)| *known != placement);
    }
}
