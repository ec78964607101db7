//! Rules for the operators that work element by element.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tensor::DType;

use super::program::{Program, Value, op};
use super::refusal::Refusal;
use super::site::{Rule, Site};

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "Abs" | "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "Ceil" | "Cosh" | "Exp" | "Floor" | "Log"
        | "Reciprocal" | "Relu" | "Round" | "Sigmoid" | "Sign" | "Sinh" | "Softsign" | "Sqrt" | "Tanh" => {
            |p, at| Ok(p.map(&at.node.op, &at.input(0)?))
        }
        "Sin" => |p, at| Ok(p.sine(&at.input(0)?, 0.0)),
        "Cos" => |p, at| Ok(p.sine(&at.input(0)?, 1.0)),
        "Tan" => |p, at| at.input(0).map(|x| p.div(&p.sine(&x, 0.0), &p.sine(&x, 1.0))),
        "Neg" => |p, at| Ok(p.scale(&at.input(0)?, -1.0)),
        "Erf" => |p, at| Ok(p.erf(&at.input(0)?)),
        "Add" | "Sub" | "Mul" | "PRelu" => |p, at| Ok(p.binary(&at.node.op, &at.input(0)?, &at.input(1)?)),
        "Div" => divide,
        "Mod" => remainder,
        "Pow" => power,
        "Sum" | "Mean" | "Min" | "Max" => variadic,
        "Clip" => clip,
        "Cast" | "CastLike" => cast,
        "Not" => |p, at| Ok(p.not(&at.input(0)?)),
        "And" => |p, at| Ok(p.mul(&at.input(0)?, &at.input(1)?)),
        "Or" => |p, at| Ok(p.map("Sign", &p.add(&at.input(0)?, &at.input(1)?))),
        "Xor" => |p, at| Ok(p.map("Abs", &p.sub(&at.input(0)?, &at.input(1)?))),
        "Equal" => equal,
        "Greater" => |p, at| Ok(p.greater(&at.input(0)?, &at.input(1)?)),
        "Less" => |p, at| Ok(p.greater(&at.input(1)?, &at.input(0)?)),
        "GreaterOrEqual" => |p, at| Ok(p.not(&p.greater(&at.input(1)?, &at.input(0)?))),
        "LessOrEqual" => |p, at| Ok(p.not(&p.greater(&at.input(0)?, &at.input(1)?))),
        "IsNaN" => |p, at| Ok(p.not(&p.is_number(&at.input(0)?))),
        "IsInf" => |p, at| Ok(p.greater(&p.map("Abs", &at.input(0)?), &Value::scalar(f32::MAX))),
        // wonnx fuses a LeakyRelu into the Conv before it, and then leaves it out.
        "LeakyRelu" => |p, at| Ok(p.binary("PRelu", &at.input(0)?, &Value::scalar(at.float("alpha", 0.01)))),
        "Elu" => elu,
        "Softplus" => softplus,
        "HardSigmoid" => |p, at| Ok(hard_sigmoid(p, &at.input(0)?, at.float("alpha", 0.2), at.float("beta", 0.5))),
        "HardSwish" => |p, at| at.input(0).map(|x| p.mul(&x, &hard_sigmoid(p, &x, 1.0 / 6.0, 0.5))),
        "Swish" => |p, at| Ok(swish(p, &at.input(0)?, at.float("alpha", 1.0))),
        "com.microsoft.QuickGelu" => |p, at| Ok(swish(p, &at.input(0)?, at.float("alpha", 1.702))),
        "Gelu" | "com.microsoft.Gelu" | "com.microsoft.BiasGelu" | "com.microsoft.FastGelu" => gelu,
        _ => return None,
    })
}

fn divide(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let a = at.input(0)?;
    let b = at.input(1)?;
    Ok(if at.output.dtype.is_float() { p.div(&a, &b) } else { p.truncated_quotient(&a, &b) })
}

fn remainder(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let a = at.input(0)?;
    let b = at.input(1)?;
    let is_finite = b.constant().is_some_and(|b| b.to_f32s().iter().all(|b| b.is_finite()));
    if at.output.dtype.is_float() && !at.flag("fmod") && !is_finite {
        return Err(Refusal::BeyondShaders("its divisor may be infinite, and WebGPU need not compute with infinities"));
    }
    let quotient = if at.flag("fmod") { p.truncated_quotient(&a, &b) } else { p.floor_quotient(&a, &b) };
    Ok(p.sub(&a, &p.mul(&quotient, &b)))
}

fn power(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let base = at.input(0)?;
    let exponent = at.input(1)?;
    let all = |x: &Value, test: fn(&f32) -> bool| x.constant().is_some_and(|x| x.to_f32s().iter().all(test));
    let is_float = at.output.dtype.is_float();
    match exponent.item() {
        Some(whole) if whole.fract() == 0.0 && whole.abs() <= 1024.0 && (is_float || whole >= 0.0) => {
            Ok(p.whole_power(&base, whole as i32))
        }
        Some(0.5) if is_float => Ok(p.map("Sqrt", &base)),
        _ if is_float && (all(&base, |base| *base > 0.0) || all(&exponent, |power| power.fract() != 0.0)) => {
            Ok(p.binary("Pow", &base, &exponent))
        }
        _ => Err(Refusal::BeyondShaders("its base may be negative, for which WebGPU's power is undefined")),
    }
}

fn variadic(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let mut inputs = at.inputs()?;
    inputs.sort_by_key(|input| input.step().is_none());
    let count = inputs.len() as f32;
    let combined = inputs.into_iter().reduce(|a, b| match at.node.op.as_str() {
        "Min" => p.extreme("ReduceMin", &a, &b),
        "Max" => p.extreme("ReduceMax", &a, &b),
        _ => p.add(&a, &b),
    });
    let combined = combined.ok_or(Refusal::Malformed("it has no inputs"))?;
    Ok(if at.node.op == "Mean" { p.scale(&combined, 1.0 / count) } else { combined })
}

fn clip(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let bound = |index: usize, default: f32| at.optional(index).unwrap_or(Value::scalar(default));
    let x = at.input(0)?;
    let min = bound(1, f32::MIN);
    let max = bound(2, f32::MAX);
    Ok(match (min.item(), max.item()) {
        (Some(min), Some(max)) => p.clip(&x, min, max),
        _ => p.extreme("ReduceMin", &p.extreme("ReduceMax", &x, &min), &max),
    })
}

fn cast(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let from = at.fact(0)?.dtype;
    let to = at.output.dtype;
    Ok(match to {
        _ if from == to || from == DType::Bool || to.is_float() => x,
        DType::Bool => p.nonzero(&x),
        _ if from.is_float() => p.truncate(&x),
        DType::I8 => p.shift(&wrap_byte(p, &p.shift(&x, 128.0)), -128.0),
        DType::U8 => wrap_byte(p, &x),
        _ => x,
    })
}

fn wrap_byte(p: &Program, x: &Value) -> Value {
    p.sub(x, &p.scale(&p.map("Floor", &p.scale(x, 1.0 / 256.0)), 256.0))
}

fn equal(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    Ok(if at.node.input(0) == at.node.input(1) { p.is_number(&x) } else { p.equal(&x, &at.input(1)?) })
}

fn elu(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let unit = p.dispatch_by(4, op("Elu"), &[&x.flat()], &[x.len()]);
    let alpha = at.float("alpha", 1.0);
    Ok(if alpha == 1.0 { unit } else { p.binary("PRelu", &unit, &Value::scalar(alpha)) })
}

/// wonnx's own overflows from 89 up.
fn softplus(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    Ok(p.add(&p.map("Relu", &x), &p.map("Softplus", &p.scale(&p.map("Abs", &x), -1.0))))
}

fn hard_sigmoid(p: &Program, x: &Value, alpha: f32, beta: f32) -> Value {
    p.clip(&p.affine(x, alpha, beta), 0.0, 1.0)
}

fn swish(p: &Program, x: &Value, alpha: f32) -> Value {
    p.mul(x, &p.map("Sigmoid", &p.scale(x, alpha)))
}

fn gelu(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let x = at.input(0)?;
    let x = at.optional(1).map_or(x.clone(), |bias| p.add(&x, &bias));
    let curve = if at.node.op.ends_with("FastGelu") || at.node.text("approximate") == Some("tanh") {
        let slope = FRAC_2_PI.sqrt();
        p.map("Tanh", &p.mul(&x, &p.affine(&p.mul(&x, &x), 0.044_715 * slope, slope)))
    } else {
        p.erf(&p.scale(&x, FRAC_1_SQRT_2))
    };
    Ok(p.mul(&x, &p.affine(&curve, 0.5, 0.5)))
}
