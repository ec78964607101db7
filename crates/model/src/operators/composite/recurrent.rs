//! `RNN`, `GRU` and `LSTM`, unrolled over a fixed number of steps.

use tensor::{DType, Tensor, element_count};

use super::{ExpandError, concat, name_output, reshape, shape_of, split, with_ints};
use crate::file::limits;
use crate::graph::{Attr, Node};
use crate::rewrite::Emit;
use crate::trace::Facts;

const MAX_STEPS: usize = 2000;
const LENGTHS: usize = 4;

fn default_activations(node: &Node) -> &'static [&'static str] {
    match node.op.as_str() {
        "LSTM" => &["Sigmoid", "Tanh", "Tanh"],
        "GRU" => &["Sigmoid", "Tanh"],
        _ => &["Tanh"],
    }
}

/// Those of each direction in turn, without end.
fn activations(node: &Node) -> Box<dyn Iterator<Item = &str> + '_> {
    match node.attrs.get("activations") {
        Some(Attr::Texts(names)) if !names.is_empty() => Box::new(names.iter().map(String::as_str).cycle()),
        _ => Box::new(default_activations(node).iter().copied().cycle()),
    }
}

/// rten ignores the lengths of sequences, and refuses the other forms here.
pub fn rten_lacks(node: &Node) -> bool {
    !node.input(LENGTHS).is_empty() || needs_unrolling(node)
}

fn needs_unrolling(node: &Node) -> bool {
    let defaults = default_activations(node);
    node.op == "RNN"
        || (node.op == "GRU" && node.int("linear_before_reset").unwrap_or(0) == 0)
        || !node.input(7).is_empty()
        || node.float("clip").is_some_and(|clip| clip != 0.0)
        || activations(node).zip(defaults.iter().cycle()).take(2 * defaults.len()).any(|(a, b)| a != *b)
}

/// `node` as rten's own operator, where all that rten lacks are lengths that cut no sequence short.
pub fn without_full_lengths(node: &Node, facts: &Facts) -> Option<Node> {
    let steps = *facts.get(node.input(0))?.shape.first()?;
    let lengths = facts.get(node.input(LENGTHS))?.constant.as_ref()?;
    let is_full = lengths.to_i64s().iter().all(|&length| length == steps as i64);
    let mut plain = node.clone();
    plain.inputs[LENGTHS].clear();
    (matches!(node.op.as_str(), "GRU" | "LSTM") && is_full && !needs_unrolling(node)).then_some(plain)
}

pub fn expand(node: &Node, emit: &mut Emit, facts: &Facts) -> Result<String, ExpandError> {
    let unsupported = ["layout", "input_forget"].into_iter().find(|name| node.int(name).is_some_and(|flag| flag != 0));
    let is_set = |name: &&str| matches!(node.attrs.get(*name), Some(Attr::Floats(values)) if !values.is_empty());
    if let Some(name) = unsupported.or(["activation_alpha", "activation_beta"].into_iter().find(is_set)) {
        return Err(ExpandError::Unsupported(format!("its attribute {name}")));
    }
    let (&[steps @ (1..), batch, (1..)], &[directions @ 1..=2, (1..), hidden]) =
        (shape_of(node.input(0), facts)?, shape_of(node.input(2), facts)?)
    else {
        return Err(ExpandError::Misfit("its input or its weights have the wrong shape"));
    };
    if steps > MAX_STEPS {
        return Err(ExpandError::TooManySteps { steps, limit: MAX_STEPS });
    }
    limits::check_tensor_bytes(element_count(&[steps, batch, hidden, 4]))?;
    let runs: Vec<Run> = (0..directions).map(|direction| run(node, emit, direction, [steps, batch, hidden])).collect();
    for index in 0..runs[0].state.len() {
        let last = concat(emit, 0, runs.iter().map(|run| run.state[index].as_str()).collect());
        let last = reshape(emit, &last, &[directions, batch, hidden]);
        name_output(node, emit, index + 1, &last);
    }
    let all =
        concat(emit, 0, (0..steps).flat_map(|step| runs.iter().map(move |run| run.outputs[step].as_str())).collect());
    Ok(reshape(emit, &all, &[steps, directions, batch, hidden]))
}

/// One direction's output at each step, and its last hidden state and, in an LSTM, cell state.
struct Run {
    outputs: Vec<String>,
    state: Vec<String>,
}

fn run(node: &Node, emit: &mut Emit, direction: usize, [steps, batch, hidden]: [usize; 3]) -> Run {
    let which = emit.scalar(DType::I64, direction as f64);
    // This direction's part of an input, or zeros where the input is left out.
    let part = |emit: &mut Emit, index: usize, shape: &[usize]| match node.input(index) {
        "" => emit.constant(Tensor::f32s(shape, vec![0.0; shape.iter().product()])),
        name => emit.op("Gather", &[name, &which]),
    };
    let count = default_activations(node).len();
    let width = hidden * [1, 3, 4][count - 1];
    let [input_weights, weights] = [1, 2].map(|index| {
        let weights = part(emit, index, &[]);
        emit.op("Transpose", &[&weights])
    });
    let biases = part(emit, 3, &[2 * width]);
    let biases = split(emit, &biases, 0, &[width; 2]);
    let peepholes = (!node.input(7).is_empty()).then(|| {
        let all = part(emit, 7, &[]);
        split(emit, &all, 0, &[hidden; 3])
    });
    let activations = activations(node).skip(direction * count).take(count).collect();
    let cell = Cell { node, hidden, weights, bias: biases[1].clone(), peepholes, activations };

    let projected = emit.op("MatMul", &[node.input(0), &input_weights]);
    let projected = emit.op("Add", &[&projected, &biases[0]]);
    let projected = reshape(emit, &projected, &[steps * batch, width]);
    let inputs = split(emit, &projected, 0, &vec![batch; steps]);
    let lengths = (!node.input(LENGTHS).is_empty()).then(|| with_ints(emit, "Reshape", node.input(LENGTHS), &[-1, 1]));
    let mut state: Vec<String> = (5..5 + count / 3 + 1).map(|index| part(emit, index, &[batch, hidden])).collect();
    let mut outputs = vec![String::new(); steps];
    let backwards = direction == 1 || node.text("direction") == Some("reverse");
    for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
        let mut next = cell.step(emit, &inputs[step], &state);
        outputs[step].clone_from(&next[0]);
        if let Some(lengths) = &lengths {
            let position = emit.scalar(DType::I32, step as f64);
            let zero = emit.scalar(DType::F32, 0.0);
            let inside = emit.op("Greater", &[lengths, &position]);
            outputs[step] = emit.op("Where", &[&inside, &next[0], &zero]);
            next = next.iter().zip(&state).map(|(new, old)| emit.op("Where", &[&inside, new, old])).collect();
        }
        state = next;
    }
    Run { outputs, state }
}

struct Cell<'a> {
    node: &'a Node,
    hidden: usize,
    /// Of the hidden state, with the gates side by side.
    weights: String,
    bias: String,
    peepholes: Option<Vec<String>>,
    activations: Vec<&'a str>,
}

impl Cell<'_> {
    fn activate(&self, emit: &mut Emit, which: usize, x: &str) -> String {
        let Some(clip) = self.node.float("clip").filter(|&clip| clip != 0.0) else {
            return emit.op(self.activations[which], &[x]);
        };
        let [min, max] = [-clip, clip].map(|bound| emit.scalar(DType::F32, bound.into()));
        let clipped = emit.op("Clip", &[x, &min, &max]);
        emit.op(self.activations[which], &[&clipped])
    }

    fn project(&self, emit: &mut Emit, hidden: &str) -> String {
        emit.op("Gemm", &[hidden, &self.weights, &self.bias])
    }

    fn step(&self, emit: &mut Emit, input: &str, state: &[String]) -> Vec<String> {
        let recurrent = self.project(emit, &state[0]);
        let sum = emit.op("Add", &[input, &recurrent]);
        match self.node.op.as_str() {
            "LSTM" => self.lstm(emit, &sum, &state[1]),
            "GRU" => vec![self.gru(emit, [input, &recurrent, &sum], &state[0])],
            _ => vec![self.activate(emit, 0, &sum)],
        }
    }

    fn lstm(&self, emit: &mut Emit, sum: &str, memory: &str) -> Vec<String> {
        let gates = split(emit, sum, 1, &[self.hidden; 4]);
        let gate = |emit: &mut Emit, index: usize, memory: &str| {
            let Some(peepholes) = &self.peepholes else { return self.activate(emit, 0, &gates[index]) };
            let peeped = emit.op("Mul", &[&peepholes[index], memory]);
            let sum = emit.op("Add", &[&gates[index], &peeped]);
            self.activate(emit, 0, &sum)
        };
        let admit = gate(emit, 0, memory);
        let keep = gate(emit, 2, memory);
        let candidate = self.activate(emit, 1, &gates[3]);
        let kept = emit.op("Mul", &[&keep, memory]);
        let admitted = emit.op("Mul", &[&admit, &candidate]);
        let memory = emit.op("Add", &[&kept, &admitted]);
        let show = gate(emit, 1, &memory);
        let shown = emit.op(self.activations[2], &[&memory]);
        vec![emit.op("Mul", &[&show, &shown]), memory]
    }

    fn gru(&self, emit: &mut Emit, [input, recurrent, sum]: [&str; 3], hidden: &str) -> String {
        let third = |emit: &mut Emit, x: &str, index: usize| split(emit, x, 1, &[self.hidden; 3]).swap_remove(index);
        let [keep, reset] = [0, 1].map(|index| {
            let gate = third(emit, sum, index);
            self.activate(emit, 0, &gate)
        });
        let remembered = if self.node.int("linear_before_reset").unwrap_or(0) == 0 {
            let hidden = emit.op("Mul", &[&reset, hidden]);
            let projected = self.project(emit, &hidden);
            third(emit, &projected, 2)
        } else {
            let projected = third(emit, recurrent, 2);
            emit.op("Mul", &[&reset, &projected])
        };
        let input = third(emit, input, 2);
        let candidate = emit.op("Add", &[&input, &remembered]);
        let candidate = self.activate(emit, 1, &candidate);
        let difference = emit.op("Sub", &[hidden, &candidate]);
        let kept = emit.op("Mul", &[&keep, &difference]);
        emit.op("Add", &[&candidate, &kept])
    }
}
