//! A worker that holds loaded models, each in a slot, on whichever engine it was built with.

use std::collections::HashMap;

use call::{Part, Reply};
use tensor::{Tensors, wire};

use crate::calls::{
    DeviceTimes, EndProfile, Feed, Infer, Load, Loaded, MemoryUsage, Read, Run, RunWorkload, RunnerCalls,
    SetUpWorkload, Shapes, Start, StartProfile, Started, TakeFeeds, Unload,
};
use crate::chain::Lap;
use crate::profile::Step;
use crate::timing::{self, Clock};
use crate::workload::{Workload, WorkloadRun};
use crate::{Backend, Engine, EngineError, EngineFile, Memory};

pub struct Runner<B: Backend, C> {
    backend: B,
    clock: C,
    slots: Vec<Option<B::Engine>>,
    /// By the slot of the first part.
    workloads: HashMap<usize, Workload>,
}

impl<B: Backend, C> Runner<B, C> {
    pub fn new(backend: B, clock: C) -> Self {
        Self { backend, clock, slots: Vec::new(), workloads: HashMap::new() }
    }
}

fn tensors(mut parts: Vec<impl EngineFile>) -> Result<Tensors, EngineError> {
    parts.pop().and_then(|part| wire::decode(&part.into_bytes()).ok()).ok_or(EngineError::BadRequest)
}

pub(crate) fn loaded<E>(slots: &mut [Option<E>], slot: usize) -> Result<&mut E, EngineError> {
    slots.get_mut(slot).and_then(Option::as_mut).ok_or(EngineError::BadRequest)
}

impl<B: Backend, C: Clock> RunnerCalls<B::File> for Runner<B, C> {
    async fn start(&mut self, options: Start, _: Vec<B::File>) -> Result<Reply<Started>, EngineError> {
        self.backend.start(&options).await?;
        let started = Started {
            start_ms: self.clock.now() - self.clock.uncounted_ms(),
            clock_step_ms: self.clock.step(),
            relaxed_simd: cfg!(target_feature = "relaxed-simd"),
            library_file: self.backend.library_file(),
        };
        Ok(started.into())
    }

    async fn load(&mut self, Load(options): Load, parts: Vec<B::File>) -> Result<Reply<Loaded>, EngineError> {
        let mut parts = parts.into_iter();
        let model = parts.next().ok_or(EngineError::BadRequest)?;
        let start = self.clock.now();
        self.slots.push(Some(self.backend.load(model, parts.next(), &options).await?));
        Ok(Loaded { slot: self.slots.len() - 1, load_ms: self.clock.now() - start }.into())
    }

    async fn feed(&mut self, Feed { slot }: Feed, parts: Vec<B::File>) -> Result<Reply<()>, EngineError> {
        let feeds = tensors(parts)?;
        let engine = loaded(&mut self.slots, slot)?;
        feeds.into_iter().try_for_each(|(input, tensor)| engine.feed(&input, &tensor))?;
        Ok(().into())
    }

    async fn run(&mut self, run: Run, _: Vec<B::File>) -> Result<Reply<Vec<f64>>, EngineError> {
        let engine = loaded(&mut self.slots, run.slot)?;
        engine.fetch(run.fetches.as_deref())?;
        let infer = async || {
            run.carry.iter().try_for_each(|(output, input)| engine.carry(output, input))?;
            engine.run().await
        };
        Ok(timing::time(&self.clock, run.samples, run.runs_per_sample.max(1), infer).await?.into())
    }

    async fn read(&mut self, Read { slot, outputs }: Read, _: Vec<B::File>) -> Result<Reply<()>, EngineError> {
        let engine = loaded(&mut self.slots, slot)?;
        let mut tensors = Tensors::new();
        for output in outputs.unwrap_or_else(|| engine.outputs()) {
            let tensor = engine.read(&output).await?;
            tensors.insert(output, tensor);
        }
        Ok(Reply::of(Part::Buffer(vec![wire::encode(&tensors).into()])))
    }

    async fn shapes(
        &mut self,
        Shapes { slot, outputs }: Shapes,
        _: Vec<B::File>,
    ) -> Result<Reply<Vec<Vec<usize>>>, EngineError> {
        let engine = loaded(&mut self.slots, slot)?;
        let mut shapes = Vec::new();
        for output in outputs {
            shapes.push(engine.shape(&output).await?);
        }
        Ok(shapes.into())
    }

    async fn infer(&mut self, Infer { slot }: Infer, parts: Vec<B::File>) -> Result<Reply<()>, EngineError> {
        self.feed(Feed { slot }, parts).await?;
        let engine = loaded(&mut self.slots, slot)?;
        engine.fetch(None)?;
        engine.run().await?;
        self.read(Read { slot, outputs: None }, Vec::new()).await
    }

    async fn set_up_workload(
        &mut self,
        SetUpWorkload { slots, spec }: SetUpWorkload,
        parts: Vec<B::File>,
    ) -> Result<Reply<()>, EngineError> {
        let given = if parts.is_empty() { Tensors::new() } else { tensors(parts)? };
        self.workloads.insert(*slots.first().ok_or(EngineError::BadRequest)?, Workload::new(slots, spec, given));
        Ok(().into())
    }

    async fn run_workload(&mut self, call: RunWorkload, _: Vec<B::File>) -> Result<Reply<WorkloadRun>, EngineError> {
        let workload = self.workloads.get_mut(&call.slot).ok_or(EngineError::BadRequest)?;
        let (value, outputs) = workload.run(&mut self.slots, &self.clock, &call).await?;
        Ok(Reply { value, part: outputs.map(|outputs| Part::File(vec![wire::encode(&outputs).into()])) })
    }

    async fn take_feeds(&mut self, TakeFeeds { slot }: TakeFeeds, _: Vec<B::File>) -> Result<Reply<()>, EngineError> {
        let feeds = self.workloads.get_mut(&slot).and_then(Workload::take_feeds).ok_or(EngineError::BadRequest)?;
        Ok(Reply::of(Part::File(vec![wire::encode(&feeds).into()])))
    }

    async fn start_profile(
        &mut self,
        StartProfile { slot }: StartProfile,
        mut parts: Vec<B::File>,
    ) -> Result<Reply<()>, EngineError> {
        let steps: Option<Vec<Step>> = parts.pop().and_then(|part| serde_json::from_slice(&part.into_bytes()).ok());
        Ok(loaded(&mut self.slots, slot)?.start_profile(&steps.ok_or(EngineError::BadRequest)?)?.into())
    }

    async fn end_profile(
        &mut self,
        EndProfile { slot }: EndProfile,
        _: Vec<B::File>,
    ) -> Result<Reply<()>, EngineError> {
        Ok(Reply::of(Part::json(&loaded(&mut self.slots, slot)?.end_profile().await?)))
    }

    async fn device_times(
        &mut self,
        DeviceTimes { slot }: DeviceTimes,
        _: Vec<B::File>,
    ) -> Result<Reply<Lap>, EngineError> {
        Ok(loaded(&mut self.slots, slot)?.take_lap().into())
    }

    async fn memory_usage(&mut self, _: MemoryUsage, _: Vec<B::File>) -> Result<Reply<Memory>, EngineError> {
        Ok(self.backend.memory().into())
    }

    async fn unload(&mut self, Unload { slot }: Unload, _: Vec<B::File>) -> Result<Reply<()>, EngineError> {
        self.slots.get_mut(slot).and_then(Option::take);
        self.workloads.remove(&slot);
        Ok(().into())
    }
}
