//! The timed modules of one run, set in their tree.

use std::collections::HashMap;

use contract::format;
use contract::reports::{Module, ModuleResult, ModuleTree, gflops};
use indexmap::IndexMap;
use stats::Latency;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub tree: ModuleTree,
    /// The whole model's p50 and p95 beside the outermost parts. Its own benchmark may have met another machine load.
    pub whole: Latency,
    results: Vec<Option<ModuleResult>>,
}

/// Timed parts that do not overlap, added up.
#[derive(Clone, Debug, PartialEq)]
pub struct Sum {
    pub parts: usize,
    pub ms: f64,
    /// Of the whole model's time in the runs that alternated with theirs.
    pub share: f64,
    /// How far the p95 of those runs lay above their p50, as a share of it.
    pub noise: f64,
    /// The nodes that work on the inputs and lie in none of the parts.
    pub nodes_left_out: usize,
    /// Their share of the model's FLOPs.
    pub flops_left_out: Option<f64>,
}

/// The smallest modules that do the same kinds of arithmetic.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperatorGroup {
    /// Such as `MatMul + Add`, with the most FLOPs first.
    pub operators: String,
    pub modules: usize,
    pub timed: usize,
    pub parameters: u64,
    pub flops: Option<u64>,
    /// Of those that were timed: their time, its share of the whole model's, and their rate.
    pub ms: Option<f64>,
    pub share: Option<f64>,
    pub gflops: Option<f64>,
}

impl Profile {
    pub fn new(tree: ModuleTree, results: &[ModuleResult]) -> Self {
        let by_path: HashMap<_, _> = results.iter().map(|result| (&result.path, result)).collect();
        let placed = tree.modules.iter().map(|module| by_path.get(&module.path).copied().cloned()).collect();
        let first = results.iter().find(|result| result.share().is_some());
        let whole = first.map(|r| Latency { p50: r.whole_p50_ms, p95: r.whole_p95_ms, ..Latency::default() });
        Self { tree, whole: whole.unwrap_or_default(), results: placed }
    }

    pub fn result(&self, index: usize) -> Option<&ModuleResult> {
        self.results.get(index)?.as_ref()
    }

    pub fn is_timed(&self) -> bool {
        self.whole.p50.is_some()
    }

    pub fn has_results(&self) -> bool {
        self.results.iter().any(Option::is_some)
    }

    /// A warning, if the whole model's p50 moved much between the levels and its own benchmark.
    pub fn drift(&self, benchmark: &Latency) -> Option<String> {
        let medians = self.results.iter().flatten().filter_map(|result| result.whole_p50_ms).chain(benchmark.p50);
        let low = medians.clone().reduce(f64::min)?;
        let high = medians.reduce(f64::max)?;
        let [from, to] = [low, high].map(format::duration);
        let advice = "Compare shares rather than times, or profile again on an idle machine.";
        (high > 1.2 * low)
            .then(|| format!("The whole model's p50 ranged from {from} to {to} during this run. {advice}"))
    }

    pub fn latency(&self, index: usize) -> Option<&Latency> {
        if index == 0 {
            return Some(&self.whole);
        }
        self.result(index).filter(|result| result.problem().is_none()).map(|result| &result.latency_ms)
    }

    pub fn share(&self, index: usize) -> Option<f64> {
        if index == 0 { self.whole.p50.map(|_| 1.0) } else { self.result(index)?.share() }
    }

    pub fn gflops(&self, index: usize) -> Option<f64> {
        gflops(self.tree.modules.get(index)?.flops?, self.latency(index)?.p50?)
    }

    /// One sum for each level of the timed modules, outermost first. Each takes in the modules of earlier levels that
    /// have nothing timed inside them.
    pub fn sums(&self) -> Vec<Sum> {
        let modules = &self.tree.modules;
        let is_timed = |&at: &usize| at > 0 && self.share(at).is_some();
        let timed: Vec<_> = (0..modules.len()).filter(is_timed).collect();
        let mut levels = vec![0; modules.len()];
        let mut is_split = vec![false; modules.len()];
        for &at in &timed {
            for around in self.tree.lineage(at).skip(1).filter(is_timed) {
                levels[at] += 1;
                is_split[around] = true;
            }
        }
        let leaves = self.leaves();
        let noise = |at| self.result(at).and_then(|result| Some(result.whole_p95_ms? / result.whole_p50_ms? - 1.0));
        let sum = |level: usize| {
            let is_part =
                |at: &usize| is_timed(at) && (levels[*at] == level || (levels[*at] < level && !is_split[*at]));
            let left_out = leaves.iter().filter(|&&leaf| !self.tree.lineage(leaf).any(|at| is_part(&at)));
            let flops: Option<f64> = left_out.clone().map(|&at| modules[at].flops.map(|flops| flops as f64)).sum();
            let parts = timed.iter().copied().filter(is_part);
            Sum {
                parts: parts.clone().count(),
                ms: parts.clone().filter_map(|at| self.latency(at)?.p50).sum(),
                noise: parts.clone().filter_map(noise).fold(0.0, f64::max),
                share: parts.filter_map(|at| self.share(at)).sum(),
                nodes_left_out: left_out.map(|&at| modules[at].nodes).sum(),
                flops_left_out: flops.zip(modules[0].flops).map(|(out, all)| out.abs() / all.max(1) as f64),
            }
        };
        timed.iter().map(|&at| levels[at]).max().map_or(Vec::new(), |deepest| (0..=deepest).map(sum).collect())
    }

    /// Those with something to time.
    fn leaves(&self) -> Vec<usize> {
        let children = self.tree.children();
        (1..children.len()).filter(|&at| children[at].is_empty() && !self.tree.modules[at].idle).collect()
    }

    /// Slowest first. A module's time is never split between its operators, since that would be a guess.
    pub fn by_operator(&self) -> Vec<OperatorGroup> {
        let mut members: IndexMap<Vec<&str>, Vec<usize>> = IndexMap::new();
        self.leaves()
            .into_iter()
            .for_each(|at| members.entry(arithmetic(&self.tree.modules[at])).or_default().push(at));
        let group = |(mut operators, members): (Vec<&str>, Vec<usize>)| {
            let modules = members.iter().map(|&at| &self.tree.modules[at]);
            let flops_of = |op: &str| modules.clone().map(|module| module.operators[op].flops).sum::<u64>();
            operators.sort_by_key(|op| std::cmp::Reverse(flops_of(op)));
            let timed = members.iter().copied().filter(|&at| self.share(at).is_some());
            let ms = timed.clone().filter_map(|at| self.latency(at)?.p50).reduce(|a, b| a + b);
            OperatorGroup {
                operators: operators.join(" + "),
                modules: members.len(),
                timed: timed.clone().count(),
                parameters: modules.clone().map(|module| module.parameters).sum(),
                flops: modules.clone().map(|module| module.flops).sum(),
                ms,
                share: timed.clone().filter_map(|at| self.share(at)).reduce(|a, b| a + b),
                gflops: gflops(timed.filter_map(|at| self.tree.modules[at].flops).sum(), ms.unwrap_or(0.0)),
            }
        };
        let mut groups: Vec<_> = members.into_iter().map(group).collect();
        groups.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)).then(b.flops.cmp(&a.flops)));
        groups
    }
}

/// The operators that do a module's arithmetic, or all of them if it only moves data.
fn arithmetic(module: &Module) -> Vec<&str> {
    let has_any = module.operators.values().any(|operator| operator.flops > 0);
    module.operators.iter().filter(|(_, operator)| operator.flops > 0 || !has_any).map(|(op, _)| op.as_str()).collect()
}

impl Sum {
    pub fn whole_ms(&self) -> f64 {
        self.ms / self.share
    }

    /// Why the sum is not the whole. `floor_ms` is the time of an empty run on the GPU.
    pub fn explain(&self, floor_ms: Option<f64>) -> String {
        let mut reasons = Vec::new();
        if self.nodes_left_out > 0 {
            let nodes = format!("{} node{}", self.nodes_left_out, if self.nodes_left_out == 1 { "" } else { "s" });
            let flops = self.flops_left_out.map(|share| format!(", with {} of the FLOPs", format::percent(share)));
            reasons.push(format!("The parts leave out {nodes}{}.", flops.unwrap_or_default()));
        }
        if let Some(floor) = floor_ms.filter(|_| self.parts > 1) {
            let extra = format::duration(floor * (self.parts - 1) as f64);
            reasons.push(format!("Each part waits for the GPU, which adds about {extra} to the sum."));
        }
        if self.share > 1.05 {
            reasons
                .push("Alone, a part pays to start and to hand over its outputs, and fuses with no neighbour.".into());
        } else if self.share < 0.95 && self.flops_left_out.map_or(self.nodes_left_out == 0, |share| share < 0.01) {
            reasons
                .push("Alone, a part skips shape arithmetic, and a short one runs warmer and less disturbed.".into());
        }
        if (0.05..self.noise).contains(&(self.share - 1.0).abs()) {
            reasons.push(format!(
                "Noise may explain it: the whole's p95 is {} above its p50.",
                format::percent(self.noise)
            ));
        }
        if reasons.is_empty() { "The parts add up to the whole, within 5%.".into() } else { reasons.join(" ") }
    }
}
