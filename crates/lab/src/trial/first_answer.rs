//! The time to a trial's first answer. Its own load does not tell that: it shared the cores with the builder, and
//! compiled code with other workers.

use contract::protocol::Failure;
use contract::protocol::builder::GzipFiles;
use contract::reports::{Download, FirstAnswer};
use contract::settings::USUAL_NETWORK;
use data::companions::Kind;
use runner::calls::Load;

use super::Trial;
use crate::host::Runner;

impl Trial {
    /// The median of so many fresh `loads`.
    pub async fn time_first_answer(&mut self, loads: usize) {
        if self.delivery.first_answer.is_none() && self.check.failure().is_none() {
            self.lab.step("Timing the first answer");
            self.delivery.first_answer = Some(Box::pin(self.first_answer(loads)).await);
        }
    }

    async fn first_answer(&mut self, loads: usize) -> Result<(FirstAnswer, Download), Failure> {
        let download = Download {
            engine_bytes: self.parts[0].report().engine_download_bytes.unwrap_or_default(),
            model_bytes: self.measure_gzipped().await?,
            tokenizer_bytes: self.tokenizer_bytes().await?,
            mbit_per_second: self.config.network.unwrap_or(USUAL_NETWORK),
        };
        let mut times = Vec::new();
        while times.len() < loads {
            times.push(self.load_cold().await?);
        }
        let (load, first_run): (Vec<f64>, Vec<f64>) = times.into_iter().unzip();
        Ok((FirstAnswer::new(download, stats::median(&load), stats::median(&first_run)), download))
    }

    async fn tokenizer_bytes(&self) -> Result<u64, Failure> {
        let subject = &self.parts[0];
        let companions = subject.model.source.iter().flat_map(|source| &source.companions);
        let own = companions.filter(|own| matches!(Kind::of(&own.path), Some(Kind::Tokenizer | Kind::TokenizerConfig)));
        Ok(subject.build.builder.call(GzipFiles, own.map(|own| own.file.clone()).collect()).await?.0)
    }

    /// The time to start the engine and load every part, and that of the first answer.
    async fn load_cold(&self) -> Result<(f64, f64), Failure> {
        let host = &*self.lab.host;
        host.quiet().await;
        let runner = Runner::start(host, self.placement(), true).await?;
        let mut load_ms = runner.started.start_ms;
        let mut slots = Vec::new();
        for part in &self.parts {
            let (loaded, _) = runner.call(Load(part.options.clone()), part.build.engine_files().await?).await?;
            runner.feed(loaded.slot, &part.build).await?;
            load_ms += loaded.load_ms;
            slots.push(loaded.slot);
        }
        Ok((load_ms, self.workload.first_answer_ms(&self.parts, &runner, slots).await?))
    }
}
