//! How long each job may spend on measuring. The [`Host`](super::Host) chooses.

/// Times are in milliseconds. A smaller budget gives fewer samples and wider intervals, and skips no check.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budgets {
    /// The longest that a warm-up waits for runs to stop getting faster.
    pub warm_up_ms: f64,
    /// Whether a warm-up also waits for the browser to compile an engine. The report warns if it was timed too soon.
    pub waits_for_engine: bool,
    /// For one engine's idle threads to stop spinning, before another is timed. ONNX Runtime's take 10 to 30 ms.
    pub spin_ms: f64,
    /// For timing a whole workload, unless `iterations` is set.
    pub workload_ms: f64,
    pub comparison_ms: f64,
    /// For each cell of a sweep.
    pub cell_ms: f64,
    /// A search aims to end within this many inferences of its first build, builds and loads included, beside its judging.
    pub search_inferences: f64,
    /// For a model so small that starting an engine outlasts its inferences.
    pub shortest_search_ms: f64,
    /// No round of a simulation starts that would end later than this after the job began.
    pub simulation_ms: f64,
    pub simulation_warm_up_ms: f64,
    /// Between these two, timing the operators takes half as long again as the samples of the benchmark did.
    pub shortest_profile_ms: f64,
    pub longest_profile_ms: f64,
    /// Long enough for the browser to compile two kernels, and to find a quiet moment.
    pub peaks_ms: f64,
    /// For timing a build on each `ort`, once it is warm.
    pub works_on_ms: f64,
    /// Whether the first answer is timed unasked, which takes one more load.
    pub times_first_answer: bool,
    /// The most that a checkpoint may take once it is converted.
    pub converted_bytes: u64,
}

impl Budgets {
    /// What users get.
    pub const USUAL: Self = Self {
        warm_up_ms: 3000.0,
        waits_for_engine: true,
        spin_ms: 100.0,
        workload_ms: 10_000.0,
        comparison_ms: 30_000.0,
        cell_ms: 8000.0,
        search_inferences: 600.0,
        shortest_search_ms: 20_000.0,
        simulation_ms: 3500.0,
        simulation_warm_up_ms: 700.0,
        shortest_profile_ms: 800.0,
        longest_profile_ms: 3000.0,
        peaks_ms: 600.0,
        works_on_ms: 1500.0,
        times_first_answer: true,
        converted_bytes: contract::LARGEST_MODEL_BYTES,
    };

    /// Each job takes only its fewest samples. This is for tests that read no time.
    pub const MINIMAL: Self = Self {
        warm_up_ms: 0.0,
        waits_for_engine: false,
        spin_ms: 0.0,
        workload_ms: 0.0,
        comparison_ms: 0.0,
        cell_ms: 0.0,
        search_inferences: 0.0,
        shortest_search_ms: 0.0,
        simulation_ms: 0.0,
        simulation_warm_up_ms: 0.0,
        shortest_profile_ms: 0.0,
        longest_profile_ms: 0.0,
        peaks_ms: 0.0,
        works_on_ms: 0.0,
        times_first_answer: false,
        ..Self::USUAL
    };
}
