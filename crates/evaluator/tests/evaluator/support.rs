//! Drives an evaluator as the lab does.
// Each file of tests uses a part of this.

use std::path::PathBuf;

use bytes::Bytes;
use call::{Part, Reply};
use contract::protocol::Failure;
use contract::protocol::evaluator::*;
use contract::reports::{Data, Dim, Port};
use contract::settings::Config;
use pollster::block_on;
use tensor::{DType, Tensors, wire};
use workbench_evaluator::{Content, Evaluator};

pub fn fixture(path: &str) -> Bytes {
    std::fs::read(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/examples").join(path))
        .unwrap()
        .into()
}

/// `shape` is such as `batch 3 32 32`.
pub fn port(name: &str, dtype: DType, shape: &str) -> Port {
    let dim = |word: &str| word.parse().map_or(Dim::Named(word.into()), Dim::Fixed);
    Port { name: name.into(), dtype, shape: Some(shape.split(' ').map(dim).collect()), ..Port::default() }
}

pub fn bert() -> Vec<Port> {
    ["input_ids", "attention_mask", "token_type_ids"].map(|name| port(name, DType::I64, "batch sequence")).into()
}

pub fn tensors_of<T>(reply: Reply<T>) -> Tensors {
    let (Part::Buffer(chunks) | Part::File(chunks)) = reply.part.unwrap();
    wire::decode(&chunks.concat()).unwrap()
}

#[derive(Default)]
pub struct DatasetSpec {
    pub data: Data,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub query: &'static str,
    pub metadata: Vec<(&'static str, &'static str)>,
    /// Paths and contents.
    pub companions: Vec<(&'static str, Bytes)>,
    pub texts: Vec<(&'static str, Bytes)>,
    pub labels: Vec<Option<&'static str>>,
}

pub struct LoadedDataset {
    pub evaluator: Evaluator,
    pub dataset_info: DatasetInfo,
    pub config: Config,
}

impl DatasetSpec {
    pub fn load_dataset(self) -> Result<LoadedDataset, Failure> {
        let config = Config::from_query(self.query).0;
        let mut evaluator = Evaluator::default();
        let paths = |files: &[(&str, Bytes)]| files.iter().map(|(path, _)| path.to_string()).collect();
        let item =
            |(at, label): (usize, &Option<&str>)| Item { name: format!("{at}.bin"), label: label.map(String::from) };
        let request = LoadDataset {
            data: self.data,
            calibrates: false,
            inputs: self.inputs,
            outputs: self.outputs,
            metadata: self.metadata.into_iter().map(|(key, text)| (key.into(), text.into())).collect(),
            settings: config.examples.clone(),
            companions: paths(&self.companions),
            texts: paths(&self.texts),
            items: self.labels.iter().enumerate().map(item).collect(),
            ..LoadDataset::default()
        };
        let parts = self.companions.into_iter().chain(self.texts).map(|(_, bytes)| Content::Bytes(bytes)).collect();
        let dataset_info = block_on(evaluator.load_dataset(request, parts))?.value;
        block_on(evaluator.start_evaluation(
            StartEvaluation { settings: config.inputs.clone(), ..StartEvaluation::default() },
            Vec::new(),
        ))?;
        Ok(LoadedDataset { evaluator, dataset_info, config })
    }
}

impl LoadedDataset {
    pub fn feeds(&mut self, example: usize, content: Vec<Content>) -> Result<Tensors, Failure> {
        block_on(self.evaluator.load_example(LoadExample(example), content))?;
        block_on(self.evaluator.feeds(Feeds(example), Vec::new())).map(tensors_of)
    }

    pub fn timed(&mut self) -> Tensors {
        tensors_of(
            block_on(self.evaluator.timed(Timed(self.dataset_info.typical, self.config.inputs.clone()), Vec::new()))
                .unwrap(),
        )
    }

    pub fn score(&mut self, example: usize, sides: [Tensors; 2]) {
        let parts = sides.map(|outputs| Content::Bytes(wire::encode(&outputs).into())).into();
        block_on(self.evaluator.score_example(ScoreExample { example, build_failure: None }, parts)).unwrap();
    }

    pub fn finish_evaluation(&mut self) -> EvaluationResult {
        block_on(self.evaluator.finish_evaluation(FinishEvaluation, Vec::new())).unwrap().value
    }
}
