//! Building a graph a layer at a time.

use contract::reports::simulate::Activation;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;
use tensor::{DType, Tensor};

use crate::graph::{Graph, Model, Node, ValueInfo};
use crate::provenance;

pub struct Net {
    pub graph: Graph,
    rng: Pcg32,
}

impl Net {
    pub fn new() -> Self {
        Self { graph: Graph { name: "stand-in".into(), ..Graph::default() }, rng: Pcg32::seed_from_u64(0) }
    }

    pub fn finish(mut self, output: String) -> Model {
        self.output(output);
        self.graph.outputs.rotate_right(1);
        provenance::mark_as_source(&mut self.graph);
        Model { producer: "ONNX Workbench".into(), ..Model::new(self.graph, 18) }
    }

    pub fn input(&mut self, name: &str, shape: &[usize]) -> String {
        self.graph.inputs.push(ValueInfo::fixed(name, DType::F32, shape));
        name.into()
    }

    pub fn output(&mut self, name: String) {
        self.graph.outputs.push(ValueInfo { name, dtype: DType::F32, ..ValueInfo::default() });
    }

    pub fn node(&mut self, node: Node) -> String {
        let name = format!("{}_{}", node.op, self.graph.nodes.len());
        let output = format!("{name}_output_0");
        self.graph.nodes.push(Node { name, outputs: vec![output.clone()], ..node });
        output
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.node(Node::new(op, inputs, &[]))
    }

    fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("weight_{}", self.graph.weights.len());
        self.graph.weights.insert(name.clone(), tensor);
        name
    }

    pub fn ints(&mut self, values: &[usize]) -> String {
        self.constant(Tensor::i64s(&[values.len()], values.iter().map(|&value| value as i64).collect()))
    }

    pub fn scalar(&mut self, value: f64) -> String {
        self.constant(Tensor::scalar(DType::F32, value))
    }

    /// Scaled so that a sum over `fan_in` products keeps its size: overflowing or denormal values would time differently.
    pub fn random(&mut self, shape: &[usize], fan_in: usize) -> String {
        let limit = (3.0 / fan_in as f32).sqrt();
        let values = (0..shape.iter().product()).map(|_| (2.0 * self.rng.random::<f32>() - 1.0) * limit).collect();
        self.constant(Tensor::f32s(shape, values))
    }

    pub fn with_scalar(&mut self, op: &str, x: &str, value: f64) -> String {
        let scalar = self.scalar(value);
        self.op(op, &[x, &scalar])
    }

    pub fn with_random(&mut self, op: &str, x: &str, shape: &[usize]) -> String {
        let weight = self.random(shape, 4);
        self.op(op, &[x, &weight])
    }

    pub fn shaped(&mut self, op: &str, x: &str, sizes: &[usize]) -> String {
        let sizes = self.ints(sizes);
        self.op(op, &[x, &sizes])
    }

    pub fn transpose(&mut self, x: &str, order: &[i64]) -> String {
        self.node(Node::new("Transpose", &[x], &[]).with("perm", order.to_vec()))
    }

    pub fn concat(&mut self, a: &str, b: &str, axis: i64) -> String {
        self.node(Node::new("Concat", &[a, b], &[]).with("axis", axis))
    }

    pub fn linear(&mut self, x: &str, inputs: usize, outputs: usize, bias: bool) -> String {
        let weight = self.random(&[inputs, outputs], inputs);
        let product = self.op("MatMul", &[x, &weight]);
        if bias { self.with_random("Add", &product, &[outputs]) } else { product }
    }

    /// `kernel` is output channels, input channels, and the size along each axis.
    pub fn conv(&mut self, x: &str, kernel: &[usize], stride: usize, pad: usize) -> String {
        let weight = self.random(kernel, kernel[1..].iter().product());
        let bias = self.random(&kernel[..1], 100);
        let size = kernel[2] as i64;
        let axes = kernel.len() - 2;
        let conv = Node::new("Conv", &[x, &weight, &bias], &[]).with("group", 1).with("dilations", vec![1_i64; axes]);
        let conv = conv.with("kernel_shape", vec![size; axes]).with("strides", vec![stride as i64; axes]);
        self.node(conv.with("pads", vec![pad as i64; 2 * axes]))
    }

    pub fn layer_norm(&mut self, x: &str, width: usize) -> String {
        let scale = self.random(&[width], 1);
        let bias = self.random(&[width], 100);
        self.node(Node::new("LayerNormalization", &[x, &scale, &bias], &[]).with("axis", -1).with("epsilon", 1e-5_f32))
    }

    pub fn rms_norm(&mut self, x: &str, width: usize) -> String {
        let squares = self.with_scalar("Pow", x, 2.0);
        let axes = self.constant(Tensor::i64s(&[1], vec![-1]));
        let mean = self.node(Node::new("ReduceMean", &[&squares, &axes], &[]).with("keepdims", 1));
        let mean = self.with_scalar("Add", &mean, 1e-5);
        let root = self.op("Sqrt", &[&mean]);
        let one = self.scalar(1.0);
        let inverse = self.op("Div", &[&one, &root]);
        let normal = self.op("Mul", &[x, &inverse]);
        self.with_random("Mul", &normal, &[width])
    }

    pub fn activate(&mut self, x: &str, activation: Activation) -> String {
        match activation {
            Activation::Relu => self.op("Relu", &[x]),
            Activation::Silu => {
                let gate = self.op("Sigmoid", &[x]);
                self.op("Mul", &[x, &gate])
            }
            Activation::Gelu => {
                let scaled = self.with_scalar("Div", x, std::f64::consts::SQRT_2);
                let erf = self.op("Erf", &[&scaled]);
                let gate = self.with_scalar("Add", &erf, 1.0);
                let gated = self.op("Mul", &[x, &gate]);
                self.with_scalar("Mul", &gated, 0.5)
            }
            Activation::GeluTanh => {
                let half = self.with_scalar("Mul", x, 0.5);
                let cube = self.with_scalar("Pow", x, 3.0);
                let cube = self.with_scalar("Mul", &cube, 0.044_715);
                let sum = self.op("Add", &[x, &cube]);
                let scaled = self.with_scalar("Mul", &sum, std::f64::consts::FRAC_2_PI.sqrt());
                let tanh = self.op("Tanh", &[&scaled]);
                let gate = self.with_scalar("Add", &tanh, 1.0);
                self.op("Mul", &[&half, &gate])
            }
        }
    }
}
