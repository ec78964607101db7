//! The outcome of every past job. Only the newest are read, until more are asked for.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use contract::reports::Outcome;
use contract::reports::cache::StoreError;
use futures::lock::Mutex;
use leptos::prelude::*;
use wasm_bindgen_futures::spawn_local;

use crate::host::archive;

const PAGE_OF_RUNS: usize = 25;

#[derive(Clone)]
pub struct Entry {
    pub outcome: Arc<Outcome>,
    pub standing: Standing,
}

#[derive(Clone, PartialEq)]
pub enum Standing {
    Kept,
    /// It lasts until the user leaves.
    NotKept(StoreError),
    /// It can be brought back until then.
    Deleted,
}

#[derive(Clone, Copy)]
pub struct History {
    /// By key, and so oldest first.
    pub entries: RwSignal<BTreeMap<String, Entry>>,
    pub has_more: RwSignal<bool>,
    /// The keys of those that are seen side by side.
    pub ticked: RwSignal<Vec<String>>,
    listed: StoredValue<usize>,
    /// Each change reads and writes alone, in the order in which they were asked for.
    turn: StoredValue<Rc<Mutex<()>>, LocalStorage>,
}

async fn read(key: &str) -> Option<Outcome> {
    Outcome::from_json(&archive::read(key).await?).ok()
}

async fn read_entry(key: String) -> Option<(String, Entry)> {
    let outcome = read(&key).await?.into();
    Some((key, Entry { outcome, standing: Standing::Kept }))
}

fn newest_first(entries: &BTreeMap<String, Entry>) -> Vec<Arc<Outcome>> {
    let standing = entries.values().rev().filter(|entry| entry.standing != Standing::Deleted);
    standing.map(|entry| entry.outcome.clone()).collect()
}

impl History {
    pub fn new() -> Self {
        let (entries, has_more, ticked) = Default::default();
        Self {
            entries,
            has_more,
            ticked,
            listed: StoredValue::new(PAGE_OF_RUNS),
            turn: StoredValue::new_local(Rc::default()),
        }
    }

    pub async fn load(self) {
        archive::on_change(move |key| spawn_local(self.refresh(Some(key))));
        self.migrate().await;
        self.refresh(None).await;
    }

    /// A run leaves local storage only once its very text is safe in the archive. One that cannot be moved is still
    /// listed, and what cannot be read stays where it is.
    async fn migrate(self) {
        for (name, text) in archive::version_1() {
            let Ok(outcome) = Outcome::from_json(&text) else { continue };
            let key = outcome.key();
            match archive::write(&key, Some(&text)).await {
                Ok(()) => archive::forget_version_1(&name),
                Err(error) => self.list(outcome, Standing::NotKept(error)),
            }
        }
    }

    /// Lists the newest that the archive has, and reads the one that has `changed` again.
    async fn refresh(self, changed: Option<String>) {
        let turn = self.turn.get_value();
        let _turn = turn.lock().await;
        let keys = archive::keys().await;
        let older = keys.len().saturating_sub(self.listed.get_value());
        let mut fresh = Vec::new();
        for (at, key) in keys.iter().enumerate() {
            let is_listed = self.entries.read_untracked().contains_key(key);
            let is_stale = if is_listed { changed.as_ref() == Some(key) } else { at >= older };
            if is_stale {
                fresh.extend(read_entry(key.clone()).await);
            }
        }
        self.entries.update(|entries| {
            entries.retain(|key, entry| entry.standing != Standing::Kept || keys.binary_search(key).is_ok());
            entries.extend(fresh);
        });
        self.has_more.set(keys[..older].iter().any(|key| !self.entries.read_untracked().contains_key(key)));
    }

    pub fn show_more(self) {
        self.listed.set_value(self.entries.read_untracked().len() + PAGE_OF_RUNS);
        spawn_local(self.refresh(None));
    }

    /// Newest first, listed or not.
    pub async fn all(self) -> Vec<Arc<Outcome>> {
        let mut entries = self.entries.get_untracked();
        for key in archive::keys().await {
            if !entries.contains_key(&key) {
                entries.extend(read_entry(key).await);
            }
        }
        newest_first(&entries)
    }

    /// Those that are listed and not deleted, newest first. It is tracked.
    pub fn standing(self) -> Vec<Arc<Outcome>> {
        newest_first(&self.entries.read())
    }

    /// The ticked ones. It is tracked.
    pub fn chosen(self) -> Vec<Arc<Outcome>> {
        let entries = self.entries.read();
        let standing = |key: &String| entries.get(key).filter(|entry| entry.standing != Standing::Deleted);
        self.ticked.read().iter().filter_map(standing).map(|entry| entry.outcome.clone()).collect()
    }

    /// The same job's outcome as it is now, name and all. It is tracked.
    pub fn entry_of(self, outcome: &Outcome) -> Option<Entry> {
        self.entries.read().get(&outcome.key()).cloned()
    }

    /// A copy of an outcome that is here already does not take away the name that it has been given since.
    pub async fn add(self, outcome: &Outcome) {
        let turn = self.turn.get_value();
        let _turn = turn.lock().await;
        let known = match untrack(|| self.entry_of(outcome)) {
            Some(entry) => Some(Arc::unwrap_or_clone(entry.outcome)),
            None => read(&outcome.key()).await,
        };
        let name = known.as_ref().and_then(Outcome::name).or(outcome.name());
        self.keep(outcome.clone().named(name)).await;
    }

    pub fn rename(self, key: String, name: String) {
        self.change(key, async move |outcome| self.keep(outcome.named(Some(&name))).await);
    }

    pub fn delete(self, key: String) {
        self.change(key, async move |outcome| {
            let key = outcome.key();
            self.list(outcome, Standing::Deleted);
            _ = archive::write(&key, None).await;
            // Or it would come back with the next visit's migration.
            let is_it = |text: &str| Outcome::from_json(text).is_ok_and(|old| old.key() == key);
            archive::version_1()
                .iter()
                .filter(|(_, text)| is_it(text))
                .for_each(|(name, _)| archive::forget_version_1(name));
        });
    }

    pub fn restore(self, key: String) {
        self.change(key, async move |outcome| self.keep(outcome).await);
    }

    fn change(self, key: String, change: impl AsyncFnOnce(Outcome) + 'static) {
        spawn_local(async move {
            let turn = self.turn.get_value();
            let _turn = turn.lock().await;
            let entry = self.entries.read_untracked().get(&key).cloned();
            if let Some(entry) = entry {
                change(Arc::unwrap_or_clone(entry.outcome)).await;
            }
        });
    }

    async fn keep(self, outcome: Outcome) {
        let key = outcome.key();
        let text = outcome.to_compact_json();
        self.list(outcome, Standing::Kept);
        if let Err(error) = archive::write(&key, Some(&text)).await {
            self.entries.write().entry(key).and_modify(|entry| entry.standing = Standing::NotKept(error));
        }
    }

    fn list(self, outcome: Outcome, standing: Standing) {
        self.entries.write().insert(outcome.key(), Entry { outcome: outcome.into(), standing });
    }
}
