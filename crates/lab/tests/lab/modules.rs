use std::collections::HashSet;

use contract::protocol::builder::BuilderRequest;
use contract::reports::cache::CacheState;
use contract::reports::{CheckStatus, Report};

use crate::fake::*;
use crate::fixtures::*;

fn shares(report: &Report) -> Vec<Option<f64>> {
    report.modules.iter().map(|module| module.share()).collect()
}

fn is_b(moment: &Moment) -> bool {
    moment.target.module.as_deref() == Some("b")
}

#[test]
fn modules_take_turns_with_the_whole_model_on_its_device() {
    for (device, floor_ms) in [("cpu", None), ("webgpu", Some(15.0))] {
        let fake = Fake::new(Setup::default().without_first_answer());
        let report = fake.report(&format!("device={device}&module=*&iterations=4"));
        assert_eq!((shares(&report), report.gpu_floor_ms), (vec![Some(0.25); 3], floor_ms));
        assert!(report.modules.iter().all(|module| module.samples_ms.len() == 4) && fake.most_workers.get() == 2);
    }
}

#[test]
fn a_module_that_fails_at_any_step_ends_only_itself() {
    let faulty = |engine_fault| Setup { engine_fault, ..Setup::default() };
    let builder_crashes = |request: &BuilderRequest, _| matches!(request, BuilderRequest::Build(build) if build.target.module.as_deref() == Some("b"));
    let setups = [
        faulty(|at| is_b(at).then_some(Fault::Error)),
        faulty(|at| is_b(at).then_some(Fault::Crash)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::Error)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::Crash)),
        faulty(|at| (is_b(at) && at.runs > 9).then_some(Fault::WrongOutputs)),
        Setup { builder_crashes, ..Setup::default() },
    ];
    for (case, setup) in setups.into_iter().enumerate() {
        let report = Fake::new(setup).report("device=cpu&module=*");
        assert_eq!(
            (shares(&report), kinds(&report.warnings)),
            (vec![Some(0.25), None, Some(0.25)], vec!["modules-failed"]),
            "{case}"
        );
        assert_eq!(
            (report.modules[0].cache.state, report.modules[0].samples_ms.len()),
            (CacheState::Miss, 20),
            "{case}"
        );
    }
}

#[test]
fn no_share_is_taken_of_a_whole_that_has_gone_wrong() {
    let engine_fault = |at: &Moment| (at.target.module.is_none() && at.runs > 30).then_some(Fault::WrongOutputs);
    let report = Fake::new(Setup { engine_fault, ..Setup::default() }).report("module=a");
    assert!(report.modules[0].problem().unwrap().starts_with("The whole model's outputs went wrong"));
}

const HEAVY_LAYER: &str = "modules/heavy-layer.onnx";

/// The paths of its modules, each of which was timed and has passed its check.
fn passed(report: &Report) -> Vec<&str> {
    for module in &report.modules {
        assert_eq!((&module.error, module.check.status), (&None, CheckStatus::Passed), "{}", module.path);
        assert!(module.latency_ms.p50.unwrap() > 0.0);
    }
    report.modules.iter().map(|module| module.path.as_str()).collect()
}

#[test]
fn each_layer_is_timed_and_checked_and_the_heavy_one_has_four_times_the_work() {
    let report = dropped(&[HEAVY_LAYER]).report("module=layers.*");
    assert_eq!(passed(&report), ["layers.0", "layers.1", "layers.2", "layers.3"]);
    let flops = |path| report.module_tree.modules.iter().find(|module| module.path == path).unwrap().flops.unwrap();
    assert_eq!((flops("layers.2") as f64 / flops("layers.0") as f64).round(), 4.0);
}

#[test]
fn each_instance_is_cached_under_a_key_of_its_own() {
    let model = dropped(&[HEAVY_LAYER]);
    let stored = || model.fake.stored.borrow().clone();
    let keys = |query: &str, state: CacheState| {
        let modules = model.report(query).modules;
        assert!(modules.iter().all(|module| module.cache.state == state), "{query}");
        Vec::from_iter(modules.into_iter().map(|module| module.cache.key))
    };
    let first = keys("module=layers.*", CacheState::Miss);
    let at_first = stored();
    // Three of the layers are alike down to their weights. The fifth entry is the whole model's.
    assert!(at_first.len() == 5 && first.iter().all(|key| at_first.contains_key(key)));
    assert_eq!(keys("module=layers.*", CacheState::Hit), first);
    keys("module=layers.0, layers.0.up&ignore-cache=1", CacheState::Ignored);
    assert!(stored() == at_first);

    assert_eq!(keys("module=layers.1&rebuild=1", CacheState::Rebuilt), first[1..2]);
    assert_eq!(Vec::from_iter(first.iter().map(|key| stored()[key] != at_first[key])), [false, true, false, false]);
    let optimized = keys("module=layers.*&optimize=O2", CacheState::Miss);
    assert_eq!(HashSet::<&String>::from_iter(first.iter().chain(&optimized)).len(), 8);
}

#[test]
fn a_class_selects_and_no_match_offers_the_nearest_names() {
    let convnext = with_its_inputs("zoo/convnext-dynamo");
    convnext.assert_refuses("module=ConvNextBlok", "module: nothing in this model matches \"ConvNextBlok\"");
    convnext.assert_refuses("module=ConvNextBlok", "nearest names are ConvNeXtBlock");
    let report = convnext.report("module=ConvNeXtBlock");
    let is_block = |path: &&str| matches!(path.split('.').collect::<Vec<_>>()[..], ["stages", _, "blocks", _]);
    assert!(report.modules.len() >= 4 && passed(&report).iter().all(is_block));
}

#[test]
fn a_merged_decoders_layers_are_timed_inside_its_if() {
    let report = with_its_inputs("zoo/whisper-decoder-merged").report("module=model.decoder.layers.*");
    assert_eq!(passed(&report), ["model.decoder.layers.0", "model.decoder.layers.1"]);
}
