//! The WGSL that computes one element of a step, from the buffers that its group reads.

use std::collections::HashMap;

use tensor::DType;

use crate::lower::gpu::program::{Source, Step, Value};
use crate::lower::gpu::rearrange::strides;

/// What tells one buffer from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Buffer {
    Step(usize),
    Constant { address: usize, bytes: usize },
}

impl Buffer {
    /// `None` for a value that is written into the code.
    pub fn of(value: &Value) -> Option<Self> {
        match &value.source {
            Source::Step(step) => Some(Self::Step(*step)),
            Source::Constant(_) if literal(value).is_some() => None,
            Source::Constant(tensor) => {
                Some(Self::Constant { address: tensor.data.as_ptr() as usize, bytes: tensor.data.len() })
            }
        }
    }
}

pub fn holds_indices(value: &Value) -> bool {
    matches!(&value.source, Source::Constant(tensor) if tensor.dtype == DType::I32)
}

/// WGSL has none for an infinity or a NaN.
pub fn literal(value: &Value) -> Option<String> {
    let item = value.item().filter(|item| item.is_finite() && !holds_indices(value))?;
    Some(format!("({:e}f)", f64::from(item)))
}

/// With `a` and `b` for its inputs, and `c` for a third.
fn formula(op: &str, [a, b, c]: [&str; 3]) -> String {
    match op {
        "Add" => format!("{a} + {b}"),
        "Sub" => format!("{a} - {b}"),
        "Mul" => format!("{a} * {b}"),
        "Div" => format!("{a} / {b}"),
        "Pow" | "Max" | "Min" => format!("{}({a}, {b})", op.to_lowercase()),
        "PRelu" => format!("select({a}, {a} * {b}, {a} < 0.0)"),
        "Clip" => format!("min(max({a}, {b}), {c})"),
        "Cast" | "Expand" => a.into(),
        "Reciprocal" => format!("1.0 / {a}"),
        "Relu" => format!("max({a}, 0.0)"),
        "Sigmoid" => format!("1.0 / (1.0 + exp(-{a}))"),
        "Softsign" => format!("{a} / (1.0 + abs({a}))"),
        "Softplus" => format!("log(1.0 + exp({a}))"),
        "Elu" => format!("select({a}, exp({a}) - 1.0, {a} < 0.0)"),
        // Some GPUs give NaN for a large argument.
        "Tanh" => format!("select(tanh({a}), sign({a}), abs({a}) > 10.0)"),
        // A compiler may assume that no comparison meets a NaN.
        "IsNaN" => format!("f32((bitcast<u32>({a}) & 0x7fffffffu) > 0x7f800000u)"),
        _ => format!("{}({a})", op.to_lowercase()),
    }
}

/// The statements of one function.
pub struct Body<'a> {
    pub steps: &'a [Step],
    pub members: &'a [usize],
    /// Those that the shader binds, in order.
    pub inputs: &'a mut Vec<Value>,
    /// The steps that the shader's core has computed, with an expression for each.
    pub given: &'a HashMap<usize, String>,
    pub computed: HashMap<(usize, String), String>,
    pub lines: Vec<String>,
}

impl Body<'_> {
    pub fn bind(&mut self, expression: String) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("let {name} = {expression};"));
        name
    }

    /// Returns a name or a literal. `index` is a name too.
    pub fn read(&mut self, value: &Value, index: &str) -> String {
        if let Some(step) = value.step().filter(|step| self.members.contains(step)) {
            return self.compute(step, index);
        }
        literal(value).unwrap_or_else(|| {
            let known = self.inputs.iter().position(|input| Buffer::of(input) == Buffer::of(value));
            self.inputs.extend(known.is_none().then(|| value.clone()));
            self.bind(format!("buffer{}[{index}]", known.unwrap_or(self.inputs.len() - 1)))
        })
    }

    pub fn compute(&mut self, at: usize, index: &str) -> String {
        let key = (at, index.to_string());
        if let Some(known) = self.given.get(&at).or(self.computed.get(&key)) {
            return known.clone();
        }
        let step = &self.steps[at];
        let name = match step.node.op.as_str() {
            "Transpose" => self.transposed(step, index),
            "Gather" => self.gathered(step, index),
            "Concat" => self.joined(step, index),
            op => {
                let inputs = Vec::from_iter(step.inputs.iter().map(|input| self.broadcast(input, step, index)));
                self.bind(formula(op, [0, 1, 2].map(|at| inputs.get(at).map_or("", String::as_str))))
            }
        };
        self.computed.insert(key, name.clone());
        name
    }

    /// The element of `source` for that of `shape` at `index`, where a step along each axis moves so far in `source`.
    fn strided(&mut self, source: &Value, shape: &[usize], moves: &[usize], index: &str) -> String {
        let axes = shape.iter().zip(strides(shape)).zip(moves).filter(|&((&size, _), &moved)| size > 1 && moved > 0);
        let terms = axes.map(|((size, stride), moved)| format!(" + {index} / {stride}u % {size}u * {moved}u"));
        let index = self.bind(format!("0u{}", String::from_iter(terms)));
        self.read(source, &index)
    }

    fn broadcast(&mut self, input: &Value, step: &Step, index: &str) -> String {
        if input.len() == step.len() || literal(input).is_some() {
            return self.read(input, index);
        }
        let moves = input.shape.iter().zip(strides(&input.shape)).map(|(&size, stride)| stride * usize::from(size > 1));
        self.strided(input, &step.shape, &Vec::from_iter(moves), index)
    }

    fn transposed(&mut self, step: &Step, index: &str) -> String {
        let strides = strides(&step.inputs[0].shape);
        let order = step.node.ints("perm").unwrap_or_default();
        let moves = Vec::from_iter(order.iter().map(|&axis| strides[axis as usize]));
        self.strided(&step.inputs[0], &step.shape, &moves, index)
    }

    fn gathered(&mut self, step: &Step, index: &str) -> String {
        let table = &step.inputs[0];
        let (rows, length) = (table.shape[0], table.shape[1]);
        let place = self.bind(format!("{index} / {length}u"));
        let row = self.read(&step.inputs[1], &place);
        let row = self.bind(format!("i32({row})"));
        let index = self.bind(format!("u32({row} + select(0, {rows}, {row} < 0)) * {length}u + {index} % {length}u"));
        self.read(table, &index)
    }

    fn joined(&mut self, step: &Step, index: &str) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("var {name}: f32;"));
        let mut start = 0;
        for part in &step.inputs {
            // What a block computes is unknown outside it.
            let outside = self.computed.clone();
            let within = self.bind(format!("{index} - {start}u"));
            self.lines.push(format!("if ({within} < {}u) {{", part.len()));
            let element = self.read(part, &within);
            self.lines.push(format!("{name} = {element}; }}"));
            self.computed = outside;
            start += part.len();
        }
        name
    }
}
