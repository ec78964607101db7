//! One ONNX file of a converted model. Its weights are made a batch at a time, and become its external data.

use std::collections::HashMap;

use bytes::Bytes;
use contract::protocol::converter::PlannedPart;
use contract::settings::Precision;
use model::export::quantise_alone;
use model::file;
use model::graph::{Model, Node};
use tensor::{Tensor, element_count};

use crate::Result;
use crate::net::{Draft, Value, model_of};
use crate::recipe::Recipe;

/// A batch ends once it has read so much.
const BATCH_BYTES: u64 = 16_000_000;
/// Engines read the shapes, axes and scalars of a graph before its external data.
const LEAST_EXTERNAL_BYTES: usize = 4096;
const ALIGNMENT: u64 = 64;

pub struct Part {
    name: &'static str,
    model: Model,
    batches: Vec<Vec<(Value, Recipe)>>,
    /// What the large weights are rounded to.
    pub rounded_to: Option<Precision>,
    /// Where each weight starts in the external data. The graph holds those without their elements.
    offsets: HashMap<String, u64>,
    data_bytes: u64,
}

/// How many numbers a part's weights have.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub in_products: u64,
    pub in_tables: u64,
    /// Those of the tables that a head is tied to.
    pub tied: u64,
    pub others: u64,
    pub in_largest: u64,
}

impl Part {
    pub fn new(Draft { name, graph, recipes, .. }: Draft) -> Self {
        let mut batches: Vec<Vec<(Value, Recipe)>> = Vec::new();
        let mut bytes = u64::MAX;
        for (name, recipe) in recipes {
            if bytes >= BATCH_BYTES {
                batches.push(Vec::new());
                bytes = 0;
            }
            bytes += recipe.spans().map(|span| span.end - span.start).sum::<u64>();
            batches.last_mut().expect("one was pushed").push((name, recipe));
        }
        Self { name, model: model_of(graph), batches, rounded_to: None, offsets: HashMap::new(), data_bytes: 0 }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    fn data_name(&self) -> String {
        format!("{}.onnx_data", self.name)
    }

    pub fn planned(&self) -> PlannedPart {
        let spans = |batch: &Vec<(Value, Recipe)>| batch.iter().flat_map(|(_, recipe)| recipe.spans()).collect();
        PlannedPart {
            file_name: format!("{}.onnx", self.name),
            data_name: self.data_name(),
            batches: self.batches.iter().map(spans).collect(),
        }
    }

    pub fn add_to(&self, counts: &mut Counts) {
        for (name, recipe) in self.batches.iter().flatten() {
            let count = element_count(&recipe.stored.shape);
            let ops = Vec::from_iter(self.roundable_readers(name).into_iter().map(|node| node.op));
            *match ops.first().map(String::as_str) {
                None => &mut counts.others,
                Some("Gather") => &mut counts.in_tables,
                Some(_) => &mut counts.in_products,
            } += count;
            counts.tied += if ops.iter().any(|op| op == "Transpose") { count } else { 0 };
            counts.in_largest = counts.in_largest.max(count);
        }
    }

    /// The nodes that read it, if it is a matrix of a product or a table of tokens. A tied head reads it through a `Transpose`.
    fn roundable_readers(&self, weight: &str) -> Vec<Node> {
        let mut forms = vec![weight];
        let mut readers = Vec::new();
        for node in self.model.graph.all_nodes() {
            match node.op.as_str() {
                _ if !node.inputs.iter().any(|input| forms.contains(&input.as_str())) => continue,
                "Transpose" => forms.push(node.output(0)),
                "MatMul" if forms.contains(&node.input(1)) => {}
                "Gather" if node.input(1) == "input_ids" => {}
                _ => return Vec::new(),
            }
            readers.push(node.clone());
        }
        readers
    }

    /// Returns the next piece of the external data.
    pub fn convert(&mut self, batch: usize, spans: Vec<Bytes>) -> Result<Vec<Bytes>> {
        let mut spans = spans.into_iter();
        let mut chunks = Vec::new();
        for (name, recipe) in self.batches[batch].clone() {
            let weight = recipe.make(&mut spans)?;
            let rounding = self.rounded_to.map(|precision| (precision, self.roundable_readers(&name)));
            let made = match rounding.filter(|(_, readers)| !readers.is_empty()) {
                Some((precision, readers)) => quantise_alone(&mut self.model, (name, weight), readers, precision),
                None => [(name, weight)].into(),
            };
            made.into_iter().for_each(|(name, weight)| self.store(name, weight, &mut chunks));
        }
        Ok(chunks)
    }

    fn store(&mut self, name: String, mut weight: Tensor, chunks: &mut Vec<Bytes>) {
        if weight.data.len() >= LEAST_EXTERNAL_BYTES {
            let start = self.data_bytes.next_multiple_of(ALIGNMENT);
            chunks.push(vec![0; (start - self.data_bytes) as usize].into());
            self.data_bytes = start + weight.data.len() as u64;
            self.offsets.insert(name.clone(), start);
            chunks.push(std::mem::take(&mut weight.data));
        }
        self.model.graph.weights.insert(name, weight);
    }

    pub fn encode(&self) -> Vec<Bytes> {
        file::encode_without_data(&self.model, &self.offsets, &self.data_name())
    }
}
