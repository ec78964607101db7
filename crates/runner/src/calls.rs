//! What a runner is asked. Parts are noted in brackets, and tensors travel in `tensor::wire`'s form.

use serde::{Deserialize, Serialize};

use crate::chain::Lap;
use crate::workload::{WorkloadRun, WorkloadSpec};
use crate::{EngineError, LoadOptions, Memory};

call::calls! {
    enum RunnerRequest, trait RunnerCalls, error EngineError;

    #[derive(Default)]
    #[serde(default)]
    fn start(Start {
        threads: usize,
        webgpu: bool,
        /// In place of the engine's usual one.
        library: Option<Library>,
    }) -> Started;

    /// \[the model, and its external data if it has any\]
    fn load(Load(LoadOptions)) -> Loaded;

    /// \[tensors\]. The other inputs keep their values.
    fn feed(Feed { slot: usize }) -> ();

    /// Replies with the samples, in milliseconds per inference.
    #[derive(Default)]
    #[serde(default)]
    fn run(Run {
        slot: usize,
        samples: usize,
        runs_per_sample: usize,
        /// `None` for every output.
        fetches: Option<Vec<String>>,
        /// Before each inference, these outputs of the one before it become these inputs.
        carry: Vec<(String, String)>,
    }) -> Vec<f64>;

    /// → \[outputs of the last run\]
    fn read(Read {
        slot: usize,
        /// `None` for all that were fetched.
        outputs: Option<Vec<String>>,
    }) -> ();

    /// Replies with the sizes of those outputs of the last run, which stay where they are.
    fn shapes(Shapes { slot: usize, outputs: Vec<String> }) -> Vec<Vec<usize>>;

    /// \[tensors\] → \[outputs\]. A feed, an untimed run and a read, with no other request between them.
    fn infer(Infer { slot: usize }) -> ();

    /// \[the tensors that the workload is given\]. It is known by the first of the `slots`, which hold its parts.
    fn set_up_workload(SetUpWorkload { slots: Vec<usize>, spec: WorkloadSpec }) -> ();

    /// Runs what was [`SetUpWorkload`]. → \[for a stream, each output over all the chunks; for a generation, any logits\]
    #[derive(Default)]
    fn run_workload(RunWorkload {
        slot: usize,
        /// Of a generation: the tokens to feed in, in place of those that it chooses.
        forced: Option<Vec<i64>>,
        /// The same, for the language that it would detect.
        forced_language: Option<i64>,
        /// Of a generation: whether the logits of its first steps are returned.
        keeps_logits: bool,
        /// Of a generation: it stops once it has so many tokens, and the next such call goes on from there.
        pauses_at: Option<usize>,
        /// How many inferences of each kind have their inputs recorded, evenly spaced. The run's times are then void.
        records: usize,
    }) -> WorkloadRun;

    /// → \[the inputs of the next inference that the last run recorded\]
    fn take_feeds(TakeFeeds { slot: usize }) -> ();

    /// \[the model's [steps](crate::profile::Step) as JSON\]. It was loaded for that, and has been fed.
    fn start_profile(StartProfile { slot: usize }) -> ();

    /// → \[the [kernels](crate::profile::Kernel) of the runs since the [`StartProfile`], as JSON\]
    fn end_profile(EndProfile { slot: usize }) -> ();

    /// Asks where the time of the runs went, since it was last asked.
    fn device_times(DeviceTimes { slot: usize }) -> Lap;

    /// Asks how much memory the worker has taken.
    fn memory_usage(MemoryUsage) -> Memory;

    fn unload(Unload { slot: usize }) -> ();
}

/// Where an engine's library is, relative to the site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    /// It ends in a slash.
    pub folder: String,
    pub script: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Started {
    /// By the worker's clock, which starts with it. The page may hear of it later.
    pub start_ms: f64,
    pub clock_step_ms: f64,
    pub relaxed_simd: bool,
    /// The wasm file that its library fetched, if it has one of its own.
    pub library_file: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Loaded {
    pub slot: usize,
    pub load_ms: f64,
}
