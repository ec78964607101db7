//! Builds models as the workbench does and runs them on rten, for the checks in `tests/onnx`.
//!
//! Reads one [`Job`] a line as JSON, and answers each with a line of `{"passes": […]}` or `{"error": "…"}`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use contract::settings::{BuildOptions, Optimize};
use serde_json::json;
use workbench_model::calibration::{Layerwise, Tuning};
use workbench_model::export::{Evaluation, Guidance};
use workbench_model::file::{self, Parsed};
use workbench_model::graph::Model;
use workbench_model::rewrite::PassLog;
use workbench_model::trace::{TraceOptions, trace};
use workbench_model::{export, lower, npz, repair};

#[derive(serde::Deserialize)]
struct Job {
    model: PathBuf,
    export: BuildOptions,
    /// `.npz` files. The first gives the sizes when the axes are fixed, and all of them calibrate.
    inputs: Vec<PathBuf>,
    /// The folder for `model.onnx`, and for `outputs-N.npz` from each of the inputs.
    into: PathBuf,
}

fn read(path: &Path) -> Result<Model, Box<dyn Error>> {
    let parsed = Parsed::new(fs::read(path)?.into())?;
    let data_file = |name: String| fs::read(path.with_file_name(&name)).map(|bytes| (name, bytes.into()));
    let data = parsed.data_locations()?.into_iter().map(data_file).collect::<Result<_, _>>()?;
    let mut model = parsed.into_model(&data)?;
    repair::fill_default_attributes(&mut model);
    Ok(model)
}

fn build(job: &Job) -> Result<PassLog, Box<dyn Error>> {
    let mut model = read(&job.model)?;
    let mut log = PassLog::default();
    let options = TraceOptions::default();
    let feeds = job.inputs.iter().map(|path| Ok(npz::read(&fs::read(path)?)?));
    let feeds = feeds.collect::<Result<Vec<_>, Box<dyn Error>>>()?;
    let traced =
        feeds.first().filter(|_| job.export.fix_axes).map(|feeds| trace(&model, feeds, &options)).transpose()?;
    let evaluation = traced.as_ref().map_or(Evaluation::Constants, Evaluation::AtShapes);
    let named = Guidance::of(&model, &job.export)?;
    let prepared = export::prepare(&mut model, &job.export, evaluation, &mut log)?;
    let tune = || pollster::block_on(Tuning::find(&model, &prepared, &feeds, options));
    let Tuning { smoothing, ranges, .. } = job.export.is_calibrated().then(tune).transpose()?.unwrap_or_default();
    let round = || {
        let layerwise = Layerwise::new(model.clone(), &prepared, &smoothing, job.export.mixes_storage());
        pollster::block_on(layerwise.round(&feeds, options, async |_| {}))
    };
    let codebook = job.export.has_calibrated_rounding().then(round).transpose()?;
    let guidance =
        Guidance { smoothing: Some(&smoothing), ranges: ranges.as_ref(), codebook: codebook.as_ref(), ..named };
    prepared.narrow(&mut model, &guidance, &mut log)?;
    fs::write(job.into.join("model.onnx"), file::encode(&model))?;
    for (index, feeds) in feeds.iter().enumerate() {
        let traced = lower::cpu::needs_shapes(&model).then(|| trace(&model, feeds, &options)).transpose()?;
        let lowered = lower::cpu::lower(&model, traced.as_ref(), &mut PassLog::default())?;
        let outputs = cpu::run_once(file::encode(&lowered), feeds, job.export.optimize != Optimize::None)?;
        fs::write(job.into.join(format!("outputs-{index}.npz")), npz::write(&outputs)?)?;
    }
    Ok(log)
}

fn main() -> Result<(), Box<dyn Error>> {
    for line in std::io::stdin().lines() {
        match build(&serde_json::from_str(&line?)?) {
            Ok(log) => println!("{}", json!({ "passes": log.0 })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
    Ok(())
}
