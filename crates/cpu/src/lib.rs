//! The CPU engine: rten's graphs, and our own kernels between them. It is apart from `model` so that the threaded worker
//! is built without the builder.

mod graph;
mod stepping;
mod values;

use futures::FutureExt;
use rten::Value;
use rten_tensor::prelude::*;
use runner::chain::{Chain, Executor, Reads};
use runner::plan::{Kind, Plan, Segment};
use runner::profile::{Kernel, Step};
use runner::{EngineError, LoadOptions};
use tensor::Tensor;

use graph::Graph;
pub use graph::run_once;
pub use values::to_tensor;

pub struct OnCpu {
    work: Work,
    /// In milliseconds. It is read on whichever thread runs the model.
    now: fn() -> f64,
}

enum Work {
    Rten(Box<Graph>),
    /// With its times, once it is profiled.
    Tuned(Box<kernels::Kernel>, Option<Kernel>),
}

/// `file` is a [`Plan`].
pub fn load(file: Vec<u8>, options: &LoadOptions, now: fn() -> f64) -> Result<Chain<OnCpu>, EngineError> {
    let (plan, files) = Plan::open(file)?;
    let load = |(segment, file): (&Segment, Vec<u8>)| {
        let work = match segment.kind {
            Kind::Rten => Work::Rten(Graph::load(file, segment.writes.len(), options)?.into()),
            Kind::Tuned => Work::Tuned(kernels::Kernel::load(&file).ok_or(EngineError::BadRequest)?.into(), None),
            _ => return Err(EngineError::BadRequest),
        };
        Ok(OnCpu { work, now })
    };
    Chain::new(&plan, plan.segments.iter().zip(files).map(load).collect::<Result<_, _>>()?)
}

impl Executor for OnCpu {
    type Value = Value;

    fn take_in(tensor: &Tensor) -> Option<Value> {
        values::to_value(tensor)
    }

    fn hand_over(value: &Value) -> Option<Tensor> {
        to_tensor(value.clone()).ok()
    }

    async fn run(&mut self, reads: Reads<'_, Value>, wanted: &[usize]) -> Result<Vec<Value>, EngineError> {
        let (kernel, profile) = match &mut self.work {
            Work::Rten(graph) => return graph.run(reads, wanted, self.now),
            Work::Tuned(kernel, profile) => (kernel, profile),
        };
        let Some(Value::FloatTensor(input)) = reads.first().and_then(Option::as_deref) else {
            return Err(EngineError::Run("a layer that takes floats was given none".into()));
        };
        let start = profile.is_some().then(self.now);
        let made =
            kernel.run(input.shape(), &input.to_slice()).map_err(|mismatch| EngineError::Run(mismatch.to_string()))?;
        profile.iter_mut().zip(start).for_each(|(profile, start)| profile.ms.push((self.now)() - start));
        Ok(vec![rten_tensor::Tensor::from_data(made.shape.as_slice(), made.values).into()])
    }

    fn start_profile(&mut self, steps: Vec<Step>) -> Result<(), EngineError> {
        match &mut self.work {
            Work::Rten(graph) => graph.start_profile(steps),
            Work::Tuned(_, profile) => *profile = Some(Kernel::of_all(&steps)),
        }
        Ok(())
    }

    fn end_profile(&mut self) -> Vec<Kernel> {
        match &mut self.work {
            Work::Rten(graph) => graph.end_profile(),
            Work::Tuned(_, profile) => Vec::from_iter(profile.take()),
        }
    }

    /// On a thread of the pool, as rten does with its own. From outside, every operator would wait for the pool to wake.
    async fn drive(chain: &mut Chain<Self>) -> Result<(), EngineError> {
        rayon::scope(|_| chain.run_segments().now_or_never().expect("nothing on the CPU waits"))
    }
}
