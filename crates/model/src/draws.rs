//! A copy of a random model that takes its draws from a table, so that two engines can be compared on it.

use std::collections::HashSet;
use std::convert::Infallible;

use contract::reports::Obstacle;
use rand::{Rng, SeedableRng};
use rand_distr::{Open01, StandardNormal};
use tensor::{DType, Tensor};

use crate::graph::{Graph, Model, Node};
use crate::rewrite::{Emit, Index, rewrite};
use crate::{lower, types};

/// A prime, so that the rows of a tensor do not all get the same draws.
const TABLE_LENGTH: usize = 8191;

/// The outputs of the transforms that read an oscillator, as in a vocoder. Its angle grows until its last bits are
/// chance, and so is the phase of each bin that it leaves empty. No two engines share those, so they count as draws.
pub fn random_spectra(graph: &Graph) -> HashSet<String> {
    let transforms: Vec<&Node> = graph.all_nodes().filter(|node| node.op == "STFT").collect();
    let Some(index) = (!transforms.is_empty()).then(|| Index::of(graph)) else { return HashSet::new() };
    let oscillates = |node: &Node| node.op == "Sin" && descends(node.input(0), &index, &|sum| sum.op == "CumSum");
    let of_oscillator = transforms.into_iter().filter(|transform| descends(transform.input(0), &index, &oscillates));
    of_oscillator.map(|transform| transform.output(0).into()).collect()
}

fn descends(value: &str, index: &Index, is_sought: &dyn Fn(&Node) -> bool) -> bool {
    let mut pending = Vec::from_iter(index.producer(value));
    let mut seen = HashSet::new();
    while let Some(node) = pending.pop() {
        if is_sought(node) {
            return true;
        }
        pending
            .extend(node.inputs.iter().filter(|input| seen.insert(*input)).filter_map(|input| index.producer(input)));
    }
    false
}

/// The draws follow a node's place among the random ones, which no build changes, and serve any shape.
pub fn with_fixed_draws(model: &Model) -> Result<Model, Obstacle> {
    let mut seeded = lower::modernise(model)?;
    seeded.graph.remove_dead();
    let types = types::infer(&seeded.graph);
    let spectra = random_spectra(&seeded.graph);
    let mut seed = 0;
    let Ok(_) = rewrite(&mut seeded.graph, |node, emit| {
        if node.is_random() || spectra.contains(node.output(0)) {
            let dtype = types.get(node.output(0)).copied().unwrap_or_default();
            seed += u64::from(node.op != "Dropout");
            Draws { node, emit, seed }.replace(dtype);
        }
        Ok::<_, Infallible>(())
    });
    Ok(seeded)
}

struct Draws<'a, 'b> {
    node: &'a Node,
    emit: &'a mut Emit<'b>,
    seed: u64,
}

impl Draws<'_, '_> {
    fn replace(mut self, dtype: DType) {
        let node = self.node;
        let float = |name: &str, default: f32| node.float(name).unwrap_or(default);
        let shape = match node.ints("shape") {
            Some(shape) => self.emit.ints(shape),
            None if node.op == "STFT" => {
                let spectrum = self.emit.node(Node { outputs: Vec::new(), ..node.clone() });
                self.emit.op("Shape", &[&spectrum])
            }
            None => self.emit.op("Shape", &[node.input(0)]),
        };
        let value = match node.op.as_str() {
            "RandomNormal" | "RandomNormalLike" | "STFT" => self
                .table(&shape, |rng| float("mean", 0.0) + float("scale", 1.0) * rng.sample::<f32, _>(StandardNormal)),
            "RandomUniform" | "RandomUniformLike" => {
                let low = float("low", 0.0);
                let high = float("high", 1.0);
                self.table(&shape, |rng| low + (high - low) * rng.sample::<f32, _>(Open01))
            }
            "Bernoulli" => {
                let draws = self.uniform(&shape);
                let probability = self.emit.cast(node.input(0), DType::F32);
                self.emit.op("Less", &[&draws, &probability])
            }
            "Multinomial" => self.classes(&shape),
            _ => self.dropout(&shape),
        };
        self.emit.node(Node::new("Cast", &[&value], &[node.output(0)]).with("to", dtype));
    }

    fn table(&mut self, shape: &str, mut draw: impl FnMut(&mut rand_pcg::Pcg64) -> f32) -> String {
        let emit = &mut *self.emit;
        let mut rng = rand_pcg::Pcg64::seed_from_u64(self.seed);
        let table = emit.constant(Tensor::f32s(&[TABLE_LENGTH], (0..TABLE_LENGTH).map(|_| draw(&mut rng)).collect()));
        let [zero, one, length] = [0, 1, TABLE_LENGTH].map(|value| emit.scalar(DType::I64, value as f64));
        let blank = emit.op("Expand", &[&zero, shape]);
        let count = emit.op("Size", &[&blank]);
        let places = emit.op("Range", &[&zero, &count, &one]);
        let places = emit.op("Mod", &[&places, &length]);
        let draws = emit.op("Gather", &[&table, &places]);
        emit.op("Reshape", &[&draws, shape])
    }

    fn uniform(&mut self, shape: &str) -> String {
        self.table(shape, |rng| rng.sample(Open01))
    }

    /// Each sample is the class whose logit is largest once Gumbel noise is added.
    fn classes(&mut self, shape: &str) -> String {
        let samples = self.emit.ints(&[self.node.int("sample_size").unwrap_or(1)]);
        let shape = self.emit.node(Node::new("Concat", &[&samples, shape], &[]).with("axis", 0));
        let noise = self.table(&shape, |rng| -(-rng.sample::<f32, _>(Open01).ln()).ln());
        let logits = self.emit.cast(self.node.input(0), DType::F32);
        let noisy = self.emit.op("Add", &[&logits, &noise]);
        let chosen = self.emit.node(Node::new("ArgMax", &[&noisy], &[]).with("axis", 2).with("keepdims", 0));
        self.emit.op("Transpose", &[&chosen])
    }

    fn dropout(&mut self, shape: &str) -> String {
        let node = self.node;
        let draws = self.uniform(shape);
        let emit = &mut *self.emit;
        let ratio = match node.input(1) {
            "" => emit.scalar(DType::F32, 0.5),
            ratio => emit.cast(ratio, DType::F32),
        };
        let is_training = emit.cast(node.input(2), DType::F32);
        let ratio = emit.op("Mul", &[&ratio, &is_training]);
        let mask = if node.output(1).is_empty() { emit.fresh() } else { node.output(1).into() };
        emit.node(Node::new("Greater", &[&draws, &ratio], &[&mask]));
        let x = emit.cast(node.input(0), DType::F32);
        let kept = emit.cast(&mask, DType::F32);
        let one = emit.scalar(DType::F32, 1.0);
        let x = emit.op("Mul", &[&x, &kept]);
        let share = emit.op("Sub", &[&one, &ratio]);
        emit.op("Div", &[&x, &share])
    }
}
