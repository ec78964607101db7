//! Lays a profile out as an icicle chart: a row for each level, and a width for each module's time.

use super::Profile;

/// `start` and `width` are shares of the chart's width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar {
    pub module: usize,
    pub depth: usize,
    pub start: f64,
    pub width: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Icicle {
    /// In the tree's order.
    pub bars: Vec<Bar>,
}

impl Icicle {
    /// A module that was not timed is as wide as what was timed inside it. Children that take longer alone than their
    /// parent does are narrowed to fit it. With nothing timed, widths are FLOPs, or failing those, nodes.
    pub fn of(profile: &Profile) -> Self {
        let modules = &profile.tree.modules;
        let children = profile.tree.children();
        let is_timed = profile.is_timed();
        let has_flops = modules.first().is_some_and(|whole| whole.flops > Some(0));
        let mut sizes = vec![0.0; modules.len()];
        for (at, module) in modules.iter().enumerate().rev() {
            sizes[at] = match (is_timed, has_flops) {
                (true, _) => profile.share(at).unwrap_or_else(|| children[at].iter().map(|&child| sizes[child]).sum()),
                (false, true) => module.flops.unwrap_or(0) as f64,
                (false, false) => module.nodes as f64,
            };
        }
        let mut bars = Vec::new();
        let mut pending = Vec::from_iter(modules.first().map(|_| Bar { module: 0, depth: 0, start: 0.0, width: 1.0 }));
        while let Some(bar) = pending.pop() {
            bars.push(bar);
            let inside = children[bar.module].iter().copied().filter(|&child| sizes[child] > 0.0);
            let total: f64 = inside.clone().map(|child| sizes[child]).sum();
            let scale = bar.width / total.max(sizes[bar.module]);
            let mut end = bar.start + total * scale;
            for module in inside.rev() {
                let width = sizes[module] * scale;
                end -= width;
                pending.push(Bar { module, depth: bar.depth + 1, start: end.max(bar.start), width });
            }
        }
        Self { bars }
    }

    pub fn rows(&self) -> usize {
        self.bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0)
    }

    pub fn bar(&self, module: usize) -> Option<&Bar> {
        self.bars.iter().find(|bar| bar.module == module)
    }

    /// Stretches `module` to the full width, under the modules around it.
    pub fn zoomed(&self, module: usize) -> Self {
        let Some(focus) = self.bar(module) else { return self.clone() };
        let holds = |outer: &Bar, inner: &Bar| {
            (outer.start..outer.start + outer.width).contains(&(inner.start + inner.width / 2.0))
        };
        let stretch = |bar: &Bar| {
            let start = (bar.start - focus.start) / focus.width;
            let width = bar.width / focus.width;
            match bar.depth < focus.depth {
                true => holds(bar, focus).then_some(Bar { start: 0.0, width: 1.0, ..*bar }),
                false => holds(focus, bar).then_some(Bar { start, width, ..*bar }),
            }
        };
        Self { bars: self.bars.iter().filter_map(stretch).collect() }
    }

    /// The module at share `x` of the width, in row `depth`.
    pub fn hit(&self, x: f64, depth: usize) -> Option<usize> {
        let under = |bar: &&Bar| bar.depth == depth && (bar.start..bar.start + bar.width).contains(&x);
        self.bars.iter().find(under).map(|bar| bar.module)
    }
}
