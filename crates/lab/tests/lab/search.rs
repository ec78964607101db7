//! The search for the best build, on real models.

use contract::reports::State;
use contract::settings::Runtime;
use results::decision::decisions;
use serde_json::{Value, json};

use crate::fixtures::*;

#[test]
fn a_build_that_misses_the_agreement_gets_its_layers_ranked_and_the_fewest_kept() {
    let bert = Dropped::briefly(files(&[BERT, TOKENIZER]));
    let least = 1.0 - (1.0 - bert.quality("dtype=q4&dim.sequence_length=16").agreement.unwrap()) / 2.0;
    let builds = "vary.dtype=q4&vary.rounding=nearest&vary.runtime=rust";
    let sweep = bert.sweep(&format!("job=best&{builds}&dim.sequence_length=16&min-agreement={least}"));
    let (_, winner) = sweep.winner().unwrap();
    let quality = winner.quality().unwrap();
    assert!(matches!(sweep.cells[0].state, State::Dropped(_)));
    assert_eq!((winner.mixed_from, quality.examples, quality.set_aside), (Some(0), 20, 20));
    let kept = Vec::from_iter(winner.config.export.keep.as_ref().unwrap().split(','));
    let layers = &sweep.rankings[0].layers;
    assert_eq!(kept, Vec::from_iter(layers[..kept.len()].iter().map(|layer| &layer.name)));
    assert!(quality.agreement.unwrap() >= least && kept.len() < layers.len());
    assert!(layers[0].error > layers.last().unwrap().error);
}

#[test]
fn where_nothing_meets_the_limits_the_nearest_misses_are_shown() {
    let outcome = Dropped::briefly(files(&[BERT]))
        .run("job=best&vary.dtype=source,int8&max-mb=0.01&dim.sequence_length=8")
        .outcome;
    let saved: Value = serde_json::from_str(&outcome.to_json()).unwrap();
    assert_eq!(saved["winners"], json!({ "onnxruntime": null, "rust": null }));
    let card = decisions(outcome.sweep().unwrap()).remove(0).card;
    assert_eq!(card.title, "No build can be recommended on the Rust engines");
    assert!(card.lines[0].ends_with("nearest misses:"), "{card:?}");
    assert!(card.lines[1].starts_with("#2 (int8)") && card.lines[1].contains("over the budget of 0.01 MB"), "{card:?}");
}

#[test]
fn a_search_for_size_gives_each_runtime_its_smallest_eligible_build() {
    let sweep = Dropped::briefly(files(&[BERT])).sweep("job=best&goal=size&dim.sequence_length=8");
    for runtime in [Runtime::Rust, Runtime::Onnxruntime] {
        let eligible =
            sweep.cells.iter().filter(|cell| cell.state == State::Measured && cell.config.runtime == runtime);
        let sizes = Vec::from_iter(eligible.map(|cell| cell.report.as_ref().unwrap().build.file_bytes));
        let winner = &sweep.cells[sweep.recommendation_for(runtime).unwrap().cell];
        let least = *sizes.iter().min().unwrap() as f64;
        assert!(sizes.len() > 2 && winner.report.as_ref().unwrap().build.file_bytes as f64 <= 1.01 * least);
    }
}

#[test]
fn a_search_over_a_generation_gives_all_its_parts() {
    let query = "workload=generate&prompt=A cat.&max-new-tokens=4&job=best&goal=size&min-agreement=0.2";
    let finished =
        Dropped::briefly(files(&["workloads/t5"])).run(&format!("{query}&vary.runtime=rust&vary.dtype=source,fp16"));
    let report = report_of(&finished);
    let parts = unzip(&built_model(&finished));
    assert_eq!((report.config.export.dtype.to_string().as_str(), parts.len()), ("fp16", 3));
    assert_eq!(parts.iter().map(|(_, bytes)| bytes.len() as u64).sum::<u64>(), report.build.file_bytes);
}
