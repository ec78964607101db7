//! Drives a builder as the page does, with rten run natively.
// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::path::PathBuf;

use bytes::Bytes;
use contract::config::Config;
use contract::protocol::{Bound, BuilderRequest, Built, Checked, Failure, Opened, Target};
use contract::spec::{EngineKind, Optimize};
use contract::timing::Engine;
use serde::de::DeserializeOwned;
use tensor::{Tensors, wire};
use workbench_builder::{Builder, Part};

pub fn fixture(path: &str) -> Bytes {
    std::fs::read(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)).unwrap().into()
}

pub fn config(query: &str) -> Config {
    let (config, errors) = Config::from_query(query);
    assert_eq!(errors, []);
    config
}

pub struct Page {
    builder: Builder,
    pub opened: Opened,
}

impl Page {
    pub fn open(model: Bytes, data: Vec<Bytes>) -> Result<Self, Failure> {
        let mut page = Self { builder: Builder::new(|| 0), opened: Opened::default() };
        page.call::<Vec<String>>(BuilderRequest::Parse, vec![model])?;
        page.opened = page.call(BuilderRequest::Open, data)?.0;
        Ok(page)
    }

    pub fn of(folder: &str) -> Self {
        let data = folder.contains("convnext").then(|| fixture(&format!("{folder}/model.onnx.data")));
        Self::open(fixture(&format!("{folder}/model.onnx")), data.into_iter().collect()).unwrap()
    }

    pub fn call<R: DeserializeOwned>(
        &mut self,
        request: BuilderRequest,
        parts: Vec<Bytes>,
    ) -> Result<(R, Vec<Bytes>), Failure> {
        let reply = self.builder.handle(request, parts)?;
        let join = |(Part::File(chunks) | Part::Buffer(chunks))| chunks.concat().into();
        Ok((serde_json::from_str(&reply.json).unwrap(), reply.parts.into_iter().map(join).collect()))
    }

    pub fn bind(&mut self, query: &str, npz: Option<Bytes>) -> Result<Bound, Failure> {
        Ok(self.call(BuilderRequest::Bind(config(query).inputs), npz.into_iter().collect())?.0)
    }

    pub fn key(&mut self, query: &str, engine: EngineKind) -> String {
        self.bind(query, None).unwrap();
        self.call(BuilderRequest::Key(Target { module: None, export: config(query).export, engine }), vec![]).unwrap().0
    }

    /// For rten. Returns the artifact too, if it is new.
    pub fn build(&mut self, query: &str, cached: Option<Bytes>) -> Result<(Built, Option<Bytes>), Failure> {
        let target = Target { module: None, export: config(query).export, engine: EngineKind::Rten };
        let (built, mut parts) =
            self.call(BuilderRequest::Build { target, to_store: true }, cached.into_iter().collect())?;
        Ok((built, parts.pop()))
    }

    pub fn infer(&mut self, built: &Built, optimizer: bool) -> Tensors {
        let ((), files) = self.call(BuilderRequest::EngineFiles(built.id), vec![]).unwrap();
        let mut engine = cpu::Rten::load(files[0].to_vec(), &wire::decode(&files[1]).unwrap(), optimizer).unwrap();
        engine.infer().unwrap();
        engine.outputs().unwrap()
    }

    pub fn check(&mut self, built: &Built, outputs: &Tensors) -> Checked {
        self.call(BuilderRequest::Check(built.id), vec![wire::encode(outputs).into()]).unwrap().0
    }

    pub fn run(&mut self, query: &str) -> Result<(Bound, Checked), Failure> {
        let bound = self.bind(query, None)?;
        let (built, _) = self.build(query, None)?;
        let outputs = self.infer(&built, config(query).export.optimize != Optimize::None);
        Ok((bound, self.check(&built, &outputs)))
    }
}

/// A model of `nodes` whose one input is `x`, and whose output is the last node's.
pub fn model_file(shape: &[contract::summary::Dim], nodes: Vec<model::graph::Node>, weights: Tensors) -> Bytes {
    use model::graph::{Graph, Model, ValueInfo};
    let value = |name: &str, shape| ValueInfo { name: name.into(), dtype: tensor::DType::F32, shape, other_type: None };
    let outputs = vec![value(nodes.last().unwrap().output(0), None)];
    let graph = Graph { inputs: vec![value("x", Some(shape.to_vec()))], outputs, nodes, weights, ..Graph::default() };
    model::file::encode(&Model::new(graph, 17)).into()
}
