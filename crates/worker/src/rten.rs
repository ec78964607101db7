use contract::protocol::LoadOptions;
use contract::spec::Optimize;
use contract::timing::Engine;
use port::runner::Backend;
use tensor::Tensors;

pub struct RtenBackend(cpu::Rten);

impl Backend for RtenBackend {
    type Engine = Self;

    /// rten cannot start a pool of its own in a browser, and falls back on rayon's global one. With none started, that
    /// is this thread.
    async fn start(threads: usize) -> Result<(), String> {
        match threads {
            1 => Ok(()),
            #[cfg(feature = "threads")]
            _ => {
                let pool = wasm_bindgen_futures::JsFuture::from(wasm_bindgen_rayon::init_thread_pool(threads));
                pool.await.map(drop).map_err(|error| port::describe(&error))
            }
            #[cfg(not(feature = "threads"))]
            _ => Err("this worker was built without threads".into()),
        }
    }

    async fn load(model: Vec<u8>, feeds: Tensors, options: LoadOptions) -> Result<Self, String> {
        cpu::Rten::load(model, &feeds, options.optimize != Optimize::None).map(Self)
    }

    fn memory() -> (u64, u64) {
        (port::wasm_bytes(), 0)
    }
}

impl Engine for RtenBackend {
    /// On a thread of the pool, as rten does with its own. From outside, every operator would wait for the pool to wake.
    async fn run(&mut self) -> Result<(), String> {
        rayon::scope(|_| self.0.infer())
    }

    fn outputs(&self) -> Result<Tensors, String> {
        self.0.outputs()
    }
}
