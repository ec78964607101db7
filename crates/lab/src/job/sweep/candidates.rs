//! What a search tries, and where.

use contract::settings::{
    Config, Device, EngineKind, Job, Kernels, Lowering, Modality, OrtBuild, Precision, Runtime, Setting, Storage,
    names_layers,
};
use strum::VariantArray;

use super::cells::{CellsError, as_it_comes, combinations, setting};

/// What is known of the model and the machine before anything is built.
#[derive(Default)]
pub(super) struct SearchContext {
    /// The other models of its drop.
    pub rivals: Vec<String>,
    /// The other precisions in its repo.
    pub siblings: Vec<String>,
    pub file_bytes: u64,
    /// The kind of the model that gets the user's examples, if they brought any.
    pub examples: Option<Modality>,
    pub has_cache: bool,
    pub has_gpu: bool,
    pub has_shader_f16: bool,
    pub own_ort: Option<OrtBuild>,
}

impl SearchContext {
    fn ort_of(&self, config: &Config) -> Option<OrtBuild> {
        config.ort_in_use().served().or(self.own_ort.clone())
    }
}

fn is_build(name: &str) -> bool {
    ["optimize", "dtype", "keep-as", "rounding", "accuracy-level"].contains(&name) || names_layers(name)
}

/// Whether the job leaves the builds to the search.
pub(super) fn are_usual(job: &Job) -> bool {
    !job.varied().any(|(name, _)| is_build(name))
}

/// Each runtime's cells are together, and the configured one's come first.
pub(super) fn settings(job: &Job, context: &SearchContext) -> Result<Vec<Vec<Setting>>, CellsError> {
    let is_varied = |wanted: &str| job.varied().any(|(name, _)| name == wanted);
    let mut placed = job.clone();
    // The default runtime is no choice of the user's, so only then do both race.
    if !is_varied("runtime") && !is_varied("ort") && job.config.runtime == Runtime::default() {
        placed.vary.insert("runtime".into(), Runtime::VARIANTS.iter().map(Runtime::to_string).collect());
    }
    if !is_varied("device") && job.config.device == Device::Auto && context.has_gpu {
        placed.vary.insert("device".into(), [Device::Cpu, Device::Webgpu].map(|device| device.to_string()).into());
    }
    let others = match job.vary.get("file").filter(|_| is_varied("file")) {
        Some(ticked) => ticked.iter().filter(|file| !file.is_empty()).collect(),
        None => Vec::from_iter(context.rivals.iter().chain(context.siblings.iter().filter(|_| are_usual(job)))),
    };
    let mut cells = Vec::new();
    for place in combinations(&placed, |name| !is_build(name) && name != "file")? {
        let mut config = job.config.clone();
        place.iter().try_for_each(|(name, value)| config.set(name, value))?;
        let lacks_webgpu = context.ort_of(&config).is_some_and(|build| !build.has_webgpu());
        if lacks_webgpu && config.device.uses_gpu() && job.config.device == Device::Auto && !is_varied("device") {
            continue;
        }
        let own = if are_usual(job) { usual(job, context, &config) } else { combinations(job, is_build)? };
        let builds = own.into_iter().chain(others.iter().map(|file| as_it_comes(file)));
        cells.extend(builds.map(|build| (config.runtime != job.config.runtime, [&place[..], &build].concat())));
    }
    cells.sort_by_key(|(is_other, _)| *is_other);
    Ok(cells.into_iter().map(|(_, settings)| settings).collect())
}

/// The most faithful first, since the earlier wins a tie. A build that can only be smaller waits until size counts.
fn usual(job: &Job, context: &SearchContext, place: &Config) -> Vec<Vec<Setting>> {
    let device = place.device;
    let engine = EngineKind::of(place.runtime, device);
    let ort = context.ort_of(place);
    let size_counts = job.goal.favours_small_files() || job.max_mb.is_some();
    let has_our_fp16 = context.has_shader_f16 && place.kernels == Kernels::Tuned;
    let in_fp16 = device.uses_gpu() && (engine.row().keeps_fp16 || has_our_fp16);
    let runs_fp16 = !in_fp16 || context.has_shader_f16;
    let on_codes = engine.row().lowering != Lowering::Gpu;
    // What cannot come near the budget is no miss worth weighing. The first build stays, to be measured against.
    let may_fit = |share: f64| job.max_mb.is_none_or(|most| context.file_bytes as f64 * share < most * 1.5e6);
    let suits = |precision: &Precision| {
        let row = precision.row();
        let is_worth_it = match (row.storage, row.floats) {
            (Some(Storage::Int4), Storage::Fp16) => in_fp16 && runs_fp16 && (size_counts || context.has_cache),
            (Some(Storage::Int4), _) => size_counts || context.has_cache,
            (_, Storage::Fp16) => runs_fp16 && (in_fp16 || size_counts) && may_fit(0.5),
            _ => true,
        };
        // A text model's activations have outliers that no fixed range suits.
        let can_calibrate = context.examples.is_some_and(|modality| modality != Modality::Text);
        let loads = ort.as_ref().is_none_or(|build| build.takes(*precision)) && (on_codes || !row.computes_on_codes);
        row.is_searched && is_worth_it && loads && (can_calibrate || !row.needs_examples)
    };
    let exact = ["O1"].into_iter().chain(may_fit(1.0).then_some("O3")).map(|level| (level, Precision::Source));
    let builds = exact.chain(Precision::VARIANTS.iter().copied().filter(suits).map(|precision| ("O2", precision)));
    let with_variants = |(level, dtype): (&str, Precision)| {
        let plain = vec![setting("optimize", level), setting("dtype", &dtype.to_string())];
        // rten has no such kernel in wasm.
        let may_round = dtype.row().storage == Some(Storage::Int4) && engine.row().lowering == Lowering::None;
        let in_int8 = may_round.then(|| [&plain[..], &[setting("accuracy-level", "4")]].concat());
        [plain].into_iter().chain(in_int8)
    };
    builds.flat_map(with_variants).collect()
}
