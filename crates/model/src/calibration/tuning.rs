//! How a build that rounds its activations does so. Smoothing and clipping are each tried on the examples, and kept only
//! where the model's outputs come out nearer to the source's.

use std::cell::RefCell;
use std::collections::HashMap;

use tensor::{DType, Tensor, Tensors};

use super::output_error::OutputError;
use super::ranges::{RangeObserver, Ranges};
use crate::export::smoothing::{self, Channels};
use crate::export::{self, Guidance, Prepared, Smoothing};
use crate::graph::Model;
use crate::inspect;
use crate::rewrite::PassLog;
use crate::trace::{TraceError, TraceOptions, trace_async};

/// Each choice is tried on so many examples, or on as many as have so many bytes of outputs.
const MOST_TRIED: usize = 8;
const MOST_OUTPUT_BYTES: usize = 64 << 20;
/// Fewer cannot show that nothing rare is lost by clipping.
const FEWEST_TO_CLIP: usize = 8;
/// Clipping is tried on so many sections of the model in turn. Early layers often gain by it, where late ones lose.
const SECTIONS: usize = 4;
/// Where no range is fixed, so many show which channels are loud.
const ENOUGH_TO_SMOOTH: usize = 16;

#[derive(Default)]
pub struct Tuning {
    pub smoothing: Smoothing,
    /// For a precision that needs them.
    pub ranges: Option<Ranges>,
    /// The same with no smoothing, for a module, whose edges may cut what is smoothed together.
    pub unsmoothed_ranges: Option<Ranges>,
}

/// What one run of every example showed.
struct Observed {
    ranges: Option<Ranges>,
    channels: HashMap<String, Channels>,
    /// Of the first few.
    outputs: Vec<Tensors>,
}

struct Tuner<'a> {
    model: &'a Model,
    prepared: &'a Prepared,
    examples: &'a [Tensors],
    options: TraceOptions<'a>,
}

impl Tuning {
    /// `model` is as `prepared` left it.
    pub async fn find(
        model: &Model,
        prepared: &Prepared,
        examples: &[Tensors],
        options: TraceOptions<'_>,
    ) -> Result<Self, TraceError> {
        let row = prepared.precision().row();
        if !row.rounds_activations {
            return Ok(Self::default());
        }
        let examples = if row.needs_examples { examples } else { &examples[..examples.len().min(ENOUGH_TO_SMOOTH)] };
        let tuner = Tuner { model, prepared, examples, options };
        let Observed { ranges, channels, outputs } =
            tuner.observe(model, &smoothing::candidates(model, row.needs_examples)).await?;
        let mut best = Self { smoothing: Smoothing::default(), unsmoothed_ranges: ranges.clone(), ranges };
        let smoothing = Smoothing::choose(model, &channels);
        let may_clip = row.needs_examples && examples.len() >= FEWEST_TO_CLIP;
        if smoothing.is_empty() && !may_clip {
            return Ok(best);
        }
        let Some(mut least) = tuner.error(&best.smoothing, best.ranges.as_ref(), &outputs).await else {
            return Ok(best);
        };
        if !smoothing.is_empty() {
            let ranges = match row.needs_examples {
                true => tuner.observe(&tuner.smoothed(&smoothing), &HashMap::new()).await?.ranges,
                false => None,
            };
            let error = tuner.error(&smoothing, ranges.as_ref(), &outputs).await;
            if let Some(error) = error.filter(|error| error.is_clearly_below(&least)) {
                best = Self { smoothing, ranges, ..best };
                least = error;
            }
        }
        if let Some(whole) = best.ranges.take_if(|_| may_clip) {
            best.ranges = Some(tuner.clip(&best.smoothing, whole, least, &outputs).await);
        }
        Ok(best)
    }
}

/// In the order that they are made.
fn value_names(Model { graph, .. }: Model) -> Vec<String> {
    graph.input_names().map(String::from).chain(graph.all_nodes().flat_map(|node| node.outputs.clone())).collect()
}

impl Tuner<'_> {
    /// It has a copy of the weights, so it is not held while a build is tried.
    fn smoothed(&self, smoothing: &Smoothing) -> Model {
        let mut smoothed = self.model.clone();
        export::smooth(&mut smoothed, smoothing);
        smoothed
    }

    /// `candidates` are those of [`smoothing::candidates`].
    async fn observe(&self, model: &Model, candidates: &HashMap<String, bool>) -> Result<Observed, TraceError> {
        let ranges = RefCell::new(self.prepared.precision().row().needs_examples.then(|| RangeObserver::new(model)));
        let channels: RefCell<HashMap<String, Channels>> = RefCell::default();
        let observe = |name: &str, value: &Tensor| {
            if value.dtype == DType::F32 {
                ranges.borrow_mut().iter_mut().for_each(|ranges| ranges.observe(name, value));
                candidates
                    .get(name)
                    .into_iter()
                    .for_each(|&is_last| channels.borrow_mut().entry(name.into()).or_default().add(value, is_last));
            }
        };
        let mut outputs: Vec<Tensors> = Vec::new();
        for feeds in self.examples {
            let trace = trace_async(
                model,
                feeds,
                &TraceOptions { observe: Some(&observe), enters_loops: true, ..self.options },
            )
            .await?;
            let held: usize = outputs.iter().flat_map(Tensors::values).map(|output| output.data.len()).sum();
            if outputs.len() < MOST_TRIED && held < MOST_OUTPUT_BYTES {
                outputs.push(trace.outputs);
            }
        }
        let ranges = ranges.into_inner().map(|ranges| ranges.finish(model, self.examples.len()));
        Ok(Observed { ranges, channels: channels.into_inner(), outputs })
    }

    /// `least` is the error with the `ranges` as they come.
    async fn clip(
        &self,
        smoothing: &Smoothing,
        mut ranges: Ranges,
        mut least: OutputError,
        exact: &[Tensors],
    ) -> Ranges {
        let names = value_names(self.smoothed(smoothing));
        let values = Vec::from_iter(names.iter().map(String::as_str).filter(|value| ranges.of(value).is_some()));
        for section in values.chunks(values.len().div_ceil(SECTIONS).max(1)) {
            let clipped = ranges.clone().with_clipped(section);
            let error = self.error(smoothing, Some(&clipped), exact).await;
            if let Some(error) = error.filter(|error| error.is_clearly_below(&least)) {
                ranges = clipped;
                least = error;
            }
        }
        ranges
    }

    /// `None` where that build cannot be made or run here. The real build then says why.
    async fn error(&self, smoothing: &Smoothing, ranges: Option<&Ranges>, exact: &[Tensors]) -> Option<OutputError> {
        let mut built = self.model.clone();
        let guidance = Guidance { smoothing: Some(smoothing), ranges, ..Guidance::default() };
        self.prepared.narrow(&mut built, &guidance, &mut PassLog::default()).ok()?;
        let mut outputs = Vec::new();
        for feeds in &self.examples[..exact.len()] {
            outputs.push(trace_async(&built, feeds, &self.options).await.ok()?.outputs);
        }
        let runs = Vec::from_iter(
            self.examples.iter().zip(exact).zip(&outputs).map(|((feeds, exact), built)| [feeds, exact, built]),
        );
        Some(OutputError::of(&inspect::summarise(self.model).inputs, &runs))
    }
}
