//! What a runner is asked. Parts are noted in brackets, and tensors travel in `tensor::wire`'s form.

use serde::{Deserialize, Serialize};

use crate::chain::Lap;
use crate::workload::{WorkloadRun, WorkloadSpec};
use crate::{EngineError, LoadOptions, Memory};

call::calls! {
    enum RunnerRequest, trait RunnerCalls, error EngineError;
    start(Start) -> Started;
    load(Load) -> Loaded;
    feed(Feed) -> ();
    run(Run) -> Vec<f64>;
    read(Read) -> ();
    infer(Infer) -> ();
    set_up_workload(SetUpWorkload) -> ();
    run_workload(RunWorkload) -> WorkloadRun;
    take_feeds(TakeFeeds) -> ();
    start_profile(StartProfile) -> ();
    end_profile(EndProfile) -> ();
    device_times(DeviceTimes) -> Lap;
    memory_usage(MemoryUsage) -> Memory;
    unload(Unload) -> ();
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub threads: usize,
    #[serde(default)]
    pub webgpu: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Started {
    /// By the worker's clock, which starts with it. The page may hear of it later.
    pub start_ms: f64,
    pub clock_step_ms: f64,
    pub relaxed_simd: bool,
}

/// \[the model, and its external data if it has any\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load(pub LoadOptions);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub slot: usize,
    pub load_ms: f64,
}

/// \[tensors\]. The other inputs keep their values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    pub slot: usize,
}

/// Replies with the samples, in milliseconds per inference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub slot: usize,
    pub samples: usize,
    pub runs_per_sample: usize,
    /// `None` for every output.
    pub fetches: Option<Vec<String>>,
    /// Before each inference, these outputs of the one before it become these inputs.
    pub carry: Vec<(String, String)>,
}

/// → \[outputs of the last run\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub slot: usize,
    /// `None` for all that were fetched.
    pub outputs: Option<Vec<String>>,
}

/// \[tensors\] → \[outputs\]. A feed, an untimed run and a read, with no other request between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Infer {
    pub slot: usize,
}

/// \[the tensors that the workload is given\]. It is known by the first of the `slots`, which hold its parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SetUpWorkload {
    pub slots: Vec<usize>,
    pub spec: WorkloadSpec,
}

/// Runs what was [`SetUpWorkload`]. → \[for a stream, each output over all the chunks\]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunWorkload {
    pub slot: usize,
    /// Of a generation: the tokens to feed in, in place of those that it chooses.
    pub forced: Option<Vec<i64>>,
    /// Of a generation: it stops once it has so many tokens, and the next such call goes on from there.
    pub pauses_at: Option<usize>,
    /// How many inferences of each kind have their inputs recorded, evenly spaced. The run's times are then void.
    pub records: usize,
}

/// → \[the inputs of the next inference that the last run recorded\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TakeFeeds {
    pub slot: usize,
}

/// \[the model's [steps](crate::profile::Step) as JSON\]. It was loaded for that, and has been fed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartProfile {
    pub slot: usize,
}

/// → \[the [kernels](crate::profile::Kernel) of the runs since the [`StartProfile`], as JSON\]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndProfile {
    pub slot: usize,
}

/// Asks where the time of the runs went, since it was last asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceTimes {
    pub slot: usize,
}

/// Asks how much memory the worker has taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryUsage;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unload {
    pub slot: usize,
}
