//! What the parts of the Modules tab share.

use std::collections::HashSet;

use leptos::prelude::*;
use results::modules::Profile;

use crate::state::Workbench;

#[derive(Clone, Copy)]
pub struct Modules {
    pub workbench: Workbench,
    pub profile: StoredValue<Profile>,
    /// The modules that the `module` setting names, unless it names them all.
    pub chosen: Memo<HashSet<usize>>,
    pub search: RwSignal<String>,
    pub zoom: RwSignal<usize>,
}

impl Modules {
    pub fn choose(self, index: usize) {
        self.workbench.set("module", &self.profile.read_value().tree.modules[index].path);
    }

    pub fn only_chosen(self) -> Option<usize> {
        self.chosen.with(|chosen| chosen.iter().next().copied().filter(|_| chosen.len() == 1))
    }
}
