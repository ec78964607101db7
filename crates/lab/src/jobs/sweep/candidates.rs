//! What a search tries, and where.

use contract::settings::{Device, EngineKind, Job, Lowering, Modality, Runtime, SearchGoal, Setting};
use strum::VariantArray;

use super::cells::{CellsError, as_it_comes, combinations, setting};

/// What is known of the model and the machine before anything is built.
#[derive(Default)]
pub(super) struct Field {
    /// The other models of its drop.
    pub rivals: Vec<String>,
    /// The other precisions in its repo.
    pub siblings: Vec<String>,
    pub file_bytes: u64,
    pub modality: Modality,
    pub has_own_examples: bool,
    pub has_cache: bool,
    pub has_gpu: bool,
    pub has_shader_f16: bool,
}

fn is_build(name: &str) -> bool {
    ["optimize", "dtype", "keep", "keep-as"].contains(&name)
}

/// Whether the job leaves the builds to the search.
pub(super) fn are_usual(job: &Job) -> bool {
    !job.varied().any(|(name, _)| is_build(name))
}

/// Each runtime's cells are together, and the configured one's come first.
pub(super) fn settings(job: &Job, field: &Field) -> Result<Vec<Vec<Setting>>, CellsError> {
    let is_varied = |wanted: &str| job.varied().any(|(name, _)| name == wanted);
    let mut placed = job.clone();
    if !is_varied("runtime") {
        placed.vary.insert("runtime".into(), Runtime::VARIANTS.iter().map(Runtime::to_string).collect());
    }
    if !is_varied("device") && job.config.device == Device::Auto && field.has_gpu {
        placed.vary.insert("device".into(), [Device::Cpu, Device::Webgpu].map(|device| device.to_string()).into());
    }
    let others = match job.vary.get("file").filter(|_| is_varied("file")) {
        Some(ticked) => ticked.iter().filter(|file| !file.is_empty()).collect(),
        None => Vec::from_iter(field.rivals.iter().chain(field.siblings.iter().filter(|_| are_usual(job)))),
    };
    let mut cells = Vec::new();
    for place in combinations(&placed, |name| !is_build(name) && name != "file")? {
        let mut config = job.config.clone();
        place.iter().try_for_each(|(name, value)| config.set(name, value))?;
        let engine = EngineKind::of(config.runtime, config.device);
        let own = if are_usual(job) { usual(job, field, engine, config.device) } else { combinations(job, is_build)? };
        let builds = own.into_iter().chain(others.iter().map(|file| as_it_comes(file)));
        cells.extend(builds.map(|build| (config.runtime != job.config.runtime, [&place[..], &build].concat())));
    }
    cells.sort_by_key(|(is_other, _)| *is_other);
    Ok(cells.into_iter().map(|(_, settings)| settings).collect())
}

/// The most faithful first, since the earlier wins a tie. A build that can only be smaller waits until size counts.
fn usual(job: &Job, field: &Field, engine: EngineKind, device: Device) -> Vec<Vec<Setting>> {
    let size_counts = job.goal == SearchGoal::Size || job.max_mb.is_some();
    let in_fp16 = device.uses_gpu() && engine.row().keeps_fp16;
    let runs_fp16 = !in_fp16 || field.has_shader_f16;
    let on_codes = engine.row().lowering != Lowering::Gpu;
    // What cannot come near the budget is no miss worth weighing. The first build stays, to be measured against.
    let may_fit = |share: f64| job.max_mb.is_none_or(|most| field.file_bytes as f64 * share < most * 1.5e6);
    let builds = [
        ("O1", "source", true),
        ("O3", "source", may_fit(1.0)),
        ("O2", "fp16", runs_fp16 && (in_fp16 || size_counts) && may_fit(0.5)),
        ("O2", "int8-weights", true),
        ("O2", "int8", on_codes),
        // A text model's activations have outliers that no fixed range suits.
        ("O2", "int8-static", on_codes && field.has_own_examples && field.modality != Modality::Text),
        ("O2", "q4", on_codes && (size_counts || field.has_cache)),
        ("O2", "q4f16", in_fp16 && runs_fp16 && (size_counts || field.has_cache)),
    ];
    let tried = builds.into_iter().filter(|(.., is_tried)| *is_tried);
    tried.map(|(level, dtype, _)| vec![setting("optimize", level), setting("dtype", dtype)]).collect()
}
