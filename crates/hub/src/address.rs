//! A Hub's address, the URLs under it, and where a token may go.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use crate::urls::absolute;

pub const DEFAULT_HUB: &str = "https://huggingface.co";
/// Where the page's own server may relay the default Hub.
pub const RELAY: &str = "/hub";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// An absolute address, or a path on the page's own origin. It has no trailing slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hub(String);

impl Default for Hub {
    fn default() -> Self {
        Self::new(DEFAULT_HUB)
    }
}

impl Hub {
    pub fn new(address: &str) -> Self {
        Self(address.trim().trim_end_matches('/').into())
    }

    /// The Hub of the `hub` parameter. A path is taken from `page`, the page's own URL.
    pub fn named(parameter: Option<&str>, page: &str) -> Self {
        parameter.map(|address| Self::new(&absolute(page, address))).unwrap_or_default()
    }

    pub fn address(&self) -> &str {
        &self.0
    }

    pub fn info_url(&self, id: &str, revision: Option<&str>) -> String {
        let revision = revision.map(|revision| format!("/revision/{}", encode(revision))).unwrap_or_default();
        format!("{}/api/models/{}{revision}", self.0, encode_path(id))
    }

    pub fn tree_url(&self, id: &str, revision: &str) -> String {
        format!("{}/api/models/{}/tree/{}?recursive=true", self.0, encode_path(id), encode(revision))
    }

    pub fn resolve_url(&self, id: &str, revision: &str, path: &str) -> String {
        format!("{}/{}/resolve/{}/{}", self.0, encode_path(id), encode(revision), encode_path(path))
    }
}

fn encode(segment: &str) -> String {
    utf8_percent_encode(segment, RESERVED).to_string()
}

pub(crate) fn encode_path(path: &str) -> String {
    path.split('/').map(encode).collect::<Vec<_>>().join("/")
}

/// An access token, tied to the Hub that it was entered for. It can be neither printed nor serialised.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    hub: Url,
    secret: String,
}

impl Token {
    /// `hub` must be absolute. `None` unless `secret` can be sent in a header.
    pub fn new(hub: &Hub, secret: &str) -> Option<Self> {
        let secret = secret.trim().trim_matches(['"', '\'']);
        let hub = Url::parse(&format!("{}/", hub.0)).ok()?;
        (!secret.is_empty() && secret.chars().all(|c| c.is_ascii_graphic()))
            .then(|| Self { hub, secret: secret.into() })
    }

    pub fn is_for(&self, hub: &Hub) -> bool {
        self.header_for(&hub.info_url("", None)).is_some()
    }

    /// The `Authorization` header for a request, if its URL is under this token's Hub.
    pub fn header_for(&self, url: &str) -> Option<String> {
        let url = Url::parse(url).ok()?;
        let inside = url.origin() == self.hub.origin() && url.path().starts_with(self.hub.path());
        inside.then(|| format!("Bearer {}", self.secret))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_is_encoded_whole_and_a_path_keeps_its_slashes() {
        let hub = Hub::new("/hub/");
        assert_eq!(hub.info_url("a/b", None), "/hub/api/models/a/b");
        assert_eq!(hub.info_url("a/b", Some("refs/pr/1")), "/hub/api/models/a/b/revision/refs%2Fpr%2F1");
        assert_eq!(hub.tree_url("a/b", "0a1b"), "/hub/api/models/a/b/tree/0a1b?recursive=true");
        assert_eq!(hub.resolve_url("a/b", "main", "x y/#1?.onnx"), "/hub/a/b/resolve/main/x%20y/%231%3F.onnx");
    }

    #[test]
    fn a_token_goes_only_under_its_own_hub() {
        let token = Token::new(&Hub::new("https://mirror.example/hub"), " hf_x\n").unwrap();
        assert_eq!(token.header_for("https://mirror.example:443/hub/api").as_deref(), Some("Bearer hf_x"));
        for elsewhere in [
            "http://mirror.example/hub/api",
            "https://mirror.example:8443/hub/api",
            "https://mirror.example.org/hub/api",
            "https://mirror.example@other.example/hub/api",
            "https://mirror.example/hubris",
            "https://mirror.example/hub/../other",
            "/hub/api",
        ] {
            assert_eq!(token.header_for(elsewhere), None, "{elsewhere}");
        }
        assert!(Token::new(&Hub::default(), "two words").is_none());
    }
}
