//! Elementwise arithmetic and logic. Whole numbers are floats, and a truth value is 0 or 1.

use super::program::{Program, Value, op};

/// The sizes of constant that survive being printed into a shader.
const PRINTABLE: std::ops::Range<f32> = 1e-30..1e15;

/// erf(x) is tanh(x·p(x²)) to within 1e-6 on −4..4, with these coefficients of p, highest first.
const ERF: [f32; 6] = [-2.375_191_4e-6, 6.261_02e-5, -5.406_582e-4, -2.976_817_7e-4, 0.102_821_68, 1.128_372_9];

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

impl Program {
    pub fn map(&self, name: &str, x: &Value) -> Value {
        self.dispatch_by(4, op(name), &[&x.flat()], &[x.len()]).view(&x.shape)
    }

    /// `Add`, `Sub`, `Mul`, `Div`, `Pow` or `PRelu`.
    pub fn binary(&self, name: &str, a: &Value, b: &Value) -> Value {
        let shape = broadcast(&[&a.shape, &b.shape]);
        let printable = |x: &Value| x.item().filter(|item| *item == 0.0 || PRINTABLE.contains(&item.abs()));
        let (a_varies, b_varies) = (a.step().is_some(), b.step().is_some());
        let result = match (name, printable(a), printable(b)) {
            ("Add" | "Sub", _, Some(0.0)) | ("Mul" | "Div", _, Some(1.0)) => a.clone(),
            ("Add" | "Sub" | "Mul" | "Div", _, Some(item)) if a_varies => self.with_coefficient(name, a, item),
            ("Add" | "Mul", Some(_), _) if b_varies => self.binary(name, b, a),
            ("Sub", Some(item), _) if b_varies => self.affine(b, -1.0, item),
            ("Div", Some(item), _) if b_varies => self.scale(&self.map("Reciprocal", b), item),
            _ if a.len() == b.len() && a.len() == shape.iter().product::<usize>() => {
                self.dispatch_by(4, op(name), &[&a.flat(), &b.flat()], &[a.len()])
            }
            _ => {
                let (left, right) = join_axes(&a.shape, &b.shape);
                self.dispatch(op(name), &[&a.view(&left), &b.view(&right)], &broadcast(&[&left, &right]))
            }
        };
        result.view(&shape)
    }

    /// wonnx's own form of arithmetic with a scalar, which unlike its broadcast works on four elements at a time.
    pub fn with_coefficient(&self, name: &str, x: &Value, coefficient: f32) -> Value {
        self.dispatch_by(4, op(name).with("coefficient", coefficient), &[&x.flat()], &[x.len()]).view(&x.shape)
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
        let (min, max) = (min.max(f32::MIN), max.min(f32::MAX));
        if survives_rounding(min) && survives_rounding(max) && min <= max {
            let bounds = [min, max].map(Value::scalar);
            return self.dispatch_by(4, op("Clip"), &[&x.flat(), &bounds[0], &bounds[1]], &[x.len()]).view(&x.shape);
        }
        let raised = if min > f32::MIN { self.extreme("ReduceMax", x, &Value::scalar(min)) } else { x.clone() };
        if max < f32::MAX { self.extreme("ReduceMin", &raised, &Value::scalar(max)) } else { raised }
    }

    /// The elementwise `ReduceMax` or `ReduceMin` of two tensors.
    pub fn extreme(&self, reduction: &str, a: &Value, b: &Value) -> Value {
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
        let horner = |sum: Value, &next: &f32| self.shift(&self.mul(&sum, &square), next);
        self.map("Tanh", &self.mul(&x, &ERF[2..].iter().fold(self.affine(&square, ERF[0], ERF[1]), horner)))
    }
}

fn survives_rounding(bound: f32) -> bool {
    format!("{bound:.1}").parse() == Ok(bound)
}
