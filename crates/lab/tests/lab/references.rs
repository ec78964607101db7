//! rten's results are held to ONNX Runtime's, after the timing.

use contract::reports::{CheckStatus, Report};
use contract::settings::EngineKind;
use workbench_lab::Event;

use crate::fixtures::*;

fn verdict(report: &Report) -> (CheckStatus, Option<EngineKind>) {
    (report.check.status, report.check.reference)
}

const BY_ONNXRUNTIME: (CheckStatus, Option<EngineKind>) = (CheckStatus::Passed, Some(EngineKind::Onnxruntime));

#[test]
fn the_time_is_shown_first_and_the_verdict_is_kept_with_the_build() {
    let bert = dropped(&[BERT]);
    let shown = |query: &str| {
        assert_eq!(verdict(&bert.report(query)), BY_ONNXRUNTIME);
        let mut so_far = bert
            .fake
            .events
            .take()
            .into_iter()
            .filter_map(|event| if let Event::Samples(report) = event { Some(report) } else { None });
        so_far.next_back().map(|report| (report.samples_ms.len(), report.check.status)).unwrap()
    };
    let stored = || Vec::from_iter(bert.fake.stored.borrow().values().map(|file| file.content::<bytes::Bytes>().len()));
    assert_eq!(shown("dim.sequence_length=8"), (2, CheckStatus::Unchecked));
    let [first] = stored()[..] else { panic!("one build has one entry") };
    assert_eq!(shown("dim.sequence_length=8"), (2, CheckStatus::Passed));
    assert_eq!(shown("dim.sequence_length=9"), (2, CheckStatus::Unchecked));
    assert!((first..first + 2000).contains(&stored()[0]));
}

#[test]
fn every_job_and_module_is_checked_so_unless_rten_alone_is_asked_for() {
    let bert = Dropped::briefly(files(&[BERT]));
    let report = bert.report("optimize=none&module=embeddings&dim.sequence_length=8");
    assert_eq!((verdict(&report), report.modules[0].check.reference), (BY_ONNXRUNTIME, BY_ONNXRUNTIME.1));
    let sweep = bert.sweep("job=compare&against=dtype%3Dint8&dim.sequence_length=8");
    assert!(sweep.cells.iter().all(|cell| verdict(cell.report.as_ref().unwrap()) == BY_ONNXRUNTIME));
    assert_eq!(verdict(&dropped(&["workloads/chat"]).report("job=generate&max-new-tokens=2")), BY_ONNXRUNTIME);
    assert_eq!(verdict(&bert.report("reference=rten&ignore-cache=1")), (CheckStatus::Passed, Some(EngineKind::Rten)));
}
