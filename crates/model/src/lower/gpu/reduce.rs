//! Reductions, and the normalisations built on them.

use std::ops::Range;

use super::program::{Program, Value, op};
use super::refusal::Refusal;
use super::site::{Rule, Site, axis_of};

/// A running sum is a product with a triangular matrix of this side at most.
const LONGEST_CUMSUM: usize = 4096;

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean" | "ReduceMin"
        | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => reduce,
        "GlobalAveragePool" => |p, at| spatial(at).map(|(x, axes)| p.reduce("ReduceMean", &x, axes)),
        "GlobalMaxPool" => |p, at| spatial(at).map(|(x, axes)| p.reduce("ReduceMax", &x, axes)),
        "ArgMax" | "ArgMin" => position_of_extreme,
        "CumSum" => running_sum,
        "Softmax" | "LogSoftmax" => softmax,
        "LayerNormalization" | "RMSNormalization" | "SimplifiedLayerNormalization" => layer_norm,
        "InstanceNormalization" => instance_norm,
        "BatchNormalization" => batch_norm,
        "LpNormalization" => lp_norm,
        _ => return None,
    })
}

impl Program {
    /// Keeps the axes, at size 1.
    pub fn reduce(&self, name: &str, x: &Value, axes: Range<usize>) -> Value {
        let [outer, size, inner] = x.around(axes.clone());
        let mut shape = x.shape.clone();
        shape[axes].fill(1);
        // wonnx's shader indexes rightly only in these two forms.
        let rank = if inner == 1 { 2 } else { 3 };
        let node = op(name).with("axes", vec![1]);
        self.dispatch(node, &[&x.view(&[outer, size, inner][..rank])], &[outer, 1, inner][..rank]).view(&shape)
    }

    fn standardise(&self, x: &Value, axes: Range<usize>, centre: bool, epsilon: f32) -> Value {
        let x = if centre { self.sub(x, &self.reduce("ReduceMean", x, axes.clone())) } else { x.clone() };
        let count = x.around(axes.clone())[1] as f32;
        let variance = self.affine(&self.reduce("ReduceSumSquare", &x, axes), 1.0 / count, epsilon);
        self.div(&x, &self.map("Sqrt", &variance))
    }
}

fn spatial(at: &Site) -> Result<(Value, Range<usize>), Refusal> {
    let x = at.input(0)?;
    let rank = x.shape.len();
    if rank < 2 { Err(Refusal::Malformed("its input has no channels")) } else { Ok((x, 2..rank)) }
}

fn reduce(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let given = match at.node.ints("axes") {
        Some(axes) => axes.to_vec(),
        None if at.node.input(1).is_empty() => Vec::new(),
        None => at.constant(1)?.to_i64s(),
    };
    let given = given.into_iter().map(|axis| axis_of(&x, axis)).collect::<Result<Vec<_>, _>>()?;
    let all = given.is_empty() && !at.flag("noop_with_empty_axes");
    let (reduced, kept): (Vec<usize>, Vec<usize>) = (0..x.shape.len()).partition(|axis| all || given.contains(axis));
    let (x, axes) = match (reduced.first(), reduced.last()) {
        (Some(&first), Some(&last)) if last - first + 1 == reduced.len() => (x, first..last + 1),
        _ => (p.transpose(&x, &[kept.as_slice(), &reduced].concat()), kept.len()..x.shape.len()),
    };
    Ok(match at.node.op.as_str() {
        "ReduceLogSumExp" => {
            let largest = p.clip(&p.reduce("ReduceMax", &x, axes.clone()), f32::MIN, f32::MAX);
            p.add(&p.reduce("ReduceLogSumExp", &p.sub(&x, &largest), axes), &largest)
        }
        "ReduceMean" if !at.output.dtype.is_float() => {
            let count = Value::scalar(x.around(axes.clone())[1] as f32);
            p.truncated_quotient(&p.reduce("ReduceSum", &x, axes), &count)
        }
        name => p.reduce(name, &x, axes),
    })
}

fn position_of_extreme(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axis = at.axis(&x, 0)?;
    let x = x.view(&x.around(axis..axis + 1));
    let extreme = p.reduce(if at.node.op == "ArgMax" { "ReduceMax" } else { "ReduceMin" }, &x, 1..2);
    let last = x.shape[1] - 1;
    let from_end = !at.flag("select_last_index");
    let ranks = Value::table(&[last + 1, 1], |index| if from_end { last - index } else { index } as f32);
    let best = p.reduce("ReduceMax", &p.mul(&p.equal(&x, &extreme), &ranks), 1..2);
    Ok(if from_end { p.affine(&best, -1.0, last as f32) } else { best })
}

fn running_sum(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axis = axis_of(&x, at.constant(1)?.item().ok_or(Refusal::Malformed("its axis is not one number"))? as i64)?;
    let [outer, size, inner] = x.around(axis..axis + 1);
    if size > LONGEST_CUMSUM {
        return Err(Refusal::LongSum { size, limit: LONGEST_CUMSUM });
    }
    let reverse = at.flag("reverse");
    let exclusive = at.flag("exclusive");
    let counts = |to: usize, from: usize| if to == from { !exclusive } else { (from > to) == reverse };
    let triangle = Value::table(&[size, size], |index| f32::from(counts(index / size, index % size)));
    Ok(p.matmul(&triangle, &x.view(&[outer, size, inner])))
}

fn softmax(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axis = at.axis(&x, -1)?;
    let shifted = p.sub(&x, &p.reduce("ReduceMax", &x, axis..axis + 1));
    if at.node.op == "LogSoftmax" {
        return Ok(p.sub(&shifted, &p.reduce("ReduceLogSumExp", &shifted, axis..axis + 1)));
    }
    let powers = p.map("Exp", &shifted);
    Ok(p.div(&powers, &p.reduce("ReduceSum", &powers, axis..axis + 1)))
}

fn layer_norm(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axes = at.axis(&x, -1)?..x.shape.len();
    let unit = p.standardise(&x, axes, at.node.op == "LayerNormalization", at.float("epsilon", 1e-5));
    let scaled = p.mul(&unit, &at.input(1)?);
    Ok(at.optional(2).map_or(scaled.clone(), |bias| p.add(&scaled, &bias)))
}

/// The first input as batch, channel and the rest, and the others as columns that broadcast over it.
fn by_channel<const N: usize>(at: &Site) -> Result<(Value, [Value; N]), Refusal> {
    let x = at.input(0)?;
    let x = x.view(&if x.shape.len() < 2 { [x.len(), 1, 1] } else { x.around(1..2) });
    let columns: Vec<Value> = at.inputs()?.iter().skip(1).map(|column| column.view(&[column.len(), 1])).collect();
    Ok((x, columns.try_into().map_err(|_| Refusal::Malformed("it has the wrong number of inputs"))?))
}

fn instance_norm(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let (x, [scale, bias]) = by_channel(at)?;
    Ok(p.add(&p.mul(&p.standardise(&x, 2..3, true, at.float("epsilon", 1e-5)), &scale), &bias))
}

fn batch_norm(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let (x, [scale, bias, mean, variance]) = by_channel(at)?;
    let factor = p.div(&scale, &p.map("Sqrt", &p.shift(&variance, at.float("epsilon", 1e-5))));
    Ok(p.add(&p.mul(&x, &factor), &p.sub(&bias, &p.mul(&mean, &factor))))
}

fn lp_norm(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let axis = at.axis(&x, -1)?;
    let norm = p.reduce(if at.node.int("p") == Some(1) { "ReduceL1" } else { "ReduceL2" }, &x, axis..axis + 1);
    // A vector of zeros stays as it is.
    Ok(p.div(&x, &p.add(&norm, &p.not(&p.map("Sign", &norm)))))
}
