//! Runs a loaded model one kernel at a time, since rten's own profiler has no clock in a browser.
//!
//! rten can start from any inner value, and plans no way to a value that it has fused away. So the kernels that are found
//! here are its own, with their fusions and their packed weights.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use rten::{Model, NodeId, RunError, RunErrorKind, Value, ValueOrView};
use runner::profile::{Kernel, Step};

type Values = HashMap<NodeId, Value>;
type Input<'a> = (NodeId, Cow<'a, Value>);

pub struct Stepper(Vec<KernelRun>);

/// One kernel, and the values at its edges.
struct KernelRun {
    kernel: Kernel,
    reads: Vec<NodeId>,
    /// Those of `reads` that nothing needs afterwards, which the kernel may overwrite.
    last_reads: Vec<NodeId>,
    writes: Vec<NodeId>,
}

/// The values that stand behind another, and the nodes between that have no kernel of their own.
#[derive(Clone, Default)]
struct Upstream<'a> {
    values: Vec<NodeId>,
    nodes: Vec<&'a str>,
}

impl Stepper {
    /// Finds the kernels by trying each node once.
    pub fn new(model: &Model, inputs: &[Input], steps: &[Step]) -> Result<Self, RunError> {
        let mut unread: HashMap<&str, usize> = HashMap::new();
        steps.iter().flat_map(|step| &step.reads).for_each(|name| *unread.entry(name).or_default() += 1);
        let is_output = |id: &NodeId| model.output_ids().contains(id);
        let own = |id: NodeId| Upstream { values: vec![id], nodes: Vec::new() };
        let name_of = |id: NodeId| model.node_info(id).and_then(|info| info.name()).unwrap_or_default();
        let mut upstream: HashMap<&str, Upstream> = inputs.iter().map(|&(id, _)| (name_of(id), own(id))).collect();
        let mut values = Values::new();
        let mut runs = Vec::new();
        for step in steps {
            let mut before = Upstream::default();
            for Upstream { values, nodes } in step.reads.iter().filter_map(|name| upstream.get(name.as_str())) {
                before.values.extend(values);
                before.nodes.extend(nodes);
            }
            before.nodes.push(&step.name);
            before.values.sort();
            before.values.dedup();
            before.nodes.sort_unstable();
            before.nodes.dedup();

            let writes: Vec<NodeId> = step.writes.iter().filter_map(|name| model.find_node(name)).collect();
            let is_folded = step.may_be_folded && model.run(Vec::new(), &writes, None).is_ok();
            let given = before.values.iter().filter_map(|id| borrowed(*id, &values, inputs)).collect();
            match (!is_folded && !writes.is_empty()).then(|| model.run(given, &writes, None)) {
                None => {}
                Some(Ok(made)) => {
                    upstream.extend(writes.iter().map(|&id| (name_of(id), own(id))));
                    values.extend(writes.iter().copied().zip(made));
                    let kernel = Kernel { name: before.nodes.concat(), ..Kernel::default() };
                    runs.push(KernelRun { kernel, reads: before.values, last_reads: Vec::new(), writes });
                }
                Some(Err(error)) if error.kind() == RunErrorKind::PlanningError && !writes.iter().any(is_output) => {
                    upstream.extend(step.writes.iter().map(|name| (name.as_str(), before.clone())));
                }
                Some(Err(error)) => return Err(error),
            }

            step.reads.iter().for_each(|name| _ = unread.entry(name).and_modify(|count| *count -= 1));
            for name in step.reads.iter().chain(&step.writes) {
                if unread.get(name.as_str()).is_none_or(|&count| count == 0) {
                    upstream.remove(name.as_str());
                }
            }
            let needed: HashSet<&NodeId> = upstream.values().flat_map(|upstream| &upstream.values).collect();
            values.retain(|id, _| needed.contains(id));
        }
        Ok(Self(leading_to(model.output_ids(), runs)))
    }

    /// One inference. `now` is in milliseconds.
    pub fn run(&mut self, model: &Model, inputs: Vec<Input>, now: fn() -> f64) -> Result<Values, RunError> {
        let (spent, lent): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|(_, value)| matches!(value, Cow::Owned(_)));
        let mut values = Values::from_iter(spent.into_iter().map(|(id, value)| (id, value.into_owned())));
        let inputs = &lent;
        for KernelRun { kernel, reads, last_reads, writes } in &mut self.0 {
            let spent = Vec::from_iter(last_reads.iter().filter_map(|id| Some((*id, values.remove(id)?.into()))));
            let given = reads.iter().filter_map(|id| borrowed(*id, &values, inputs)).chain(spent).collect();
            let start = now();
            let made = model.run(given, writes, None)?;
            kernel.ms.push(now() - start);
            values.extend(writes.iter().copied().zip(made));
        }
        // A weight or an input that is an output has no kernel.
        for &id in model.output_ids() {
            if !values.contains_key(&id) {
                let made = model.run(Vec::from_iter(borrowed(id, &values, inputs)), &[id], None)?;
                values.extend([id].into_iter().zip(made));
            }
        }
        Ok(values)
    }

    pub fn into_kernels(self) -> Vec<Kernel> {
        self.0.into_iter().map(|run| run.kernel).collect()
    }
}

fn borrowed<'a>(id: NodeId, values: &'a Values, inputs: &'a [Input]) -> Option<(NodeId, ValueOrView<'a>)> {
    let input = || inputs.iter().find(|(input, _)| *input == id).map(|(_, value)| &**value);
    Some((id, values.get(&id).or_else(input)?.into()))
}

/// Those of `runs` that lead to `outputs`, each with what it is the last to read.
fn leading_to(outputs: &[NodeId], runs: Vec<KernelRun>) -> Vec<KernelRun> {
    let mut needed = HashSet::<NodeId>::from_iter(outputs.iter().copied());
    let mut kept = Vec::new();
    for mut run in runs.into_iter().rev() {
        run.writes.retain(|id| needed.contains(id));
        if !run.writes.is_empty() {
            run.last_reads = run.reads.iter().copied().filter(|&id| needed.insert(id)).collect();
            kept.push(run);
        }
    }
    kept.reverse();
    kept
}
