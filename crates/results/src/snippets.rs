//! JavaScript that loads a build with the options that it was measured with.

mod generation;
mod stream;

use contract::reports::{Fill, PlannedInput, Report};
use contract::settings::{Device, EngineKind, Ort, Values};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use runner::Optimizer;
use runner::workload::WorkloadSpec;
use tensor::DType;

use crate::names::built_model;
use crate::shipping::{Layout, LayoutFile, ShippedPart, inputs_to_hand_out};
use crate::table::visible;

/// Past so many, as with a cache for each layer, the inputs would bury the options.
const MOST_INPUTS: usize = 8;
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A string literal.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The execution provider, and the level of the optimizer. `None` for a run on another engine.
fn options(report: &Report) -> Option<(&'static str, String)> {
    let level = match report.engine_optimize.filter(|_| report.engine == EngineKind::Onnxruntime)? {
        Optimizer::Off => "disabled".into(),
        level => level.to_string(),
    };
    Some((if report.device == Device::Webgpu { "webgpu" } else { "wasm" }, level))
}

fn threads(report: &Report, wasm: &str) -> String {
    let note = if report.threads > 1 { " // More than one needs a cross-origin isolated page." } else { "" };
    format!("{wasm}.numThreads = {};{note}", report.threads.max(1))
}

/// ONNX Runtime Web's name for it, and its array's.
fn js_type(dtype: DType) -> Option<(&'static str, &'static str)> {
    Some(match dtype {
        DType::F32 => ("float32", "Float32Array"),
        DType::F16 => ("float16", "Float16Array"),
        DType::F64 => ("float64", "Float64Array"),
        DType::I64 => ("int64", "BigInt64Array"),
        DType::I32 => ("int32", "Int32Array"),
        DType::I16 => ("int16", "Int16Array"),
        DType::I8 => ("int8", "Int8Array"),
        DType::U8 => ("uint8", "Uint8Array"),
        DType::Bool => ("bool", "Uint8Array"),
        _ => return None,
    })
}

/// Of zeros, or of the one value that `fill` has.
fn tensor(dtype: DType, shape: &[usize], fill: &Fill) -> Option<String> {
    let (name, array) = js_type(dtype)?;
    let fill = match fill {
        Fill::Values(Values::List(list)) if list.len() == 1 && list[0] != 0.0 => {
            format!(".fill({}{})", list[0], if dtype == DType::I64 { "n" } else { "" })
        }
        _ => String::new(),
    };
    Some(format!("new ort.Tensor(\"{name}\", new {array}({}){fill}, {shape:?})", shape.iter().product::<usize>()))
}

fn feed(input: &PlannedInput) -> Option<String> {
    Some(format!("  {}: {},\n", quoted(&input.name), tensor(input.dtype, &input.shape, &input.fill)?))
}

fn one_run(session: &str, outputs: &str, report: &Report) -> String {
    let inputs = inputs_to_hand_out(report);
    match inputs.iter().map(feed).collect::<Option<String>>().filter(|_| inputs.len() <= MOST_INPUTS) {
        Some(feeds) => format!(
            "// The sizes that were timed. Put your data in the arrays.\nconst {outputs} = await {session}.run({{\n{feeds}}});\n"
        ),
        None => format!("// Give {session}.run a tensor for each of {session}.inputNames.\n"),
    }
}

/// For the build as it is downloaded, and unzipped if it has several `parts`. `spec` is the loop that it ran in.
pub fn onnxruntime(report: &Report, parts: &[ShippedPart], spec: Option<&WorkloadSpec>) -> Option<String> {
    let (provider, level) = options(report)?;
    let create = |session: &str, file: &str| {
        let file = quoted(&format!("./{}", utf8_percent_encode(file, IN_A_PATH)));
        format!(
            "const {session} = await ort.InferenceSession.create({file}, {{
  executionProviders: [\"{provider}\"],
  graphOptimizationLevel: \"{level}\",
}});
"
        )
    };
    let file = |part: usize| if parts.len() > 1 { parts[part].file_name.clone() } else { built_model(report) };
    let body = match spec {
        Some(WorkloadSpec::Generation(spec)) => {
            let sessions = generation::stages(spec).map(|(session, stage)| create(session, &file(stage.part)));
            sessions.collect::<String>() + &generation::code(spec, report.device)?
        }
        Some(WorkloadSpec::Stream(spec)) => {
            create("session", &file(0)) + &stream::code(spec, &inputs_to_hand_out(report))?
        }
        _ if parts.len() > 1 => {
            let of_part = |(at, part): (usize, &ShippedPart)| {
                let session = format!("part{}", at + 1);
                let run = one_run(&session, &format!("outputs{}", at + 1), &part.report);
                format!("\n// Runs for each item: {}.\n{}{run}", part.calls, create(&session, &file(at)))
            };
            parts.iter().enumerate().map(of_part).collect()
        }
        _ => create("session", &file(0)) + &one_run("session", "outputs", report),
    };
    let entry = match report.ort() {
        Ort::Auto => format!("/{provider}"),
        Ort::Transformers4 => "/webgpu".into(),
        Ort::Default | Ort::Transformers3 | Ort::Transformers2 | Ort::Own => String::new(),
    };
    let version = report.environment.ort.as_ref().map(|ort| format!(" // Version {}", visible(&ort.version)));
    let import = format!("import * as ort from \"onnxruntime-web{entry}\";{}", version.unwrap_or_default());
    Some(format!("{import}\n\n{}\n{body}", threads(report, "ort.env.wasm")))
}

/// For a whole model, unpacked into the site's `models` folder.
pub fn transformers_js(report: &Report, Layout { folder, files, class }: &Layout) -> Option<String> {
    let (device, level) = options(report)?;
    let class = (*class)?;
    let threads = threads(report, "env.backends.onnx.wasm");
    let dtype = match &files[..] {
        [whole] => quoted(whole.dtype),
        parts => format!(
            "{{ {} }}",
            Vec::from_iter(parts.iter().map(|part| format!("{}: \"{}\"", part.name, part.dtype))).join(", ")
        ),
    };
    let session = format!("  device: \"{device}\",\n  session_options: {{ graphOptimizationLevel: \"{level}\" }},");
    let (package, options) = match report.ort() {
        Ort::Transformers2 => {
            ("@xenova/transformers", format!("  quantized: {},", files.iter().any(LayoutFile::is_int8)))
        }
        _ => ("@huggingface/transformers", format!("  dtype: {dtype},\n{session}")),
    };
    let library = report.ort().for_transformers().title();
    Some(format!(
        "import {{ {class}, env }} from \"{package}\"; // {library}

// The download is unpacked into /models/. A pipeline takes the same options.
env.allowLocalModels = true;
env.allowRemoteModels = false;
{threads}
const model = await {class}.from_pretrained(\"{folder}\", {{
{options}
}});
"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_measured_options_and_names_stay_text() {
        let mut report = Report {
            engine: EngineKind::Onnxruntime,
            engine_optimize: Some(Optimizer::Off),
            threads: 1,
            ..Report::default()
        };
        report.model.name = "a #1\".onnx".into();
        let fill = Fill::Values(Values::List(vec![16000.0]));
        report.inputs.inputs = vec![PlannedInput { name: "s\"r\n".into(), dtype: DType::I64, shape: vec![], fill }];
        let snippet = onnxruntime(&report, &[], None).unwrap();
        let wanted = [
            "numThreads = 1;\n",
            "\"./a%20%231_.O1-fp32.onnx\"",
            "\"disabled\"",
            r#""s\"r\n": new ort.Tensor("int64", new BigInt64Array(1).fill(16000n), []),"#,
        ];
        assert!(wanted.iter().all(|part| snippet.contains(part)), "{snippet}");
        assert_eq!(onnxruntime(&Report { engine: EngineKind::Rten, ..report }, &[], None), None);
    }
}
