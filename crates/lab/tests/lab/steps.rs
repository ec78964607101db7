//! The operators and modules of a generation, a stream and a pipeline.

use contract::reports::{CheckStatus, Report};

use crate::fake::kinds;
use crate::fixtures::*;
use crate::generation::{GENERATE, PROMPT};
use crate::pipelines::detector_and_recogniser;

fn calls(report: &Report) -> Vec<(&str, usize)> {
    report.steps.iter().map(|step| (step.name.as_str(), step.calls)).collect()
}

fn shape<'a>(report: &'a Report, input: &str) -> &'a [usize] {
    &report.inputs.inputs.iter().find(|own| own.name == input).unwrap().shape
}

fn flops(report: &Report) -> u64 {
    report.operators.iter().filter_map(|row| row.flops).sum()
}

#[test]
fn a_generation_has_its_prefill_and_its_middle_decode_step_apart() {
    let chat = Dropped::briefly(files(&["workloads/chat"]));
    let plain = chat.report(&format!("{GENERATE}&{PROMPT}"));
    let report = chat.report(&format!("{GENERATE}&{PROMPT}&operators=1&module=*"));
    assert_eq!(calls(&report), [("prefill", 1), ("decode", 11)], "{:?}", report.warnings);
    assert_eq!((&report.samples_ms, &report.generation), (&plain.samples_ms, &plain.generation));
    let [prefill, decode] = [0, 1].map(|at| report.of_step(&report.steps[at]));
    let prompt = plain.generation.unwrap().prompt_tokens;
    assert_eq!([shape(&prefill, "input_ids"), shape(&decode, "input_ids")], [[1, prompt], [1, 1]]);
    assert_eq!([&prefill, &decode].map(|step| shape(step, "past_key_values.0.key")[2]), [0, prompt + 5]);
    assert!(flops(&prefill) > 5 * flops(&decode) && flops(&decode) > 0);
    for step in [&prefill, &decode] {
        assert_eq!(step.check.status, CheckStatus::Passed);
        assert!(step.operator_profile.is_some() && step.modules.iter().any(|module| module.latency_ms.p50.is_some()));
    }
    assert_eq!(prefill.operators.len() + decode.operators.len(), report.operators.len());
}

#[test]
fn each_file_of_a_generation_is_profiled_in_the_step_that_runs_it() {
    let cases: [(&[&str], &str, [&str; 3]); 2] = [
        (&["workloads/t5"], PROMPT, ["encoder_model.onnx", "decoder_model.onnx", "decoder_with_past_model.onnx"]),
        (
            &["workloads/whisper", SOUND],
            "",
            ["encoder_model.onnx", "decoder_model_merged.onnx", "decoder_model_merged.onnx"],
        ),
    ];
    for (paths, prompt, parts) in cases {
        let report = Dropped::briefly(files(paths)).report(&format!("{GENERATE}&{prompt}&operators=1&module=*"));
        assert_eq!(calls(&report), [("encoder", 1), ("prefill", 1), ("decode", 11)], "{:?}", report.warnings);
        let steps = Vec::from_iter(report.steps.iter().map(|step| report.of_step(step)));
        assert_eq!(Vec::from_iter(steps.iter().map(|step| step.model.name.as_str())), parts);
        assert!(steps.iter().all(|step| flops(step) > 0 && !step.modules.is_empty()));
        // Only the prefill projects the encoder's states.
        assert!(flops(&steps[1]) > flops(&steps[2]));
        assert!(!kinds(&report.warnings).contains(&"modules-failed"), "{:?}", report.warnings);
    }
}

#[test]
fn a_stream_is_profiled_on_one_chunk_and_a_pipeline_on_each_part() {
    let stream = Dropped::briefly(files(&["workloads/detector", SOUND])).report("job=stream&operators=1&module=**");
    assert_eq!(calls(&stream), [("chunk", stream.stream.as_ref().unwrap().chunks)], "{:?}", stream.warnings);
    assert!(flops(&stream) > 0 && !stream.modules.is_empty());

    let query = "part.ocr_rec.calls=3&part.ocr_rec.shape.input_ids=1x7&dim.height=32&dim.width=32&operators=1";
    let pipeline = detector_and_recogniser().report(&format!("{query}&module=encoder.layer.0"));
    assert_eq!(calls(&pipeline), [("det", 1), ("ocr_rec", 3)]);
    let [det, rec] = [0, 1].map(|at| pipeline.of_step(&pipeline.steps[at]));
    assert!(det.operators.iter().any(|row| row.kind().contains("Conv")) && det.modules.is_empty());
    assert_eq!((shape(&rec, "input_ids"), rec.modules.len()), (&[1, 7][..], 1));
}

#[test]
fn a_workload_honours_counts_that_were_once_the_defaults() {
    let chat = Dropped::briefly(files(&["workloads/chat"]));
    let counts = |query: &str| {
        let report = chat.report(&format!("job=generate&max-new-tokens=2&{query}"));
        (report.warmups.unwrap(), report.samples_ms.len())
    };
    assert_eq!(counts("warmup=3&iterations=20"), (3, 20));
    assert_eq!(counts("warmup=3&iterations=auto"), (3, 3));
}
