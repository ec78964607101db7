//! Which steps share a shader.
//!
//! Arithmetic and index moves are functions of an element's index, so the shader that reads one can compute it on the
//! way. Steps are taken from the last to the first, and each joins the groups that read it unless that would repeat work.

use std::collections::{HashMap, HashSet};

use super::expression::{Buffer, literal};
use crate::lower::gpu::program::{Source, Step, Value};

/// WebGPU's default limit is eight storage buffers, one of which is the output.
const MOST_INPUTS: usize = 7;
/// A long shader is slow to compile.
const MOST_MEMBERS: usize = 96;

/// What decides how a group's work is shared among its invocations.
pub enum Core {
    Elements,
    /// A product, a window or a reduction, whose results the rest works on.
    Layer(usize),
    /// Reductions of each row, whose results are broadcast over it, as in a norm or a softmax. The last comes first.
    Rows(Vec<usize>),
}

pub struct Group {
    /// The step whose result it stores.
    pub root: usize,
    pub members: Vec<usize>,
    pub core: Core,
    reads: HashSet<Buffer>,
}

/// At which index a group needs a step.
#[derive(Clone, Copy, PartialEq)]
enum Index {
    /// That of the element that it stores.
    Same,
    /// That element's row, in rows of this length.
    Row(usize),
    /// Any other. Those with one number are equal.
    Other(usize),
    /// Many for each element, as a product needs its factors. Only moves are made on the way.
    Many,
}

#[derive(Clone, Copy, PartialEq)]
struct Need {
    group: usize,
    index: Index,
}

#[derive(PartialEq)]
enum Kind {
    /// So cheap that it is repeated wherever it is needed.
    Move,
    Arithmetic,
    Reduction,
    Layer,
}

fn kind(step: &Step) -> Kind {
    match step.node.op.as_str() {
        "Transpose" | "Gather" | "Expand" | "Cast" | "Append" => Kind::Move,
        "Mul" | "Div" if literal(&step.inputs[1]).is_some() => Kind::Move,
        "MatMul" | "Conv" | "MaxPool" | "AveragePool" => Kind::Layer,
        op if op.starts_with("Reduce") => Kind::Reduction,
        _ => Kind::Arithmetic,
    }
}

struct Fusion<'a> {
    steps: &'a [Step],
    groups: Vec<Group>,
    needs: Vec<Vec<Need>>,
    others: usize,
    /// For each step that only unpacks weights, the buffers that those come from. It is done wherever it is needed.
    packed: HashMap<usize, Vec<Buffer>>,
}

pub fn groups(steps: &[Step], outputs: &[usize]) -> Vec<Group> {
    let needs = vec![Vec::new(); steps.len()];
    let mut fusion = Fusion { steps, groups: Vec::new(), needs, others: 0, packed: HashMap::new() };
    for (at, step) in steps.iter().enumerate() {
        let is_packed = |input: &Value| input.step().is_some_and(|at| fusion.packed.contains_key(&at));
        let is_fixed = |input: &Value| matches!(input.source, Source::Constant(_)) || is_packed(input);
        let is_cheap = matches!(kind(step), Kind::Move | Kind::Arithmetic);
        if is_cheap && !step.inputs.is_empty() && step.inputs.iter().all(is_fixed) {
            fusion.packed.insert(at, fusion.buffers_of(step));
        }
    }
    for at in (0..steps.len()).rev().filter(|&at| !steps[at].inputs.is_empty()) {
        let mut needs = std::mem::take(&mut fusion.needs[at]);
        if outputs.contains(&at) || !fusion.can_join(at, &needs) {
            needs = vec![Need { group: fusion.groups.len(), index: Index::Same }];
            fusion.groups.push(Group { root: at, members: Vec::new(), core: Core::Elements, reads: HashSet::new() });
        }
        needs.into_iter().for_each(|need| fusion.join(at, need));
    }
    fusion.groups
}

impl Fusion<'_> {
    fn buffers_of(&self, step: &Step) -> Vec<Buffer> {
        let of_packed = |input: &Value| self.packed.get(&input.step()?).cloned();
        step.inputs.iter().flat_map(|input| of_packed(input).unwrap_or(Vec::from_iter(Buffer::of(input)))).collect()
    }

    /// True for a step that nothing needs.
    fn can_join(&self, at: usize, needs: &[Need]) -> bool {
        let step = &self.steps[at];
        if self.packed.contains_key(&at) {
            return true;
        }
        let has_room = |need: &Need| {
            let group = &self.groups[need.group];
            let added = self.buffers_of(step).into_iter().filter(|buffer| !group.reads.contains(buffer));
            group.members.len() < MOST_MEMBERS && group.reads.len() - 1 + added.count() <= MOST_INPUTS
        };
        let fits = |&Need { group, index }: &Need| match (kind(step), index, &self.groups[group].core) {
            (Kind::Move, ..) => true,
            // Every one of its elements must be written.
            _ if needs.len() > 1 || step.node.op == "WriteSlots" => false,
            (Kind::Arithmetic, index, _) => index != Index::Many,
            (_, Index::Same, Core::Elements) => true,
            (Kind::Reduction, Index::Row(length), core) if step.inputs[0].shape[1..] == [length] => match core {
                Core::Elements => true,
                Core::Layer(_) => false,
                Core::Rows(others) => self.steps[others[0]].inputs[0].shape[1] == length,
            },
            _ => false,
        };
        needs.iter().all(|need| fits(need) && has_room(need))
    }

    fn join(&mut self, at: usize, Need { group: number, index }: Need) {
        let step = &self.steps[at];
        let buffers = self.buffers_of(step);
        let group = &mut self.groups[number];
        if !group.members.contains(&at) {
            group.members.push(at);
        }
        group.reads.remove(&Buffer::Step(at));
        group.reads.extend(buffers);
        match (kind(step), index, &mut group.core) {
            (Kind::Move | Kind::Arithmetic, ..) => {}
            (_, Index::Row(_), Core::Rows(reductions)) => reductions.push(at),
            (_, Index::Row(_), core) => *core = Core::Rows(vec![at]),
            (.., core) => *core = Core::Layer(at),
        }
        for input in &step.inputs {
            let need = Need { group: number, index: self.index_of(input, step, index) };
            if let Some(needs) = input.step().map(|at| &mut self.needs[at]).filter(|needs| !needs.contains(&need)) {
                needs.push(need);
            }
        }
    }

    /// Where `input` is needed, if `step` is at `index`.
    fn index_of(&mut self, input: &Value, step: &Step, index: Index) -> Index {
        let is_concat = |step: &Step| step.node.op == "Concat";
        let keeps_places = !matches!(step.node.op.as_str(), "Transpose" | "Gather" | "Concat" | "Append");
        match (kind(step), index, &step.shape[..], &input.shape[..]) {
            (Kind::Layer, ..) | (_, Index::Many, ..) => return Index::Many,
            // Arithmetic is better left with the layer or the reduction before it.
            _ if is_concat(step) && !input.step().is_some_and(|at| is_concat(&self.steps[at])) => return Index::Many,
            (Kind::Reduction, Index::Row(_), ..) => return Index::Same,
            (Kind::Reduction, ..) => {}
            _ if !keeps_places => {}
            _ if input.len() == step.len() => return index,
            (_, Index::Same, &[_, length], [_, 1]) if input.shape[0] == step.shape[0] => return Index::Row(length),
            (_, Index::Same, &[length], [1]) => return Index::Row(length),
            _ => {}
        }
        self.others += 1;
        Index::Other(self.others)
    }
}
