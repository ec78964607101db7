//! Rounds a model's layers in turn. Every example runs up to a layer and waits there, the layer is rounded by what they
//! feed it, and they go on through its rounded weight. So the whole costs one inference for each example.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::future::poll_fn;
use std::task::Poll;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tensor::{Tensor, Tensors};

use crate::export::gptq::Layer;
use crate::export::{Codebook, Prepared, Smoothing};
use crate::graph::Model;
use crate::rewrite::Names;
use crate::trace::{TraceError, TraceOptions, WeightSupplier, trace_async};

/// Of the values that all the waiting examples hold. Those past it are dropped, and the first never is.
const MOST_HELD_BYTES: usize = 1 << 30;

pub struct Layerwise {
    /// Its layers read values that it does not define.
    model: Model,
    layers: Vec<Layer>,
    /// By the names of those values.
    places: HashMap<String, usize>,
}

/// Where one example waits.
struct Stop<'a> {
    places: &'a HashMap<String, usize>,
    arrival: RefCell<Option<Arrival>>,
    weight: RefCell<Option<Tensor>>,
}

struct Arrival {
    layer: usize,
    input: Tensor,
    held_bytes: usize,
}

struct Run<'a> {
    stop: &'a Stop<'a>,
    trace: LocalBoxFuture<'a, Result<(), TraceError>>,
}

#[async_trait(?Send)]
impl WeightSupplier for Stop<'_> {
    async fn weight(&self, name: &str, input: &Tensor, held_bytes: usize) -> Tensor {
        self.arrival.replace(Some(Arrival { layer: self.places[name], input: input.clone(), held_bytes }));
        poll_fn(|_| self.weight.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl Run<'_> {
    /// To its next layer, and returns what it holds there. `None` at the end of the model.
    async fn advance(&mut self) -> Result<Option<usize>, TraceError> {
        poll_fn(|context| match self.trace.poll_unpin(context) {
            Poll::Ready(ended) => Poll::Ready(ended.map(|()| None)),
            // With no arrival, it waits for the fallback engine.
            Poll::Pending => {
                self.stop.arrival.borrow().as_ref().map_or(Poll::Pending, |at| Poll::Ready(Ok(Some(at.held_bytes))))
            }
        })
        .await
    }

    fn layer(&self) -> Option<usize> {
        Some(self.stop.arrival.borrow().as_ref()?.layer)
    }
}

impl Layerwise {
    /// `model` is as `prepared` left it. For `is_mixed`, see [`contract::settings::BuildOptions::mixes_storage`].
    pub fn new(mut model: Model, prepared: &Prepared, smoothing: &Smoothing, is_mixed: bool) -> Self {
        crate::export::smooth(&mut model, smoothing);
        let layers = prepared.layers_to_round(&mut model, is_mixed);
        let mut names = Names::of(&model.graph);
        let supplied: HashMap<_, _> =
            layers.iter().map(|layer| (layer.node.output(0), names.fresh("supplied"))).collect();
        model.graph.for_each_graph(&mut |graph| {
            for node in &mut graph.nodes {
                if let Some(name) = supplied.get(node.output(0)) {
                    node.inputs[1].clone_from(name);
                }
            }
        });
        // Each example would hold its own copy of a transposed weight, and its outputs to the end.
        let steps: HashSet<&str> = layers.iter().flat_map(|layer| &layer.steps).map(String::as_str).collect();
        crate::export::drop_unread(&mut model.graph, |node| steps.contains(node.output(0)));
        model.graph.outputs.clear();
        let places =
            layers.iter().enumerate().map(|(at, layer)| (supplied[layer.node.output(0)].clone(), at)).collect();
        Self { model, layers, places }
    }

    /// Whether `model` has anything for it to round.
    pub fn has_work(model: &Model, prepared: &Prepared) -> bool {
        !prepared.layers_to_round(&mut model.clone(), false).is_empty()
    }

    pub fn layers(&self) -> usize {
        self.layers.len()
    }

    /// `on_progress` is told how many layers are done. One that no example reaches gets no codes.
    pub async fn round(
        &self,
        examples: &[Tensors],
        options: TraceOptions<'_>,
        mut on_progress: impl AsyncFnMut(usize),
    ) -> Result<Codebook, TraceError> {
        let stop = |_| Stop { places: &self.places, arrival: RefCell::default(), weight: RefCell::default() };
        let stops = Vec::from_iter(examples.iter().map(stop));
        let trace = async |feeds: &Tensors, stop: &Stop| {
            trace_async(&self.model, feeds, &TraceOptions { supplier: Some(stop), ..options }).await.map(drop)
        };
        let mut runs = Vec::from_iter(
            examples.iter().zip(&stops).map(|(feeds, stop)| Run { stop, trace: trace(feeds, stop).boxed_local() }),
        );
        let mut codebook = Codebook::default();
        loop {
            let done = self.layers.iter().filter(|layer| layer.is_in(&codebook)).count();
            if done == self.layers.len() {
                return Ok(codebook);
            }
            on_progress(done).await;
            runs = advanced(runs).await?;
            let Some(next) = runs.iter().filter_map(Run::layer).min() else { return Ok(codebook) };
            let waiting = Vec::from_iter(runs.iter().filter(|run| run.layer() == Some(next)).map(|run| run.stop));
            let inputs = Vec::from_iter(waiting.iter().filter_map(|stop| Some(stop.arrival.take()?.input)));
            let weight = round_one(&self.layers[next], &inputs, &mut codebook);
            waiting.iter().for_each(|stop| _ = stop.weight.replace(Some(weight.clone())));
        }
    }
}

/// Those that then wait at a layer.
async fn advanced(runs: Vec<Run<'_>>) -> Result<Vec<Run<'_>>, TraceError> {
    let mut waiting = Vec::new();
    let mut held_bytes = 0;
    for mut run in runs {
        if held_bytes < MOST_HELD_BYTES
            && let Some(bytes) = run.advance().await?
        {
            held_bytes += bytes;
            waiting.push(run);
        }
    }
    Ok(waiting)
}

/// Returns the weight that the examples go on with. One that several layers share is rounded for the first.
fn round_one(layer: &Layer, inputs: &[Tensor], codebook: &mut Codebook) -> Tensor {
    if layer.is_in(codebook) {
        return layer.exact();
    }
    let mut observed = layer.unobserved();
    inputs.iter().for_each(|input| layer.observe(&mut observed, input, inputs.len()));
    layer.round(observed, codebook).unwrap_or_else(|| layer.exact())
}
