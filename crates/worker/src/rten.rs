use cpu::OnCpu;
use port::worker::{RunnerSlot, answer_as_runner, wasm_bytes};
use runner::calls::Start;
use runner::chain::Chain;
use runner::{Backend, Bytes, EngineError, LoadOptions, Memory};
use wasm_bindgen::prelude::*;

#[wasm_bindgen(js_name = handleRten)]
pub async fn handle(message: JsValue) {
    thread_local!(static RUNNER: RunnerSlot<RtenBackend> = RunnerSlot::default());
    answer_as_runner(&RUNNER, message).await;
}

#[derive(Default)]
struct RtenBackend;

impl Backend for RtenBackend {
    type Engine = Chain<OnCpu>;
    type File = Bytes;

    /// rten cannot start a pool of its own in a browser, and falls back on rayon's global one. With none started, that
    /// is this thread.
    async fn start(&mut self, &Start { threads, .. }: &Start) -> Result<(), EngineError> {
        match threads {
            1 => Ok(()),
            #[cfg(feature = "threads")]
            _ => {
                let pool = wasm_bindgen_futures::JsFuture::from(wasm_bindgen_rayon::init_thread_pool(threads));
                pool.await.map(drop).map_err(|error| EngineError::Start(port::describe(&error)))
            }
            #[cfg(not(feature = "threads"))]
            _ => Err(EngineError::Start("this worker was built without threads".into())),
        }
    }

    async fn load(
        &mut self,
        model: Bytes,
        _: Option<Bytes>,
        options: &LoadOptions,
    ) -> Result<Self::Engine, EngineError> {
        cpu::load(model.into(), options, port::now)
    }

    fn memory(&self) -> Memory {
        Memory { wasm_bytes: wasm_bytes(), gpu_bytes: 0 }
    }
}
