//! The CPU engine: rten's graphs, and our own kernels between them. It is apart from `model` so that the threaded worker
//! is built without the builder.

mod control;
mod graph;
mod stepping;
mod values;

use std::sync::Arc;

use futures::FutureExt;
use kernels::MatrixStore;
use rten::Value;
use rten_tensor::Layout;
use runner::chain::{Chain, Executor, Reads};
use runner::plan::{Kind, Plan, Segment};
use runner::profile::{Kernel, Step};
use runner::{EngineError, LoadOptions};
use tensor::Tensor;

use control::Control;
use graph::Graph;
pub use graph::run_once;
pub use values::to_tensor;

pub struct OnCpu {
    work: Work,
    /// Of work that is not rten's, once it is profiled.
    profile: Option<Kernel>,
    /// In milliseconds. It is read on whichever thread runs the model.
    now: fn() -> f64,
}

enum Work {
    Rten(Box<Graph>),
    Tuned(Box<kernels::Kernel>),
    Control(Control),
}

/// `file` is a [`Plan`].
pub fn load(file: Vec<u8>, options: &LoadOptions, now: fn() -> f64) -> Result<Chain<OnCpu>, EngineError> {
    let mut loader = Loader { options, now, matrices: MatrixStore::new() };
    with_threads_awake(|| loader.chain(file))
}

struct Loader<'a> {
    options: &'a LoadOptions,
    now: fn() -> f64,
    matrices: MatrixStore,
}

impl Loader<'_> {
    fn chain(&mut self, file: Vec<u8>) -> Result<Chain<OnCpu>, EngineError> {
        let (plan, files) = Plan::open(file)?;
        let executors = plan.segments.iter().zip(files).map(|(segment, file)| self.executor(segment, file));
        Chain::new(&plan, executors.collect::<Result<_, _>>()?)
    }

    fn executor(&mut self, segment: &Segment, file: Vec<u8>) -> Result<OnCpu, EngineError> {
        let work = match segment.kind {
            Kind::Rten => Work::Rten(Graph::load(file, segment.writes.len(), self.options)?.into()),
            Kind::Tuned => {
                let kernel = kernels::Kernel::load(&file, &mut self.matrices, self.options.saves_memory);
                Work::Tuned(kernel.ok_or(EngineError::BadRequest)?.into())
            }
            Kind::If | Kind::Loop => Work::Control(Control::load(segment, file, |body| self.chain(body))?),
            _ => return Err(EngineError::BadRequest),
        };
        Ok(OnCpu { work, profile: None, now: self.now })
    }
}

/// Runs `work` on a thread of the pool, while the others keep looking for a share of it. Left to themselves they sleep after
/// a few microseconds, and waking one takes as long as a light layer.
fn with_threads_awake<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // A thread may be asked to look while it waits within a share, which the run then waits for. So it must give up.
    const MOST_IDLE_LOOKS: u32 = 50_000;
    rayon::scope(|_| {
        let leader = rayon::current_thread_index();
        let running = Arc::new(());
        let is_running = Arc::downgrade(&running);
        // Natively, many tests share the pool.
        if cfg!(target_arch = "wasm32") && rayon::current_num_threads() > 1 {
            rayon::spawn_broadcast(move |own| {
                let mut idle = 0;
                while Some(own.index()) != leader && is_running.strong_count() > 0 && idle < MOST_IDLE_LOOKS {
                    idle = if rayon::yield_now() == Some(rayon::Yield::Executed) { 0 } else { idle + 1 };
                }
            });
        }
        work()
    })
}

impl Executor for OnCpu {
    type Value = Value;

    fn take_in(tensor: &Tensor) -> Option<Value> {
        values::to_value(tensor)
    }

    fn hand_over(value: &Value) -> Option<Tensor> {
        to_tensor(value.clone()).ok()
    }

    fn shape(value: &Value) -> Option<Vec<usize>> {
        Some(value.shape().to_vec())
    }

    async fn run(&mut self, reads: Reads<'_, Value>, wanted: &[usize]) -> Result<Vec<Value>, EngineError> {
        let start = self.profile.is_some().then(self.now);
        let made = match &mut self.work {
            Work::Rten(graph) => graph.run(reads, wanted, self.now)?,
            Work::Control(control) => control.run(reads, wanted)?,
            Work::Tuned(kernel) => {
                let inputs = reads.into_iter().collect::<Option<_>>();
                let inputs = inputs.ok_or_else(|| EngineError::Run("an input was given no value".into()))?;
                only(kernel.run(inputs).map_err(|mismatch| EngineError::Run(mismatch.to_string()))?, wanted)
            }
        };
        self.profile.iter_mut().zip(start).for_each(|(profile, start)| profile.ms.push((self.now)() - start));
        Ok(made)
    }

    fn start_profile(&mut self, steps: Vec<Step>) -> Result<(), EngineError> {
        match &mut self.work {
            Work::Rten(graph) => graph.start_profile(steps),
            Work::Tuned(_) | Work::Control(_) => self.profile = Some(Kernel::of_all(&steps)),
        }
        Ok(())
    }

    fn end_profile(&mut self) -> Vec<Kernel> {
        match &mut self.work {
            Work::Rten(graph) => graph.end_profile(),
            Work::Tuned(_) | Work::Control(_) => Vec::from_iter(self.profile.take()),
        }
    }

    async fn drive(chain: &mut Chain<Self>) -> Result<(), EngineError> {
        with_threads_awake(|| at_once(chain.run_segments()))
    }
}

fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("nothing on the CPU waits")
}

/// `wanted` are places among `values`, in order.
fn only(values: Vec<Value>, wanted: &[usize]) -> Vec<Value> {
    values.into_iter().enumerate().filter(|(at, _)| wanted.contains(at)).map(|(_, value)| value).collect()
}
