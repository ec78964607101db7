//! Drives an examiner as the lab does.
// Each file of tests uses a part of this.

use std::path::PathBuf;

use bytes::Bytes;
use call::{Part, Reply};
use contract::config::Config;
use contract::examining::*;
use contract::failure::Failure;
use contract::quality::Data;
use contract::summary::{Dim, Port};
use pollster::block_on;
use tensor::{DType, Tensors, wire};
use workbench_examiner::{Content, Examiner};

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
pub struct Paper {
    pub data: Data,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub query: &'static str,
    /// Paths and contents.
    pub companions: Vec<(&'static str, Bytes)>,
    pub texts: Vec<(&'static str, Bytes)>,
    pub labels: Vec<Option<&'static str>>,
}

pub struct Exam {
    pub examiner: Examiner,
    pub gathered: Gathered,
    pub config: Config,
}

impl Paper {
    pub fn gather(self) -> Result<Exam, Failure> {
        let (config, mut examiner) = (Config::from_query(self.query).0, Examiner::default());
        let paths = |files: &[(&str, Bytes)]| files.iter().map(|(path, _)| path.to_string()).collect();
        let item =
            |(at, label): (usize, &Option<&str>)| Item { name: format!("{at}.bin"), label: label.map(String::from) };
        let gather = Gather {
            data: self.data,
            inputs: self.inputs,
            outputs: self.outputs,
            settings: config.examples.clone(),
            companions: paths(&self.companions),
            texts: paths(&self.texts),
            items: self.labels.iter().enumerate().map(item).collect(),
            ..Gather::default()
        };
        let parts = self.companions.into_iter().chain(self.texts).map(|(_, bytes)| Content::Bytes(bytes)).collect();
        let gathered = block_on(examiner.gather(gather, parts))?.value;
        block_on(examiner.begin(Begin { settings: config.inputs.clone(), ..Begin::default() }, Vec::new()))?;
        Ok(Exam { examiner, gathered, config })
    }
}

impl Exam {
    pub fn feeds(&mut self, example: usize, content: Vec<Content>) -> Result<Tensors, Failure> {
        block_on(self.examiner.take_in(TakeIn(example), content))?;
        block_on(self.examiner.feeds(Feeds(example), Vec::new())).map(tensors_of)
    }

    pub fn timed(&mut self) -> Tensors {
        tensors_of(
            block_on(self.examiner.timed(Timed(self.gathered.typical, self.config.inputs.clone()), Vec::new()))
                .unwrap(),
        )
    }

    pub fn score(&mut self, example: usize, sides: [Tensors; 2]) {
        let parts = sides.map(|outputs| Content::Bytes(wire::encode(&outputs).into())).into();
        block_on(self.examiner.score(Score { example, build_failure: None }, parts)).unwrap();
    }

    pub fn conclude(&mut self) -> Concluded {
        block_on(self.examiner.conclude(Conclude, Vec::new())).unwrap().value
    }
}
