//! What the lab needs of the place where it runs: the browser, or a fake in native tests.

mod budgets;
mod builder;
mod compiled_code;
mod concurrently;
mod converter;
mod lab;
mod link;
mod ort;
mod reader;
mod runners;

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

pub use async_trait::async_trait;
use call::{Crash, Message};
use contract::protocol::Failure;
use contract::reports::cache::StoreError;
use contract::reports::{Adapter, Environment};
use contract::settings::{Config, Device, EngineKind, Ort, OrtBuild};
use hub::Fetched;

pub use budgets::Budgets;
pub(crate) use builder::{Builder, HeldBuild};
pub(crate) use compiled_code::{CompiledCode, compile_ms};
pub(crate) use concurrently::{Pending, concurrently, pending};
pub(crate) use converter::Converter;
pub(crate) use lab::PROGRESS_EVERY_MS;
pub use lab::{Event, Lab};
pub(crate) use link::{Client, Link};
pub(crate) use ort::ort_build;
pub use reader::Reader;
pub(crate) use runners::{Placement, Runner, Runners};

/// Bytes that the host holds. The lab passes them on, and reads few itself.
#[derive(Clone)]
pub struct File(Rc<dyn Any>);

impl File {
    pub fn new(content: impl Any) -> Self {
        Self(Rc::new(content))
    }

    /// `T` is the one type that this host gives to [`File::new`].
    pub fn content<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("a host keeps its files in one type")
    }
}

/// Whether they are the very same file.
impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

#[async_trait(?Send)]
pub trait Host {
    /// `role` is one that the table of engines names. One that `is_cold` shares no compiled code with any other.
    fn spawn(&self, role: &str, is_cold: bool) -> Result<Box<dyn Worker>, Crash>;

    /// Waits until no worker that was ended while busy can still be using a core.
    async fn quiet(&self);

    async fn pause(&self, ms: f64);

    /// In milliseconds.
    fn now(&self) -> f64;

    fn budgets(&self) -> Budgets;

    /// For how long after its first run on the CPU the browser may be optimising that engine's code.
    fn compile_ms(&self, engine: EngineKind) -> f64 {
        engine.row().cold_ms
    }

    /// ISO 8601, in UTC.
    fn timestamp(&self) -> String;

    /// Lets whoever listens draw what they were just sent.
    async fn rest(&self);

    /// Whether the tab has been hidden at any moment since then.
    fn was_hidden_since(&self, ms: f64) -> bool;

    /// Without the adapter, and without what only an engine's worker can tell.
    fn environment(&self) -> Environment;

    /// The adapter that the engines would get, or the words for why there is none.
    async fn adapter(&self) -> Result<Adapter, String>;

    /// The milliseconds that it takes to get back the result of no GPU work at all.
    async fn gpu_floor_ms(&self) -> Option<f64>;

    /// What a page downloads for that engine, gzipped, if this copy of the site says.
    fn download_bytes(&self, engine: EngineKind, ort: Ort, device: Device) -> Option<u64>;

    /// The user's copy of ONNX Runtime Web, if the command has brought one.
    fn own_ort(&self) -> Option<OrtBuild>;

    /// One of the site's own files, or the words for why it cannot be had.
    async fn site_file(&self, path: &str) -> Result<File, String>;

    async fn store(&self) -> Result<Box<dyn Store>, StoreError>;

    fn size(&self, file: &File) -> u64;

    fn text_file(&self, text: &str) -> File;

    /// As much of that range as it has.
    fn slice(&self, file: &File, range: Range<u64>) -> File;

    /// `None` where the browser has no room for it.
    fn join(&self, pieces: &[File]) -> Option<File>;

    /// `None` if it has been changed or moved since it was chosen.
    async fn bytes(&self, file: &File) -> Option<Vec<u8>>;

    /// A sound's length, if its header gives that.
    async fn sound_seconds(&self, file: &File) -> Option<f64>;

    /// The first `most_samples` of each channel, resampled to `rate`, as `f32`. `None` if `file` is no sound.
    async fn decode_sound(&self, file: &File, rate: u32, most_samples: usize) -> Option<Vec<File>>;

    /// The first `most_bytes` of `file` as text, or the words for why it cannot be read.
    async fn text(&self, file: &File, most_bytes: u64) -> Result<String, String>;

    /// Fetches what `config` names. `reader` hashes the downloads, and says where the model keeps its data.
    async fn fetch(&self, config: &Config, reader: &Reader) -> Result<Download, Failure>;
}

/// It answers each message once, in order.
#[async_trait(?Send)]
pub trait Worker {
    fn post(&self, message: Message<File>) -> Result<(), Crash>;

    /// Dropping the future loses no answer.
    async fn receive(&self) -> Result<Message<File>, Crash>;

    /// The only way to free wasm memory.
    fn end(&self, is_busy: bool);
}

/// The cache's files.
#[async_trait(?Send)]
pub trait Store {
    /// The data under `key`, which then counts as just used.
    async fn get(&self, key: &str) -> Option<File>;

    /// `key` is hex digits. `model` and `label` are what the Cache tab shows.
    async fn put(&self, key: &str, model: &str, label: &str, data: &File) -> Result<(), StoreError>;
}

pub struct Download {
    pub fetched: Fetched<File>,
    /// `None` if everything came from the cache.
    pub ms: Option<f64>,
}
