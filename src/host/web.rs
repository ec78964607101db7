//! The browser as the Hub's client needs it: requests, a download in progress, and the cache.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use contract::format;
use futures::future::{Either, select};
use gloo_net::http::{Request, Response};
use gloo_timers::future::TimeoutFuture;
use hub::{Host, Read, Reply};
use js_sys::{Array, Uint8Array};
use lab::Reader;
use lab::host::{File, Store};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortController, Blob, ReadableStreamDefaultReader, ReadableStreamReadResult, ReferrerPolicy};

use super::browser::{self, blob_of, file_of};
use super::cli_client::CliClient;

/// A firewall may drop a request without a word. A file is given longer, since a mirror may fetch it first.
const LISTING_TIMEOUT_MS: u32 = 10_000;
const FILE_TIMEOUT_MS: u32 = 60_000;
const STALL_MS: u32 = 20_000;
const PROGRESS_EVERY_MS: f64 = 100.0;
/// Chunks are gathered into blobs, which the browser may move to disk.
const CHUNKS_PER_BLOB: u32 = 256;

/// The download in progress. It outlives a cancelled job, so that the next one goes on from there.
#[derive(Default)]
pub struct PartialDownload {
    url: RefCell<String>,
    blobs: Array,
    chunks: Array,
    bytes: Cell<u64>,
}

impl PartialDownload {
    fn gather(&self) -> Result<(), JsValue> {
        self.blobs.push(&Blob::new_with_u8_array_sequence(&self.chunks)?.into());
        self.chunks.set_length(0);
        Ok(())
    }
}

/// Ends its request when dropped.
struct Abort(AbortController);

impl Drop for Abort {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Body {
    response: Response,
    reader: Option<ReadableStreamDefaultReader>,
    _abort: Abort,
}

impl Body {
    async fn next_chunk(&mut self) -> Result<Uint8Array, Read> {
        if self.reader.is_none() {
            self.reader = self.response.body().map(|stream| stream.get_reader().unchecked_into());
        }
        let reader = self.reader.as_ref().ok_or(Read::End)?;
        let next = within(STALL_MS, JsFuture::from(reader.read())).await.and_then(Result::ok).ok_or(Read::Broken)?;
        next.unchecked_into::<ReadableStreamReadResult>().get_value().dyn_into().map_err(|_| Read::End)
    }
}

pub struct Web<'a> {
    reader: &'a Reader,
    partial: &'a PartialDownload,
    /// What the Cache tab lists the files under.
    model: &'a str,
    store: Option<Box<dyn Store>>,
    cli_client: Option<&'a CliClient>,
    /// A host that let a request time out, and is not waited for again.
    silent: RefCell<Option<String>>,
    /// When the current file was asked for, and how many of its bytes were held then.
    began: Cell<(f64, u64)>,
    shown_at: Cell<f64>,
    download_ms: Cell<Option<f64>>,
}

async fn within<T>(ms: u32, work: impl Future<Output = T>) -> Option<T> {
    if let Either::Left((done, _)) = select(pin!(work), TimeoutFuture::new(ms)).await { Some(done) } else { None }
}

impl<'a> Web<'a> {
    pub fn new(
        reader: &'a Reader,
        partial: &'a PartialDownload,
        model: &'a str,
        store: Option<Box<dyn Store>>,
        cli_client: Option<&'a CliClient>,
    ) -> Self {
        Self {
            reader,
            partial,
            model,
            store,
            cli_client,
            silent: RefCell::default(),
            began: Cell::default(),
            shown_at: Cell::default(),
            download_ms: Cell::default(),
        }
    }

    /// `None` if everything came from the cache.
    pub fn download_ms(&self) -> Option<f64> {
        self.download_ms.get()
    }

    async fn put(&self, key: &str, label: &str, data: &File) {
        if let Some(store) = &self.store
            && let Err(reason) = store.put(key, self.model, label, data).await
        {
            self.reader.lab.note(format!("{label} was not cached, since {reason}"));
        }
    }
}

impl Host for Web<'_> {
    type Body = Body;
    type File = File;

    async fn get(&self, url: &str, authorization: Option<String>, from: u64) -> Option<Reply<Body>> {
        let host = url.split('/').nth(2).map(String::from);
        if *self.silent.borrow() == host {
            return None;
        }
        let abort = Abort(AbortController::new().ok()?);
        // The Hub refuses some referrers, and a page's query is nobody's business.
        let relayed = self.cli_client.and_then(|cli_client| cli_client.relay_of(url));
        let mut request = Request::get(relayed.as_deref().unwrap_or(url))
            .abort_signal(Some(&abort.0.signal()))
            .referrer_policy(ReferrerPolicy::NoReferrer);
        request = request.cache(web_sys::RequestCache::NoStore);
        if let Some(authorization) = authorization {
            request = request.header("Authorization", &authorization);
        }
        if from > 0 {
            request = request.header("Range", &format!("bytes={from}-"));
        }
        let timeout = if url.contains("/api/models/") { LISTING_TIMEOUT_MS } else { FILE_TIMEOUT_MS };
        let Some(response) = within(timeout, request.send()).await else {
            self.silent.replace(host);
            return None;
        };
        let response = response.ok()?;
        let header = |name: &str| response.headers().get(name);
        Some(Reply {
            status: response.status(),
            error_code: header("X-Error-Code"),
            error_message: header("X-Error-Message"),
            link: header("Link"),
            content_type: header("Content-Type"),
            content_length: header("Content-Length").and_then(|length| length.parse().ok()),
            content_range: header("Content-Range"),
            version: header("ETag").or_else(|| header("Last-Modified")),
            body: Body { response, reader: None, _abort: abort },
        })
    }

    async fn text(&self, body: Body) -> Option<String> {
        within(STALL_MS, body.response.text()).await?.ok()
    }

    async fn start(&self, mut body: Body, bytes: u64) -> Option<File> {
        let chunks = Array::new();
        let mut held = 0;
        while held < bytes {
            let chunk = body.next_chunk().await.ok()?;
            held += u64::from(chunk.length());
            chunks.push(&chunk);
        }
        Blob::new_with_u8_array_sequence(&chunks).ok().map(file_of)
    }

    async fn pause(&self, ms: u32) {
        TimeoutFuture::new(ms).await;
    }

    fn begin(&self, url: &str) -> u64 {
        if self.partial.url.replace(url.into()) != url {
            self.discard();
        }
        self.began.set((port::now(), self.partial.bytes.get()));
        self.partial.bytes.get()
    }

    fn discard(&self) {
        self.partial.blobs.set_length(0);
        self.partial.chunks.set_length(0);
        self.partial.bytes.set(0);
        self.began.set((self.began.get().0, 0));
    }

    async fn read(&self, body: &mut Body) -> Read {
        let chunk = match body.next_chunk().await {
            Ok(chunk) => chunk,
            Err(end) => return end,
        };
        let partial = &self.partial;
        partial.bytes.set(partial.bytes.get() + u64::from(chunk.length()));
        if partial.chunks.push(&chunk) >= CHUNKS_PER_BLOB {
            _ = partial.gather();
        }
        Read::Reached(partial.bytes.get())
    }

    fn progress(&self, name: &str, done: u64, total: Option<u64>) {
        let now = port::now();
        let (began_at, held) = self.began.get();
        if now - self.shown_at.get() < PROGRESS_EVERY_MS {
            return;
        }
        self.shown_at.set(now);
        let speed = format::bytes((done.saturating_sub(held) as f64 * 1000.0 / (now - began_at).max(1.0)) as u64);
        let of_total = total.map(|total| format!(" of {}", format::bytes(total))).unwrap_or_default();
        let text = format!("Downloading {name}: {}{of_total}, {speed}/s", format::bytes(done));
        self.reader.lab.progress(text, total.map(|total| done as f64 / total.max(1) as f64));
    }

    async fn finish(&self) -> Result<(File, String), String> {
        self.download_ms.set(Some(self.download_ms.get().unwrap_or(0.0) + port::now() - self.began.get().0));
        let whole = self.partial.gather().and_then(|()| Blob::new_with_blob_sequence(&self.partial.blobs));
        self.discard();
        let whole = file_of(whole.map_err(|error| port::describe(&error))?);
        self.reader.lab.step("Checking the download");
        let sha256 = self.reader.sha256(&whole).await.map_err(|failure| failure.to_string())?;
        Ok((whole, sha256))
    }

    async fn stored(&self, sha256: &str) -> Option<File> {
        let kept = self.store.as_ref()?.get(sha256).await?;
        self.reader.lab.step("Reading the cached download");
        // A copy, so that the loaded model survives the clearing of the cache.
        let copy = web_sys::Response::new_with_opt_readable_stream(Some(&blob_of(&kept).stream())).ok()?.blob().ok()?;
        let copy = file_of(JsFuture::from(copy).await.ok()?);
        (self.reader.sha256(&copy).await.ok()? == sha256).then_some(copy)
    }

    async fn store(&self, sha256: &str, file: &File, name: &str) {
        self.put(sha256, &format!("Download of {name}"), file).await;
    }

    async fn recall(&self, key: &str) -> Option<String> {
        browser::blob_text(blob_of(&self.store.as_ref()?.get(key).await?)).await.ok()
    }

    async fn remember(&self, key: &str, note: &str) {
        self.put(key, "Index for offline use", &file_of(browser::text_blob(note))).await;
    }
}
