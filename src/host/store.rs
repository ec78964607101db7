//! The cache's files, in the origin-private file system: `<key>.bin`, and then `<key>.json` to say that it is whole.
//!
//! A writable stream replaces its file only when it closes, so neither a closed tab nor two tabs on one key leave half
//! a file. Readers verify the content all the same, and anything that goes wrong here is only a miss.

use std::collections::BTreeMap;

use contract::reports::cache::{DEFAULT_CAP_BYTES, ENTRY_VERSION, Entry, StoreError, evictions};
use lab::host::{self, Store, async_trait};
use leptos::prelude::window;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    Blob, File, FileSystemDirectoryHandle, FileSystemFileHandle, FileSystemGetDirectoryOptions,
    FileSystemGetFileOptions, FileSystemWritableFileStream,
};

use super::browser;

const FOLDER: &str = "onnx-workbench-cache";
const CAP: &str = "cache-cap.v1";

#[wasm_bindgen]
extern "C" {
    /// `web-sys`'s own bindings for these would throw in a browser that lacks them.
    type Optional;
    #[wasm_bindgen(method, catch, js_name = getDirectory)]
    fn get_directory(this: &Optional) -> Result<js_sys::Promise, JsValue>;
    #[wasm_bindgen(method, catch, js_name = createWritable)]
    fn create_writable(this: &Optional) -> Result<js_sys::Promise, JsValue>;
}

async fn awaited<T: JsCast>(promise: js_sys::Promise) -> Result<T, JsValue> {
    Ok(JsFuture::from(promise).await?.unchecked_into())
}

async fn origin_usage() -> Option<u64> {
    let estimate = JsFuture::from(window().navigator().storage().estimate().ok()?).await.ok()?;
    Some(js_sys::Reflect::get(&estimate, &"usage".into()).ok()?.as_f64()? as u64)
}

pub fn cap_bytes() -> u64 {
    browser::recall(CAP).unwrap_or(DEFAULT_CAP_BYTES)
}

pub struct Folder(FileSystemDirectoryHandle);

impl Folder {
    pub async fn open() -> Result<Self, StoreError> {
        let open = async {
            let root: FileSystemDirectoryHandle =
                awaited(window().navigator().storage().unchecked_into::<Optional>().get_directory()?).await?;
            let options = FileSystemGetDirectoryOptions::new();
            options.set_create(true);
            awaited(root.get_directory_handle_with_options(FOLDER, &options)).await
        };
        open.await.map(Self).map_err(|error: JsValue| match browser::store_error(&error) {
            // The history may have filled the quota before the folder was made.
            StoreError::QuotaFull => StoreError::QuotaFull,
            _ => StoreError::NoStorage,
        })
    }

    pub async fn set_cap(&self, bytes: u64) {
        browser::remember(CAP, &bytes);
        self.make_room("", 0).await;
    }

    async fn make_room(&self, for_key: &str, bytes: u64) {
        // Listing reads every entry, and a profile of modules stores hundreds. The origin's usage is never less than ours.
        if origin_usage().await.is_some_and(|used| used + bytes <= cap_bytes()) {
            return;
        }
        let others: Vec<Entry> = self.list().await.into_iter().filter(|entry| entry.key != for_key).collect();
        for entry in evictions(&others, bytes, cap_bytes()) {
            self.remove(&entry.key).await;
        }
    }

    /// Every entry, and whatever an unfinished write left, so that it too can be deleted.
    pub async fn list(&self) -> Vec<Entry> {
        let mut keys: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in self.names().await {
            keys.entry(name.split('.').next().unwrap_or_default().into()).or_default().push(name);
        }
        let describe = async |(key, names): (String, Vec<String>)| {
            if let Some(entry) = self.entry(&key).await {
                return entry;
            }
            let mut leftover = Entry { key, ..Entry::unfinished() };
            for name in names {
                if let Ok(file) = self.file(&name).await {
                    leftover.bytes += file.size() as u64;
                    leftover.last_used = file.last_modified();
                }
            }
            leftover
        };
        futures::future::join_all(keys.into_iter().map(describe)).await
    }

    pub async fn remove(&self, key: &str) {
        for extension in ["json", "bin", "json.crswap", "bin.crswap"] {
            _ = JsFuture::from(self.0.remove_entry(&format!("{key}.{extension}"))).await;
        }
    }

    async fn names(&self) -> Vec<String> {
        let keys = self.0.keys();
        let mut names = Vec::new();
        while let Ok(next) = keys.next() {
            let next = awaited::<js_sys::IteratorNext>(next).await;
            let Some(name) = next.ok().and_then(|next| next.value().as_string()) else { break };
            names.push(name);
        }
        names
    }

    async fn entry(&self, key: &str) -> Option<Entry> {
        let json = browser::blob_text(&*self.file(&format!("{key}.json")).await.ok()?).await.ok()?;
        serde_json::from_str(&json).ok().filter(|entry: &Entry| entry.version == ENTRY_VERSION && entry.key == key)
    }

    async fn write_entry(&self, entry: Entry) -> Result<(), JsValue> {
        let entry = Entry { last_used: js_sys::Date::now(), ..entry };
        let json = serde_json::to_string(&entry).unwrap_or_default();
        self.write(&format!("{}.json", entry.key), &browser::text_blob(&json)).await
    }

    async fn file(&self, name: &str) -> Result<File, JsValue> {
        awaited(awaited::<FileSystemFileHandle>(self.0.get_file_handle(name)).await?.get_file()).await
    }

    async fn write(&self, name: &str, data: &Blob) -> Result<(), JsValue> {
        let options = FileSystemGetFileOptions::new();
        options.set_create(true);
        let handle: Optional = awaited(self.0.get_file_handle_with_options(name, &options)).await?;
        let stream: FileSystemWritableFileStream = awaited(handle.create_writable()?).await?;
        JsFuture::from(stream.write_with_blob(data)?).await?;
        JsFuture::from(stream.close()).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Store for Folder {
    async fn get(&self, key: &str) -> Option<host::File> {
        let entry = self.entry(key).await?;
        let data = self.file(&format!("{key}.bin")).await.ok()?;
        _ = self.write_entry(entry).await;
        Some(browser::file_of(data))
    }

    async fn put(&self, key: &str, model: &str, label: &str, data: &host::File) -> Result<(), StoreError> {
        let data = browser::blob_of(data);
        let bytes = data.size() as u64;
        let cap = cap_bytes();
        if bytes > cap {
            return Err(StoreError::OverCap(cap));
        }
        self.make_room(key, bytes).await;
        let entry = Entry {
            version: ENTRY_VERSION,
            key: key.into(),
            model: model.into(),
            label: label.into(),
            bytes,
            last_used: 0.0,
        };
        let write = async {
            self.write(&format!("{key}.bin"), data).await?;
            self.write_entry(entry).await
        };
        let Err(error) = write.await else { return Ok(()) };
        self.remove(key).await;
        Err(browser::store_error(&error))
    }
}
