//! The parts of any URL.

use percent_encoding::percent_decode_str;
use url::Url;

pub fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

pub(crate) fn absolute(base: &str, address: &str) -> String {
    Url::parse(base).and_then(|base| base.join(address)).map_or_else(|_| address.into(), String::from)
}

pub(crate) fn file_name(url: &str) -> String {
    let path = without_query(url).trim_end_matches('/');
    percent_decode_str(path.rsplit('/').next().unwrap_or(path)).decode_utf8_lossy().into()
}
