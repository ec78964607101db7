//! The sets of values whose channels can be scaled together, with the weights that must follow.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use tensor::{DType, Tensor};

use crate::export::quantise::rounding::Grouping;
use crate::export::quantise::uses::{Role, Uses};
use crate::graph::{Graph, Node};
use crate::rewrite::Index;
use crate::statics::among;

/// Scaling a channel of their inputs by a positive factor scales that channel of their output by the same.
const PASSING: &str = "Add AveragePool GlobalAveragePool Identity LeakyRelu MaxPool Relu";

pub struct Region {
    pub values: Vec<String>,
    pub channels: usize,
    /// The filters and the biases of the convolutions that make its values. There are none before products.
    pub makers: Vec<(String, Tensor)>,
    pub readers: Vec<Reader>,
}

/// A layer that reads one of a region's values.
pub struct Reader {
    /// Its output.
    pub node: String,
    pub input: String,
    pub weight_name: String,
    pub weight: Tensor,
    grouping: Grouping,
    groups: usize,
}

impl Reader {
    /// `None` unless it alone reads its weight.
    fn of(node: &Node, uses: &Uses, index: &Index) -> Option<Self> {
        let used = uses
            .by(node)
            .first()
            .filter(|used| matches!(used.role, Role::Product | Role::Projections | Role::Filters))?;
        let is_alone = used.steps.iter().map(String::as_str).chain([used.name]).all(|name| is_private(name, index));
        let groups = usize::try_from(node.int("group").unwrap_or(1))
            .ok()
            .filter(|&groups| used.weight.shape[0].is_multiple_of(groups))?;
        (is_alone && used.weight.dtype == DType::F32 && node.int("transA").unwrap_or(0) == 0).then(|| Self {
            node: node.output(0).into(),
            input: node.input(0).into(),
            weight_name: used.name.into(),
            weight: used.weight.clone(),
            grouping: used.grouping,
            groups,
        })
    }

    fn channels(&self) -> usize {
        if self.grouping == Grouping::Columns { self.weight.shape[0] } else { self.weight.shape[1] * self.groups }
    }

    pub fn outputs(&self) -> usize {
        self.grouping.count(&self.weight.shape)
    }

    /// The input channel and the output channel of each value of its weight.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let shape = &self.weight.shape;
        let [rows, columns] = [shape[0], shape[1]];
        let area = shape[2..].iter().product();
        let place = move |row: usize, column: usize| match self.grouping {
            Grouping::Columns => (row, column),
            _ => (row / (rows / self.groups) * columns + column, row),
        };
        (0..rows)
            .flat_map(move |row| (0..columns).flat_map(move |column| std::iter::repeat_n(place(row, column), area)))
    }
}

impl Region {
    pub fn is_of_products(&self) -> bool {
        self.makers.is_empty()
    }

    fn new(values: Vec<String>, makers: Vec<(String, Tensor)>, readers: Vec<Reader>) -> Option<Self> {
        let channels = readers.first()?.channels();
        let sizes = readers.iter().map(Reader::channels).chain(makers.iter().map(|(_, weight)| weight.shape[0]));
        let fits = Vec::from_iter(sizes).iter().all(|&size| size == channels);
        fits.then_some(Self { values, channels, makers, readers })
    }
}

fn is_private(name: &str, index: &Index) -> bool {
    index.readers(name).len() == 1 && !index.is_output(name)
}

pub fn of(graph: &Graph) -> Vec<Region> {
    let index = Index::of(graph);
    let uses = Uses::of(graph, &index);
    let mut regions = Vec::new();
    let mut seen = HashSet::new();
    for conv in graph.all_nodes().filter(|node| node.op == "Conv") {
        if !seen.contains(conv.output(0)) {
            let values = connected(conv.output(0), &index);
            seen.extend(values.iter().copied());
            regions.extend(between_convolutions(&values, &uses, &index));
        }
    }
    let mut by_input: IndexMap<&str, Vec<(usize, Reader)>> = IndexMap::new();
    for (place, graph) in graph.all_graphs().into_iter().enumerate() {
        for node in graph.nodes.iter().filter(|node| node.op != "Conv") {
            Reader::of(node, &uses, &index)
                .into_iter()
                .for_each(|reader| by_input.entry(node.input(0)).or_default().push((place, reader)));
        }
    }
    for (value, readers) in by_input {
        // One `Mul` serves them all, so they must be in one graph.
        if readers.iter().all(|(place, _)| *place == readers[0].0) {
            regions.extend(Region::new(
                vec![value.into()],
                Vec::new(),
                readers.into_iter().map(|(_, reader)| reader).collect(),
            ));
        }
    }
    regions
}

/// All that the [`PASSING`] operators join to `start`.
fn connected<'a>(start: &'a str, index: &Index<'a>) -> IndexSet<&'a str> {
    let mut values = IndexSet::from([start]);
    let mut visited = 0;
    while let Some(&value) = values.get_index(visited) {
        let neighbours = index.readers(value).iter().copied().chain(index.producer(value));
        let passing = neighbours.filter(|node| among(&node.op, PASSING));
        values.extend(passing.flat_map(|node| node.inputs.iter().chain(&node.outputs)).map(String::as_str));
        visited += 1;
    }
    values
}

/// `None` unless convolutions make all of `values` and read all of them.
fn between_convolutions(values: &IndexSet<&str>, uses: &Uses, index: &Index) -> Option<Region> {
    let mut makers = Vec::new();
    let mut readers = Vec::new();
    for &value in values {
        let maker = index.producer(value).filter(|maker| !index.is_output(value) && maker.outputs.len() == 1)?;
        if !among(&maker.op, PASSING) {
            (maker.op == "Conv").then_some(())?;
            for name in maker.inputs.iter().skip(1).filter(|name| !name.is_empty()) {
                let weight = index
                    .weight(name)
                    .filter(|own| own.dtype == DType::F32 && !own.shape.is_empty() && is_private(name, index))?;
                makers.push((name.clone(), weight.clone()));
            }
        }
        for node in index.readers(value).iter().filter(|node| !among(&node.op, PASSING) && node.op != "Shape") {
            readers.push(Reader::of(node, uses, index).filter(|reader| node.op == "Conv" && reader.input == value)?);
        }
    }
    Region::new(values.iter().map(|&value| value.into()).collect(), makers, readers)
}
