//! The command that opened this page, as its server shows it: a job, the files that it names, and a cache.

use std::rc::Rc;

use contract::protocol::command::{JobRequest, OwnOrt, ServedFile};
use contract::protocol::{Failure, UserError};
use contract::reports::cache::{ENTRY_VERSION, Entry, StoreError};
use contract::settings::{Library, Ort, OrtBuild};
use futures::{StreamExt, TryStreamExt, stream};
use gloo_net::http::{Request, Response};
use lab::LocalFile;
use lab::host::{File, Store, async_trait};
use leptos::prelude::window;
use serde::Serialize;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;

use super::browser::{blob_of, file_of, stored_name};

const FILES_AT_ONCE: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("The command could not hand it over. Check that it can be read, and that the command is still running.")]
struct NotServed;

impl UserError for NotServed {}

#[derive(Clone)]
pub struct CliClient {
    pub request: Rc<JobRequest>,
    /// It holds the key, without which the server gives nothing but the site.
    base: String,
}

/// It comes in the link's fragment, and is kept for a reload.
fn key() -> Option<String> {
    let storage = window().session_storage().ok().flatten();
    let name = stored_name("command");
    let linked = window().location().hash().ok()?.strip_prefix("#command=").map(String::from);
    let key = linked.or_else(|| storage.as_ref()?.get_item(&name).ok()?)?;
    storage.inspect(|storage| _ = storage.set_item(&name, &key));
    key.chars().all(|c| c.is_ascii_hexdigit()).then_some(key)
}

async fn get(url: &str) -> Option<Response> {
    Request::get(url).send().await.ok().filter(Response::ok)
}

async fn get_file(url: &str) -> Option<File> {
    let response = web_sys::Response::from(get(url).await?);
    JsFuture::from(response.blob().ok()?).await.ok().map(file_of)
}

fn encoded(text: &str) -> String {
    js_sys::encode_uri_component(text).into()
}

impl CliClient {
    /// `None` on a page that no running command opened.
    pub async fn find() -> Option<Self> {
        let base = format!("./command/{}", key()?);
        let request = get(&format!("{base}/request")).await?.text().await.ok()?;
        Some(Self { request: Rc::new(serde_json::from_str(&request).ok()?), base })
    }

    /// Ends when the command does. The command, in turn, learns from it that the page has died.
    pub async fn until_gone(&self) {
        if let Some(line) = get(&format!("{}/line", self.base)).await {
            _ = line.text().await;
        }
    }

    pub async fn files(&self, offered: &[ServedFile]) -> Result<Vec<LocalFile>, Failure> {
        let fetch =
            async |ServedFile { id, path }: &ServedFile| match get_file(&format!("{}/files/{id}", self.base)).await {
                Some(file) => Ok(LocalFile { path: path.clone(), file }),
                None => Err(Failure::refused(NotServed).about(path)),
            };
        stream::iter(offered).map(fetch).buffered(FILES_AT_ONCE).try_collect().await
    }

    pub(super) fn own_ort(&self) -> Option<OrtBuild> {
        let OwnOrt { version, script, .. } = self.request.own_ort.clone()?;
        Some(OrtBuild {
            ort: Ort::Own,
            version,
            library: Some(Library { folder: format!("{}/ort/", self.base), script }),
        })
    }

    /// Where to ask for `url`, if the command fetches it.
    pub(super) fn relay_of(&self, url: &str) -> Option<String> {
        let is_relayed = self.request.relayed.iter().any(|start| url.starts_with(start));
        is_relayed.then(|| format!("{}/relay?url={}", self.base, encoded(url)))
    }

    pub async fn tell(&self, route: &str, what: &impl Serialize) {
        _ = self.send(route, &serde_json::to_string(what).unwrap_or_default().into()).await;
    }

    /// `path` is within the folder that is saved, or empty for a lone file.
    pub async fn save(&self, path: &str, file: &File) -> Result<(), String> {
        self.send(&format!("build?path={}", encoded(path)), file.content()).await
    }

    /// The error is the server's own words.
    async fn send(&self, route: &str, body: &JsValue) -> Result<(), String> {
        let request = Request::post(&format!("{}/{route}", self.base)).body(body);
        let response = async { request?.send().await }.await.map_err(|error| error.to_string())?;
        if response.ok() { Ok(()) } else { Err(response.text().await.unwrap_or_default()) }
    }
}

#[async_trait(?Send)]
impl Store for CliClient {
    async fn get(&self, key: &str) -> Option<File> {
        get_file(&format!("{}/cache/{key}", self.base)).await
    }

    async fn put(&self, key: &str, model: &str, label: &str, data: &File) -> Result<(), StoreError> {
        let data = blob_of(data);
        let model = model.into();
        let label = label.into();
        let entry =
            Entry { version: ENTRY_VERSION, key: key.into(), model, label, bytes: data.size() as u64, last_used: 0.0 };
        let entry = encoded(&serde_json::to_string(&entry).unwrap_or_default());
        self.send(&format!("cache/{key}?entry={entry}"), data).await.map_err(StoreError::Write)
    }
}
