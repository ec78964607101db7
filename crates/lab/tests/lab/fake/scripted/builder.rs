//! O3 saves a fifth of the time and int8 two fifths, at a price in error. bf16 cannot be built. A repo's other files
//! take under a third of the time, with an error that cannot be measured.

use bytes::Bytes;
use call::{Crash, Part, Reply};
use contract::protocol::builder::*;
use contract::protocol::{Failure, NoTrace, Traced};
use contract::reports::{
    BuildRecord, Check, Difference, Dim, Divergence, InputPlan, ModelSummary, Module, ModuleTree, OperatorTime, Port,
    Quality, Warning,
};
use contract::settings::{Device, Optimize, Precision, Storage};
use runner::profile::Kernel;
use tensor::{DType, Tensor, Tensors, wire};

use crate::fake::{Fake, INFERENCE_MS};

type Answer<T> = Result<Reply<T>, Failure>;

pub struct FakeBuilder {
    fake: Fake,
    opened: Opened,
    plan: InputPlan,
    trace_crash: Option<Crash>,
    cut: Vec<String>,
    builds: Vec<Option<FakeBuild>>,
}

#[derive(Clone)]
struct FakeBuild {
    target: Target,
    cost_ms: f64,
    /// Once it has inputs.
    batch: Option<f32>,
    built: Built,
}

/// The factor on the time, the error, and the file's size.
fn traits(target: &Target) -> (f64, f64, u64) {
    let (gain, loss) = if target.export.optimize == Optimize::O3 { (0.8, 0.0005) } else { (1.0, 0.0) };
    let (speed, error, bytes) = match target.export.dtype {
        Precision::Int8 => (0.6, 0.1, 26_000_000),
        Precision::Int8Weights => (1.0, 0.02, 25_000_000),
        Precision::Q4 => (1.5, 0.6, 15_000_000),
        Precision::Fp16 | Precision::Q4f16 => (1.1, 0.002, 50_000_000),
        _ => (1.0, 0.0, 100_000_000),
    };
    (speed * gain * if target.module.is_some() { 0.25 } else { 1.0 }, error + loss, bytes)
}

impl FakeBuilder {
    pub fn new(fake: &Fake) -> Self {
        let (opened, plan, trace_crash, cut, builds) = Default::default();
        Self { fake: fake.clone(), opened, plan, trace_crash, cut, builds }
    }

    pub fn is_traced(&self) -> bool {
        self.trace_crash.is_none()
    }

    fn batch(&self) -> Option<f32> {
        Some(self.plan.inputs.first()?.shape[0] as f32)
    }

    fn key_of(&self, target: &Target) -> String {
        format!("{} {target:?} {}", self.opened.hash, self.is_traced())
    }
}

impl BuilderCalls for FakeBuilder {
    async fn sha256(&mut self, _: Sha256, parts: Vec<Bytes>) -> Answer<String> {
        Ok(String::from_utf8_lossy(&parts[0]).to_string().into())
    }

    async fn parse(&mut self, _: Parse, parts: Vec<Bytes>) -> Answer<Vec<String>> {
        self.opened.hash = String::from_utf8_lossy(&parts[0]).into();
        Ok(Vec::new().into())
    }

    async fn open(&mut self, _: Open, _: Vec<Bytes>) -> Answer<Opened> {
        let shape = Some(["batch_size", "sequence_length"].map(|name| Dim::Named(name.into())).into());
        let inputs = vec![Port { name: "input_ids".into(), dtype: DType::I64, shape, ..Port::default() }];
        let module =
            |path: &str| Module { path: path.into(), parent: (!path.is_empty()).then_some(0), ..Module::default() };
        self.opened.tree = ModuleTree { modules: ["", "a", "b", "c"].map(module).into(), ..ModuleTree::default() };
        self.opened.footprint.half_bytes = if self.opened.hash.contains("huge") { 1_900_000_000 } else { 0 };
        self.opened.summary = ModelSummary { inputs, ..ModelSummary::default() };
        Ok(self.opened.clone().into())
    }

    async fn open_stand_in(&mut self, _: OpenStandIn, _: Vec<Bytes>) -> Answer<Opened> {
        self.opened.hash = "a stand-in's model.onnx".into();
        self.open(Open, Vec::new()).await
    }

    async fn inspect_npz(&mut self, _: InspectNpz, _: Vec<Bytes>) -> Answer<NpzContents> {
        Ok(NpzContents::default().into())
    }

    async fn unpack(&mut self, _: Unpack, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("these tests bring no tensors")
    }

    async fn translate(&mut self, _: Translate, parts: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::Buffer(parts)))
    }

    async fn bind(&mut self, Bind { settings, trace_crash, .. }: Bind, _: Vec<Bytes>) -> Answer<Bound> {
        self.plan = data::inputs::synthetic(&self.opened.summary.inputs, &settings).map_err(Failure::refused)?;
        let warnings = Vec::from_iter(trace_crash.clone().map(|crash| Warning::NoTrace(crash).into()));
        let is_traced = trace_crash.is_none();
        self.trace_crash = trace_crash;
        Ok(Bound { plan: self.plan.clone(), is_traced, tree: self.opened.tree.clone(), warnings, ..Bound::default() }
            .into())
    }

    async fn cut(&mut self, Cut(paths): Cut, _: Vec<Bytes>) -> Answer<()> {
        self.cut = paths;
        let crash = self.trace_crash.clone();
        crash.map_or(Ok(().into()), |crash| Err(Failure::NeedsTrace(Traced::Modules, NoTrace::Crashed(crash))))
    }

    async fn set_calibration_data(&mut self, _: SetCalibrationData, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("these tests bring no examples")
    }

    async fn set_rounding_data(&mut self, _: SetRoundingData, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("these tests bring no examples")
    }

    async fn round(&mut self, _: Round, _: Vec<Bytes>) -> Answer<Option<RoundingProgress>> {
        unreachable!("these tests bring no examples")
    }

    async fn probe(&mut self, _: Probe, _: Vec<Bytes>) -> Answer<Probed> {
        unreachable!("these tests bring no examples")
    }

    async fn probe_feeds(&mut self, _: ProbeFeeds, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("these tests bring no examples")
    }

    async fn score_probe(&mut self, _: ScoreProbe, _: Vec<Bytes>) -> Answer<ProbeScore> {
        unreachable!("these tests bring no examples")
    }

    async fn gzip(&mut self, Gzip(id): Gzip, _: Vec<Bytes>) -> Answer<u64> {
        Ok((self.builds[id].as_ref().unwrap().built.record.file_bytes * 9 / 10).into())
    }

    async fn gzip_files(&mut self, _: GzipFiles, parts: Vec<Bytes>) -> Answer<u64> {
        Ok((parts.concat().len() as u64).into())
    }

    async fn pack(&mut self, Pack(paths): Pack, _: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::File(vec![paths.join(" ").into()])))
    }

    async fn compare_tensors(&mut self, _: CompareTensors, _: Vec<Bytes>) -> Answer<Check> {
        unreachable!("its models have no state")
    }

    async fn archive(&mut self, _: Archive, parts: Vec<Bytes>) -> Answer<()> {
        Ok(Reply::of(Part::Buffer(parts)))
    }

    async fn watch_magnitudes(&mut self, _: WatchMagnitudes, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("these tests bring no examples")
    }

    async fn large_values(&mut self, _: LargeValues, _: Vec<Bytes>) -> Answer<Vec<String>> {
        unreachable!("these tests bring no examples")
    }

    async fn key(&mut self, Key(target): Key, _: Vec<Bytes>) -> Answer<String> {
        Ok(self.key_of(&target).into())
    }

    async fn build(&mut self, Build { target }: Build, parts: Vec<Bytes>) -> Answer<Built> {
        assert!(target.module.as_ref().is_none_or(|path| self.cut.contains(path)), "{target:?} was not cut");
        if let Some(crash) = self.trace_crash.clone().filter(|_| !target.engine.row().does_without_trace()) {
            return Err(NoTrace::Crashed(crash).stops(target.engine));
        }
        if target.export.dtype == Precision::Bf16 {
            return Err(Failure::Refused("No bf16.".into(), None));
        }
        let artifact = Bytes::from(self.key_of(&target));
        let (factor, _, file_bytes) = traits(&target);
        let reused = parts.first() == Some(&artifact);
        if !reused {
            self.fake.builds_made.set(self.fake.builds_made.get() + 1);
            self.fake.spend(3.0 * INFERENCE_MS);
        }
        let record = BuildRecord {
            file_bytes,
            floats: target.export.dtype.row().storage.unwrap_or(Storage::Fp32),
            ..BuildRecord::default()
        };
        let cost_ms = INFERENCE_MS * factor * if self.opened.hash.ends_with("model.onnx") { 1.0 } else { 0.3 };
        let computes_in_fp16 = record.floats == Storage::Fp16;
        let id = self.builds.len();
        let read_backs = if self.opened.hash.contains("outputs") { 40 } else { 1 };
        let built = Built {
            id,
            reused,
            record,
            computes_in_fp16,
            layout: Layout { read_backs, ..Layout::default() },
            ..Built::default()
        };
        self.builds.push(Some(FakeBuild { target, cost_ms, batch: self.batch(), built: built.clone() }));
        Ok(built.into())
    }

    async fn rebind(&mut self, Rebind(id): Rebind, _: Vec<Bytes>) -> Answer<Built> {
        let bound = self.batch();
        let FakeBuild { batch, built, .. } = self.builds[id].as_mut().unwrap();
        *batch = bound;
        Ok(built.clone().into())
    }

    async fn as_downloaded(&mut self, AsDownloaded(id): AsDownloaded, _: Vec<Bytes>) -> Answer<Built> {
        let own = self.builds[id].clone().unwrap();
        let built = Built { id: self.builds.len(), ..own.built.clone() };
        self.builds.push(Some(FakeBuild { built: built.clone(), ..own }));
        Ok(built.into())
    }

    async fn take(&mut self, Take(id, file): Take, _: Vec<Bytes>) -> Answer<()> {
        let FakeBuild { target, cost_ms, batch, .. } = self.builds[id].as_ref().unwrap();
        let bytes = match file {
            BuildFile::EngineFeeds | BuildFile::Feeds => {
                wire::encode(&Tensors::from([("batch".into(), Tensor::f32s(&[1], vec![batch.unwrap()]))]))
            }
            BuildFile::Steps => b"[]".into(),
            BuildFile::Artifact => self.key_of(target).into(),
            _ => serde_json::to_vec(&(target, cost_ms)).unwrap(),
        };
        let is_kept = matches!(file, BuildFile::Artifact | BuildFile::Model | BuildFile::Inputs | BuildFile::Outputs);
        Ok(Reply::of(if is_kept { Part::File } else { Part::Buffer }(vec![bytes.into()])))
    }

    async fn run_reference(&mut self, _: RunReference, _: Vec<Bytes>) -> Answer<()> {
        Ok(().into())
    }

    async fn check_outputs(
        &mut self,
        CheckOutputs { build: id, .. }: CheckOutputs,
        parts: Vec<Bytes>,
    ) -> Answer<Checked> {
        let outputs = wire::decode(&parts[0]).unwrap();
        let right = Tensors::from([("y".into(), Tensor::f32s(&[1], vec![1.0]))]);
        let relative_error = traits(&self.builds[id].as_ref().unwrap().target).1;
        let build_error = Some(Difference { relative_error, ..Difference::default() });
        let check = if self.is_traced() {
            Check { build_error, ..data::check::against(&outputs, &right, 1e-3) }
        } else {
            Check::default()
        };
        let quality = Quality { agreement: Some(1.0 - relative_error / 20.0), examples: 1, ..Quality::default() };
        Ok(Checked { check, quality: self.is_traced().then_some(quality), ..Checked::default() }.into())
    }

    async fn against_source(&mut self, _: AgainstSource, _: Vec<Bytes>) -> Answer<Option<(Difference, Quality)>> {
        Ok(None.into())
    }

    async fn outline(&mut self, _: WriteOutline, _: Vec<Bytes>) -> Answer<()> {
        unreachable!("its models have no graph")
    }

    async fn name_nodes(&mut self, NameNodes(id): NameNodes, _: Vec<Bytes>) -> Answer<Built> {
        let FakeBuild { target, cost_ms, batch, built } = self.builds[id].as_ref().unwrap();
        let built = Built { id: self.builds.len(), ..built.clone() };
        // A profiler slows what it watches.
        self.builds.push(Some(FakeBuild {
            target: target.clone(),
            cost_ms: 2.0 * cost_ms,
            batch: *batch,
            built: built.clone(),
        }));
        Ok(built.into())
    }

    async fn attribute(&mut self, _: Attribute, parts: Vec<Bytes>) -> Answer<Vec<OperatorTime>> {
        let row = |Kernel { op, on_gpu, ms, .. }| OperatorTime {
            op,
            device: if on_gpu { Device::Webgpu } else { Device::Cpu },
            ms: ms[0],
            ..OperatorTime::default()
        };
        Ok(Vec::from_iter(serde_json::from_slice::<Vec<Kernel>>(&parts[0]).unwrap().into_iter().map(row)).into())
    }

    async fn tap(&mut self, _: Tap, _: Vec<Bytes>) -> Answer<Built> {
        Err(Failure::Refused("No taps.".into(), None))
    }

    async fn diverge(&mut self, _: Diverge, _: Vec<Bytes>) -> Answer<Divergence> {
        unreachable!("it has no taps")
    }

    async fn release(&mut self, Release(id): Release, _: Vec<Bytes>) -> Answer<()> {
        self.builds[id] = None;
        Ok(().into())
    }
}
