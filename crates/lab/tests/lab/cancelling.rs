use std::cell::Cell;

use contract::reports::State;
use workbench_lab::Event;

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

#[test]
fn a_cancelled_search_keeps_what_was_measured_and_recommends_nothing() {
    let fake = Fake::usual();
    assert!(
        fake.run_until("device=cpu&job=best&vary.runtime=rust&vary.optimize=O1,O2,O3", || fake.builds_made.get() == 2)
            .is_none()
    );
    let Some(Event::Cells(sweep)) = fake.events.take().pop() else { panic!("the last event is the sweep") };
    let states: Vec<State> = sweep.cells.into_iter().map(|cell| cell.state).collect();
    assert_eq!((states, sweep.recommendation), (vec![State::Measured, State::Cancelled, State::Cancelled], None));
}
