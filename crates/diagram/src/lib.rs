//! The diagram worker's side of the Graph tab, in plain Rust: it answers [`DiagramCalls`].

mod details;
mod layout;
mod measured;
mod parts;
mod placing;

use std::collections::BTreeSet;

use call::{Bytes, Crash, Reply};
use contract::protocol::Failure;
use contract::protocol::diagram::{
    Describe, Details, DiagramCalls, Find, Found, Key, LayOut, Outline, Overlay, Scene, TakeOutline,
};

use layout::Layouts;
use measured::Measured;
use parts::Parts;

type Answer<T> = Result<Reply<T>, Failure>;

const MOST_FOUND: usize = 500;

#[derive(Default)]
pub struct Diagram {
    outline: Outline,
    parts: Parts,
    measured: Measured,
    layouts: Layouts,
}

/// The model's inputs and outputs whose names hold `text`.
fn ports_named<'a>(outline: &'a Outline, text: &str) -> impl Iterator<Item = Key> + 'a {
    let text = text.trim().to_lowercase();
    let made: BTreeSet<usize> = outline.nodes.iter().flat_map(|node| node.writes.iter().copied()).collect();
    let ports = outline
        .values
        .iter()
        .enumerate()
        .filter(move |(at, value)| value.is_output || (value.weight_bytes.is_none() && !made.contains(at)));
    ports
        .filter(move |(_, value)| !text.is_empty() && value.name.to_lowercase().contains(&text))
        .map(|(_, value)| Key::Value(value.name.clone()))
}

impl DiagramCalls for Diagram {
    async fn take_outline(&mut self, _: TakeOutline, mut parts: Vec<Bytes>) -> Answer<()> {
        let outline = parts.pop().and_then(|part| serde_json::from_slice(&part).ok());
        self.outline = outline.ok_or(Failure::DiagramCrashed(Crash::OtherVersion))?;
        self.parts = Parts::of(&self.outline);
        self.layouts = Layouts::default();
        self.measured = Measured::of(&self.outline, std::mem::take(&mut self.measured.overlay));
        Ok(().into())
    }

    async fn overlay(&mut self, overlay: Overlay, _: Vec<Bytes>) -> Answer<()> {
        self.measured = Measured::of(&self.outline, overlay);
        Ok(().into())
    }

    async fn lay_out(&mut self, LayOut { open, reveal }: LayOut, _: Vec<Bytes>) -> Answer<Scene> {
        let Self { outline, parts, measured, layouts } = self;
        let mut open: BTreeSet<usize> = match open {
            Some(keys) => keys.iter().filter_map(|key| parts.find(key)).collect(),
            None => parts.open_at_first(),
        };
        let revealed = reveal.as_ref().and_then(|key| parts.find(key));
        // The model's inputs and outputs are always on show.
        let port = reveal.filter(|key| matches!(key, Key::Value(_)));
        open.extend(revealed.into_iter().flat_map(|part| parts.lineage(part).skip(1)));
        let key = |part: usize| parts[part].key.clone();
        let scene = layouts.scene(outline, parts, measured, &open);
        Ok(Scene { open: open.into_iter().map(key).collect(), revealed: revealed.map(key).or(port), ..scene }.into())
    }

    async fn describe(&mut self, Describe(key): Describe, _: Vec<Bytes>) -> Answer<Details> {
        Ok(details::of(&self.outline, &self.parts, &self.measured, &key).into())
    }

    async fn find(&mut self, Find(text): Find, _: Vec<Bytes>) -> Answer<Found> {
        let parts = self.parts.search(&self.outline, &text).into_iter().map(|part| self.parts[part].key.clone());
        let mut first = Vec::from_iter(ports_named(&self.outline, &text).chain(parts));
        let count = first.len();
        first.truncate(MOST_FOUND);
        Ok(Found { first, count }.into())
    }
}
