//! One request: with the token where that may go, and tried again after an error that may pass.

use crate::address::{DEFAULT_HUB, Hub, Token};
use crate::host::{Host, Reply};
use crate::refusal::Refusal;

pub(crate) struct Transport<'a, H> {
    pub host: &'a H,
    pub token: Option<Token>,
    /// Where the page's own server may relay the default Hub.
    pub relay: Hub,
}

impl<H: Host> Transport<'_, H> {
    /// A text from the Hub, and its `Link` header.
    pub async fn page(&self, url: &str) -> Result<(String, Option<String>), Refusal> {
        let reply = self.get(url, 0).await?;
        if reply.status != 200 {
            return Err(Refusal::of_hub(&reply, ""));
        }
        Ok((self.host.text(reply.body).await.ok_or_else(|| blocked(url))?, reply.link))
    }

    /// Asks twice more after an error that may pass.
    pub async fn get(&self, url: &str, from: u64) -> Result<Reply<H::Body>, Refusal> {
        let mut pauses = [250, 750].into_iter();
        loop {
            let authorization = self.token.as_ref().and_then(|token| token.header_for(url));
            let reply = self.host.get(url, authorization, from).await.ok_or_else(|| blocked(url))?;
            match pauses.next().filter(|_| matches!(reply.status, 408 | 500 | 502 | 503 | 504)) {
                Some(ms) => self.host.pause(ms).await,
                None => return Ok(reply),
            }
        }
    }

    pub fn unrelayed(&self, url: &str) -> String {
        url.replacen(self.relay.address(), DEFAULT_HUB, 1)
    }
}

/// Names the host alone, since a signed URL is a secret.
fn blocked(url: &str) -> Refusal {
    Refusal::Blocked(url.split('/').nth(2).unwrap_or("the server").into())
}
