use std::collections::HashSet;

use contract::reports::{CheckStatus, *};
use stats::Latency;

use super::*;

fn tree() -> ModuleTree {
    let listed = [
        ("", None, "Net", 10, 1000, ""),
        ("embed", Some(0), "Embedding", 1, 0, "Gather"),
        ("layer.0", Some(0), "Block", 4, 500, ""),
        ("layer.0.fc", Some(2), "Linear", 3, 490, "MatMul"),
        ("layer.0.(own)", Some(2), "", 1, 10, "Add"),
        ("layer.1", Some(0), "Block", 4, 500, ""),
        ("layer.1.fc", Some(5), "Linear", 3, 490, "MatMul"),
        ("layer.1.(own)", Some(5), "", 1, 10, "Add"),
        ("=head", Some(0), "Linear", 1, 0, "Reshape"),
    ];
    let module = |(path, parent, class, nodes, flops, op): (&str, _, &str, _, u64, &str)| Module {
        path: path.into(),
        class: (!class.is_empty()).then(|| class.into()),
        parent,
        nodes,
        flops: Some(flops * 1_000_000),
        operators: [(op.into(), Operator { nodes, flops })].into(),
        ..Module::default()
    };
    ModuleTree { modules: listed.map(module).into(), ..ModuleTree::default() }
}

fn timed(path: &str, ms: f64, whole_ms: f64) -> ModuleResult {
    let latency_ms = Latency::of(&[ms]);
    ModuleResult { path: path.into(), latency_ms, whole_p50_ms: Some(whole_ms), ..ModuleResult::default() }
}

/// The machine ran at half speed during the second level.
fn profile() -> Profile {
    let outer = [("embed", 1.0), ("layer.0", 4.0), ("layer.1", 8.0), ("=head", 1.0)];
    let inner = [("layer.0.fc", 12.0), ("layer.0.(own)", 4.0), ("layer.1.fc", 8.0), ("layer.1.(own)", 2.0)];
    let results = [outer.map(|(path, ms)| timed(path, ms, 16.0)), inner.map(|(path, ms)| timed(path, ms, 32.0))];
    Profile::new(tree(), &results.concat())
}

#[test]
fn a_pattern_is_a_path_a_glob_a_class_or_a_list() {
    let select = |pattern| tree().select(pattern).unwrap().join(" ");
    assert_eq!(select("layer.1"), "layer.1");
    assert_eq!(select("layer.*"), "layer.0 layer.1");
    assert_eq!(select("*"), "embed =head");
    assert_eq!(select("layer.1.**"), "layer.1.fc layer.1.(own)");
    assert_eq!(select("Linear"), "layer.0.fc layer.1.fc =head");
    assert_eq!(select("Block, embed,layer.0"), "embed layer.0 layer.1");
    assert_eq!(tree().select(EVERYTHING).unwrap().len(), 8);
}

#[test]
fn no_match_offers_the_nearest_names() {
    let nearest = |pattern| tree().select(pattern).unwrap_err().nearest[0].clone();
    assert_eq!(
        ["layers.1.fc", "fc", "block", "embed,hed"].map(nearest),
        ["layer.1.fc", "layer.0.fc", "Block", "=head"]
    );
    assert!(ModuleTree::default().select("x").unwrap_err().to_string().contains("leave the setting empty"));
}

#[test]
fn all_like_this_one_prefers_the_place_to_the_class() {
    let tree = tree();
    assert_eq!([3, 5, 8].map(|at| tree.like(&tree.modules[at])), ["layer.*.fc", "layer.*", "Linear"]);
}

#[test]
fn nested_modules_never_share_a_round() {
    let rounds = tree().rounds(&tree().select("layer.0, Linear").unwrap());
    assert_eq!(rounds, [vec!["layer.0", "layer.1.fc", "=head"], vec!["layer.0.fc"]]);
}

#[test]
fn each_level_is_summed_against_its_own_runs_of_the_whole() {
    let sums = profile().sums();
    let figures: Vec<_> = sums.iter().map(|sum| (sum.parts, sum.share, sum.nodes_left_out)).collect();
    assert_eq!(figures, [(4, 14.0 / 16.0, 0), (6, 15.0 / 16.0, 0)]);
    assert!(sums[0].explain(Some(0.5)).contains("adds about 1.50 ms"));
}

#[test]
fn a_part_that_fails_its_check_has_no_time_and_is_left_out() {
    let mut wrong = timed("layer.1", 0.001, 16.0);
    wrong.check.status = CheckStatus::Failed;
    wrong.check.reason = Some("It is off.".into());
    let profile = Profile::new(tree(), &[timed("layer.0", 4.0, 16.0), wrong]);
    assert_eq!([Column::P50, Column::Share, Column::Gflops].map(|column| column.value(&profile, 5)), [None; 3]);
    assert_eq!(profile.sums()[0].explain(None), "The parts leave out 6 nodes, with 50.0% of the FLOPs.");
    assert!(profile.to_csv().contains("layer.1,Block,1,,,,0,500000000,,,failed,miss,It is off."));
}

#[test]
fn operators_are_grouped_over_the_smallest_modules() {
    let groups = profile().by_operator();
    let figures: Vec<_> = groups.iter().map(|g| (g.operators.as_str(), g.modules, g.share.unwrap() * 32.0)).collect();
    assert_eq!(figures, [("MatMul", 2, 20.0), ("Add", 2, 6.0), ("Gather", 1, 2.0), ("Reshape", 1, 2.0)]);
    assert_eq!(groups[0].gflops, Some(49.0));
}

#[test]
fn the_icicle_is_as_wide_as_time_and_zooms() {
    let spans = |icicle: &Icicle| -> Vec<_> {
        icicle.bars.iter().map(|bar| (bar.module, bar.start * 16.0, bar.width * 16.0)).collect()
    };
    let icicle = Icicle::of(&profile());
    // Layer 0's children take twice its time, and are narrowed. Layer 1's leave a gap.
    let layers = [(2, 1.0, 4.0), (3, 1.0, 3.0), (4, 4.0, 1.0), (5, 5.0, 8.0), (6, 5.0, 4.0), (7, 9.0, 1.0)];
    assert_eq!(spans(&icicle)[2..8], layers);
    assert_eq!([(0.1, 2), (0.7, 2), (0.7, 1)].map(|(x, depth)| icicle.hit(x, depth)), [Some(3), None, Some(5)]);
    assert_eq!(spans(&icicle.zoomed(5)), [(0, 0.0, 16.0), (5, 0.0, 16.0), (6, 0.0, 8.0), (7, 8.0, 2.0)]);

    let only_inner = Profile::new(tree(), &[timed("layer.1.fc", 4.0, 16.0)]);
    assert_eq!(spans(&Icicle::of(&only_inner)), [(0, 0.0, 16.0), (5, 0.0, 4.0), (6, 0.0, 4.0)]);
    let by_flops = Icicle::of(&Profile::new(tree(), &[]));
    assert_eq!(by_flops.bar(5).map(|bar| (bar.start, bar.width)), Some((0.5, 0.5)));
}

#[test]
fn rows_fold_sort_and_are_searched() {
    let profile = profile();
    let unfolded = HashSet::from([0, 5]);
    assert_eq!(profile.rows(None, "", &unfolded), [0, 1, 2, 5, 6, 7, 8]);
    let down = Sort::after_click(None, Column::Share);
    let up = Sort::after_click(down, Column::Share);
    assert_eq!(profile.rows(down, "linear", &unfolded), [3, 6, 8]);
    assert_eq!(profile.rows(up, "matmul", &unfolded), [6, 3]);
    assert_eq!(Sort::after_click(up, Column::Share), None);
}

#[test]
fn exports_hold_the_times_and_keep_names_as_text() {
    let csv = profile().to_csv();
    assert!(csv.contains("\nlayer.0,Block,1,4,4,0.25,0,500000000,125,") && csv.contains("\n'=head,"), "{csv}");

    let file: serde_json::Value = serde_json::from_str(&profile().to_speedscope("net").unwrap()).unwrap();
    let events = file["profiles"][0]["events"].as_array().unwrap();
    let brief =
        |event: &serde_json::Value| format!("{}{}@{}", event["type"].as_str().unwrap(), event["frame"], event["at"]);
    let events: Vec<_> = events.iter().map(brief).collect();
    assert_eq!(events[..9].join(" "), "O0@0.0 O1@0.0 C1@1.0 O2@1.0 O3@1.0 C3@4.0 O4@4.0 C4@5.0 C2@5.0");
    assert_eq!((events.len(), events[17].as_str()), (18, "C0@16.0"));
    assert_eq!(file["shared"]["frames"][3]["name"], "layer.0.fc");
}

#[test]
fn a_saved_tree_with_false_parents_is_still_shown() {
    let mut tree = tree();
    tree.modules[0].parent = Some(0);
    tree.modules[2].parent = Some(3);
    tree.modules[5].parent = Some(99);
    let profile = Profile::new(tree, &[timed("layer.0.fc", 1.0, 2.0)]);
    assert_eq!(profile.rows(None, "", &profile.unfolded()).len(), 9);
    assert_eq!((profile.sums().len(), Icicle::of(&profile).rows()), (1, 1));
}

#[test]
fn the_whole_is_the_one_timed_beside_the_parts_and_drift_is_told() {
    assert_eq!(profile().whole.p50, Some(16.0));
    assert!(profile().drift(&Latency::of(&[20.0])).unwrap().contains("from 16.0 ms to 32.0 ms"));
    let part = ModuleResult { whole_p95_ms: Some(24.0), ..timed("layer.0", 14.0, 16.0) };
    let steady = Profile::new(tree(), &[part]);
    assert_eq!(steady.drift(&Latency::of(&[17.0])), None);
    assert!(steady.sums()[0].explain(None).ends_with("the whole's p95 is 50.0% above its p50."));
}
