use contract::protocol::builder::BuilderRequest;
use workbench_lab::Subject;

use crate::fake::*;

fn count(fake: &Fake, request: &str) -> usize {
    fake.requests.borrow().iter().filter(|made| *made == request).count()
}

fn opened_for(fake: &Fake, query: &str) -> Subject {
    let lab = fake.lab();
    let next = job(query);
    let opening = async { lab.fetch(&job("model=a/model").config).await.unwrap().map_err(drop) };
    Subject::Model {
        model: drive(lab.open_for(Some(&next), opening), || false).unwrap().unwrap().into(),
        examples: Default::default(),
    }
}

#[test]
fn the_engine_loads_once_and_before_the_trace_has_ended() {
    let fake = Fake::new(Setup::default().without_first_answer());
    assert_eq!(fake.report("device=cpu&batch=3").latency_ms.p50, Some(3.0 * INFERENCE_MS));
    let place = |request: &str| fake.requests.borrow().iter().position(|made| made == request).unwrap();
    assert!(place("Load") < place("Bind"));
    assert_eq!(["Start", "Build", "Load"].map(|request| count(&fake, request)), [1, 1, 1]);
}

#[test]
fn a_load_whose_builder_crashed_in_the_trace_is_made_again_in_a_fresh_worker() {
    let builder_crashes = |request: &BuilderRequest, is_traced| is_traced && matches!(request, BuilderRequest::Bind(_));
    let fake = Fake::new(Setup { builder_crashes, ..Setup::default().without_first_answer() });
    assert_eq!(fake.report("device=cpu&runtime=onnxruntime").samples_ms.len(), 20);
    assert_eq!((count(&fake, "Start"), count(&fake, "Load"), fake.most_workers.get()), (2, 2, 3));
}

#[test]
fn an_engine_that_started_with_the_read_serves_that_benchmark_and_no_other_job() {
    for (query, starts) in
        [("device=cpu", 1), ("device=cpu&threads=1", 2), ("device=cpu&job=sweep&vary.dtype=source,int8", 6)]
    {
        let fake = Fake::new(Setup::default().without_first_answer());
        let subject = opened_for(&fake, "device=cpu");
        assert_eq!(count(&fake, "Start"), 1);
        drive(fake.lab().run(&subject, &job(query)), || false).unwrap().unwrap();
        assert_eq!((count(&fake, "Start"), fake.workers.get()), (starts, 0), "{query}");
    }
}

#[test]
fn no_engine_starts_with_the_read_unless_it_is_certain_to_be_needed() {
    for query in ["device=auto", "device=cpu&job=best"] {
        let fake = Fake::new(Setup::default().without_first_answer());
        let _subject = opened_for(&fake, query);
        assert_eq!((count(&fake, "Start"), fake.workers.get()), (0, 1), "{query}");
    }
}
