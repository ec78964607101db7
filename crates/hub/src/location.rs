//! What people paste: ids, `id@revision`, the Hub's many URL forms, and any other URL.

use contract::protocol::UserError;
use contract::reports::Remedy;
use contract::settings::Config;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::urls::{absolute, file_name, without_query};

const HUB_HOSTS: [&str; 4] = ["huggingface.co", "www.huggingface.co", "hf.co", "www.hf.co"];
const NOT_MODELS: [&str; 8] = ["datasets", "spaces", "kernels", "buckets", "collections", "docs", "papers", "settings"];
const WRAPPING: &str = "\"'`“”‘’<>,;\u{200b}\u{feff}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Repo(Repo),
    /// An absolute `http` or `https` URL.
    Url(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repo {
    /// `namespace/name`, or a legacy `name`.
    pub id: String,
    pub revision: Option<String>,
    /// An ONNX file's path from the repo's root.
    pub file: Option<String>,
    /// Where to look first when no file is named.
    pub folder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LocationError {
    #[error("Enter a Hugging Face id such as Xenova/all-MiniLM-L6-v2, or the URL of an ONNX file.")]
    Empty,
    #[error("That looks like an access token, not a model. Enter it in the token field, which keeps it out of links.")]
    Token,
    #[error(
        "\"{0}\" is neither a Hugging Face id nor a URL. An id is written owner/name, in letters, digits, \"-\", \"_\" \
         and \".\"; a URL starts with https://."
    )]
    NotAnId(String),
    #[error("That address is in the Hub's {0}, not a model repo. Paste the address of a model's page, or its id.")]
    NotAModel(String),
    #[error("A page can fetch only http and https addresses.")]
    Scheme,
    #[error("Browsers do not fetch a URL that holds a user name or password.")]
    Credentials,
    #[error("The parameters file and revision apply to a Hub repo, and model is a URL. Remove them.")]
    NotARepo,
}

impl UserError for LocationError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Scheme { .. } | Self::Credentials { .. } => Some(Remedy::LocalFile),
            _ => None,
        }
    }
}

impl Location {
    /// What a config's `model`, `file` and `revision` name. A path is taken from `page`, the page's own URL.
    pub fn of(config: &Config, page: &str) -> Result<Self, LocationError> {
        let text = config.model.as_deref().unwrap_or_default().trim();
        let is_path = ["/", "./", "../", "samples/"].iter().any(|start| text.starts_with(start));
        let file = config.file.as_deref().map(|file| file.trim_matches(['/', ' ']).into());
        let revision = config.revision.clone();
        if config.hub.as_deref().and_then(|hub| Url::parse(hub).ok()).is_some_and(|hub| hub.authority().contains('@')) {
            return Err(LocationError::Credentials);
        }
        match Self::parse(&if is_path { absolute(page, text) } else { text.into() })? {
            Self::Repo(repo) => {
                Ok(Self::Repo(Repo { file: file.or(repo.file), revision: revision.or(repo.revision), ..repo }))
            }
            Self::Url(_) if file.is_some() || revision.is_some() => Err(LocationError::NotARepo),
            url => Ok(url),
        }
    }

    /// The id, or the file's name.
    pub fn name(&self) -> String {
        match self {
            Self::Repo(repo) => repo.id.clone(),
            Self::Url(url) => file_name(url),
        }
    }

    /// The id, or the URL without its query, which may be a secret.
    pub fn full_name(&self) -> String {
        match self {
            Self::Repo(repo) => repo.id.clone(),
            Self::Url(url) => without_query(url).into(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, LocationError> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || WRAPPING.contains(c));
        let not_an_id = || LocationError::NotAnId(text.chars().take(120).collect());
        if text.is_empty() {
            return Err(LocationError::Empty);
        }
        if text.strip_prefix("hf_").is_some_and(|key| key.len() >= 30 && key.chars().all(char::is_alphanumeric)) {
            return Err(LocationError::Token);
        }
        let on_hub = |host: &str| HUB_HOSTS.iter().any(|known| known.eq_ignore_ascii_case(host));
        let repo = if let Some(path) = text.strip_prefix("hf://") {
            from_id(path.strip_prefix("models/").unwrap_or(path))?
        } else if let Some((_, path)) = text.strip_prefix("git@").and_then(|rest| rest.split_once(':')) {
            from_id(path)?
        } else if text.contains("://") || text.split('/').next().is_some_and(on_hub) {
            let absolute = if text.contains("://") { text.into() } else { format!("https://{text}") };
            let url = Url::parse(&absolute).map_err(|_| not_an_id())?;
            if !matches!(url.scheme(), "http" | "https") {
                return Err(LocationError::Scheme);
            } else if !url.username().is_empty() || url.password().is_some() {
                return Err(LocationError::Credentials);
            } else if !url.host_str().is_some_and(on_hub) {
                return Ok(Self::Url(url.into()));
            } else if let Some(file) = file_of_another_repo(&url) {
                return Ok(Self::Url(file));
            }
            from_page(&url)?
        } else {
            from_id(text)?
        };
        if is_id(&repo.id) { Ok(Self::Repo(repo)) } else { Err(not_an_id()) }
    }
}

impl Repo {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    pub fn revision_or_main(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    /// Takes the revision from the front of `segments`, and the rest as a path.
    fn at(mut self, segments: &[String]) -> Self {
        let is_ref = matches!(segments, [refs, kind, _, ..] if refs == "refs" && (kind == "pr" || kind == "convert"));
        let (revision, path) = segments.split_at(if is_ref { 3 } else { segments.len().min(1) });
        self.revision = Some(revision.join("/")).filter(|revision| !revision.is_empty());
        self.inside(&path.join("/"))
    }

    /// The page of a README or of a safetensors file still names the repo, so only an ONNX file is kept.
    fn inside(mut self, path: &str) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if is_onnx(name) {
            self.file = Some(path.into());
        } else {
            let folder = if name.contains('.') { folder } else { path };
            self.folder = (!folder.is_empty()).then(|| folder.into());
        }
        self
    }
}

pub(crate) fn is_onnx(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".onnx")
}

fn segments(path: &str) -> Vec<String> {
    let decoded = path.split('/').map(|part| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned());
    decoded.filter(|part| !part.is_empty()).collect()
}

/// Splits the id from what follows it. `legacy` tells whether the second segment is already past the id.
fn split_id(segments: &[String], legacy: bool) -> Result<(Repo, &[String]), LocationError> {
    if let [section, _, ..] = segments
        && NOT_MODELS.contains(&section.as_str())
    {
        return Err(LocationError::NotAModel(section.clone()));
    }
    let (id, rest) = segments.split_at(segments.len().min(if legacy { 1 } else { 2 }));
    let id = id.join("/");
    Ok((Repo::new(id.strip_suffix(".git").unwrap_or(&id)), rest))
}

/// `id[@revision][/path]`, or a page's path without its host.
fn from_id(text: &str) -> Result<Repo, LocationError> {
    match text.split_once('@') {
        Some((id, revision)) => {
            let id = segments(id);
            let (repo, path) = split_id(&id, false)?;
            Ok(repo.at(&[segments(revision), path.to_vec()].concat()))
        }
        None => from_path(&segments(text)),
    }
}

/// A file of a Space or a dataset is fetched as any URL is.
fn file_of_another_repo(url: &Url) -> Option<String> {
    let mut path: Vec<&str> = url.path_segments()?.collect();
    let ["spaces" | "datasets", _, _, view @ ("resolve" | "blob"), _, _, ..] = &mut path[..] else { return None };
    *view = "resolve";
    url.join(&format!("/{}", path.join("/"))).ok().map(String::from)
}

fn from_page(url: &Url) -> Result<Repo, LocationError> {
    let path = url.path();
    let repo = from_path(&segments(path.strip_prefix("/api/models/").unwrap_or(path)))?;
    Ok(match url.query_pairs().find(|(key, _)| key == "show_file_info") {
        Some((_, file)) => repo.inside(&file),
        None => repo,
    })
}

fn from_path(segments: &[String]) -> Result<Repo, LocationError> {
    let is_view = |part: &String| ["tree", "blob", "resolve", "raw", "blame", "commit", "revision"].contains(&&**part);
    let legacy = matches!(segments, [_, view, next, ..] if is_view(view) && !is_view(next));
    let (repo, rest) = split_id(segments, legacy)?;
    Ok(match rest {
        [view, rest @ ..] if is_view(view) => repo.at(rest),
        [.., file] if is_onnx(file) => repo.inside(&rest.join("/")),
        _ => repo,
    })
}

/// The Hub client's own check.
pub(crate) fn is_id(id: &str) -> bool {
    let is_part = |part: &str| {
        (1..=96).contains(&part.len())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            && part.trim_matches(['-', '.']) == part
    };
    id.split('/').count() <= 2 && id.split('/').all(is_part) && !id.contains("--") && !id.contains("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As `id revision file folder`, with `-` for none.
    fn shown(text: &str) -> String {
        match Location::parse(text).unwrap() {
            Location::Url(url) => url,
            Location::Repo(Repo { id, revision, file, folder }) => {
                [Some(id), revision, file, folder].map(|part| part.unwrap_or("-".into())).join(" ")
            }
        }
    }

    #[test]
    fn reads_what_people_paste() {
        let cases = [
            ("a/b", "a/b - - -"),
            ("  “a / b”,\n", "a/b - - -"),
            ("bert-base-uncased", "bert-base-uncased - - -"),
            ("a/b@v1.0", "a/b v1.0 - -"),
            ("gpt2@refs/pr/7", "gpt2 refs/pr/7 - -"),
            ("a/b/onnx/model_q4.onnx", "a/b - onnx/model_q4.onnx -"),
            ("hf://models/a/b@dev/onnx/m.onnx", "a/b dev onnx/m.onnx -"),
            ("HF.co/a/b/", "a/b - - -"),
            ("https://huggingface.co/gpt2", "gpt2 - - -"),
            ("https://huggingface.co/gpt2/resolve/main/onnx/m.onnx", "gpt2 main onnx/m.onnx -"),
            ("https://huggingface.co/a/tree/tree/main", "a/tree main - -"),
            ("https://huggingface.co/a/b.git", "a/b - - -"),
            ("git@hf.co:a/b", "a/b - - -"),
            ("https://huggingface.co/a/b/tree/x%2Fy/en/amy#top", "a/b x/y - en/amy"),
            ("huggingface.co/a/b/blob/refs/pr/3/my%20model.onnx", "a/b refs/pr/3 my model.onnx -"),
            ("https://huggingface.co/a/b/resolve/main/m.onnx?download=true", "a/b main m.onnx -"),
            ("https://huggingface.co/a/b/blob/main/model.safetensors", "a/b main - -"),
            ("https://huggingface.co/a/b?show_file_info=onnx%2Fm.onnx", "a/b - onnx/m.onnx -"),
            ("https://huggingface.co/a/b/discussions/4", "a/b - - -"),
            ("https://huggingface.co/a/b/commit/0a1b", "a/b 0a1b - -"),
            ("hf.co/spaces/a/b/blob/main/m.onnx", "https://hf.co/spaces/a/b/resolve/main/m.onnx"),
            (
                "https://hf.co/datasets/a/b/resolve/v1/x/m.onnx?download=true",
                "https://hf.co/datasets/a/b/resolve/v1/x/m.onnx",
            ),
            ("<https://example.org/a b.onnx?v=2>", "https://example.org/a%20b.onnx?v=2"),
            ("https://huggingface.co.example.org/a/b", "https://huggingface.co.example.org/a/b"),
        ];
        assert_eq!(cases.map(|(text, _)| shown(text)), cases.map(|(_, expected)| expected));
    }

    #[test]
    fn parameters_refine_the_text() {
        let of = |query| Location::of(&Config::from_query(query).0, "https://page.test/app/?run=1");
        let repo = Repo { revision: Some("v1".into()), file: Some("b.onnx".into()), ..Repo::new("a/b") };
        assert_eq!(of("model=a/b@v1/a.onnx&file=b.onnx"), Ok(Location::Repo(repo)));
        assert_eq!(of("model=./m.onnx"), Ok(Location::Url("https://page.test/app/m.onnx".into())));
        assert_eq!(of("model=./m.onnx&revision=v1"), Err(LocationError::NotARepo));
    }

    #[test]
    fn says_why_the_rest_is_no_location() {
        let error = |text: &str| Location::parse(text).unwrap_err();
        assert_eq!(error(" '' "), LocationError::Empty);
        assert_eq!(error(&format!("hf_{}", "x".repeat(34))), LocationError::Token);
        assert_eq!(error("hf.co/datasets/a/b"), LocationError::NotAModel("datasets".into()));
        assert_eq!(error("file:///tmp/m.onnx"), LocationError::Scheme);
        assert_eq!(error("https://me:secret@example.org/m.onnx"), LocationError::Credentials);
        for text in ["my model", "../b", "a/-b", "a--b", "a/b?x", "@main", "https://", "https://hf.co/", "a%2Fb/c"] {
            assert_eq!(error(text), LocationError::NotAnId(text.into()));
        }
    }
}
