//! Rules for the operators that move elements and compute nothing.

use runner::wiring::LARGEST_EXACT;
use tensor::{DType, Tensor};

use super::arithmetic::at_rank;
use super::program::{Program, Value};
use super::rearrange::{FILL, strides, table_of};
use super::refusal::Refusal;
use super::site::{Rule, Site, axis_of};
use crate::graph::{Node, resolve_axis};

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity" | "Dropout" => |_, at| at.input(0),
        "Transpose" => transpose,
        "Expand" => |p, at| Ok(p.expand(&at.input(0)?, &at.output.shape)),
        "Split" => split,
        "Slice" | "Tile" | "Trilu" | "DepthToSpace" | "ReverseSequence" => |p, at| by_table(p, at, &[0]),
        "Pad" => |p, at| by_table(p, at, if at.is_constant(2) || at.node.input(2).is_empty() { &[0] } else { &[0, 2] }),
        "Concat" => concat,
        "ScatterND" | "ScatterElements" => scatter,
        "Gather" => |p, at| if at.is_constant(1) { by_table(p, at, &[0]) } else { gather(p, at) },
        "GatherElements" => |p, at| if at.is_constant(1) { by_table(p, at, &[0]) } else { gather_elements(p, at) },
        "GatherND" => |p, at| if at.is_constant(1) { by_table(p, at, &[0]) } else { gather_nd(p, at) },
        "Where" => |p, at| if at.is_constant(0) { by_table(p, at, &[1, 2]) } else { choose(p, at) },
        "OneHot" => one_hot,
        _ => return None,
    })
}

/// The rule for a `Resize` that only repeats or drops elements. rten picks them, so that both engines round alike.
pub fn nearest_resize(node: &Node) -> Option<Rule> {
    let is_nearest = node.op == "Resize" && matches!(node.text("mode"), None | Some("nearest"));
    (is_nearest && !node.rten_lacks()).then_some(|p, at| by_table(p, at, &[0]))
}

/// Runs the node on tensors that number the elements of the inputs in `data`, to see where each one goes.
fn by_table(p: &Program, at: &Site, data: &[usize]) -> Result<Value, Refusal> {
    let sources = data.iter().map(|&index| at.input(index)).collect::<Result<Vec<_>, _>>()?;
    // Some of rten's operators take floats only.
    let exact = sources.iter().map(|source| source.len() as f64).sum::<f64>() < LARGEST_EXACT;
    let dtype = if exact { DType::F32 } else { DType::I32 };
    // Numbers start from 1, so that 0 marks what an operator fills in.
    let mut next = 1;
    let mut fill = 0.0;
    let mut inputs = Vec::new();
    for (index, name) in at.node.inputs.iter().enumerate() {
        inputs.push(match index {
            _ if name.is_empty() => None,
            _ if data.contains(&index) => {
                let shape = &at.fact(index)?.shape;
                let first = next;
                next += shape.iter().product::<usize>();
                Some(Tensor::from_f64s(dtype, shape, (first..next).map(|number| number as f64)))
            }
            2 if at.node.op == "Pad" => {
                fill = at.constant(2)?.item().unwrap_or(0.0) as f32;
                None
            }
            _ => Some(at.constant(index)?.clone()),
        });
    }
    let names =
        inputs.iter().enumerate().map(|(index, input)| input.as_ref().map_or(String::new(), |_| index.to_string()));
    let node = Node { inputs: names.collect(), outputs: vec!["table".into()], ..at.node.clone() };
    let numbers = p.kernel.evaluate(&node, &inputs.iter().map(Option::as_ref).collect::<Vec<_>>());
    let numbers = numbers?.pop().ok_or(Refusal::Malformed("it has no output"))?;
    let table: Vec<i32> = numbers.cast(DType::I32).elements::<i32>().iter().map(|number| number + FILL).collect();
    Ok(p.rearrange(&sources, &table, fill))
}

fn concat(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let first = at.input(0)?;
    match first.cache() {
        Some(cache) if at.node.inputs.len() == 2 && at.axis(&first, 0)? == cache.axis => {
            Ok(p.append(cache, &first.shape, &at.input(1)?, at.output.dtype))
        }
        _ => by_table(p, at, &Vec::from_iter(0..at.node.inputs.len())),
    }
}

fn transpose(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let order = match at.node.ints("perm") {
        Some(perm) => perm.iter().map(|&axis| axis_of(&x, axis)).collect::<Result<_, _>>()?,
        None => (0..x.shape.len()).rev().collect::<Vec<_>>(),
    };
    Ok(p.transpose(&x, &order))
}

fn split(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axis = at.axis(&x, 0)?;
    let size = |name: &String| at.facts.get(name)?.shape.get(axis).copied();
    let sizes: Vec<usize> =
        at.node.outputs.iter().map(size).collect::<Option<_>>().ok_or(Refusal::Malformed("an output has no name"))?;
    let start = sizes[..at.output_index].iter().sum();
    Ok(p.slice(&x, axis, start..start + sizes[at.output_index]))
}

fn scatter(p: &Program, at: &Site) -> Result<Value, Refusal> {
    match at.node.text("reduction") {
        None | Some("none") => by_table(p, at, &[0, 2]),
        Some(reduction) => Err(Refusal::NoForm(format!("a scatter with the reduction \"{reduction}\""))),
    }
}

/// `indices` with the negative ones counted from the end of `size`.
fn from_front(p: &Program, indices: &Value, size: &Value) -> Value {
    p.add(indices, &p.mul(&p.greater(&Value::scalar(0.0), indices), size))
}

fn offsets(shape: &[usize], offset: impl Fn(usize, usize) -> usize) -> Value {
    let table = table_of(shape, |axis, at| Some(offset(axis, at)));
    Value::table(shape, |index| table[index] as f32)
}

fn gather(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let indices = at.input(1)?.flat();
    let axis = at.axis(&x, 0)?;
    let [outer, size, row] = x.around(axis..axis + 1);
    if outer == 1 {
        return Ok(p.look_up(&x, row, &indices));
    }
    let starts = Value::table(&[outer, 1], |block| (block * size) as f32);
    Ok(p.look_up(&x, row, &p.add(&starts, &from_front(p, &indices, &Value::scalar(size as f32)))))
}

fn gather_elements(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let indices = at.input(1)?;
    let axis = at.axis(&x, 0)?;
    let strides = strides(&x.shape);
    let starts = offsets(&indices.shape, |along, at| if along == axis { 0 } else { at * strides[along] });
    let indices = from_front(p, &indices, &Value::scalar(x.shape[axis] as f32));
    Ok(p.look_up(&x, 1, &p.add(&p.scale(&indices, strides[axis] as f32), &starts)))
}

fn gather_nd(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let indices = at.input(1)?;
    let first = at.node.int("batch_dims").unwrap_or(0) as usize;
    let depth = *indices.shape.last().ok_or(Refusal::Malformed("its indices are a scalar"))?;
    let sizes = x.shape.get(first..first + depth).ok_or(Refusal::Malformed("its indices are too long"))?;
    let [batches, places, row] = x.around(first..first + depth);
    let indices = indices.view(&[batches, indices.len() / batches / depth.max(1), depth]);
    let indices = from_front(p, &indices, &Value::table(&[depth], |axis| sizes[axis] as f32));
    let steps = strides(sizes);
    let within = p.reduce("ReduceSum", &p.mul(&indices, &Value::table(&[depth], |axis| steps[axis] as f32)), 2..3);
    Ok(p.look_up(&x, row, &p.add(&within, &Value::table(&[batches, 1, 1], |batch| (batch * places) as f32))))
}

/// Picks by index, because a blend by the condition would turn an infinity on the other side into NaN.
fn pick(p: &Program, condition: &Value, yes: &Value, no: &Value, shape: &[usize]) -> Value {
    let places = |x: &Value| {
        let shape = at_rank(&x.shape, shape.len());
        Value::table(&shape, |index| index as f32)
    };
    let of_no = places(no);
    let of_yes = p.shift(&places(yes), no.len() as f32);
    let indices = p.add(&p.mul(condition, &p.sub(&of_yes, &of_no)), &of_no);
    p.look_up(&p.join(&[no.clone(), yes.clone()]), 1, &indices)
}

fn choose(p: &Program, at: &Site) -> Result<Value, Refusal> {
    Ok(pick(p, &at.input(0)?, &at.input(1)?, &at.input(2)?, &at.output.shape))
}

fn one_hot(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let indices = at.input(0)?;
    let values = at.input(2)?.flat();
    let shape = &at.output.shape;
    let axis = resolve_axis(at.node.int("axis").unwrap_or(-1), shape.len())
        .ok_or(Refusal::Malformed("its axis is outside its output"))?;
    let [outer, inner, _] = indices.around(axis..axis).map(|size| size.max(1));
    let indices = if at.fact(0)?.dtype.is_float() { p.truncate(&indices) } else { indices };
    let indices = indices.view(&[outer, inner, indices.len() / outer]);
    let indices = from_front(p, &indices, &Value::scalar(shape[axis] as f32));
    Ok(p.look_up(&values, 1, &p.equal(&indices, &Value::table(&[shape[axis], 1], |class| class as f32))))
}
