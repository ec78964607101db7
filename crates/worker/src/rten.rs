use measure::protocol::LoadOptions;
use measure::spec::Optimize;
use port::runner::Backend;
use tensor::Tensors;

pub struct RtenBackend;

impl Backend for RtenBackend {
    type Engine = cpu::Rten;

    /// rten cannot start a pool of its own in a browser, and falls back on rayon's global one.
    #[cfg(feature = "threads")]
    async fn start(threads: usize) -> Result<(), String> {
        let pool = wasm_bindgen_futures::JsFuture::from(wasm_bindgen_rayon::init_thread_pool(threads));
        pool.await.map(drop).map_err(|error| port::describe(&error))
    }

    #[cfg(not(feature = "threads"))]
    async fn start(threads: usize) -> Result<(), String> {
        if threads == 1 { Ok(()) } else { Err("this worker was built without threads".into()) }
    }

    async fn load(model: Vec<u8>, feeds: Tensors, options: LoadOptions) -> Result<cpu::Rten, String> {
        cpu::Rten::load(model, &feeds, options.optimize != Optimize::None)
    }

    fn memory() -> (u64, u64) {
        (port::wasm_bytes(), 0)
    }
}
