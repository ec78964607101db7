//! Writes a finished program as the graph that wonnx loads.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use runner::decoder::{SHARED, cache_name};
use runner::plan::Kind;
use tensor::{DType, Tensor};

use super::program::{OPSET, Source, Step, Value};
use crate::graph::{Graph, Model, Node, ValueInfo, signed};
use crate::lower::segments::{File, Segment};

/// wonnx recurses along the longest path of a graph, and overflows the stack of a Chromium worker by 2,000 nodes.
const MAX_DEPTH: usize = 1400;

/// It must differ from the names of the model's own values, which a split build has beside it.
pub fn step_name(step: usize) -> String {
    format!("wonnx:{step}")
}

/// What wonnx loads at once.
pub struct Session {
    pub model: Model,
    /// wonnx infers no shapes, so the file must declare these.
    pub inner_values: Vec<ValueInfo>,
}

impl From<Session> for Segment {
    fn from(Session { mut model, inner_values }: Session) -> Self {
        crate::provenance::attribute_inserted(&mut model.graph);
        Self::of(Kind::Wonnx, model, File::Graph(inner_values))
    }
}

/// With the first step that lies past [`MAX_DEPTH`].
pub struct TooDeep(pub usize);

/// Computes the steps in `outputs` from those of `own`. The earlier ones that it reads are its inputs.
pub fn assemble(steps: &[Step], own: Range<usize>, outputs: &[usize]) -> Result<Session, TooDeep> {
    let readers = count_readers(steps, own.clone(), outputs);
    let mut writer = Writer::default();
    for (index, step) in steps.iter().enumerate().filter(|&(index, _)| readers[index] > 0) {
        let name = step_name(index);
        if step.inputs.is_empty() || index < own.start {
            writer.graph.inputs.push(ValueInfo::fixed(&name, step.dtype, &step.shape));
            continue;
        }
        let inputs = step.inputs.iter().map(|input| writer.name_of(input, steps)).collect();
        // wonnx copies a node with one computed input, and the chain behind it, for each reader. It shares a node
        // with two, and a Reshape drops its third input and costs nothing.
        let forks = readers[index] > 1 && step.inputs.iter().filter_map(Value::step).count() == 1;
        let result = if forks { format!("{name}_fork") } else { name.clone() };
        writer.add(Node { inputs, outputs: vec![result.clone()], ..step.node.clone() }, step.dtype, &step.shape);
        if forks {
            let shape = writer.shape(&step.shape);
            let fork = Node::new("Reshape", &[&result, &shape, &result], &[&name]);
            writer.add(Node { provenance: step.node.provenance.derived(), ..fork }, step.dtype, &step.shape);
        }
        if writer.depths[&name] > MAX_DEPTH {
            return Err(TooDeep(index));
        }
    }
    let output_names: Vec<String> = outputs.iter().copied().map(step_name).collect();
    let (outputs, inner_values) = writer.values.into_iter().partition(|value| output_names.contains(&value.name));
    Ok(Session { model: Model::new(Graph { outputs, ..writer.graph }, OPSET), inner_values })
}

/// How often each step is read by those of `own`, on the way to an output.
pub fn count_readers(steps: &[Step], own: Range<usize>, outputs: &[usize]) -> Vec<usize> {
    let mut readers = vec![0; steps.len()];
    outputs.iter().for_each(|&step| readers[step] += 1);
    for index in own.rev() {
        if readers[index] > 0 {
            steps[index].inputs.iter().filter_map(Value::step).for_each(|input| readers[input] += 1);
        }
    }
    readers
}

/// What wonnx is given for a buffer that `public/shared-buffers.js` binds in its place.
fn placeholder() -> Tensor {
    Tensor::f32s(&[4], vec![0.0; 4])
}

/// Leaves each weight in the first session that reads it, and has the later ones bind that session's buffer.
pub fn share_weights(sessions: &mut [Session]) {
    let mut names: HashMap<Sampled, String> = HashMap::new();
    for Session { model: Model { graph, .. }, .. } in sessions {
        let mut renamed = HashMap::new();
        for (name, weight) in std::mem::take(&mut graph.weights) {
            if name.starts_with(SHARED) || weight.dtype != DType::F32 {
                graph.weights.insert(name, weight);
                continue;
            }
            let count = names.len();
            let is_first = !names.contains_key(&Sampled(weight.clone()));
            let shared = names.entry(Sampled(weight.clone())).or_insert_with(|| format!("{SHARED}w{count}"));
            graph.weights.insert(shared.clone(), if is_first { weight } else { placeholder() });
            renamed.insert(name, shared.clone());
        }
        for input in graph.nodes.iter_mut().flat_map(|node| &mut node.inputs) {
            *input = renamed.get(input).unwrap_or(input).clone();
        }
    }
}

/// Hashes a tensor's ends only, so that finding equal constants does not read every weight.
#[derive(PartialEq, Eq)]
struct Sampled(Tensor);

impl Hash for Sampled {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let data = &self.0.data;
        let sample = data.len().min(256);
        (&self.0.shape, &data[..sample], &data[data.len() - sample..]).hash(state);
    }
}

#[derive(Default)]
struct Writer {
    graph: Graph,
    values: Vec<ValueInfo>,
    depths: HashMap<String, usize>,
    constants: HashMap<Sampled, String>,
    views: HashMap<(usize, Vec<usize>), String>,
}

impl Writer {
    fn add(&mut self, node: Node, dtype: DType, shape: &[usize]) {
        let deepest = node.inputs.iter().filter_map(|input| self.depths.get(input)).max();
        self.depths.insert(node.output(0).into(), deepest.map_or(1, |depth| depth + 1));
        self.values.push(ValueInfo::fixed(node.output(0), dtype, shape));
        self.graph.nodes.push(node);
    }

    fn constant(&mut self, tensor: Tensor) -> String {
        let weights = &mut self.graph.weights;
        let name = self.constants.entry(Sampled(tensor)).or_insert_with_key(|Sampled(tensor)| {
            let name = format!("w{}", weights.len());
            weights.insert(name.clone(), tensor.clone());
            name
        });
        name.clone()
    }

    fn shape(&mut self, shape: &[usize]) -> String {
        self.constant(Tensor::i64s(&[shape.len()], signed(shape)))
    }

    fn name_of(&mut self, value: &Value, steps: &[Step]) -> String {
        let step = match &value.source {
            Source::Constant(tensor) => return self.constant(tensor.reshaped(&value.shape)),
            Source::Cache(cache) => {
                self.graph.weights.insert(cache_name(cache.number), placeholder());
                return cache_name(cache.number);
            }
            Source::Step(step) if steps[*step].shape == value.shape => return step_name(*step),
            Source::Step(step) => *step,
        };
        let key = (step, value.shape.clone());
        if let Some(name) = self.views.get(&key) {
            return name.clone();
        }
        let name = format!("view{}", self.views.len());
        let shape = self.shape(&value.shape);
        self.add(Node::new("Reshape", &[&step_name(step), &shape], &[&name]), steps[step].dtype, &value.shape);
        self.views.insert(key, name.clone());
        name
    }
}
