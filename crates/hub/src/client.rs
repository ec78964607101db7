//! From a location to a model's bytes: the listing, the choice of file, and every way around an outage.

mod checkpoint;

use contract::reports::{HubIdentity, Warning};
use data::checkpoints::is_checkpoint;
use data::companions::{self, Kind};
use url::Url;

use crate::address::{DEFAULT_HUB, Hub, RELAY, Token, encode_path};
use crate::download::{Downloads, FileRequest, admit};
use crate::history::ListingHistory;
use crate::host::Host;
use crate::listing::{File, Listing, ModelInfo, Variant, parse_tree};
use crate::location::{Location, Repo};
use crate::refusal::Refusal;
use crate::transport::Transport;
use crate::urls::{absolute, file_name};

/// A hundred thousand files.
const MOST_PAGES: usize = 100;

/// A larger `vocab.json` is no CTC model's letters, but only repeats a tokenizer.
const LARGEST_ALPHABET_BYTES: u64 = 100_000;

/// Fetches one model.
pub struct Client<'a, H: Host> {
    transport: Transport<'a, H>,
    downloads: Downloads<H::File>,
    /// The Hub that answers, which becomes the relay when the default Hub is blocked.
    pub hub: Hub,
    location: Location,
    /// Set once the Hub, or an earlier visit, has listed the repo.
    listing: Option<Listing>,
    /// Whether the listing is that of an earlier visit.
    offline: bool,
    /// Whether the relay is known to be absent.
    no_relay: bool,
}

pub(crate) struct Opened<File> {
    /// From the repo's root, or the name at the end of a URL.
    pub path: String,
    pub file: File,
}

pub(crate) enum Found<File> {
    Onnx(Opened<File>),
    /// Its path. Nothing of it is fetched yet.
    Checkpoint(Repo, String),
}

/// Opens the model as its files come.
// Pages have one thread, so these futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait ModelReader<File> {
    type Error;

    /// Returns the locations of its external data.
    async fn parse(&self, path: &str, model: &File) -> Result<Vec<String>, Self::Error>;
    async fn open(&self, data: &[File]) -> Result<(), Self::Error>;
    /// Why a checkpoint cannot be converted, by its configs and the starts of its weights.
    async fn refusal_of(&self, checkpoint: &[CheckpointFile<File>]) -> Result<Option<Refusal>, Self::Error>;
}

pub struct CheckpointFile<File> {
    /// Within the checkpoint.
    pub name: String,
    /// Perhaps only its start.
    pub file: File,
    /// Of all of it, where that is more.
    pub bytes: Option<u64>,
}

pub enum Files<File> {
    /// With its external data.
    Onnx(File, Vec<File>),
    Checkpoint(Vec<CheckpointFile<File>>),
}

/// All that came of asking for a model.
pub struct Fetched<File> {
    pub name: String,
    /// `None` for a URL.
    pub repo: Option<HubIdentity>,
    /// The ONNX files of the repo, and then its checkpoints.
    pub variants: Vec<Variant>,
    /// The repo's files that say what the model's data is, with their paths.
    pub configs: Vec<(String, File)>,
    /// Reasons to doubt that it is the file which was asked for.
    pub warnings: Vec<Warning>,
    /// The model, or why not and what could be learnt instead.
    pub files: Result<Files<File>, (Refusal, ModelInfo)>,
}

impl<'a, H: Host> Client<'a, H> {
    /// `hub` is the `hub` parameter, and `origin` the page's.
    pub fn new(host: &'a H, location: Location, hub: Option<&str>, origin: &str, token: Option<Token>) -> Self {
        let hub = Hub::named(hub, origin);
        let token = token.filter(|_| matches!(location, Location::Repo(_)));
        let transport = Transport { host, token, relay: Hub::named(Some(RELAY), origin) };
        Self { transport, downloads: Downloads::new(), hub, location, listing: None, offline: false, no_relay: false }
    }

    pub async fn fetch<R: ModelReader<H::File>>(&mut self, reader: &R) -> Result<Fetched<H::File>, R::Error> {
        let mut files = self.files(reader).await?;
        // The repo has changed, and its new files cannot be had.
        if files.as_ref().is_err_and(Refusal::is_outage) && !self.offline && self.listing.is_some() {
            let listing = self.listing.clone();
            let cached = self.last_good().await;
            if cached.is_some() && cached != listing {
                self.offline = true;
                match self.files(reader).await? {
                    Ok(earlier) => files = Ok(earlier),
                    Err(_) => (self.listing, self.offline) = (listing, false),
                }
            }
        }
        let mut configs = Vec::new();
        if let Ok((path, files)) = &files {
            if let Files::Onnx(_, data) = files {
                reader.open(data).await?;
            }
            configs = self.configs(path).await;
            self.remember(path).await;
        }
        let repo = self.identity(files.as_ref().ok().map(|(path, _)| path.as_str()));
        let files = match files {
            Ok((_, files)) => Ok(files),
            Err(refusal) => Err((refusal.clone(), self.model_info(&refusal).await)),
        };
        let name = repo.as_ref().map_or_else(|| self.location.name(), HubIdentity::name);
        let variants =
            self.listing.iter().flat_map(|listing| [listing.variants(), listing.checkpoints()]).flatten().collect();
        let commit = self.commit().and_then(|commit| commit.get(..7)).map(|commit| format!(", at commit {commit}"));
        let offline = self
            .offline
            .then(|| Warning::Offline(format!("the repo as it was last fetched{}", commit.unwrap_or_default())));
        let warnings = std::mem::take(&mut self.downloads.warnings).into_iter().chain(offline).collect();
        Ok(Fetched { name, repo, variants, configs, warnings, files })
    }

    /// Those that the listing has. The model can do without any.
    async fn configs(&mut self, model_path: &str) -> Vec<(String, H::File)> {
        let (Location::Repo(repo), Some(listing)) = (self.location.clone(), &self.listing) else { return Vec::new() };
        let paths = listing.paths();
        let own = companions::among(model_path, &paths).into_iter().map(|at| &listing.files[at]);
        let own: Vec<_> = own.filter_map(|file| Some((Kind::of(&file.path)?, file.size?, &file.path))).collect();
        let is_wanted = |kind: Kind, size: u64| {
            size <= if kind == Kind::Vocabulary { LARGEST_ALPHABET_BYTES } else { kind.largest_bytes() }
        };
        let listed: Vec<String> =
            own.into_iter().filter(|&(kind, size, _)| is_wanted(kind, size)).map(|(.., path)| path.clone()).collect();
        let mut configs = Vec::new();
        for path in listed {
            match self.repo_file(&repo, &path).await {
                Ok(file) => configs.push((path, file)),
                Err(_) => self
                    .downloads
                    .warnings
                    .push(Warning::UnreadConfig { path, reason: "It could not be downloaded.".into() }),
            }
        }
        configs
    }

    /// With the path of the model.
    async fn files<R: ModelReader<H::File>>(
        &mut self,
        reader: &R,
    ) -> Result<Result<(String, Files<H::File>), Refusal>, R::Error> {
        self.downloads = Downloads::new();
        Ok(match self.model().await {
            Ok(Found::Onnx(Opened { path, file })) => {
                self.data(&path, &reader.parse(&path, &file).await?).await.map(|data| (path, Files::Onnx(file, data)))
            }
            Ok(Found::Checkpoint(repo, path)) => {
                self.checkpoint(&repo, &path, reader).await?.map(|files| (path, Files::Checkpoint(files)))
            }
            Err(refusal) => Err(refusal),
        })
    }

    /// Only now that the model has opened.
    async fn remember(&mut self, path: &str) {
        self.downloads.keep_unverified(self.transport.host).await;
        if let (Location::Repo(repo), Some(listing), false) = (&self.location, &self.listing, self.offline) {
            let mut history = self.history(repo).await;
            history.add(repo, path, listing);
            self.transport
                .host
                .remember(&self.key(repo, ""), &serde_json::to_string(&history).expect("a listing is plain data"))
                .await;
        }
    }

    /// The same for the Hub and its relay.
    fn key(&self, repo: &Repo, ending: &str) -> String {
        let name = format!("{} {}{ending}", self.transport.unrelayed(self.hub.address()), repo.id.to_ascii_lowercase());
        blake3::hash(name.as_bytes()).to_hex().to_string()
    }

    async fn history(&self, repo: &Repo) -> ListingHistory {
        self.transport
            .host
            .recall(&self.key(repo, ""))
            .await
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default()
    }

    async fn last_good(&self) -> Option<Listing> {
        let Location::Repo(repo) = &self.location else { return None };
        // Version 1 of the cache kept one listing for each revision.
        let of_version_1 = async || {
            serde_json::from_str(
                &self.transport.host.recall(&self.key(repo, &format!("@{}", repo.revision_or_main()))).await?,
            )
            .ok()
        };
        match self.history(repo).await.last_good(repo) {
            None => of_version_1().await,
            listing => listing.cloned(),
        }
    }

    pub(crate) async fn model(&mut self) -> Result<Found<H::File>, Refusal> {
        let repo = match self.location.clone() {
            Location::Repo(repo) => repo,
            Location::Url(url) => {
                return Ok(Found::Onnx(Opened { file: self.url_file(&url).await?, path: file_name(&url) }));
            }
        };
        let refusal = match self.list(&repo).await {
            Ok(listing) => {
                let listing = self.listing.insert(listing);
                let path = listing.choose(&repo)?;
                if is_checkpoint(&path) {
                    return Ok(Found::Checkpoint(repo, path));
                }
                let chosen = listing.variants().into_iter().find(|variant| variant.path == path);
                admit(chosen.and_then(|variant| variant.bytes).unwrap_or(0))?;
                return Ok(Found::Onnx(Opened { file: self.repo_file(&repo, &path).await?, path }));
            }
            Err(refusal) => refusal,
        };
        // Some mirrors serve files and no API, and the Hub limits the two apart.
        if (refusal.is_outage() || refusal == Refusal::NotFound) && !repo.file.as_deref().is_some_and(is_checkpoint) {
            for path in repo.file.as_deref().map_or(HubIdentity::USUAL_PATHS.to_vec(), |file| vec![file]) {
                match self.repo_file(&repo, path).await {
                    Ok(file) => return Ok(Found::Onnx(Opened { path: path.into(), file })),
                    Err(Refusal::NoFile(_) | Refusal::Blocked(_)) => {}
                    Err(other @ Refusal::Broken(_)) => return Err(other),
                    Err(other) if other.is_outage() => break,
                    Err(other) => return Err(other),
                }
            }
        }
        Err(refusal)
    }

    /// The files of external data. `locations` are relative to the model at `model_path`, and stay inside its folder.
    pub(crate) async fn data(&mut self, model_path: &str, locations: &[String]) -> Result<Vec<H::File>, Refusal> {
        let mut files = Vec::new();
        for location in locations {
            files.push(self.data_file(model_path, location).await?);
        }
        Ok(files)
    }

    async fn data_file(&mut self, model_path: &str, location: &str) -> Result<H::File, Refusal> {
        match self.location.clone() {
            Location::Url(url) => self.url_file(&absolute(&url, &encode_path(location))).await,
            Location::Repo(repo) => {
                let folder = model_path.rfind('/').map_or("", |slash| &model_path[..=slash]);
                self.repo_file(&repo, &format!("{folder}{location}")).await
            }
        }
    }

    /// `path` is that of the file, if it was fetched.
    pub(crate) fn identity(&self, path: Option<&str>) -> Option<HubIdentity> {
        let Location::Repo(repo) = &self.location else { return None };
        let listing = self.listing.as_ref();
        Some(HubIdentity {
            id: listing.map_or(&repo.id, |listing| &listing.id).clone(),
            commit: self.commit().map(String::from),
            file: path
                .map(String::from)
                .or_else(|| listing.map_or(repo.file.clone(), |listing| listing.choose(repo).ok())),
            task: listing.and_then(|listing| listing.pipeline_tag.clone()),
            model_type: listing.and_then(|listing| listing.model_type.clone()),
        })
    }

    /// What could be learnt of a model that was refused.
    pub(crate) async fn model_info(&self, refusal: &Refusal) -> ModelInfo {
        let repo = match &self.location {
            Location::Repo(repo) => repo,
            // A file called model.onnx is named by its folder.
            Location::Url(url) => {
                let path = Url::parse(url).map(|url| url.path().replace('/', " ")).unwrap_or_default();
                return ModelInfo { name: path, ..ModelInfo::default() };
            }
        };
        let mut model_info = self.listing.as_ref().map(Listing::model_info).unwrap_or_default();
        if self.listing.is_none() {
            model_info.name.clone_from(&repo.id);
        }
        let reachable = !self.offline && (self.listing.is_some() || !matches!(refusal, Refusal::Blocked(_)));
        if reachable && (refusal.simulates() || refusal.is_outage()) {
            let read =
                async |name: &str| self.transport.page(&self.resolve_url(repo, name)).await.ok().map(|(text, _)| text);
            model_info.config_json = read("config.json").await;
            let preprocessor = "preprocessor_config.json";
            let is_listed = |listing: &Listing| listing.files.iter().any(|file| file.path == preprocessor);
            if model_info.config_json.is_some() && self.listing.as_ref().is_none_or(is_listed) {
                model_info.preprocessor_json = read(preprocessor).await;
            }
        }
        model_info
    }

    async fn list(&mut self, repo: &Repo) -> Result<Listing, Refusal> {
        if self.offline {
            return self.last_good().await.ok_or(Refusal::NotFound);
        }
        let mut info = self.info(&self.hub, repo).await;
        if matches!(info, Err(Refusal::Blocked(_))) {
            info = self.turn_to_relay(repo).await.unwrap_or(info);
        }

        let mut listing = match info {
            Err(refusal) if refusal.is_outage() => {
                let earlier = self.last_good().await.ok_or(refusal)?;
                self.offline = true;
                return Ok(earlier);
            }
            info => info?,
        };
        match self.tree(&listing.id, listing.commit.as_deref().unwrap_or(repo.revision_or_main())).await {
            Ok(files) => listing.files = files,
            Err(refusal) => {
                match self.last_good().await.filter(|cached| cached.commit.is_some() && cached.commit == listing.commit)
                {
                    Some(cached) => listing.files = cached.files,
                    None if listing.files.is_empty() => return Err(refusal),
                    None => {}
                }
            }
        }
        Ok(listing)
    }

    async fn info(&self, hub: &Hub, repo: &Repo) -> Result<Listing, Refusal> {
        let (json, _) = self.transport.page(&hub.info_url(&repo.id, repo.revision.as_deref())).await?;
        Listing::parse_info(&json).ok_or(Refusal::NotAHub)
    }

    /// Changes to the relay, if the default Hub was asked for and the page's server answers as a Hub does.
    async fn turn_to_relay(&mut self, repo: &Repo) -> Option<Result<Listing, Refusal>> {
        if self.hub.address() != DEFAULT_HUB || std::mem::replace(&mut self.no_relay, true) {
            return None;
        }
        let relay = self.transport.relay.clone();
        let reply = self.transport.get(&relay.info_url(&repo.id, repo.revision.as_deref()), 0).await.ok()?;
        // A server with no relay answers with its index page, or with an error of its own.
        let info = match reply.status {
            200 => Ok(Listing::parse_info(&self.transport.host.text(reply.body).await?)?),
            status if status == 429 || reply.error_code.is_some() || reply.error_message.is_some() => {
                Err(Refusal::of_hub(&reply, ""))
            }
            _ => return None,
        };
        self.hub = relay;
        Some(info)
    }

    async fn tree(&self, id: &str, revision: &str) -> Result<Vec<File>, Refusal> {
        let mut url = self.hub.tree_url(id, revision);
        let mut files = Vec::new();
        for _ in 0..MOST_PAGES {
            let (json, link) = self.transport.page(&url).await?;
            files.extend(parse_tree(&json).ok_or(Refusal::NotAHub)?);
            let Some(next) = link.as_deref().and_then(next_link) else { return Ok(files) };
            // A relay or mirror passes on links to the Hub behind it, so only their cursor is taken.
            let cursor = || absolute(&url, next.find('?').map_or("", |at| &next[at..]));
            url = if next.starts_with(&format!("{}/", self.hub.address())) { next.into() } else { cursor() };
        }
        Err(Refusal::NotAHub)
    }

    fn resolve_url(&self, repo: &Repo, path: &str) -> String {
        let id = self.listing.as_ref().map_or(&repo.id, |listing| &listing.id);
        self.hub.resolve_url(id, self.commit().unwrap_or(repo.revision_or_main()), path)
    }

    fn commit(&self) -> Option<&str> {
        self.listing.as_ref()?.commit.as_deref()
    }

    async fn repo_file(&mut self, repo: &Repo, path: &str) -> Result<H::File, Refusal> {
        let File { size, sha256, .. } = self.listing.as_ref().map(|listing| listing.file(path)).unwrap_or_default();
        loop {
            let url = self.resolve_url(repo, path);
            let pinned = self.commit().is_some();
            let request = FileRequest { url: &url, name: path, size, sha256: sha256.as_deref(), pinned, on_hub: true };
            match self.downloads.fetch(&self.transport, &request).await {
                // A firewall may pass the Hub and block its CDN.
                Err(Refusal::Blocked(_)) if self.turn_to_relay(repo).await.is_some() => {}
                result => return result,
            }
        }
    }

    async fn url_file(&mut self, url: &str) -> Result<H::File, Refusal> {
        self.downloads
            .fetch(
                &self.transport,
                &FileRequest { url, name: &file_name(url), size: None, sha256: None, pinned: false, on_hub: false },
            )
            .await
    }
}

fn next_link(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("rel=\"next\"")).map(|(url, _)| url)
}
