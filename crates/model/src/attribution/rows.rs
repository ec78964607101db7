//! From an engine's kernels to a report's operators.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use contract::format;
use contract::reports::{MOST_LISTED, OperatorRole, OperatorTime};
use contract::settings::Device;
use indexmap::{IndexMap, IndexSet};
use runner::profile::{Kernel, undisturbed_ms};
use tensor::{DType, element_count};

use super::{TaggedModel, assignment, fusions};
use crate::cost;
use crate::graph::Node;
use crate::modules::NodeNames;
use crate::operators::Cost;
use crate::provenance::NodeId;
use crate::rewrite::Index;
use crate::trace::{Fact, Facts, Trace};

/// Shape arithmetic has no more elements than this.
const FEW: u64 = 16;
const SHOWN_INPUTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Traces<'a> {
    pub source: Option<&'a Trace>,
    pub built: Option<&'a Trace>,
}

#[derive(Clone, Copy)]
pub struct ProfileOptions {
    pub clock_step_ms: f64,
    pub keeps_fp16: bool,
}

/// One kernel, or all that do parts of one node's work.
struct Group<'a> {
    kernel: &'a Kernel,
    members: BTreeSet<usize>,
    /// The member with most work.
    main: Option<usize>,
    ms: f64,
}

impl TaggedModel {
    pub fn operators(
        &self,
        kernels: &[Kernel],
        node_names: &NodeNames,
        traces: Traces,
        options: ProfileOptions,
    ) -> Vec<OperatorTime> {
        let nodes = self.model.graph.nodes_as_run();
        let none = Facts::new();
        let facts = traces.built.map_or(&none, |trace| &trace.facts);
        let flops = Vec::from_iter(nodes.iter().map(|node| flops(node, traces.built)));
        let mut groups: IndexMap<(Option<usize>, Option<usize>), Group> = IndexMap::new();
        for (at, (kernel, members)) in kernels.iter().zip(assignment::members(&nodes, facts, kernels)).enumerate() {
            let main = members.iter().copied().min_by_key(|&node| Reverse(flops[node]));
            let stands_alone = (!kernel.op.is_empty() || main.is_none()).then_some(at);
            let group = Group { kernel, members: BTreeSet::new(), main, ms: 0.0 };
            let group = groups.entry((main, stands_alone)).or_insert(group);
            group.members.extend(members);
            group.ms += undisturbed_ms(&kernel.ms, options.clock_step_ms);
        }
        // A node's work is counted once: where it is the main one, or else in its first kernel.
        let mut counted: HashSet<usize> = groups.values().filter_map(|group| group.main).collect();
        let builder =
            RowBuilder { tagged: self, index: Index::of(&self.model.graph), facts, node_names, traces, options };
        let row = |group: &Group| {
            let own = group.members.iter().filter(|&&node| Some(node) == group.main || counted.insert(node));
            let flops = group.main.and(own.map(|&node| flops[node]).sum());
            OperatorTime { flops, ..builder.row(group, &nodes) }
        };
        shortened(groups.values().map(row).collect())
    }
}

/// `None` in a loop, where no trace looks.
fn flops(node: &Node, trace: Option<&Trace>) -> Option<u64> {
    cost::flops(node, trace.filter(|trace| node.outputs.iter().any(|name| trace.facts.contains_key(name)))?)
}

struct RowBuilder<'a> {
    tagged: &'a TaggedModel,
    index: Index<'a>,
    facts: &'a Facts,
    node_names: &'a NodeNames<'a>,
    traces: Traces<'a>,
    options: ProfileOptions,
}

impl RowBuilder<'_> {
    fn row(&self, &Group { kernel, ref members, main, ms }: &Group, nodes: &[&Node]) -> OperatorTime {
        let members = Vec::from_iter(members.iter().map(|&node| nodes[node]));
        let device = if kernel.on_gpu { Device::Webgpu } else { Device::Cpu };
        let row = OperatorTime { device, ms, role: self.role(kernel, &members), ..OperatorTime::default() };
        let Some(main) = main.map(|node| nodes[node]) else {
            let op = if kernel.op.is_empty() { "Lowering" } else { &kernel.op };
            let shapes = kernel.output.as_ref().map(|output| format!("→ {}", sizes(&output.shape))).unwrap_or_default();
            return OperatorTime { name: "(added by the engine)".into(), op: op.into(), shapes, ..row };
        };
        let origins = |node: &Node| self.tagged.origins.get(&node.id()).into_iter().flatten().copied();
        let sources: BTreeSet<NodeId> = members.iter().flat_map(|node| origins(node)).collect();
        let work = |id: NodeId| self.node_names.node(id).and_then(|node| flops(node, self.traces.source)).unwrap_or(0);
        let named = origins(main).min_by_key(|&id| Reverse(work(id)));
        let least = named.map_or(0, work) / 2;
        let heavy = Vec::from_iter(sources.iter().copied().filter(|&id| Some(id) == named || work(id) > least));
        let ops = Vec::from_iter(members.iter().map(|node| node.op.as_str()));
        let is_layer = !matches!(main.operator().cost, Cost::Elementwise | Cost::PerInput(_));
        let own_op = fusions::name_of(&ops).filter(|_| !is_layer).unwrap_or(format::operator(&main.op));
        OperatorTime {
            name: named.map_or("(added by the build)".into(), |id| self.node_names.name(id)),
            op: if kernel.op.is_empty() { own_op } else { &kernel.op }.into(),
            sources: sources.into_iter().map(|id| self.node_names.name(id)).collect(),
            module: self.node_names.module_around(&heavy),
            shapes: self.shapes(main, &members),
            bytes: self.bytes(main, &members),
            ..row
        }
    }

    fn role(&self, kernel: &Kernel, members: &[&Node]) -> OperatorRole {
        let outputs = Vec::from_iter(members.iter().filter_map(|node| self.facts.get(node.output(0))));
        let is_small = |shape: &[usize]| element_count(shape) <= FEW;
        let is_shape = match outputs.is_empty() {
            true => kernel.output.as_ref().is_some_and(|output| !output.is_float && is_small(&output.shape)),
            false => outputs.iter().all(|fact| fact.is_constant() && is_small(&fact.shape)),
        };
        match () {
            () if kernel.is_copy() => OperatorRole::Copy,
            () if is_shape => OperatorRole::Shape,
            () => OperatorRole::Work,
        }
    }

    fn shapes(&self, main: &Node, members: &[&Node]) -> String {
        let shape = |name: &str| Some(&self.facts.get(name)?.shape);
        let inputs = main.inputs.iter().filter_map(|name| shape(name)).filter(|shape| !shape.is_empty());
        let inputs = Vec::from_iter(inputs.take(SHOWN_INPUTS).map(|shape| sizes(shape))).join(", ");
        let output = members.last().and_then(|last| shape(last.output(0)));
        output.map(|output| format!("{inputs} → {}", sizes(output)).trim().into()).unwrap_or_default()
    }

    /// What stays inside a fusion is not counted, nor the part of a table that a lookup does not touch.
    fn bytes(&self, main: &Node, members: &[&Node]) -> Option<u64> {
        let size = |&Fact { dtype, ref shape, .. }: &Fact| {
            let is_widened = dtype == DType::BF16 || (dtype == DType::F16 && !self.options.keeps_fp16);
            if is_widened { DType::F32 } else { dtype }.bytes_for(element_count(shape))
        };
        let total =
            |names: IndexSet<&String>| names.into_iter().filter_map(|name| self.facts.get(name)).map(size).sum();
        let is_member = |node: &Node| members.iter().any(|member| member.id() == node.id());
        let enters = |name: &&String| !self.index.producer(name).is_some_and(is_member);
        let leaves =
            |name: &&String| self.index.is_output(name) || !self.index.readers(name).iter().all(|n| is_member(n));
        let read: u64 = total(members.iter().flat_map(|node| &node.inputs).filter(enters).collect());
        let written: u64 = total(members.iter().flat_map(|node| &node.outputs).filter(leaves).collect());
        let read = if main.operator().cost == Cost::MovesData { read.min(written) } else { read };
        self.facts.contains_key(main.output(0)).then_some(read + written)
    }
}

fn sizes(shape: &[usize]) -> String {
    format::shape(shape).replace(' ', "")
}

/// The slowest stay, and the others are joined by type.
fn shortened(rows: Vec<OperatorTime>) -> Vec<OperatorTime> {
    let mut by_time = Vec::from_iter(0..rows.len());
    by_time.sort_by(|&a, &b| rows[b].ms.total_cmp(&rows[a].ms));
    let quick: HashSet<usize> = by_time.into_iter().skip(MOST_LISTED).collect();
    let mut listed = Vec::new();
    let mut joined = IndexMap::new();
    for (at, row) in rows.into_iter().enumerate() {
        if !quick.contains(&at) {
            listed.push(row);
            continue;
        }
        let OperatorTime { op, device, role, .. } = row;
        let name = "(the quickest, joined)".into();
        let flops = Some(0);
        let bytes = Some(0);
        let none =
            OperatorTime { name, op: op.clone(), device, role, flops, bytes, joined: Some(0), ..Default::default() };
        let sum = joined.entry((op, device == Device::Cpu, role)).or_insert(none);
        let add = |sum: Option<u64>, more: Option<u64>| Some(sum? + more?);
        sum.flops = add(sum.flops, row.flops);
        sum.bytes = add(sum.bytes, row.bytes);
        (sum.ms, sum.joined) = (sum.ms + row.ms, Some(sum.kernels() + 1));
    }
    listed.into_iter().chain(joined.into_values()).collect()
}
