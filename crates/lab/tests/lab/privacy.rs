//! An outcome is passed around, so nothing of the user's examples is in it.

use bytes::Bytes;
use contract::reports::Outcome;
use tensor::{Tensor, Tensors};

use crate::fixtures::*;

#[test]
fn what_is_generated_from_examples_is_shown_and_stored_only_when_asked() {
    let of_text = dropped(&["workloads/chat"]).with([file("mine.txt", "the night train")]);
    let of_sound = dropped(&["workloads/whisper", SOUND]);
    let stored = |drop: &Dropped, query: &str| {
        let finished = drop.run(&format!("job=generate&max-new-tokens=3&{query}"));
        assert_eq!(report_of(&finished).generation.as_ref().unwrap().shown_reply().token_ids.len(), 3);
        let report = Outcome::from_json(&finished.outcome.to_json()).unwrap().report().unwrap().clone();
        assert!(report.shapes().starts_with("3 tokens"));
        report.generation.unwrap().shown_reply().clone()
    };
    for drop in [&of_text, &of_sound] {
        assert_eq!(stored(drop, "dtype=int8-weights"), Default::default());
        assert_eq!(stored(drop, "report-text=1").token_ids.len(), 3);
    }
    assert_eq!(stored(&of_text, "prompt=the+sky").token_ids.len(), 3);
    let compared = of_text.run("job=compare&workload=generate&max-new-tokens=3&against=dtype%3Dint8-weights");
    assert_eq!(compared.outcome.to_compact_json().matches("\"token_ids\":[]").count(), 2);
}

#[test]
fn no_name_of_an_array_or_of_an_examples_file_is_in_an_outcome() {
    let ids = Tensor::i64s(&[1, 3], vec![7; 3]);
    let arrays = Tensors::from([("input_ids".into(), ids.clone()), ("patient_ages".into(), ids)]);
    let json = dropped(&[BERT]).with([npz("a.npz", &arrays)]).run("").outcome.to_json();
    assert!(json.contains("unused-arrays") && !json.contains("patient"));
    let pictures = [file("patient-1.png", read("examples/colours/red/red-1.png")), file("patient-2.png", "broken")];
    let classifier = Dropped::briefly(files(&["examples/classifier/model.onnx"])).with(pictures);
    let json = classifier.run("job=sweep&vary.dtype=source,int8-static").outcome.to_json();
    assert!(json.contains("It is no PNG") && !json.contains("patient"));
    classifier.assert_refuses("dtype=int8-static", "patient-2.png: It is no PNG");
}

#[test]
fn an_archives_entries_stay_inside_it_and_are_read_back() {
    let names = ["../../in", "/abs", "C:\\x", "head/out:0"];
    let arrays = Tensors::from(names.map(|name| (name.into(), Tensor::f32s(&[1], vec![1.0]))));
    let archive = Bytes::from(model::npz::write(&arrays).unwrap());
    let mut entries = Vec::from_iter(unzip(&archive).into_iter().map(|(name, _)| name));
    entries.sort();
    assert_eq!(entries, ["%2Fabs.npy", "..%2F..%2Fin.npy", "C:%5Cx.npy", "head/out:0.npy"]);
    assert_eq!(model::npz::read(&archive).unwrap(), arrays);
}
