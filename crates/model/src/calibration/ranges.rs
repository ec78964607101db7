//! The range of each activation over some examples, for static quantisation.

use std::collections::{HashMap, HashSet};

use tensor::Tensor;

use crate::export;
use crate::graph::{Model, Node};
use crate::rewrite::Index;
use crate::statics::among;

/// A value's bin is the top of its bits, so no range has to be known first: 32 bins for each power of two.
const DROPPED_BITS: u32 = 18;
/// Magnitudes from 2⁻²⁰ to 2²⁰ have bins. Past that there are only masks, which have no range.
const FIRST_BIN: u32 = (127 - 20) << 5;
const BINS: usize = 40 << 5;
/// A range is never cut to less than a quarter, which is so many bins.
const MOST_CUT: usize = 64;
/// One example gets this much room beyond what it reached, and more examples a share of that.
const ROOM: f32 = 0.8;

#[derive(Clone)]
pub struct Ranges {
    ends: HashMap<String, Ends>,
    /// Of what convolutions read: each channel's sum, and how many values that is of.
    sums: HashMap<String, (Vec<f64>, f64)>,
    /// Of the whole model, so that a module that is cut out is quantised as it is there.
    before_a_layer: HashSet<String>,
}

#[derive(Clone, Copy)]
struct Ends {
    /// With room for inputs that go further than the examples.
    whole: (f32, f32),
    /// Without its rare large values, for finer steps.
    clipped: (f32, f32),
    is_clipped: bool,
}

/// Is shown every value of each example.
pub(super) struct RangeObserver {
    histograms: HashMap<String, Histogram>,
    sums: HashMap<String, (Vec<f64>, f64)>,
}

impl RangeObserver {
    pub fn new(model: &Model) -> Self {
        let convolved = model.graph.all_nodes().filter(|node| node.op == "Conv");
        Self {
            histograms: HashMap::new(),
            sums: convolved.map(|conv| (conv.input(0).into(), (Vec::new(), 0.0))).collect(),
        }
    }

    pub fn observe(&mut self, name: &str, value: &Tensor) {
        self.histograms.entry(name.into()).or_insert_with(Histogram::new).add(&value.elements());
        self.sums.get_mut(name).into_iter().for_each(|sums| add_by_channel(value, sums));
    }

    pub fn finish(self, model: &Model, examples: usize) -> Ranges {
        let index = Index::of(&model.graph);
        let room = 1.0 + ROOM / examples as f32;
        let ends = |(name, seen): (String, Histogram)| {
            let [high, low] = seen.largest.map(|largest| (largest * room).min(bound(&name, &index).max(largest)));
            Some((name, Ends { whole: (-low, high), clipped: seen.range()?, is_clipped: false }))
        };
        let mut ends = self.histograms.into_iter().filter_map(ends).collect();
        model.graph.all_nodes().for_each(|node| drop_rectified(node, &index, &mut ends));
        Ranges { ends, sums: self.sums, before_a_layer: export::before_a_layer(model) }
    }
}

/// Where `node` is a residual sum before a `Relu`, a term that is below minus the other's highest gives zero however low
/// it is. Such tails often take most of a range.
fn drop_rectified(node: &Node, index: &Index, ends: &mut HashMap<String, Ends>) {
    let has_one_reader = |value: &str| index.readers(value).len() == 1 && !index.is_output(value);
    if node.op != "Add" || !has_one_reader(node.output(0)) || index.readers(node.output(0))[0].op != "Relu" {
        return;
    }
    for (term, other) in [(node.input(0), node.input(1)), (node.input(1), node.input(0))] {
        if let Some((other, term)) = ends.get(other).copied().zip(ends.get_mut(term).filter(|_| has_one_reader(term))) {
            term.whole.0 = term.whole.0.max(-other.whole.1);
            term.clipped.0 = term.clipped.0.max(-other.clipped.1);
        }
    }
}

/// The magnitude that no input can take a value past. The codes of a `Clip` do its work, so they must end there.
fn bound(value: &str, index: &Index) -> f32 {
    match index.producer(value) {
        Some(node) if among(&node.op, "HardSigmoid Sigmoid Softmax Tanh") => 1.0,
        Some(node) if node.op == "Clip" => {
            index.weight(node.input(2)).and_then(Tensor::item).map_or(f32::MAX, |most| most as f32)
        }
        _ => f32::MAX,
    }
}

impl Ranges {
    /// It includes zero. `None` for a value that no example reached, or that was not finite.
    pub fn of(&self, value: &str) -> Option<(f32, f32)> {
        self.ends.get(value).map(|ends| if ends.is_clipped { ends.clipped } else { ends.whole })
    }

    pub(super) fn with_clipped(mut self, values: &[&str]) -> Self {
        values.iter().for_each(|value| self.ends.get_mut(*value).into_iter().for_each(|ends| ends.is_clipped = true));
        self
    }

    /// Of each channel of a convolution's input.
    pub(crate) fn means(&self, value: &str) -> Option<Vec<f32>> {
        let (sums, count) = self.sums.get(value).filter(|(_, count)| *count > 0.0)?;
        Some(sums.iter().map(|sum| (sum / count) as f32).collect())
    }

    pub(crate) fn leads_to_a_layer(&self, value: &str) -> bool {
        self.before_a_layer.contains(value)
    }
}

fn add_by_channel(value: &Tensor, (sums, count): &mut (Vec<f64>, f64)) {
    let ([batch, channels, sides @ ..], false) = (&value.shape[..], value.is_empty()) else { return };
    let area = sides.iter().product();
    sums.resize(*channels, 0.0);
    for (at, map) in value.elements::<f32>().chunks(area).enumerate() {
        sums[at % channels] += f64::from(map.iter().sum::<f32>());
    }
    *count += (batch * area) as f64;
}

/// Of the positive values, and of the negative ones.
struct Histogram {
    counts: [Vec<u64>; 2],
    largest: [f32; 2],
}

fn edge(bin: usize) -> f32 {
    f32::from_bits((FIRST_BIN + bin as u32) << DROPPED_BITS)
}

impl Histogram {
    fn new() -> Self {
        Self { counts: [vec![0; BINS + 1], vec![0; BINS + 1]], largest: [0.0; 2] }
    }

    fn add(&mut self, values: &[f32]) {
        for &value in values {
            let side = usize::from(value < 0.0);
            let bin = (value.abs().to_bits() >> DROPPED_BITS).saturating_sub(FIRST_BIN);
            self.counts[side][(bin as usize).min(BINS)] += 1;
            self.largest[side] = self.largest[side].max(value.abs());
        }
    }

    /// The one with the least squared error in 256 steps. A rare large value is clipped where the others gain more.
    fn range(&self) -> Option<(f32, f32)> {
        self.counts.iter().all(|counts| counts[BINS] == 0).then_some(())?;
        // Zeros are exact.
        let rounded: f64 = self.counts.iter().flat_map(|counts| &counts[1..]).map(|&count| count as f64).sum();
        let [highs, lows] = [0, 1].map(|side| self.ends(side));
        let error = |&(&(high, above), &(low, below)): &(&(f32, f64), &(f32, f64))| {
            above + below + rounded * (f64::from(high + low) / 255.0).powi(2) / 12.0
        };
        let pairs = highs.iter().flat_map(|high| lows.iter().map(move |low| (high, low)));
        pairs.min_by(|a, b| error(a).total_cmp(&error(b))).map(|(high, low)| (-low.0, high.0))
    }

    /// The ends that one side may have, each with the squared error of what it clips.
    fn ends(&self, side: usize) -> Vec<(f32, f64)> {
        let counts = &self.counts[side];
        let largest = self.largest[side];
        let top = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        let clipping = |end: usize| {
            let lost = |bin: usize| counts[bin] as f64 * f64::from(edge(bin + 1).min(largest) - edge(end)).powi(2);
            (edge(end), (end..=top).map(lost).sum())
        };
        std::iter::once((largest, 0.0)).chain((top.saturating_sub(MOST_CUT).max(1)..=top).map(clipping)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(values: impl IntoIterator<Item = f32>) -> Option<(f32, f32)> {
        let mut histogram = Histogram::new();
        histogram.add(&Vec::from_iter(values));
        histogram.range()
    }

    #[test]
    fn a_range_holds_zero_and_clips_only_what_is_rare() {
        let spread = |count: u32| (0..count).map(move |at| 1.0 + at as f32 / count as f32);
        assert_eq!(range([0.5, 6.0, -0.25]), Some((-0.25, 6.0)));
        assert_eq!(range(spread(100).chain([8.0])), Some((0.0, 8.0)));
        assert!(
            range(spread(2_000_000).chain([8.0])).is_some_and(|(low, high)| low == 0.0 && (2.0..4.0).contains(&high))
        );
        assert_eq!([f32::NAN, f32::MIN].map(|odd| range([1.0, odd])), [None; 2]);
    }
}
