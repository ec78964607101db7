//! Several models as one run.

use contract::reports::CheckStatus;

use crate::fake::kinds;
use crate::fixtures::*;

pub fn detector_and_recogniser() -> Dropped {
    Dropped::new(vec![file("det.onnx", read("zoo/resnet/model.onnx")), file("ocr_rec.onnx", read(BERT))])
}

#[test]
fn each_part_has_its_own_calls_sizes_and_precision_and_the_parts_make_the_whole() {
    let own = "part.ocr_rec.calls=12&part.ocr_rec.shape.input_ids=1x7&part.ocr_rec.dtype=int8";
    let report = detector_and_recogniser().report(&format!("workload=pipeline&{own}"));
    let [det, rec] = &report.parts[..] else { panic!("{:?}", report.parts) };
    assert_eq!((det.calls, rec.calls, &rec.inputs["attention_mask"][..]), (1, 12, &[1, 7][..]));
    assert!(det.arithmetic == "fp32" && rec.arithmetic.contains("int8"));
    assert!((det.share + rec.share - 1.0).abs() < 1e-9 && det.ms + rec.ms == report.latency_ms.mean);
    assert_eq!((report.check.status, report.quality.unwrap().is_source), (CheckStatus::Passed, false));
    assert!(!kinds(&report.warnings).contains(&"idle-work"));
}
