//! What has been learnt of each free axis, and which of them must be equal.

use contract::reports::{AxisRole, AxisUse, Ground, Port};
use indexmap::IndexMap;

use crate::inspect::track::Track;

#[derive(Default)]
pub struct AxisConstraints {
    /// By the axis's name. Its place here is its track's root.
    axes: IndexMap<String, AxisUse>,
    /// For each, an earlier axis that it must equal, or itself.
    earlier: Vec<usize>,
}

impl AxisConstraints {
    pub fn root(&mut self, name: String) -> usize {
        let entry = self.axes.entry(name);
        let root = entry.index();
        entry.or_default();
        self.earlier.extend(self.earlier.len()..=root);
        root
    }

    /// The model is built for `length` elements at `track`. The first such finding holds.
    pub fn needs(&mut self, track: Track, length: usize, source: &str) {
        note(&mut self.axes[track.root].needs, track, length, source);
    }

    pub fn suits(&mut self, track: Track, length: usize, source: &str) {
        note(&mut self.axes[track.root].suits, track, length, source);
    }

    pub fn acts_as(&mut self, track: Track, role: AxisRole) {
        self.axes[track.root].role.get_or_insert(role);
    }

    pub fn reaches(&mut self, track: Track) {
        let found = &mut self.axes[track.root];
        let size = |length: i64| u32::try_from(length).unwrap_or(0) as usize;
        found.least = found.least.max(size(track.least));
        found.stride = found.stride.max(size(track.stride));
    }

    /// The two are of one length. That holds for the inputs' axes too, if they have come the same way.
    pub fn equal(&mut self, one: Track, other: Track) {
        if one.is_unchanged() && other.is_unchanged() {
            let [one, other] = [one.root, other.root].map(|root| self.first_equal(root));
            self.earlier[one.max(other)] = one.min(other);
        }
    }

    fn first_equal(&mut self, mut root: usize) -> usize {
        while self.earlier[root] != root {
            self.earlier[root] = self.earlier[self.earlier[root]];
            root = self.earlier[root];
        }
        root
    }

    /// What holds for one axis holds for those that equal it.
    pub fn write(mut self, ports: &mut [Port]) {
        let firsts: Vec<usize> = (0..self.axes.len()).map(|root| self.first_equal(root)).collect();
        for (root, &first) in firsts.iter().enumerate() {
            let own = self.axes[root].clone();
            let shared = &mut self.axes[first];
            shared.needs = shared.needs.take().or(own.needs);
            shared.suits = shared.suits.take().or(own.suits);
            shared.role = shared.role.or(own.role);
            shared.least = shared.least.max(own.least);
            shared.stride = shared.stride.max(own.stride);
        }
        let of_axis = |name: String| {
            let (first, shared) = self.axes.get_index(firsts[self.axes.get_index_of(&name)?])?;
            Some(AxisUse { same_as: (*first != name).then(|| first.clone()), ..shared.clone() })
        };
        for port in ports {
            let uses = (0..port.dims().len()).map(|axis| port.axis_name(axis).and_then(of_axis).unwrap_or_default());
            port.uses = uses.collect();
            if port.uses.iter().all(|found| *found == AxisUse::default()) {
                port.uses.clear();
            }
        }
    }
}

fn note(ground: &mut Option<Ground>, track: Track, length: usize, source: &str) {
    if ground.is_none() {
        *ground = track.input_for(length).map(|size| Ground { size, source: source.into() });
    }
}
