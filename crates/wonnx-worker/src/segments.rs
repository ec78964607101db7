//! Each kind of segment that this worker runs, as one executor.

use std::borrow::Cow;

use runner::chain::{Executor, Lap, Reads};
use runner::plan::{Kind, Segment};
use runner::profile::{Kernel, Step};
use runner::wiring::{Wiring, WiringError};
use runner::{EngineError, LoadOptions};
use tensor::{DType, Tensor, Tensors};

use crate::cpu_side::OnCpu;
use crate::session::Session;

pub struct Loaded {
    segment: Segment,
    work: Work,
    lap: Lap,
}

enum Work {
    Wonnx(Session),
    Cpu(OnCpu),
    Inlet(Wiring),
    Outlet(Wiring),
}

impl Loaded {
    pub async fn new(segment: &Segment, file: Vec<u8>, options: &LoadOptions) -> Result<Self, EngineError> {
        let wiring = || serde_json::from_slice(&file).map_err(|_| EngineError::BadRequest);
        let work = match segment.kind {
            Kind::Wonnx => Work::Wonnx(Session::load(&file).await?),
            Kind::Inlet => Work::Inlet(wiring()?),
            Kind::Outlet => Work::Outlet(wiring()?),
            _ => Work::Cpu(OnCpu::load(segment, file, options).await?),
        };
        Ok(Self { segment: segment.clone(), work, lap: Lap::default() })
    }
}

impl Executor for Loaded {
    type Value = Tensor;

    /// Floats are copied to where they are aligned, which no run then has to do.
    fn take_in(tensor: &Tensor) -> Option<Tensor> {
        Some(if tensor.dtype == DType::F32 { Tensor::f32s(&tensor.shape, tensor.to_f32s()) } else { tensor.clone() })
    }

    fn hand_over(value: &Tensor) -> Option<Tensor> {
        Some(value.clone())
    }

    async fn run(&mut self, reads: Reads<'_, Tensor>, wanted: &[usize]) -> Result<Vec<Tensor>, EngineError> {
        let named = |(name, value): (&String, Option<Cow<Tensor>>)| Some((name.clone(), value?.into_owned()));
        let given: Tensors = self.segment.reads.iter().zip(reads).filter_map(named).collect();
        let start = port::now();
        let mut lap = Lap::default();
        let miswired = |error: WiringError| EngineError::Run(error.to_string());
        let mut made = match &mut self.work {
            Work::Wonnx(session) => session.run(&given).await?,
            Work::Cpu(on_cpu) => on_cpu.run(&given, &mut lap).await?,
            Work::Inlet(wiring) => wiring.feeds(&given).map_err(miswired)?,
            Work::Outlet(wiring) => wiring.outputs(&given).map_err(miswired)?,
        };
        let ms = port::now() - start;
        match self.work {
            Work::Wonnx(_) => lap.gpu_ms = ms,
            _ => lap.copies_ms = (ms - lap.cpu_ms).max(0.0),
        }
        self.lap = self.lap + lap;
        let take = |name: &String| made.swap_remove(name).ok_or_else(|| EngineError::NoOutput(name.clone()));
        wanted.iter().map(|&at| &self.segment.writes[at]).map(take).collect()
    }

    fn start_profile(&mut self, steps: Vec<Step>) -> Result<(), EngineError> {
        match &mut self.work {
            Work::Wonnx(session) => session.start_profile()?,
            Work::Cpu(on_cpu) => on_cpu.watched = Some(Kernel::of_all(&steps)),
            Work::Inlet(_) | Work::Outlet(_) => {}
        }
        Ok(())
    }

    fn end_profile(&mut self) -> Vec<Kernel> {
        match &mut self.work {
            Work::Wonnx(session) => session.end_profile(),
            Work::Cpu(on_cpu) => Vec::from_iter(on_cpu.watched.take()),
            Work::Inlet(_) | Work::Outlet(_) => Vec::new(),
        }
    }

    fn take_lap(&mut self) -> Lap {
        std::mem::take(&mut self.lap)
    }
}
