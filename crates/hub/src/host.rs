//! What fetching needs from a browser, so that all of its decisions test natively.

/// An answer's head. Only these headers are readable across origins.
#[derive(Debug, Default)]
pub struct Reply<Body> {
    pub status: u16,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub link: Option<String>,
    pub content_type: Option<String>,
    pub content_length: Option<u64>,
    pub content_range: Option<String>,
    /// `ETag`, or else `Last-Modified`.
    pub version: Option<String>,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// The download in progress now has this many bytes.
    Reached(u64),
    End,
    Broken,
}

/// A host holds one download in progress, and keeps it when a fetch is cancelled or fails.
// Pages have one thread, so these futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Host {
    type Body;
    type File: Clone;

    /// Asks for the bytes from `from` on. `None` when no answer can be read: a page cannot tell CORS from no network.
    async fn get(&self, url: &str, authorization: Option<String>, from: u64) -> Option<Reply<Self::Body>>;
    async fn text(&self, body: Self::Body) -> Option<String>;
    /// Its first so many bytes, or a few more. The download in progress is left as it is.
    async fn start(&self, body: Self::Body, bytes: u64) -> Option<Self::File>;
    async fn pause(&self, ms: u32);

    /// Makes `url` the download in progress, and returns how many of its bytes are already held.
    fn begin(&self, url: &str) -> u64;
    fn discard(&self);
    /// Appends the next chunk of `body` to the download in progress.
    async fn read(&self, body: &mut Self::Body) -> Read;
    fn progress(&self, name: &str, done: u64, total: Option<u64>);
    /// Ends the download in progress, and gives its content with its SHA-256 in hex, or why it cannot be read back.
    async fn finish(&self) -> Result<(Self::File, String), String>;

    async fn stored(&self, sha256: &str) -> Option<Self::File>;
    async fn store(&self, sha256: &str, file: &Self::File, name: &str);
    /// Small notes that outlast the page. `key` is hex digits.
    async fn recall(&self, key: &str) -> Option<String>;
    async fn remember(&self, key: &str, note: &str);
}
