use bytes::Bytes;
use contract::reports::cache::CacheState::*;
use contract::reports::cache::StoreError;
use workbench_lab::host::File;

use crate::fake::*;

#[test]
fn each_switch_reads_and_writes_what_it_says() {
    let fake = Fake::usual();
    // The state, the builds made so far, and the entries.
    let steps = [
        ("ignore-cache=1", Ignored, 1, 0),
        ("", Miss, 2, 1),
        ("iterations=3&threads=1", Hit, 2, 1),
        ("rebuild=1", Rebuilt, 3, 1),
        ("rebuild=1&ignore-cache=1&dtype=int8", Ignored, 4, 1),
        ("dtype=int8", Miss, 5, 2),
        ("model=another/model", Miss, 6, 3),
    ];
    for (query, state, builds, entries) in steps {
        let report = fake.report(&format!("device=cpu&{query}"));
        assert_eq!(
            (report.cache.state, fake.builds_made.get(), fake.stored.borrow().len()),
            (state, builds, entries),
            "{query}"
        );
    }
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_replaced() {
    let fake = Fake::usual();
    let key = fake.report("").cache.key;
    fake.stored.borrow_mut().insert(key, File::new(Bytes::from("damaged")));
    assert_eq!([fake.report("").cache.state, fake.report("").cache.state], [Miss, Hit]);
}

#[test]
fn a_store_that_fails_costs_only_a_note() {
    for error in [StoreError::NoStorage, StoreError::QuotaFull] {
        let report = Fake::new(Setup { store_error: Some(error.clone()), ..Setup::default() }).report("");
        assert_eq!((report.samples_ms.len(), kinds(&report.warnings)), (20, vec!["not-cached"]));
        assert!(report.warnings[0].message().contains(&error.to_string()));
    }
}
