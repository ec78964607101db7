//! One file: from the cache, or streamed, resumed after breaks, and checked before it is kept.

use contract::LARGEST_MODEL_BYTES;
use contract::reports::Warning;

use crate::host::{Host, Read};
use crate::refusal::Refusal;
use crate::transport::Transport;

/// Before each further try. A try that gets further than any before starts the count again.
const PAUSES_MS: [u32; 4] = [200, 1000, 2000, 4000];

const LARGEST_PAGE_BYTES: u64 = 2_000_000;

pub(crate) fn admit(bytes: u64) -> Result<(), Refusal> {
    if bytes > LARGEST_MODEL_BYTES { Err(Refusal::TooLarge(bytes)) } else { Ok(()) }
}

pub(crate) struct FileRequest<'a> {
    pub url: &'a str,
    pub name: &'a str,
    pub size: Option<u64>,
    pub sha256: Option<&'a str>,
    /// Whether the URL names a commit, so that its content never changes.
    pub pinned: bool,
    pub on_hub: bool,
}

struct Downloaded<File> {
    file: File,
    name: String,
    sha256: String,
    /// What finds it again, where no listing has its hash.
    key: Option<String>,
}

/// The downloads of one model.
pub(crate) struct Downloads<File> {
    pub warnings: Vec<Warning>,
    /// Those that nothing could verify. They are kept only if the model opens, so that they displace no good copy.
    unverified: Vec<Downloaded<File>>,
}

impl<File: Clone> Downloads<File> {
    pub fn new() -> Self {
        Self { warnings: Vec::new(), unverified: Vec::new() }
    }

    pub async fn fetch(
        &mut self,
        transport: &Transport<'_, impl Host<File = File>>,
        request: &FileRequest<'_>,
    ) -> Result<File, Refusal> {
        let host = transport.host;
        // Hashed, since a signed URL is a secret. What came through the relay is found again without it.
        let key = blake3::hash(transport.unrelayed(request.url).as_bytes()).to_hex();
        let cached = async || match request.sha256 {
            Some(sha256) => host.stored(sha256).await,
            None => host.stored(&host.recall(&key).await?).await,
        };
        let unchanging = request.pinned || request.sha256.is_some();
        if unchanging && let Some(file) = cached().await {
            return Ok(file);
        }
        let streamed = stream(transport, request).await;
        let copy = match &streamed {
            Err(refusal) if refusal.is_outage() && !unchanging => cached().await,
            _ => None,
        };
        if let Some(copy) = copy {
            self.warnings.push(Warning::Offline(format!("\"{}\" as it was last downloaded", request.name)));
            return Ok(copy);
        }
        let size = streamed?;
        let (file, sha256) = host.finish().await.map_err(Refusal::NoRoom)?;
        if request.size.is_some_and(|listed| listed != size) || request.sha256.is_some_and(|listed| listed != sha256) {
            return Err(Refusal::Damaged(request.name.into()));
        }
        let new = Downloaded {
            file: file.clone(),
            name: request.name.into(),
            key: request.sha256.is_none().then(|| key.to_string()),
            sha256,
        };
        if request.size.is_some() {
            keep(host, new).await;
        } else {
            self.warnings.extend(request.on_hub.then(|| Warning::Unverified(request.name.into())));
            self.unverified.push(new);
        }
        Ok(file)
    }

    pub async fn keep_unverified(&mut self, host: &impl Host<File = File>) {
        for download in std::mem::take(&mut self.unverified) {
            keep(host, download).await;
        }
    }
}

async fn keep<H: Host>(host: &H, Downloaded { file, name, sha256, key }: Downloaded<H::File>) {
    host.store(&sha256, &file, &name).await;
    if let Some(key) = key {
        host.remember(&key, &sha256).await;
    }
}

/// Returns how many bytes came.
async fn stream<H: Host>(transport: &Transport<'_, H>, request: &FileRequest<'_>) -> Result<u64, Refusal> {
    let host = transport.host;
    let mut held = host.begin(request.url);
    let restart = || {
        host.discard();
        0
    };
    if !request.pinned {
        held = restart();
    }
    let mut version = None;
    let mut furthest = held;
    let mut pauses = PAUSES_MS.iter();
    let mut answered = false;
    loop {
        match transport.get(request.url, held).await {
            Err(refusal) if !answered => return Err(refusal),
            Err(_) => {}
            Ok(reply) if reply.status == 416 && held > 0 => held = restart(),
            Ok(reply) if !matches!(reply.status, 200 | 206) && request.on_hub => {
                return Err(Refusal::of_hub(&reply, request.name));
            }
            Ok(reply) if !matches!(reply.status, 200 | 206) => {
                return Err(Refusal::of_status(reply.status, request.name));
            }
            Ok(reply)
                if reply.status == 206
                    && (reply.content_range.as_ref().is_some_and(|r| !r.starts_with(&format!("bytes {held}-")))
                        || (!request.pinned && reply.version != version)) =>
            {
                held = restart();
            }
            Ok(mut reply) => {
                // Some servers call every file a page, so its size must also fit one.
                let is_listed_size = request.size.is_some() && request.size == reply.content_length;
                if reply.content_type.as_ref().is_some_and(|kind| kind.starts_with("text/html"))
                    && !is_listed_size
                    && reply.content_length.is_none_or(|length| length < LARGEST_PAGE_BYTES)
                {
                    return Err(Refusal::WebPage(request.name.into()));
                }
                if reply.status == 200 {
                    held = restart();
                }
                answered = true;
                version = reply.version.take();
                let total = request.size.or(reply.content_length.map(|length| held.saturating_add(length)));
                let mut read = Read::Reached(held);
                while let Read::Reached(reached) = read {
                    held = reached;
                    if request.size.is_some_and(|listed| held > listed) {
                        return Ok(held);
                    }
                    admit(total.unwrap_or(0).max(held))?;
                    host.progress(request.name, held, total.filter(|&total| total >= held));
                    read = host.read(&mut reply.body).await;
                }
                if request.size.map_or(read == Read::End, |listed| held == listed) {
                    return Ok(held);
                }
            }
        }
        if held > furthest {
            furthest = held;
            pauses = PAUSES_MS.iter();
        }
        host.pause(*pauses.next().ok_or_else(|| Refusal::Broken(request.name.into()))?).await;
    }
}
