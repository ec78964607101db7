use contract::reports::CheckStatus::{self, *};
use contract::reports::{Difference, Party};
use contract::settings::EngineKind::{self, *};
use tensor::{Tensor, Tensors};
use workbench_data::check::{OutputCheck, ReferenceRun, Spread};

fn outputs(value: f32) -> Tensors {
    Tensors::from([("y".into(), Tensor::f32s(&[1], vec![value]))])
}

/// `values` are from the timed engine, and from rten and ONNX Runtime as references.
fn judge(engine: EngineKind, values: (f32, Option<f32>, Option<f32>), is_narrow: bool) -> (CheckStatus, Option<Party>) {
    let reference_run = |value: f32| ReferenceRun { outputs: outputs(value), tolerance: 1e-3, build_error: None };
    let timed = outputs(values.0);
    let first = values.1.map(reference_run);
    let second = values.2.map(reference_run);
    let narrowing = is_narrow.then(|| "It is narrow".into());
    let rten = first.as_ref().ok_or("no trace");
    let mut output_check =
        OutputCheck { outputs: &timed, engine, is_plain: false, narrowing, rten, onnxruntime: None, spread: None };
    output_check.onnxruntime = output_check.needs_second_reference().then(|| second.as_ref().ok_or("it is absent"));
    let check = output_check.verdict().check;
    (check.status, check.odd_one_out)
}

#[test]
fn the_odd_one_of_three_is_named() {
    let cases = [
        (Wonnx, (2.0, Some(1.0), Some(1.0)), (Failed, Some(Party::Timed))),
        (Onnxruntime, (2.0, Some(1.0), Some(1.0)), (Failed, Some(Party::Timed))),
        (Onnxruntime, (1.0, Some(2.0), Some(1.0)), (Passed, Some(Party::Rten))),
        (Rten, (f32::NAN, Some(f32::NAN), Some(1.0)), (Failed, Some(Party::Rten))),
        (Wonnx, (1.0, Some(2.0), Some(3.0)), (Failed, None)),
    ];
    for (engine, values, expected) in cases {
        assert_eq!(judge(engine, values, false), expected, "{engine} {values:?}");
    }
}

#[test]
fn a_narrowed_type_passes_only_on_the_word_of_onnx_runtime() {
    for engine in [Rten, Wonnx] {
        assert_eq!(judge(engine, (1.0, Some(1.0), Some(1.0)), true), (Passed, None));
        assert_eq!(judge(engine, (2.0, Some(2.0), Some(1.0)), true), (Failed, Some(Party::Rten)));
        assert_eq!(judge(engine, (2.0, Some(2.0), None), true), (Unchecked, None));
    }
}

#[test]
fn one_reference_is_enough_and_none_is_not() {
    assert_eq!(judge(Onnxruntime, (1.0, None, Some(1.0)), false), (Passed, None));
    assert_eq!(judge(Onnxruntime, (1.0, None, None), false), (Unchecked, None));
    assert_eq!(judge(Rten, (1.0, Some(1.0), None), false), (Passed, None));
}

#[test]
fn no_engine_is_blamed_for_what_rounding_does_to_the_reference_itself() {
    let reference_run = |value: f32| ReferenceRun { outputs: outputs(value), tolerance: 1e-3, build_error: None };
    let first = reference_run(1.1);
    let second = reference_run(1.0);
    let judge = |engine, timed: f32, relative_error| {
        let spread = Some(Spread { moved: Difference { relative_error, ..Difference::default() }, sizes_vary: false });
        let outputs = &outputs(timed);
        let onnxruntime = Some(Ok(&second));
        let verdict =
            OutputCheck { outputs, engine, is_plain: false, narrowing: None, rten: Ok(&first), onnxruntime, spread }
                .verdict();
        (verdict.check.status, verdict.check.odd_one_out)
    };
    assert_eq!(judge(Onnxruntime, 1.0, 0.05), (Passed, None));
    assert_eq!(judge(Rten, 1.2, 0.05), (Unchecked, None));
    assert_eq!(judge(Onnxruntime, 1.0, 1e-6), (Passed, Some(Party::Rten)));
    assert_eq!(
        [(1.2, 1e-6), (9.0, 0.05), (f32::NAN, 0.05)].map(|(timed, moved)| judge(Rten, timed, moved).0),
        [Failed; 3]
    );
}
