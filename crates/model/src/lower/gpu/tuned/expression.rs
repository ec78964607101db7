//! The WGSL that computes one element of a step, from the buffers that its group reads.

use std::collections::HashMap;

use tensor::DType;

use super::shader::float_type;
use crate::lower::gpu::program::{Source, Step, Value};
use crate::lower::gpu::rearrange::strides;

/// What tells one buffer from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Buffer {
    Step(usize),
    Cache(usize),
    Constant { address: usize, bytes: usize },
}

impl Buffer {
    /// `None` for a value that is written into the code.
    pub fn of(value: &Value) -> Option<Self> {
        match &value.source {
            Source::Step(step) => Some(Self::Step(*step)),
            Source::Cache(cache) => Some(Self::Cache(cache.number)),
            Source::Constant(_) if literal(value).is_some() => None,
            Source::Constant(tensor) => {
                Some(Self::Constant { address: tensor.data.as_ptr() as usize, bytes: tensor.data.len() })
            }
        }
    }
}

fn holds_integers(value: &Value) -> bool {
    matches!(&value.source, Source::Constant(tensor) if tensor.dtype.is_integer())
}

/// WGSL has none for an infinity or a NaN.
pub fn literal(value: &Value) -> Option<String> {
    let item = value.item().filter(|item| item.is_finite() && !holds_integers(value))?;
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
            let element = format!("{}[{index}]", self.buffer(value));
            self.bind(if holds_integers(value) { element } else { format!("f32({element})") })
        })
    }

    /// The name that it is bound to.
    fn buffer(&mut self, value: &Value) -> String {
        let known = self.inputs.iter().position(|input| Buffer::of(input) == Buffer::of(value));
        self.inputs.extend(known.is_none().then(|| value.clone()));
        format!("buffer{}", known.unwrap_or(self.inputs.len() - 1))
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
            "Unpack" => self.unpacked(step, index),
            "Append" => self.appended(step, index),
            "WriteSlots" => self.written(step, index),
            op => {
                let inputs = Vec::from_iter(step.inputs.iter().map(|input| self.broadcast(input, step, index)));
                let exact = formula(op, [0, 1, 2].map(|at| inputs.get(at).map_or("", String::as_str)));
                // Fusion must not hide the rounding, or an overflow, that the model has between its nodes.
                self.bind(if step.dtype == DType::F16 { format!("f32(f16({exact}))") } else { exact })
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

    pub fn broadcast(&mut self, input: &Value, step: &Step, index: &str) -> String {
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

    fn unpacked(&mut self, step: &Step, index: &str) -> String {
        let bits = step.node.int("bits").unwrap_or(8);
        let place = self.bind(format!("{index} / {}u", 32 / bits));
        let word = self.read(&step.inputs[0], &place);
        let highest = format!("{word} << ({}u - {index} % {}u * {bits}u)", 32 - bits, 32 / bits);
        let typed = if step.node.int("is_signed") == Some(1) { "i32" } else { "u32" };
        self.bind(format!("f32(bitcast<{typed}>({highest}) >> {}u)", 32 - bits))
    }

    /// The slots of a cache, and then the new tokens.
    fn appended(&mut self, step: &Step, index: &str) -> String {
        let (slots, total, inner) = (step.inputs[0].shape[1], step.shape[1], step.shape[2]);
        let outer = self.bind(format!("{index} / {}u", total * inner));
        let within = self.bind(format!("{index} % {}u", total * inner));
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("var {name}: f32;"));
        let (old, new) = (slots * inner, (total - slots) * inner);
        self.assign_if(&name, &format!("{within} < {old}u"), &step.inputs[0], format!("{outer} * {old}u + {within}"));
        let place = format!("{outer} * {new}u + {within} - {old}u");
        self.assign_if(&name, &format!("{within} >= {old}u"), &step.inputs[1], place);
        name
    }

    /// Its first input, which also goes into the free slots of a cache, as far as there are any.
    fn written(&mut self, step: &Step, index: &str) -> String {
        let element = self.read(&step.inputs[0], index);
        let free_slot = self.read(&step.inputs[2], "0u");
        let (room, inner) = (step.inputs[1].shape[1] * step.shape[2], step.shape[2]);
        let new = step.shape[1] * inner;
        let within = self.bind(format!("u32({free_slot}) * {inner}u + {index} % {new}u"));
        let cache = self.buffer(&step.inputs[1]);
        let stored = step.inputs[1].cache().map_or("f32", |cache| float_type(cache.dtype));
        let place = format!("{index} / {new}u * {room}u + {within}");
        self.lines.push(format!("if ({within} < {room}u) {{ {cache}[{place}] = {stored}({element}); }}"));
        element
    }

    fn assign_if(&mut self, variable: &str, condition: &str, value: &Value, index: String) {
        // What a block computes is unknown outside it.
        let outside = self.computed.clone();
        self.lines.push(format!("if ({condition}) {{"));
        let index = self.bind(index);
        let element = self.read(value, &index);
        self.lines.push(format!("{variable} = {element}; }}"));
        self.computed = outside;
    }

    fn joined(&mut self, step: &Step, index: &str) -> String {
        let name = format!("v{}", self.lines.len());
        self.lines.push(format!("var {name}: f32;"));
        let mut start = 0;
        for part in &step.inputs {
            let within = format!("{index} - {start}u");
            self.assign_if(&name, &format!("{within} < {}u", part.len()), part, within);
            start += part.len();
        }
        name
    }
}
