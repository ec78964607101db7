//! One part's build in an engine, with a switch for each layer, so that any choice of them can be quantised.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::{Probe, ProbeFeeds, ProbeScore, Probed, ScoreProbe};
use contract::reports::Layer;
use contract::settings::{Config, Task, Workload};
use runner::LoadOptions;
use runner::calls::Infer;

use crate::host::{Builder, File, Lab, Placement, Runner, Runners};
use crate::parts::{Session, export_for_ort};

/// About so many inferences measure the layers.
const INFERENCES: usize = 160;

pub(super) struct Prober {
    pub layers: Vec<Layer>,
    pub examples: usize,
    lab: Lab,
    builder: Builder,
    runner: Rc<Runner>,
    slot: usize,
}

impl Prober {
    /// Unless it `is_on_rounding_data`, the session has sent its calibration examples.
    pub async fn load(session: &Session, config: &Config, is_on_rounding_data: bool) -> Result<Self, Failure> {
        let Session { lab, builder, model, .. } = session;
        let export = export_for_ort(lab, config)?;
        if export.has_calibrated_rounding() {
            session.send_rounding_data().await?;
            session.round(&export).await?;
        }
        let mut clues = model.clues.clone().unwrap_or_default();
        if config.work.workload == Workload::Stream {
            clues.set = Task::Tensor;
        }
        let probe = Probe { export, clues, is_on_rounding_data };
        let (Probed { layers, examples }, file) = builder.call(probe, Vec::new()).await?;
        let runner = Runners::default().get(&lab.host, Placement::of_reference(config, &model.environment)).await?;
        let slot = runner.load(LoadOptions::default(), Vec::from_iter(file)).await?;
        Ok(Self { layers, examples, lab: lab.clone(), builder: builder.clone(), runner, slot })
    }

    /// How many examples each layer is measured on.
    pub fn affordable(&self, fewest: usize) -> usize {
        (INFERENCES / (self.layers.len() + 1)).max(fewest).min(self.examples)
    }

    /// A switch for each layer that `is_on`, after one for all that has no finer form.
    pub fn switches(&self, is_rest_on: bool, is_on: impl Fn(usize) -> bool) -> Vec<bool> {
        [is_rest_on].into_iter().chain((0..self.layers.len()).map(is_on)).collect()
    }

    /// Before any other run of those examples: it gives the outputs that the others are held to.
    pub async fn run_exact(&self, examples: usize) -> Result<(), Failure> {
        self.score(examples, &self.switches(false, |_| false), &[]).await.map(drop)
    }

    /// Gives each layer the `error` of the outputs when it alone is quantised.
    pub async fn measure_each(&mut self, examples: usize, error: fn(ProbeScore) -> f64) -> Result<(), Failure> {
        let count = self.layers.len();
        for at in 0..count {
            self.lab.progress(format!("Measuring layer {} of {count}", at + 1), Some(at as f64 / count as f64));
            self.layers[at].error = error(self.score(examples, &self.switches(false, |layer| layer == at), &[]).await?);
        }
        Ok(())
    }

    /// Over the first `examples`, with the mean of their errors. A decoder is fed each one's `encoded` outputs, if any.
    pub async fn score(&self, examples: usize, switches: &[bool], encoded: &[File]) -> Result<ProbeScore, Failure> {
        let mut all = ProbeScore::default();
        for example in 0..examples {
            let outputs = self.run(example, switches, encoded.get(example)).await?;
            let (own, _) = self.builder.call(ScoreProbe(example), Vec::from_iter(outputs)).await?;
            all = ProbeScore { error: all.error + own.error / examples as f64, ..own };
        }
        Ok(all)
    }

    pub async fn run(
        &self,
        example: usize,
        switches: &[bool],
        encoded: Option<&File>,
    ) -> Result<Option<File>, Failure> {
        let call = ProbeFeeds { example, switches: switches.into() };
        let (_, feeds) = self.builder.call(call, Vec::from_iter(encoded.cloned())).await?;
        Ok(self.runner.call(Infer { slot: self.slot }, Vec::from_iter(feeds)).await?.1)
    }
}
