//! Small things that the page needs of the browser.

use contract::reports::Adapter;
use contract::reports::cache::StoreError;
use lab::host::File;
use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, HtmlAnchorElement, Url};

#[wasm_bindgen(raw_module = "./gpu.js")]
extern "C" {
    #[wasm_bindgen(js_name = describeAdapter)]
    async fn describe_adapter() -> JsValue;
    #[wasm_bindgen(js_name = submitFloor, catch)]
    async fn submit_floor() -> Result<JsValue, JsValue>;
}

#[wasm_bindgen(raw_module = "./isolate.js")]
extern "C" {
    pub async fn isolate();
}

#[wasm_bindgen(raw_module = "./sounds.js")]
extern "C" {
    #[wasm_bindgen(js_name = soundSeconds)]
    pub async fn sound_seconds(file: &Blob) -> JsValue;
    #[wasm_bindgen(js_name = decodeSound, catch)]
    pub async fn decode_sound(file: &Blob, rate: u32, most_samples: usize) -> Result<JsValue, JsValue>;
}

/// The adapter that the engines would get, or why there is none.
pub async fn adapter() -> Result<Adapter, String> {
    serde_json::from_str(&describe_adapter().await.as_string().unwrap_or_default())
        .map_err(|error| error.to_string())?
}

/// The milliseconds that this browser takes to hand back the result of no GPU work at all.
pub async fn gpu_floor_ms() -> Option<f64> {
    submit_floor().await.ok()?.as_f64()
}

pub fn cores() -> usize {
    window().navigator().hardware_concurrency() as usize
}

pub fn page_url() -> String {
    window().location().href().unwrap_or_default()
}

/// The page's address with another query.
pub fn link_to(query: &str) -> String {
    let location = window().location();
    let page = location.origin().unwrap_or_default() + &location.pathname().unwrap_or_default();
    if query.is_empty() { page } else { format!("{page}?{query}") }
}

/// This host's files are blobs, but for the buffers that pass from one worker to another.
pub fn file_of(content: impl Into<JsValue>) -> File {
    File::new(content.into())
}

pub fn blob_of(file: &File) -> &Blob {
    file.content::<JsValue>().unchecked_ref()
}

/// For some seconds after it starts, Chromium holds only 500 MB of blobs, which a converted checkpoint soon passes. A blob
/// that is made of a stream has it work out its real limit at once.
pub fn make_room_for_blobs() {
    _ = web_sys::Response::new_with_opt_readable_stream(Some(&text_blob(" ").stream()))
        .and_then(|response| response.blob());
}

pub fn is_isolated() -> bool {
    js_sys::Reflect::get(&window(), &"crossOriginIsolated".into()).is_ok_and(|value| value.is_truthy())
}

/// Without `Intl`, whose first use blocks the page for tens of milliseconds.
pub fn local_time(date: impl Into<JsValue>) -> String {
    let date = js_sys::Date::new(&date.into());
    format!("{}-{:02}-{:02} {}", date.get_full_year(), date.get_month() + 1, date.get_date(), clock_time(&date))
}

pub fn clock_time(date: &js_sys::Date) -> String {
    format!("{:02}:{:02}:{:02}", date.get_hours(), date.get_minutes(), date.get_seconds())
}

pub fn text_blob(text: &str) -> Blob {
    Blob::new_with_str_sequence(&js_sys::Array::of1(&text.into())).expect("a string makes a blob")
}

pub async fn blob_text(blob: &Blob) -> Result<String, JsValue> {
    Ok(wasm_bindgen_futures::JsFuture::from(blob.text()).await?.as_string().unwrap_or_default())
}

/// An address for a blob, which keeps the blob alive until it is dropped.
#[derive(Debug, PartialEq)]
pub struct ObjectUrl(pub String);

impl ObjectUrl {
    pub fn new(blob: &Blob) -> Self {
        Self(Url::create_object_url_with_blob(blob).unwrap_or_default())
    }
}

impl Drop for ObjectUrl {
    fn drop(&mut self) {
        _ = Url::revoke_object_url(&self.0);
    }
}

/// Has the browser download `blob`.
pub fn save(name: &str, blob: &Blob) {
    let url = ObjectUrl::new(blob);
    save_url(name, &url.0);
    set_timeout(move || drop(url), std::time::Duration::from_secs(30));
}

pub fn save_url(name: &str, url: &str) {
    if let Ok(anchor) = document().create_element("a").map(JsCast::unchecked_into::<HtmlAnchorElement>) {
        anchor.set_href(url);
        anchor.set_download(name);
        anchor.click();
    }
}

/// Why a write failed.
pub fn store_error(error: &JsValue) -> StoreError {
    let is_quota = error.dyn_ref::<web_sys::DomException>().is_some_and(|error| error.name() == "QuotaExceededError");
    if is_quota { StoreError::QuotaFull } else { StoreError::Write(port::describe(error)) }
}

/// `None` where the browser forbids storage.
pub fn local_storage() -> Option<web_sys::Storage> {
    window().local_storage().ok().flatten()
}

/// Keys carry their format's version, as in `config.v1`.
pub fn recall<T: DeserializeOwned>(key: &str) -> Option<T> {
    serde_json::from_str(&local_storage()?.get_item(&stored_name(key)).ok()??).ok()
}

/// Returns whether it was stored.
pub fn remember(key: &str, value: &impl Serialize) -> bool {
    let json = serde_json::to_string(value).unwrap_or_default();
    local_storage().is_some_and(|storage| storage.set_item(&stored_name(key), &json).is_ok())
}

/// Projects on one static host share an origin, and so its storage.
pub fn stored_name(key: &str) -> String {
    format!("onnx-workbench.{key}")
}
