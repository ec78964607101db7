//! Each rewrite for wonnx against the unrewritten node, on seeded random shapes.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use tensor::{DType, Tensor, Tensors};
use workbench_model::graph::Node;

use crate::lower_support::*;
use crate::support::*;

const SEEDS: u64 = 40;

/// One node, built an input at a time.
struct Case {
    rng: Pcg64,
    inputs: Vec<String>,
    feeds: Tensors,
    weights: Tensors,
}

impl Case {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.rng).unwrap()
    }

    fn up_to(&mut self, most: usize) -> usize {
        self.rng.random_range(1..=most)
    }

    fn shape(&mut self, rank: usize) -> Vec<usize> {
        (0..rank).map(|_| self.pick(&[1, 2, 3, 4, 5, 7])).collect()
    }

    fn any_shape(&mut self) -> Vec<usize> {
        let rank = self.up_to(4);
        self.shape(rank)
    }

    /// A shape that broadcasts to `shape`.
    fn within(&mut self, shape: &[usize]) -> Vec<usize> {
        let first = self.rng.random_range(0..=shape.len());
        shape[first..].iter().map(|&size| self.pick(&[size, size, 1])).collect()
    }

    /// Counted from either end.
    fn axis(&mut self, shape: &[usize]) -> (usize, i64) {
        let axis = self.up_to(shape.len()) - 1;
        (axis, axis as i64 - self.pick(&[0, shape.len() as i64]))
    }

    fn add(&mut self, tensor: Tensor, fed: bool) {
        let name = format!("x{}", self.inputs.len());
        if fed { &mut self.feeds } else { &mut self.weights }.insert(name.clone(), tensor);
        self.inputs.push(name);
    }

    /// The first input is fed, and any other may be a weight.
    fn either(&mut self, tensor: Tensor) {
        let fed = self.feeds.is_empty() || self.rng.random();
        self.add(tensor, fed);
    }

    fn floats(&mut self, shape: &[usize]) {
        let tensor = noise(&mut self.rng, shape);
        self.either(tensor);
    }

    fn weight(&mut self, shape: &[usize]) {
        let tensor = noise(&mut self.rng, shape);
        self.add(tensor, false);
    }

    fn whole(&mut self, dtype: DType, shape: &[usize], range: std::ops::Range<i64>) {
        let values: Vec<f64> =
            (0..shape.iter().product()).map(|_| self.rng.random_range(range.clone()) as f64).collect();
        self.either(Tensor::from_f64s(dtype, shape, values));
    }

    fn ints(&mut self, values: Vec<i64>) {
        self.add(Tensor::i64s(&[values.len()], values), false);
    }

    fn each(&mut self, count: usize, range: std::ops::Range<i64>) -> Vec<i64> {
        (0..count).map(|_| self.rng.random_range(range.clone())).collect()
    }

    fn node(&self, op: &str) -> Node {
        Node { inputs: self.inputs.clone(), ..Node::new(op, &[], &["y"]) }
    }
}

fn check(build: impl Fn(&mut Case) -> Node) {
    for seed in 0..SEEDS {
        let rng = Pcg64::seed_from_u64(seed);
        let mut case = Case { rng, inputs: Vec::new(), feeds: Tensors::new(), weights: Tensors::new() };
        let node = build(&mut case);
        let what = format!("seed {seed}, {node:?}");
        let model = model_of(vec![node], &case.feeds, case.weights, 18);
        let lowered = for_gpu(&model, &case.feeds).unwrap_or_else(|obstacle| panic!("{what}: {obstacle}"));
        let reversed = |feed: &Tensor| Tensor::from_f64s(feed.dtype, &feed.shape, feed.to_f64s().into_iter().rev());
        let second: Tensors = case.feeds.iter().map(|(name, feed)| (name.clone(), reversed(feed))).collect();
        assert_close(&run_lowered(&lowered, &second), &traced(&model, &second).outputs, 1e-4, &what);
    }
}

#[test]
fn arithmetic_broadcasts() {
    check(|case| {
        // Large tensors take another form.
        let shape = if case.rng.random() { case.any_shape() } else { vec![27, 25, 29] };
        let whole = case.pick(&[0, 1, 2]);
        for side in 0..2 {
            let operand = if side == whole { shape.clone() } else { case.within(&shape) };
            case.floats(&operand);
        }
        let op = case.pick(&["Add", "Sub", "Mul", "Div", "Min", "Max", "Greater", "LessOrEqual"]);
        case.node(op)
    });
}

#[test]
fn whole_numbers_divide_exactly() {
    check(|case| {
        let shape = case.any_shape();
        let divisors = if case.rng.random() { 1..50 } else { -50..0 };
        case.whole(DType::I64, &shape, -1_000_000..1_000_000);
        let other = case.within(&shape);
        case.whole(DType::I64, &other, divisors);
        case.node("Mod").with("fmod", case.pick(&[0, 1]))
    });
}

#[test]
fn where_picks_from_either_side() {
    check(|case| {
        let shape = case.any_shape();
        let [condition, yes, no] = [(); 3].map(|()| case.within(&shape));
        case.whole(DType::Bool, &condition, 0..2);
        case.floats(&yes);
        case.floats(&no);
        case.node("Where")
    });
}

#[test]
fn elements_move() {
    for op in ["Transpose", "Slice", "Concat", "Pad", "Tile", "Gather", "GatherElements"] {
        check(|case| {
            let mut shape = case.any_shape();
            let (axis, named_axis) = case.axis(&shape);
            let rank = shape.len();
            let size = shape[axis] as i64;
            case.floats(&shape);
            match op {
                "Transpose" => {
                    let mut perm: Vec<i64> = (0..rank as i64).collect();
                    perm.shuffle(&mut case.rng);
                    return case.node(op).with("perm", perm);
                }
                "Slice" => {
                    let start = case.rng.random_range(-size..size);
                    let step = case.pick(&[1, 2, -1]);
                    [start, step * 99, named_axis, step].into_iter().for_each(|value| case.ints(vec![value]));
                }
                "Concat" => (0..case.up_to(5)).for_each(|_| {
                    shape[axis] = case.up_to(4) - 1;
                    case.floats(&shape);
                }),
                "Pad" | "Tile" => {
                    let amounts = if op == "Pad" { case.each(2 * rank, 0..3) } else { case.each(rank, 1..3) };
                    case.ints(amounts);
                }
                _ => {
                    let indices = if op == "Gather" { case.within(&[2, 3]) } else { shape };
                    case.whole(DType::I64, &indices, -size..size);
                }
            }
            if matches!(op, "Slice" | "Pad" | "Tile") { case.node(op) } else { case.node(op).with("axis", named_axis) }
        });
    }
}

#[test]
fn reductions_take_any_axes() {
    check(|case| {
        let shape = case.any_shape();
        case.floats(&shape);
        let axes = (0..shape.len() as i64).filter(|_| case.rng.random()).collect();
        case.ints(axes);
        let op = case.pick(&["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"]);
        case.node(op).with("keepdims", case.pick(&[0, 1]))
    });
    check(|case| {
        let shape = case.any_shape();
        case.whole(DType::F32, &shape, -2..3);
        let op = case.pick(&["Softmax", "LogSoftmax", "ArgMax", "ArgMin", "Hardmax", "LpNormalization"]);
        case.node(op).with("axis", case.axis(&shape).1)
    });
    check(|case| {
        let shape = case.any_shape();
        let (axis, named_axis) = case.axis(&shape);
        [&shape[..], &shape[axis..], &shape[axis..]].into_iter().for_each(|shape| case.floats(shape));
        case.node("LayerNormalization").with("axis", named_axis)
    });
}

#[test]
fn matrices_multiply_at_any_size() {
    check(|case| {
        let stack = case.shape(2);
        let [rows, depth, columns] = [(); 3].map(|()| case.pick(&[1, 3, 4, 16, 19, 32]));
        for matrix in [[rows, depth], [depth, columns]] {
            let shape = [&case.within(&stack)[..], &matrix].concat();
            case.floats(&shape);
        }
        case.node("MatMul")
    });
}

#[test]
fn windows_slide() {
    for op in ["Conv", "ConvTranspose", "MaxPool", "AveragePool"] {
        check(|case| {
            let axes = case.up_to(2);
            let groups = case.up_to(2);
            let inputs = case.up_to(4);
            let outputs = case.up_to(4);
            let image: Vec<usize> = (0..axes).map(|_| 6 + case.up_to(5)).collect();
            let kernel: Vec<usize> = (0..axes).map(|_| 1 + case.up_to(3)).collect();
            let batch = case.up_to(2);
            case.floats(&[&[batch, groups * inputs], &image[..]].concat());
            let node = if op.ends_with("Pool") {
                let node = case.node(op).with("ceil_mode", case.pick(&[0, 1]));
                let node = node.with("kernel_shape", kernel.iter().map(|&size| size as i64).collect::<Vec<_>>());
                if op == "MaxPool" { node } else { node.with("count_include_pad", case.pick(&[0, 1])) }
            } else {
                let channels = if op == "Conv" { [groups * outputs, inputs] } else { [groups * inputs, outputs] };
                case.weight(&[&channels, &kernel[..]].concat());
                case.floats(&[groups * outputs]);
                case.node(op).with("group", groups as i64).with("dilations", case.each(axes, 1..3))
            };
            node.with("strides", case.each(axes, 1..4)).with("pads", case.each(2 * axes, 0..2))
        });
    }
}

#[test]
fn a_wide_convolution_becomes_patches_and_a_product() {
    check(|case| {
        let batch = case.up_to(2);
        let inputs = case.pick(&[1, 16]);
        let height = case.pick(&[1, 2, 4]);
        let width = case.up_to(4);
        case.floats(&[batch, inputs, 9, 8]);
        case.weight(&[64, inputs, height, width]);
        case.floats(&[64]);
        let node = case.node("Conv").with("dilations", case.each(2, 1..3));
        node.with("strides", case.each(2, 1..4)).with("pads", case.each(4, 0..2))
    });
}

#[test]
fn resizes_agree_with_rten_where_it_is_right() {
    check(|case| {
        let shape = case.shape(4);
        case.floats(&shape);
        case.inputs.extend([String::new(), String::new()]);
        let sizes = [vec![shape[0] as i64, shape[1] as i64], case.each(2, 1..12)].concat();
        case.ints(sizes);
        let coordinates = case.pick(&["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]);
        case.node("Resize")
            .with("mode", case.pick(&["nearest", "linear"]))
            .with("coordinate_transformation_mode", coordinates)
    });
}
