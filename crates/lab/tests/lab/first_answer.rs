//! The time to the first answer, and the search for it.

use contract::reports::FirstAnswer;

use crate::fake::{Fake, INFERENCE_MS};
use crate::fixtures::*;

#[test]
fn it_is_a_computed_download_and_one_cold_load() {
    let fake = Fake::usual();
    let report = fake.report("device=cpu&network=8");
    let FirstAnswer { download, load, first_run, first_visit, return_visit } = report.first_answer_ms.unwrap();
    // 90 MB of model and 4 MB of engine, at 1 MB a second.
    assert_eq!((download, first_run, fake.cold_workers.get()), (94_000.0, 3.0 * INFERENCE_MS, 1));
    assert_eq!((first_visit, return_visit), (download + load + first_run, load + first_run));
    assert_eq!(fake.report("device=cpu").first_answer_ms.unwrap().download, 94_000.0 * 8.0 / 20.0);
    assert_eq!(fake.report("device=cpu&untimed=1").first_answer_ms, None);
}

#[test]
fn that_of_a_generation_ends_at_its_first_token_and_counts_its_tokenizer() {
    let report = dropped(&["workloads/t5"]).report("job=generate&prompt=A cat.&max-new-tokens=6");
    let first_token_ms = report.generation.unwrap().first_token_ms;
    assert!((report.first_answer_ms.unwrap().first_run - first_token_ms).abs() < 1e-6);
    let packed = report.first_download.unwrap().tokenizer_bytes as usize;
    assert!(packed > 0 && packed < read("workloads/t5/tokenizer.json").len());
}

#[test]
fn its_winner_depends_on_the_network() {
    let winner = |network: u32| {
        let builds = "runtime=rust&vary.dtype=source,int8,q4&min-agreement=0.9";
        let sweep = Fake::usual().sweep(&format!("job=best&goal=first-answer&{builds}&network={network}"));
        sweep.winner().unwrap().1.config.export.dtype.to_string()
    };
    assert_eq!([20, 10_000].map(winner), ["q4", "int8"]);
}
