//! From the files of a drop, a selection or a download to the workbench's model.

use std::rc::Rc;

use contract::files::{self, file_name};
use contract::protocol::{Failure, Opened};
use contract::report::{HubIdentity, Report};
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use web_sys::Blob;

use crate::pipeline::{Builder, timed};
use crate::workbench::{State, Tab, Workbench};
use crate::{benchmark, browser};

/// No report comes near this, and the page's own thread has to read it.
const REPORT_LIMIT_BYTES: f64 = 100e6;

#[derive(Clone)]
pub struct LocalFile {
    /// With the folders that it was dropped in.
    pub path: String,
    pub blob: Blob,
}

pub struct LoadedModel {
    pub name: String,
    pub file: Blob,
    /// Its external data, in the order that the builder asked for.
    pub data: Vec<Blob>,
    pub opened: Opened,
    pub read_ms: f64,
    pub download_ms: Option<f64>,
    pub hub: Option<HubIdentity>,
    /// What was dropped with it, other models perhaps among them.
    pub dropped: Vec<LocalFile>,
}

/// Loads whatever `files` turn out to be: a model, its data, inputs for it, or a saved report.
pub fn open_files(workbench: Workbench, files: impl Future<Output = Vec<LocalFile>> + 'static) {
    workbench.start(State::Loading, async move { sort_out(workbench, files.await).await });
}

/// Loads another model of the same drop.
pub fn open_one_of(workbench: Workbench, files: Vec<LocalFile>, model: usize) {
    workbench.start(State::Loading, open_model(workbench, files, model));
}

pub fn paths(files: &[LocalFile]) -> Vec<&str> {
    files.iter().map(|file| file.path.as_str()).collect()
}

async fn sort_out(workbench: Workbench, new: Vec<LocalFile>) -> Result<State, Failure> {
    let waiting = workbench.waiting.get_untracked();
    let selection = files::sort(&paths(&new), !waiting.is_empty());
    if let Some(&model) = selection.models.first() {
        return open_model(workbench, new, model).await;
    }
    if let Some(report) = selection.report {
        return open_report(workbench, &new[report]).await;
    }
    if !waiting.is_empty() {
        return open_model(workbench, [waiting, new].concat(), 0).await;
    }
    let inputs = selection.inputs.ok_or_else(|| {
        Failure::refused("There is no file in that. Drop an .onnx file, or the folder that holds one.")
    })?;
    workbench.npz.set(Some(new[inputs].clone()));
    if workbench.model.read_untracked().is_none() {
        return Err(Failure::refused(format!(
            "{} is kept as the inputs, but there is no model yet. Add the .onnx file.",
            new[inputs].path
        )));
    }
    run_if_asked(workbench).await
}

async fn open_report(workbench: Workbench, file: &LocalFile) -> Result<State, Failure> {
    let refuse = |reason: String| Failure::refused(format!("{}: {reason}", file.path));
    if file.blob.size() > REPORT_LIMIT_BYTES {
        return Err(refuse("This JSON is too large to be a report from this page. Choose an .onnx file.".into()));
    }
    let text = browser::blob_text(&file.blob).await.map_err(|error| refuse(port::describe(&error)))?;
    let report = Report::from_json(&text).map_err(refuse)?;
    workbench.finish(report, None);
    workbench.tab.set(Tab::Benchmark);
    Ok(State::Done)
}

async fn open_model(workbench: Workbench, mut dropped: Vec<LocalFile>, model: usize) -> Result<State, Failure> {
    let LocalFile { path, blob: file } = dropped[model].clone();
    let in_file = |failure: Failure| Failure { message: format!("{path}: {failure}"), ..failure };
    workbench.step(&format!("Reading {path}"));
    workbench.waiting.set(Vec::new());
    let builder = Builder::spawn()?;
    let (locations, parse_ms) = timed(builder.parse(&file)).await.map_err(in_file)?;

    let found: Vec<_> = locations.iter().map(|location| files::find_data(location, &path, &paths(&dropped))).collect();
    let data: Vec<Blob> = found.iter().flatten().map(|&at| dropped[at].blob.clone()).collect();
    let missing: Vec<&str> =
        locations.iter().zip(&found).filter(|(_, at)| at.is_none()).map(|(name, _)| name.as_str()).collect();
    let opening = match missing[..] {
        [] => timed(builder.open(&data)).await,
        _ => Err(Failure::refused(files::missing_data_message(&missing))),
    };
    let (opened, open_ms) = match opening {
        Ok(opened) => opened,
        Err(failure) => {
            if !locations.is_empty() {
                dropped.swap(0, model);
                workbench.waiting.set(dropped);
            }
            return Err(in_file(failure));
        }
    };
    let inputs = files::sort(&paths(&dropped), true).inputs.map(|at| dropped[at].clone());
    workbench.config.update(|config| (config.model, config.file, config.revision) = (None, None, None));
    let name = if file_name(&path).eq_ignore_ascii_case("model.onnx") { &path } else { file_name(&path) }.into();
    let model =
        LoadedModel { name, file, data, opened, read_ms: parse_ms + open_ms, download_ms: None, hub: None, dropped };
    adopt(workbench, builder, model, inputs).await
}

/// Makes `model`, which `builder` has open, the workbench's own. Until now, the last results have stayed in place.
pub async fn adopt(
    workbench: Workbench,
    builder: Builder,
    model: LoadedModel,
    inputs: Option<LocalFile>,
) -> Result<State, Failure> {
    // Decoding the model's summary and drawing the workspace each block the page, so each gets its own task.
    TimeoutFuture::new(0).await;
    let replaces_another = workbench.model.read_untracked().is_some();
    if replaces_another {
        workbench.config.update(|config| config.carry_over_to(&model.opened));
    }
    if replaces_another || inputs.is_some() {
        workbench.npz.set(inputs);
    }
    workbench.waiting.set(Vec::new());
    workbench.parked_builder.set_value(Some(builder));
    workbench.model.set(Some(Rc::new(model)));
    workbench.report.set(None);
    workbench.run_files.set(None);
    TimeoutFuture::new(0).await;
    run_if_asked(workbench).await
}

async fn run_if_asked(workbench: Workbench) -> Result<State, Failure> {
    if workbench.checked_config()?.run { benchmark::run(workbench).await } else { Ok(State::Ready) }
}
