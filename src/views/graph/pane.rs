//! What the parts of the Graph tab share.

use std::rc::Rc;

use contract::protocol::diagram::Key;
use leptos::html;
use leptos::prelude::*;

use crate::state::Explorer;

#[derive(Clone, Copy)]
pub struct Pane {
    explorer: StoredValue<Rc<Explorer>, LocalStorage>,
    pub canvas: NodeRef<html::Canvas>,
}

impl Pane {
    pub fn new(explorer: Rc<Explorer>) -> Self {
        Self { explorer: StoredValue::new_local(explorer), canvas: NodeRef::new() }
    }

    pub fn get(self) -> Rc<Explorer> {
        self.explorer.get_value()
    }
}

/// A name that, where there is a graph, selects its box and scrolls to it.
pub fn link(pane: Option<Pane>, label: String, key: Key) -> AnyView {
    let Some(pane) = pane else {
        return view! { <span class="node-name" title=label.clone()><bdi>{label.clone()}</bdi></span> }.into_any();
    };
    let show = move |_| {
        pane.get().reveal(key.clone());
        pane.canvas.get_untracked().inspect(|canvas| _ = canvas.focus());
    };
    view! { <button class="node-name" title=label.clone() on:click=show><bdi>{label.clone()}</bdi></button> }.into_any()
}
