//! Elementwise arithmetic and logic. Whole numbers are floats, and a truth value is 0 or 1.

use std::f32::consts::FRAC_1_PI;

use super::program::{MAX_WORKGROUPS, Program, Value, op};
use crate::graph::Node;

/// Below this many elements, a convolution's shader takes longer to compile than it saves.
const WORTH_A_CONVOLUTION: usize = 1 << 14;

/// erf(x) is tanh(x·p(x²)) to within 1e-6 on −4..4, with these coefficients of p, highest first.
const ERF: [f32; 6] = [-2.375_191_4e-6, 6.261_02e-5, -5.406_582e-4, -2.976_817_7e-4, 0.102_821_68, 1.128_372_9];

/// Taylor's series of sin(x) ÷ x in x², good to 1e-7 on −π/2..π/2.
const SINE: [f32; 6] = [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];

/// The shape that `shapes` broadcast to.
pub fn broadcast(shapes: &[&[usize]]) -> Vec<usize> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    (0..rank).map(|axis| shapes.iter().map(|shape| at_rank(shape, rank)[axis]).max().unwrap_or(1)).collect()
}

/// `shape` with ones in front.
pub fn at_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank.saturating_sub(shape.len())], shape].concat()
}

/// The two shapes with neighbouring axes joined wherever they broadcast alike, which spares the shader divisions.
fn join_axes(a: &[usize], b: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let rank = a.len().max(b.len());
    let mut joined: Vec<(usize, usize)> = Vec::new();
    for (a, b) in at_rank(a, rank).into_iter().zip(at_rank(b, rank)).filter(|&sizes| sizes != (1, 1)) {
        match joined.last_mut() {
            Some(last) if (last.0 == 1, last.1 == 1) == (a == 1, b == 1) => *last = (last.0 * a, last.1 * b),
            _ => joined.push((a, b)),
        }
    }
    joined.into_iter().unzip()
}

/// `x` as an image whose channels are the elements of `other`, if `other` runs along one axis of `x` or none.
fn by_channel(x: &[usize], other: &[usize]) -> Option<[usize; 4]> {
    let view = match (x, other) {
        (&[inner], [1]) => [1, 1, 1, inner],
        (&[channels, inner], &[size, 1]) if size == channels => [1, channels, 1, inner],
        (&[outer, channels], &[1, size]) if size == channels => [outer, channels, 1, 1],
        (&[outer, channels, inner], &[1, size, 1]) if size == channels => [outer, channels, 1, inner],
        _ => return None,
    };
    // The shader squares the number of channels, in 32 bits.
    (view[1] <= MAX_WORKGROUPS).then_some(view)
}

fn depthwise(channels: usize) -> Node {
    op("Conv").with("kernel_shape", vec![1, 1]).with("group", channels as i64)
}

impl Program {
    pub fn map(&self, name: &str, x: &Value) -> Value {
        self.dispatch_by(4, op(name), &[&x.flat()], &[x.len()]).view(&x.shape)
    }

    /// `Add`, `Sub`, `Mul`, `Div`, `Pow` or `PRelu`, and on our own shaders `Max` or `Min`.
    pub fn binary(&self, name: &str, a: &Value, b: &Value) -> Value {
        let shape = broadcast(&[&a.shape, &b.shape]);
        let length: usize = shape.iter().product();
        let (left, right) = join_axes(&a.shape, &b.shape);
        let is_large = !self.is_tuned && length >= WORTH_A_CONVOLUTION;
        let is_worthwhile = a.step().is_some() && b.len() < length && is_large;
        let channels = by_channel(&left, &right).filter(|_| is_worthwhile);
        let result = match (name, b.item(), channels) {
            ("Add" | "Sub", Some(0.0), _) | ("Mul" | "Div", Some(1.0), _) => a.clone(),
            ("Add" | "Mul", ..) if a.len() < b.len() => self.binary(name, b, a),
            ("Mul", _, Some(view)) => self.per_channel(&a.view(&view), b, None),
            ("Add", _, Some(view)) => self.offset_channels(&a.view(&view), b),
            ("Sub", _, Some(_)) => self.add(a, &self.scale(b, -1.0)),
            ("Div", _, Some(_)) => self.mul(a, &self.map("Reciprocal", b)),
            ("Sub", ..) if a.item().is_some() && is_large => self.add(&self.scale(b, -1.0), a),
            _ if a.len() == length && b.len() == length => {
                self.dispatch_by(4, op(name), &[&a.flat(), &b.flat()], &[length])
            }
            _ => self.dispatch(op(name), &[&a.view(&left), &b.view(&right)], &broadcast(&[&left, &right])),
        };
        result.view(&shape)
    }

    /// A factor and an offset for each channel, as a depthwise convolution. wonnx's own arithmetic takes two
    /// dispatches for that, with one invocation to a workgroup.
    pub fn per_channel(&self, x: &Value, factor: &Value, offset: Option<&Value>) -> Value {
        let factor = factor.view(&[x.shape[1], 1, 1, 1]);
        let offset = offset.map(Value::flat);
        let inputs: Vec<&Value> = [x, &factor].into_iter().chain(&offset).collect();
        self.dispatch(depthwise(x.shape[1]), &inputs, &x.shape)
    }

    /// Joins the scaling that made `x`, if one did.
    fn offset_channels(&self, x: &Value, offset: &Value) -> Value {
        let Some((operand, factor)) = self.unscaled(x) else {
            return self.per_channel(x, &Value::table(&[offset.len()], |_| 1.0), Some(offset));
        };
        let fused = self.per_channel(&operand, &factor, Some(offset));
        self.absorb(&fused, x);
        fused
    }

    /// The operand and the factor, if `x` is the result of a [`Program::per_channel`] with no offset.
    fn unscaled(&self, x: &Value) -> Option<(Value, Value)> {
        let [operand, factor] = self.inputs_of(x, &depthwise(x.shape[1]))?.try_into().ok()?;
        (operand.shape == x.shape).then_some((operand, factor))
    }

    pub fn add(&self, a: &Value, b: &Value) -> Value {
        self.binary("Add", a, b)
    }

    pub fn sub(&self, a: &Value, b: &Value) -> Value {
        self.binary("Sub", a, b)
    }

    pub fn mul(&self, a: &Value, b: &Value) -> Value {
        self.binary("Mul", a, b)
    }

    pub fn div(&self, a: &Value, b: &Value) -> Value {
        self.binary("Div", a, b)
    }

    pub fn scale(&self, x: &Value, factor: f32) -> Value {
        self.mul(x, &Value::scalar(factor))
    }

    pub fn shift(&self, x: &Value, offset: f32) -> Value {
        self.add(x, &Value::scalar(offset))
    }

    pub fn affine(&self, x: &Value, factor: f32, offset: f32) -> Value {
        self.shift(&self.scale(x, factor), offset)
    }

    /// wonnx prints the bounds with one decimal, so others go the long way.
    pub fn clip(&self, x: &Value, min: f32, max: f32) -> Value {
        let min = min.max(f32::MIN);
        let max = max.min(f32::MAX);
        if self.is_tuned || (survives_rounding(min) && survives_rounding(max) && min <= max) {
            let bounds = [min, max].map(Value::scalar);
            return self.dispatch_by(4, op("Clip"), &[&x.flat(), &bounds[0], &bounds[1]], &[x.len()]).view(&x.shape);
        }
        let raised = if min > f32::MIN { self.extreme("ReduceMax", x, &Value::scalar(min)) } else { x.clone() };
        if max < f32::MAX { self.extreme("ReduceMin", &raised, &Value::scalar(max)) } else { raised }
    }

    /// The elementwise `ReduceMax` or `ReduceMin` of two tensors.
    pub fn extreme(&self, reduction: &str, a: &Value, b: &Value) -> Value {
        if self.is_tuned {
            return self.binary(reduction.trim_start_matches("Reduce"), a, b);
        }
        let shape = broadcast(&[&a.shape, &b.shape]);
        match b.item().filter(|&bound| bound.is_finite() && survives_rounding(bound)) {
            Some(min) if reduction == "ReduceMax" => self.clip(a, min, f32::MAX),
            Some(max) => self.clip(a, f32::MIN, max),
            None => {
                let stack = self.join(&[self.expand(a, &shape), self.expand(b, &shape)]);
                self.reduce(reduction, &stack.view(&[2, stack.len() / 2]), 0..1)
            }
        }
        .view(&shape)
    }

    pub fn not(&self, x: &Value) -> Value {
        self.affine(x, -1.0, 1.0)
    }

    pub fn nonzero(&self, x: &Value) -> Value {
        self.map("Abs", &self.map("Sign", x))
    }

    pub fn equal(&self, a: &Value, b: &Value) -> Value {
        self.not(&self.nonzero(&self.sub(a, b)))
    }

    pub fn greater(&self, a: &Value, b: &Value) -> Value {
        self.map("Relu", &self.map("Sign", &self.sub(a, b)))
    }

    /// wonnx's `Sign` gives 0 for NaN.
    pub fn is_number(&self, x: &Value) -> Value {
        if self.is_tuned && x.step().is_some() {
            return self.not(&self.map("IsNaN", x));
        }
        self.map("Sign", &self.shift(&self.map("Abs", x), 1.0))
    }

    pub fn truncate(&self, x: &Value) -> Value {
        self.mul(&self.map("Sign", x), &self.map("Floor", &self.map("Abs", x)))
    }

    /// A GPU's division may be off in the last place, so the remainder decides.
    pub fn floor_quotient(&self, a: &Value, b: &Value) -> Value {
        let nearest = self.map("Round", &self.div(a, b));
        let excess = self.mul(&self.sub(&self.mul(&nearest, b), a), &self.map("Sign", b));
        self.sub(&nearest, &self.greater(&excess, &Value::scalar(0.0)))
    }

    pub fn truncated_quotient(&self, a: &Value, b: &Value) -> Value {
        let size = self.floor_quotient(&self.map("Abs", a), &self.map("Abs", b));
        self.mul(&self.mul(&size, &self.map("Sign", a)), &self.map("Sign", b))
    }

    /// By products, because WGSL's `pow` is undefined for a negative base.
    pub fn whole_power(&self, x: &Value, exponent: i32) -> Value {
        match exponent {
            ..0 => self.map("Reciprocal", &self.whole_power(x, -exponent)),
            0 => Value::table(&x.shape, |_| 1.0),
            1 => x.clone(),
            _ if exponent % 2 == 1 => self.mul(&self.whole_power(x, exponent - 1), x),
            _ => self.whole_power(&self.mul(x, x), exponent / 2),
        }
    }

    pub fn erf(&self, x: &Value) -> Value {
        let x = self.clip(x, -4.0, 4.0);
        let square = self.mul(&x, &x);
        self.map("Tanh", &self.mul(&x, &self.polynomial(&square, &ERF)))
    }

    /// `coefficients` are two or more, highest first.
    fn polynomial(&self, x: &Value, coefficients: &[f32]) -> Value {
        let horner = |sum: Value, &next: &f32| self.shift(&self.mul(&sum, x), next);
        coefficients[2..].iter().fold(self.affine(x, coefficients[0], coefficients[1]), horner)
    }

    /// The sine of `x` plus a number of quarter turns. WGSL's own may be off by 5e-4, and by anything outside −π..π.
    pub fn sine(&self, x: &Value, quarter_turns: f32) -> Value {
        // π in two parts, the first so short that its multiples are exact.
        const COARSE: f32 = 3.140_625;
        const FINE: f32 = (std::f64::consts::PI - COARSE as f64) as f32;
        let halves = self.map("Round", &self.affine(x, FRAC_1_PI, quarter_turns / 2.0));
        let passed = self.shift(&halves, -quarter_turns / 2.0);
        let angle = self.add(&self.add(x, &self.scale(&passed, -COARSE)), &self.scale(&passed, -FINE));
        let is_odd = self.add(&halves, &self.scale(&self.map("Floor", &self.scale(&halves, 0.5)), -2.0));
        let angle = self.mul(&angle, &self.affine(&is_odd, -2.0, 1.0));
        self.mul(&angle, &self.polynomial(&self.mul(&angle, &angle), &SINE))
    }
}

fn survives_rounding(bound: f32) -> bool {
    format!("{bound:.1}").parse() == Ok(bound)
}
