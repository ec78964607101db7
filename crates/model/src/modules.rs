//! The module tree of a model, and cutting a module out.

mod assign;
mod blocks;
mod cut;
mod flat;
mod keeping;
mod node_names;
mod scopes;

use contract::reports::ModuleTree;

use crate::cost::{self, Parameters};
use crate::graph::{Model, Node};
use crate::trace::Trace;
pub(crate) use assign::Assignment;
pub use cut::{Cut, CutError, Cutter};
pub(crate) use flat::Flat;
pub use keeping::{Kept, LayerNames};
pub use node_names::NodeNames;

/// `model` is the repaired source. With a trace, only the branches taken count and FLOPs are known; the paths are the
/// same either way. A shared weight counts for the first module that reads it.
pub fn tree(model: &Model, trace: Option<&Trace>) -> ModuleTree {
    let flat = Flat::of(&model.graph, trace);
    let Assignment { mut tree, owners } = Assignment::of(&flat);
    let working = trace.map(|trace| flat.working(trace));
    for module in &mut tree.modules {
        module.flops = trace.map(|_| 0);
        module.idle = trace.is_some();
    }
    let mut parameters = Parameters::of(&model.graph);
    for (at, (step, &owner)) in flat.steps.iter().zip(&owners).enumerate().filter(|(_, (step, _))| step.runs) {
        let node = step.node;
        let inner = node.subgraphs().flat_map(|graph| graph.all_nodes());
        let learned: u64 = std::iter::once(node).chain(inner).map(|node| parameters.claim(node)).sum();
        let flops = trace.and_then(|trace| flops(node, trace));
        for holder in tree.lineage(owner).collect::<Vec<_>>() {
            let module = &mut tree.modules[holder];
            module.nodes += 1;
            module.parameters += learned;
            module.flops = module.flops.zip(flops).map(|(sum, more)| sum + more);
            module.idle &= working.as_ref().is_some_and(|working| !working[at]);
            let operator = module.operators.entry(node.op.clone()).or_default();
            operator.nodes += 1;
            operator.flops += flops.unwrap_or(0);
        }
    }
    tree
}

/// `None` where the work is unknown.
pub(crate) fn flops(node: &Node, trace: &Trace) -> Option<u64> {
    match trace.taken(node) {
        Some(branch) => branch.nodes.iter().map(|inner| flops(inner, trace)).sum(),
        None => cost::flops(node, trace),
    }
}
