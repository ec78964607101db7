//! Where the history is kept: IndexedDB, through `public/archive.js`.

use contract::reports::cache::StoreError;
use wasm_bindgen::prelude::*;

use super::browser;

/// The history before IndexedDB: a report under each such key of local storage.
const V1_PREFIX: &str = "run.v1.";

#[wasm_bindgen(raw_module = "./archive.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = keys)]
    async fn all_keys() -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_name = read)]
    async fn read_text(key: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_name = write)]
    async fn write_text(key: &str, text: Option<&str>) -> Result<(), JsValue>;
    #[wasm_bindgen(js_name = onChange)]
    fn set_listener(listener: JsValue);
}

/// In ascending order.
pub async fn keys() -> Vec<String> {
    let keys = all_keys().await.map(|keys| js_sys::Array::from(&keys)).unwrap_or_default();
    keys.iter().filter_map(|key| key.as_string()).collect()
}

pub async fn read(key: &str) -> Option<String> {
    read_text(key).await.ok()?.as_string()
}

/// `None` deletes it.
pub async fn write(key: &str, text: Option<&str>) -> Result<(), StoreError> {
    write_text(key, text).await.map_err(|error| browser::store_error(&error))
}

/// Told of each key that another tab writes.
pub fn on_change(listener: impl Fn(String) + 'static) {
    set_listener(Closure::<dyn Fn(String)>::new(listener).into_js_value());
}

/// Each name in local storage, with its text.
pub fn version_1() -> Vec<(String, String)> {
    let Some(storage) = browser::local_storage() else { return Vec::new() };
    let names = (0..storage.length().unwrap_or(0)).filter_map(|at| storage.key(at).ok()?);
    let runs = names.filter(|name| name.starts_with(&browser::stored_name(V1_PREFIX)));
    runs.filter_map(|name| Some((storage.get_item(&name).ok()??, name))).map(|(text, name)| (name, text)).collect()
}

pub fn forget_version_1(name: &str) {
    browser::local_storage().inspect(|storage| _ = storage.remove_item(name));
}
