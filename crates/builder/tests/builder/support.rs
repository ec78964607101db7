//! Drives a builder as the lab does, with rten run natively.
// Each test binary uses its own part of this.

use std::path::PathBuf;
use std::rc::Rc;

use bytes::Bytes;
use call::{Call, Part};
use contract::protocol::Failure;
use contract::protocol::builder::*;
use contract::settings::{Config, EngineKind, Optimize};
use runner::{Engine, LoadOptions, Optimizer};
use tensor::{Tensors, wire};
use workbench_builder::Builder;

pub fn fixture(path: &str) -> Bytes {
    std::fs::read(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)).unwrap().into()
}

pub fn config(query: &str) -> Config {
    let (config, errors) = Config::from_query(query);
    assert_eq!(errors, []);
    config
}

/// ONNX Runtime exists only in a browser.
struct Absent;

#[async_trait::async_trait(?Send)]
impl model::trace::FallbackEngine for Absent {
    async fn run(&self, _: &model::graph::Model, _: &Tensors) -> Result<Tensors, runner::EngineError> {
        Err(runner::EngineError::Start("it is absent".into()))
    }
}

pub struct Page {
    builder: Builder,
    pub opened: Opened,
}

impl Page {
    pub fn open(model: Bytes, data: Vec<Bytes>) -> Result<Self, Failure> {
        let mut page = Self { builder: Builder::new(|| 0, Rc::new(Absent)), opened: Opened::default() };
        page.call(Parse, vec![model])?;
        page.opened = page.call(Open, data)?.0;
        Ok(page)
    }

    pub fn of(folder: &str) -> Self {
        let data = folder.contains("convnext").then(|| fixture(&format!("{folder}/model.onnx.data")));
        Self::open(fixture(&format!("{folder}/model.onnx")), data.into_iter().collect()).unwrap()
    }

    pub fn call<C: Call<Request = BuilderRequest, Error = Failure>>(
        &mut self,
        call: C,
        parts: Vec<Bytes>,
    ) -> Result<(C::Reply, Option<Bytes>), Failure>
    where
        BuilderRequest: From<C>,
    {
        let answer = pollster::block_on(C::Request::from(call).answer(&mut self.builder, parts));
        let join = |(Part::File(chunks) | Part::Buffer(chunks))| chunks.concat().into();
        Ok((serde_json::from_str::<Result<_, Failure>>(&answer.value).unwrap()?, answer.part.map(join)))
    }

    pub fn file(&mut self, built: &Built, file: BuildFile) -> Bytes {
        self.call(Take(built.id, file), vec![]).unwrap().1.unwrap()
    }

    pub fn bind(&mut self, query: &str, npz: Option<Bytes>) -> Result<Bound, Failure> {
        Ok(self
            .call(
                Bind {
                    settings: config(query).inputs,
                    hints: Default::default(),
                    is_unpacked: false,
                    trace_crash: None,
                },
                npz.into_iter().collect(),
            )?
            .0)
    }

    pub fn key(&mut self, query: &str, engine: EngineKind) -> String {
        self.bind(query, None).unwrap();
        self.call(Key(Target { module: None, export: config(query).export, engine, ..Target::default() }), vec![])
            .unwrap()
            .0
    }

    /// For rten. Returns the artifact too, if it is new.
    pub fn build(&mut self, query: &str, cached: Option<Bytes>) -> Result<(Built, Option<Bytes>), Failure> {
        let target = Target { export: config(query).export, kernels: config(query).kernels, ..Target::default() };
        let (built, _) = self.call(Build { target }, cached.into_iter().collect())?;
        let artifact = (!built.reused).then(|| self.file(&built, BuildFile::Artifact));
        Ok((built, artifact))
    }

    pub fn infer(&mut self, built: &Built, optimizer: bool) -> Tensors {
        let [model, feeds] = [BuildFile::EngineModel, BuildFile::EngineFeeds].map(|file| self.file(built, file));
        run_on_cpu(model, &feeds, optimizer)
    }

    pub fn check(&mut self, built: &Built, outputs: &Tensors) -> Checked {
        self.call(CheckOutputs { build: built.id, ..CheckOutputs::default() }, vec![wire::encode(outputs).into()])
            .unwrap()
            .0
    }

    pub fn run(&mut self, query: &str) -> Result<(Bound, Checked), Failure> {
        let bound = self.bind(query, None)?;
        let (built, _) = self.build(query, None)?;
        let is_plain = config(query).export.optimize == Optimize::None;
        let outputs = wire::encode(&self.infer(&built, !is_plain)).into();
        Ok((bound, self.call(CheckOutputs { build: built.id, is_plain, ..CheckOutputs::default() }, vec![outputs])?.0))
    }
}

/// `feeds` are in the form that they travel in.
pub fn on_cpu(file: Bytes, feeds: &[u8], optimizer: bool, now: fn() -> f64) -> impl Engine + use<> {
    let optimizer = if optimizer { Optimizer::All } else { Optimizer::Off };
    let mut engine = cpu::load(file.into(), &LoadOptions { optimizer, ..LoadOptions::default() }, now).unwrap();
    wire::decode(feeds).unwrap().iter().for_each(|(name, feed)| engine.feed(name, feed).unwrap());
    engine
}

pub fn outputs_of_a_run(engine: &mut impl Engine) -> Tensors {
    pollster::block_on(engine.run()).unwrap();
    engine.outputs().into_iter().map(|name| (name.clone(), pollster::block_on(engine.read(&name)).unwrap())).collect()
}

pub fn run_on_cpu(file: Bytes, feeds: &[u8], optimizer: bool) -> Tensors {
    outputs_of_a_run(&mut on_cpu(file, feeds, optimizer, || 0.0))
}

/// A model of `nodes` whose one input is `x`, and whose output is the last node's.
pub fn model_file(shape: &[contract::reports::Dim], nodes: Vec<model::graph::Node>, weights: Tensors) -> Bytes {
    use model::graph::{Graph, Model, ValueInfo};
    let value = |name: &str, shape| ValueInfo { name: name.into(), dtype: tensor::DType::F32, shape, other_type: None };
    let outputs = vec![value(nodes.last().unwrap().output(0), None)];
    let graph = Graph { inputs: vec![value("x", Some(shape.to_vec()))], outputs, nodes, weights, ..Graph::default() };
    model::file::encode(&Model::new(graph, 17)).into()
}
