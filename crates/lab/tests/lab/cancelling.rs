use std::cell::Cell;

use contract::reports::{Outcome, State};
use workbench_lab::{Event, Finished};

use crate::fake::*;

#[test]
fn a_job_cancelled_at_any_point_leaves_no_worker_and_the_next_one_runs() {
    for query in ["iterations=2", "module=a&iterations=1", "job=compare&device=cpu", "model=blocked/bert-base"] {
        let fake = Fake::usual();
        for after in (1..).map(|step| step * step / 8 + step) {
            let polls = Cell::new(0);
            let ended = fake.run_until(query, || polls.replace(polls.get() + 1) == after);
            assert_eq!(fake.workers.get(), 0, "{query} after {after} polls");
            if let Some(result) = ended {
                assert!(result.is_ok() && fake.ended_busy.get() > 10, "{query}");
                break;
            }
        }
    }
}

/// What is kept of a job that is cancelled once `is_time`.
fn cancelled(fake: &Fake, query: &str, is_time: impl Fn() -> bool) -> Option<Finished> {
    let kept = Cell::new(None);
    let (lab, subject, job) = (fake.lab(), fake.subject("a/model"), job(&format!("device=cpu&{query}")));
    assert!(drive(lab.run_or_keep(&subject, &job, |partial| kept.set(Some(partial))), is_time).is_none());
    kept.take()
}

#[test]
fn a_cancelled_search_is_an_outcome_with_what_was_measured() {
    let fake = Fake::usual();
    let search = "job=best&vary.runtime=rust&vary.optimize=O1,O2,O3";
    let partial = cancelled(&fake, search, || fake.builds_made.get() == 2).unwrap();
    let stored = Outcome::from_json(&partial.outcome.to_json()).unwrap();
    let sweep = stored.sweep().unwrap();
    let states = Vec::from_iter(sweep.cells.iter().map(|cell| cell.state.clone()));
    assert_eq!(states, [State::Measured, State::Cancelled, State::Cancelled]);
    assert!(sweep.partial && sweep.recommendation.is_none() && sweep.latency_ms(0).is_some());
    assert!(sweep.gates.iter().all(|gate| !gate.passed && gate.reason.contains("was stopped")), "{:?}", sweep.gates);
    let fresh = Fake::usual();
    assert!(cancelled(&fresh, search, || fresh.builds_made.get() == 1).is_none());
    assert!(!fake.sweep(search).partial);
}

#[test]
fn a_winner_that_was_found_before_the_cancel_keeps_its_files() {
    let fake = Fake::usual();
    let has_winner = |event: &Event| matches!(event, Event::Cells(sweep) if sweep.recommendation.is_some());
    let partial =
        cancelled(&fake, "job=best&vary.optimize=O1,O2", || fake.events.borrow().iter().any(has_winner)).unwrap();
    assert!(partial.outcome.sweep().unwrap().partial && partial.chosen(None).unwrap().1.is_some());
}

#[test]
fn a_searchs_card_its_table_and_its_export_have_the_same_figures() {
    for seed in 0..4 {
        let fake = Fake::new(Setup { busy_seed: Some(seed), ..Setup::default() });
        let sweep = fake.sweep("job=best&vary.optimize=O1,O2,O3&vary.dtype=source,int8");
        for best in sweep.recommendations() {
            for margin in &best.margins {
                let ratio = sweep.latency_ms(best.cell).unwrap() / sweep.latency_ms(margin.cell).unwrap();
                assert!((ratio / margin.comparison.ratio - 1.0).abs() < 1e-9, "{seed}");
            }
        }
        let sweep = fake.sweep("job=sweep&vary.optimize=O1,O2,O3");
        let exported = results::runs::reports(&sweep.clone().into());
        assert_eq!(exported.len(), 3);
        for (cell, run) in exported.iter().enumerate() {
            let (ms, throughput) = results::sweep::speed(&sweep, cell).unwrap();
            assert!(
                (run.latency_ms.p50.unwrap() - ms).abs() < 1e-9 && (run.throughput.value - throughput).abs() < 1e-6
            );
        }
    }
}
