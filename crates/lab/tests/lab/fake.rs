//! A host with a clock of its own. Its workers speak the real protocol, and its runner is the real one.

mod real;
mod scripted;
mod worker;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use call::Crash;
use contract::protocol::Failure;
use contract::protocol::builder::{BuilderRequest, Target};
use contract::reports::cache::StoreError;
use contract::reports::{Adapter, Environment, HubIdentity, Notice, Report, Sweep};
use contract::settings::{Config, Device, EngineKind, Job, Ort, OrtBuild};
use hub::{Fetched, Files, ModelInfo, ModelReader, Refusal};
use stats::BusyMachine;
use workbench_lab::host::{Download, File, Host, Store, Worker, async_trait};
use workbench_lab::{Budgets, Event, Finished, Lab, Reader, Subject};

pub const INFERENCE_MS: f64 = 60.0;

/// An inference that is about to be made.
pub struct Moment<'a> {
    pub webgpu: bool,
    pub optimizer: runner::Optimizer,
    /// The folder of its build of ONNX Runtime, unless that is `auto`.
    pub library: &'a str,
    pub target: &'a Target,
    /// How many this loaded model has made before.
    pub runs: usize,
    /// How many times its build had been loaded before.
    pub loads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    WrongOutputs,
    Error,
    Crash,
}

#[derive(Clone, Copy)]
pub enum Models {
    /// Made up from their ids, with known times and errors.
    Scripted,
    /// ONNX files, which the real builder builds and rten runs.
    Real,
}

/// What a test's machine is like.
pub struct Setup {
    pub models: Models,
    pub budgets: Budgets,
    /// `None` for a machine on which every run takes exactly its cost.
    pub busy_seed: Option<u64>,
    pub adapter: Option<Adapter>,
    pub isolated: bool,
    /// A worker whose script does not load.
    pub missing_role: &'static str,
    pub store_error: Option<StoreError>,
    pub hidden_at_ms: f64,
    pub compiles_slowly: bool,
    /// For so long after ONNX Runtime has answered, other engines run at half their speed.
    pub spin_ms: f64,
    pub clock_step_ms: f64,
    /// This and the next are for scripted models.
    pub engine_fault: fn(&Moment) -> Option<Fault>,
    /// Given whether the builder may run rten.
    pub builder_crashes: fn(&BuilderRequest, bool) -> bool,
}

impl Setup {
    /// For a test that counts loads or workers, since the first answer is timed on a load of its own.
    pub fn without_first_answer(self) -> Self {
        Self { budgets: Budgets { times_first_answer: false, ..self.budgets }, ..self }
    }
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            models: Models::Scripted,
            budgets: Budgets::USUAL,
            busy_seed: None,
            adapter: Some(Adapter { name: "gpu".into(), ..Adapter::default() }),
            isolated: true,
            missing_role: "",
            store_error: None,
            hidden_at_ms: f64::INFINITY,
            compiles_slowly: false,
            spin_ms: 0.0,
            clock_step_ms: 0.005,
            engine_fault: |_| None,
            builder_crashes: |_, _| false,
        }
    }
}

#[derive(Default)]
pub struct World {
    setup: Setup,
    ms: Cell<f64>,
    spins_until_ms: Cell<f64>,
    machine: RefCell<Option<BusyMachine>>,
    pub stored: RefCell<HashMap<String, File>>,
    /// The name of each request that a worker has answered.
    pub requests: RefCell<Vec<String>>,
    pub events: RefCell<Vec<Event>>,
    pub workers: Cell<usize>,
    pub most_workers: Cell<usize>,
    pub cold_workers: Cell<usize>,
    pub ended_busy: Cell<usize>,
    pub builds_made: Cell<usize>,
    pub most_decoded_bytes: Cell<u64>,
    loaded: RefCell<Vec<Vec<u8>>>,
}

#[derive(Clone)]
pub struct Fake(Rc<World>);

impl std::ops::Deref for Fake {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl World {
    fn spend(&self, cost_ms: f64) {
        let ms = self.machine.borrow_mut().as_mut().map_or(cost_ms, |machine| machine.time(cost_ms, 1)[0]);
        let crowded_ms = (self.spins_until_ms.get() - self.ms.get()).clamp(0.0, ms);
        self.ms.set(self.ms.get() + ms + crowded_ms);
    }
}

/// Polls `work` to its end, or drops it once `cancel` says so.
pub fn drive<T>(work: impl Future<Output = T>, cancel: impl Fn() -> bool) -> Option<T> {
    let mut work = pin!(work);
    while !cancel() {
        if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Some(result);
        }
    }
    None
}

pub fn job(query: &str) -> Job {
    let (job, errors) = Job::from_query(query);
    assert_eq!(errors, []);
    job
}

pub fn kinds(warnings: &[Notice]) -> Vec<&str> {
    warnings.iter().map(Notice::kind).collect()
}

impl Fake {
    pub fn new(setup: Setup) -> Self {
        Self(World { machine: setup.busy_seed.map(BusyMachine::new).into(), setup, ..World::default() }.into())
    }

    pub fn usual() -> Self {
        Self::new(Setup::default())
    }

    pub fn lab(&self) -> Lab {
        let world = self.0.clone();
        Lab::new(Rc::new(self.clone()), move |event| world.events.borrow_mut().push(event))
    }

    /// A repo with "blocked" in its id cannot be fetched.
    pub fn subject(&self, id: &str) -> Subject {
        match drive(self.lab().fetch(&job(&format!("model={id}")).config), || false).unwrap().unwrap() {
            Ok(model) => Subject::Model { model: model.into(), examples: Default::default() },
            Err(model) => Subject::Unfetched(model.into()),
        }
    }

    pub fn run_until(&self, query: &str, cancel: impl Fn() -> bool) -> Option<Result<Finished, Failure>> {
        let job = job(query);
        drive(self.lab().run(&self.subject(job.config.model.as_deref().unwrap_or("a/model")), &job), cancel)
    }

    pub fn run(&self, query: &str) -> Result<Finished, Failure> {
        self.run_until(query, || false).unwrap()
    }

    pub fn report(&self, query: &str) -> Report {
        self.run(query).unwrap().outcome.report().unwrap().clone()
    }

    pub fn sweep(&self, query: &str) -> Sweep {
        self.run(&format!("device=cpu&{query}")).unwrap().outcome.sweep().unwrap().clone()
    }

    pub fn failure(&self, query: &str) -> Failure {
        self.run(query).err().unwrap()
    }
}

#[async_trait(?Send)]
impl Host for Fake {
    fn spawn(&self, role: &str, is_cold: bool) -> Result<Box<dyn Worker>, Crash> {
        self.cold_workers.set(self.cold_workers.get() + usize::from(is_cold));
        Ok(Box::new(worker::FakeWorker::new(self, role)))
    }

    async fn quiet(&self) {}

    async fn pause(&self, ms: f64) {
        self.ms.set(self.ms.get() + ms);
    }

    fn now(&self) -> f64 {
        self.ms.get()
    }

    fn budgets(&self) -> Budgets {
        self.setup.budgets
    }

    fn compile_ms(&self, engine: EngineKind) -> f64 {
        if self.setup.compiles_slowly { engine.row().cold_ms } else { 0.0 }
    }

    fn timestamp(&self) -> String {
        self.now().to_string()
    }

    async fn rest(&self) {
        self.ms.set(self.now() + 50.0);
    }

    fn was_hidden_since(&self, ms: f64) -> bool {
        (ms..=self.now()).contains(&self.setup.hidden_at_ms)
    }

    fn environment(&self) -> Environment {
        Environment { cores: 2, isolated: self.setup.isolated, ..Environment::default() }
    }

    async fn adapter(&self) -> Result<Adapter, String> {
        self.setup.adapter.clone().ok_or("there is none".into())
    }

    async fn gpu_floor_ms(&self) -> Option<f64> {
        Some(0.5)
    }

    fn download_bytes(&self, engine: EngineKind, _: Ort, _: Device) -> Option<u64> {
        Some(1_000_000 * engine.to_string().len() as u64)
    }

    fn own_ort(&self) -> Option<OrtBuild> {
        None
    }

    async fn site_file(&self, _: &str) -> Result<File, String> {
        Err("404".into())
    }

    async fn store(&self) -> Result<Box<dyn Store>, StoreError> {
        if self.setup.store_error == Some(StoreError::NoStorage) {
            Err(StoreError::NoStorage)
        } else {
            Ok(Box::new(self.clone()))
        }
    }

    fn text_file(&self, text: &str) -> File {
        File::new(Bytes::from(text.to_string()))
    }

    fn size(&self, file: &File) -> u64 {
        file.content::<Bytes>().len() as u64
    }

    fn slice(&self, file: &File, range: std::ops::Range<u64>) -> File {
        File::new(file.content::<Bytes>().slice(range.start as usize..range.end.min(self.size(file)) as usize))
    }

    fn join(&self, pieces: &[File]) -> Option<File> {
        Some(File::new(Bytes::from_iter(pieces.iter().flat_map(|piece| piece.content::<Bytes>().clone()))))
    }

    async fn bytes(&self, file: &File) -> Option<Vec<u8>> {
        Some(file.content::<Bytes>().to_vec())
    }

    async fn sound_seconds(&self, file: &File) -> Option<f64> {
        let reader = hound::WavReader::new(&file.content::<Bytes>()[..]).ok()?;
        Some(f64::from(reader.duration()) / f64::from(reader.spec().sample_rate))
    }

    async fn decode_sound(&self, file: &File, rate: u32, most_samples: usize) -> Option<Vec<File>> {
        self.most_decoded_bytes.set(self.most_decoded_bytes.get().max(self.size(file)));
        Some(vec![File::new(real::decode_wav(file.content::<Bytes>(), rate, most_samples)?)])
    }

    async fn text(&self, file: &File, _: u64) -> Result<String, String> {
        String::from_utf8(file.content::<Bytes>().to_vec()).map_err(|error| error.to_string())
    }

    async fn fetch(&self, config: &Config, reader: &Reader) -> Result<Download, Failure> {
        let id = config.model.clone().unwrap();
        let path = config.file.clone().unwrap_or("onnx/model.onnx".into());
        let file = File::new(Bytes::from(format!("{id}/{path}")));
        reader.parse(&path, &file).await?;
        reader.open(&[]).await?;
        let refused = (Refusal::Blocked("hub".into()), ModelInfo { name: id.clone(), ..ModelInfo::default() });
        let files = if id.contains("blocked") { Err(refused) } else { Ok(Files::Onnx(file, Vec::new())) };
        let repo = Some(HubIdentity { id: id.clone(), file: Some(path), ..HubIdentity::default() });
        Ok(Download {
            fetched: Fetched { name: id, repo, variants: Vec::new(), configs: Vec::new(), warnings: Vec::new(), files },
            ms: None,
        })
    }
}

#[async_trait(?Send)]
impl Store for Fake {
    async fn get(&self, key: &str) -> Option<File> {
        self.stored.borrow().get(key).cloned()
    }

    async fn put(&self, key: &str, _model: &str, _label: &str, data: &File) -> Result<(), StoreError> {
        self.setup.store_error.clone().map_or(Ok(()), Err)?;
        self.stored.borrow_mut().insert(key.into(), data.clone());
        Ok(())
    }
}
