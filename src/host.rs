//! The browser, as the lab needs it.

pub mod archive;
pub mod browser;
pub mod cli_client;
pub mod store;
mod web;
mod worker;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use call::Crash;
use contract::protocol::Failure;
use contract::reports::cache::StoreError;
use contract::reports::{Adapter, Environment};
use contract::settings::{Config, Device, EngineKind, Ort, OrtBuild};
use gloo_timers::future::TimeoutFuture;
use hub::{Client, Hub, Location, Token};
use lab::host::{Download, File, Host, Store, Worker, async_trait};
use lab::{Budgets, Reader};
use leptos::prelude::{document, window, window_event_listener_untyped};
use strum::VariantArray;
use wasm_bindgen::{JsCast, JsValue};

use cli_client::CliClient;
use web::{PartialDownload, Web};
use worker::WebWorker;

const PAINT_MS: u32 = 50;

pub struct Browser {
    /// The Hub that last answered, and so the one that a token is entered for.
    pub hub: RefCell<Hub>,
    /// Held in memory only.
    pub token: RefCell<Option<Token>>,
    /// The command that opened this page.
    cli_client: Option<CliClient>,
    partial: PartialDownload,
    visibility_changed_ms: Rc<Cell<f64>>,
    quiet_at_ms: Rc<Cell<f64>>,
}

impl Browser {
    /// `hub` is the parameter of that name.
    pub fn new(hub: Option<&str>, cli_client: Option<CliClient>) -> Self {
        let visibility_changed_ms = Rc::new(Cell::new(f64::MIN));
        let changed = visibility_changed_ms.clone();
        window_event_listener_untyped("visibilitychange", move |_| changed.set(port::now()));
        let hub = Hub::named(hub, &browser::page_url()).into();
        Self {
            hub,
            token: RefCell::default(),
            cli_client,
            partial: PartialDownload::default(),
            visibility_changed_ms,
            quiet_at_ms: Rc::default(),
        }
    }
}

/// What the page's own HTML states under that name.
fn meta(name: &str) -> Option<String> {
    document().query_selector(&format!("meta[name={name}]")).ok()??.get_attribute("content")
}

#[async_trait(?Send)]
impl Host for Browser {
    fn spawn(&self, role: &str, is_cold: bool) -> Result<Box<dyn Worker>, Crash> {
        Ok(Box::new(WebWorker::spawn(role, is_cold, self.quiet_at_ms.clone())?))
    }

    async fn quiet(&self) {
        self.pause(self.quiet_at_ms.get() - port::now()).await;
    }

    async fn pause(&self, ms: f64) {
        if ms > 0.0 {
            TimeoutFuture::new(ms as u32).await;
        }
    }

    fn now(&self) -> f64 {
        port::now()
    }

    /// Only the copy of the site that the browser tests serve has this tag.
    fn budgets(&self) -> Budgets {
        if meta("budgets").as_deref() == Some("minimal") { Budgets::MINIMAL } else { Budgets::USUAL }
    }

    fn timestamp(&self) -> String {
        js_sys::Date::new_0().to_iso_string().into()
    }

    async fn rest(&self) {
        // The first wait ends once the panels' code has run, and the second gives the browser time to paint.
        TimeoutFuture::new(0).await;
        TimeoutFuture::new(PAINT_MS).await;
    }

    fn was_hidden_since(&self, ms: f64) -> bool {
        document().hidden() || self.visibility_changed_ms.get() >= ms
    }

    fn environment(&self) -> Environment {
        let engines = EngineKind::VARIANTS.iter().map(|engine| (engine.to_string(), engine.row().version.into()));
        Environment {
            browser: window().navigator().user_agent().unwrap_or_default(),
            cores: browser::cores(),
            isolated: browser::is_isolated(),
            simd: cfg!(target_feature = "simd128"),
            versions: engines.chain([("workbench".into(), env!("CARGO_PKG_VERSION").into())]).collect(),
            ..Environment::default()
        }
    }

    async fn adapter(&self) -> Result<Adapter, String> {
        browser::adapter().await
    }

    async fn gpu_floor_ms(&self) -> Option<f64> {
        browser::gpu_floor_ms().await
    }

    fn download_bytes(&self, engine: EngineKind, ort: Ort, device: Device) -> Option<u64> {
        match ort {
            Ort::Auto => meta(&format!("download-{engine}-{device}"))?.parse().ok(),
            Ort::Own => Some(self.cli_client.as_ref()?.request.own_ort.as_ref()?.download_bytes),
            _ => meta(&format!("download-{ort}"))?.parse().ok(),
        }
    }

    fn own_ort(&self) -> Option<OrtBuild> {
        self.cli_client.as_ref()?.own_ort()
    }

    async fn site_file(&self, path: &str) -> Result<File, String> {
        let response = gloo_net::http::Request::get(path).send().await.map_err(|error| error.to_string())?;
        if !response.ok() {
            return Err(format!("it answered {}", response.status()));
        }
        let bytes = response.binary().await.map_err(|error| error.to_string())?;
        let parts = js_sys::Array::of1(&js_sys::Uint8Array::from(&bytes[..]));
        web_sys::Blob::new_with_u8_array_sequence(&parts).map(browser::file_of).map_err(|error| port::describe(&error))
    }

    async fn store(&self) -> Result<Box<dyn Store>, StoreError> {
        match self.cli_client.clone().filter(|cli_client| !cli_client.request.is_for_a_person) {
            Some(cli_client) => Ok(Box::new(cli_client)),
            None => Ok(Box::new(store::Folder::open().await?)),
        }
    }

    fn text_file(&self, text: &str) -> File {
        browser::file_of(browser::text_blob(text))
    }

    fn size(&self, file: &File) -> u64 {
        match file.content::<JsValue>().dyn_ref::<js_sys::ArrayBuffer>() {
            Some(buffer) => buffer.byte_length().into(),
            None => browser::blob_of(file).size() as u64,
        }
    }

    fn slice(&self, file: &File, range: Range<u64>) -> File {
        browser::blob_of(file)
            .slice_with_f64_and_f64(range.start as f64, range.end as f64)
            .map_or(file.clone(), browser::file_of)
    }

    fn join(&self, pieces: &[File]) -> Option<File> {
        let pieces = js_sys::Array::from_iter(pieces.iter().map(browser::blob_of));
        web_sys::Blob::new_with_blob_sequence(&pieces).ok().map(browser::file_of)
    }

    async fn bytes(&self, file: &File) -> Option<Vec<u8>> {
        let buffer = wasm_bindgen_futures::JsFuture::from(browser::blob_of(file).array_buffer()).await.ok()?;
        Some(js_sys::Uint8Array::new(&buffer).to_vec())
    }

    async fn sound_seconds(&self, file: &File) -> Option<f64> {
        browser::sound_seconds(browser::blob_of(file)).await.as_f64().filter(|seconds| *seconds > 0.0)
    }

    async fn decode_sound(&self, file: &File, rate: u32, most_samples: usize) -> Option<Vec<File>> {
        let channels = browser::decode_sound(browser::blob_of(file), rate, most_samples).await.ok()?;
        Some(js_sys::Array::from(&channels).into_iter().map(browser::file_of).collect())
    }

    async fn text(&self, file: &File, most_bytes: u64) -> Result<String, String> {
        browser::blob_text(browser::blob_of(&self.slice(file, 0..most_bytes)))
            .await
            .map_err(|error| port::describe(&error))
    }

    async fn fetch(&self, config: &Config, reader: &Reader) -> Result<Download, Failure> {
        let page = browser::page_url();
        let lab = &reader.lab;
        let location = Location::of(config, &page).map_err(Failure::refused)?;
        let name = location.name();
        lab.step(format!("Looking up {name}"));
        let listed_as = location.full_name();
        let store = if config.ignore_cache { None } else { self.store().await.ok() };
        let web = Web::new(reader, &self.partial, &listed_as, store, self.cli_client.as_ref());
        let mut client = Client::new(&web, location, config.hub.as_deref(), &page, self.token.borrow().clone());
        let fetched = client.fetch(reader).await.map_err(|failure| failure.about(&name))?;
        if fetched.repo.is_some() && self.hub.replace(client.hub.clone()) != client.hub {
            lab.note(format!("Went to the Hub at {}", client.hub.address()));
        }
        Ok(Download { fetched, ms: web.download_ms() })
    }
}
