//! From a job to the cells of its sweep.

use contract::protocol::UserError;
use contract::reports::{Cell, MOST_CELLS, Purpose};
use contract::settings::{Config, ConfigError, Job, JobKind, Ort, Runtime, Scope, Setting, has_scope};
use indexmap::IndexSet;

use super::admission::Limits;
use super::candidates::{self, SearchContext};

#[derive(Debug, thiserror::Error)]
pub(super) enum CellsError {
    #[error(
        "A sweep needs more than one cell. Give at least two values of a setting, such as source,int8 for vary.dtype."
    )]
    TooFew,
    #[error("That makes more than {MOST_CELLS} cells. Vary fewer values.")]
    TooMany,
    #[error(transparent)]
    Setting(#[from] ConfigError),
}

impl UserError for CellsError {}

/// The other models of a drop join as they come, unless the job chooses among the files itself.
fn joining<'a>(job: &Job, rivals: &'a [String]) -> &'a [String] {
    if job.varied().any(|(name, _)| name == "file") { &[] } else { rivals }
}

/// Of a sweep: the combinations of its varied values, and the `rivals` that join them.
pub fn cell_count(job: &Job, rivals: &[String]) -> usize {
    let combinations =
        job.varied().fold(1, |count: usize, (_, values)| count.saturating_mul(IndexSet::<_>::from_iter(values).len()));
    combinations.saturating_add(joining(job, rivals).len())
}

/// `own_file` is what the cells are built from, unless they name another.
pub(super) fn plan(job: &Job, own_file: &str, context: &SearchContext) -> Result<(Purpose, Vec<Cell>), CellsError> {
    let rivals = joining(job, &context.rivals);
    let (purpose, cells) = match (Limits::of(job), job.kind) {
        (Some(limits), _) => (limits.purpose(), candidates::settings(job, context)?),
        (_, JobKind::Compare) => (Purpose::Compare, comparison(job)),
        _ if cell_count(job, rivals) < 2 => return Err(CellsError::TooFew),
        _ => (
            Purpose::Sweep,
            [combinations(job, |_| true)?, rivals.iter().map(|file| as_it_comes(file)).collect()].concat(),
        ),
    };
    check_count(cells.len())?;
    let cell = |settings: Vec<Setting>| {
        let config = Config { run: false, ..job.config.without(|name| has_scope(name, Scope::BenchmarkOnly)) };
        let mut cell = Cell { config, settings, ..Cell::default() };
        // An empty file is the loaded one, which the config names already.
        for (name, value) in cell.settings.iter().filter(|(name, value)| name != "file" || !value.is_empty()) {
            cell.config.set(name, value)?;
        }
        cell.file = cell.variant().unwrap_or(own_file).into();
        Ok(cell)
    };
    Ok((purpose, cells.into_iter().map(cell).collect::<Result<_, CellsError>>()?))
}

pub(super) fn setting(name: &str, value: &str) -> Setting {
    (name.into(), value.into())
}

/// A is labelled with its own values of what B changes.
fn comparison(job: &Job) -> Vec<Vec<Setting>> {
    let own = |(name, _): &Setting| match name.as_str() {
        "file" => setting(name, ""),
        "ort" if job.config.runtime != Runtime::Onnxruntime => setting("runtime", &job.config.get("runtime")),
        _ => setting(name, &job.config.get(name)),
    };
    vec![job.changes().iter().map(own).collect(), job.changes()]
}

/// Another file is not built further.
pub(super) fn as_it_comes(file: &str) -> Vec<Setting> {
    vec![setting("file", file), setting("optimize", "O1"), setting("dtype", "source")]
}

pub(super) fn combinations(job: &Job, include: impl Fn(&str) -> bool) -> Result<Vec<Vec<Setting>>, CellsError> {
    let mut cells = vec![Vec::new()];
    for (name, values) in job.varied().filter(|(name, _)| include(name)) {
        let values: IndexSet<&String> = values.iter().collect();
        check_count(cells.len() * values.len())?;
        let with = |cell: &Vec<Setting>, value: &str| [&cell[..], &[setting(name, value)]].concat();
        cells = cells.iter().flat_map(|cell| values.iter().map(move |value| with(cell, value))).collect();
    }
    Ok(IndexSet::<_>::from_iter(cells.into_iter().map(|cell| with_its_runtime(cell, job))).into_iter().collect())
}

/// An `ort` means nothing on another runtime. Where none is named beside it, even `auto` is meant for ONNX Runtime.
fn with_its_runtime(mut cell: Vec<Setting>, job: &Job) -> Vec<Setting> {
    let value = |wanted: &str| cell.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str());
    let runtime = value("runtime").and_then(|runtime| runtime.parse().ok());
    let is_auto = value("ort").is_some_and(|ort| ort.parse() == Ok(Ort::Auto));
    match runtime {
        Some(Runtime::Rust) => cell.retain(|(name, _)| name != "ort"),
        None if is_auto && job.config.runtime == Runtime::Rust => {
            cell.insert(0, setting("runtime", &Runtime::Onnxruntime.to_string()));
        }
        _ => {}
    }
    cell
}

fn check_count(cells: usize) -> Result<(), CellsError> {
    (cells <= MOST_CELLS).then_some(()).ok_or(CellsError::TooMany)
}
