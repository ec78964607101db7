//! From the names on the command line to an order, and to the only files that the server may give.

use std::collections::BTreeMap;

use contract::LARGEST_MODEL_BYTES;
use contract::format::{bytes, count, file_name, first_few};
use contract::protocol::UserError;
use contract::protocol::command::{JobRequest, NamedModel, ServedFile};
use contract::settings::{Job, JobKind, Workload, to_query};
use data::companions::POOLING_PATH;
use data::workloads::parts;
use data::{checkpoints, companions, files};
use hub::{DEFAULT_HUB, Hub, Location, LocationError};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::exit::Printed;
use crate::invocation::{Action, Invocation, Misuse, idle, is_outcome};
use crate::own_ort::{self, OwnOrtError};
use crate::remedies;

/// As for a folder that is dropped on the page.
const MOST_FILES: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    /// Absolute, with forward slashes.
    pub path: String,
    pub is_folder: bool,
    pub bytes: u64,
}

pub trait Disk {
    fn find(&self, path: &str) -> Option<Found>;
    /// At most `most` of the folder's files that are not hidden, by their paths within it.
    fn list(&self, folder: &str, deep: bool, most: usize) -> Vec<String>;
    /// The locations that a model gives for its external data, as it writes them.
    fn data_of(&self, model: &str) -> Vec<String>;
    fn text(&self, path: &str) -> Option<String>;
    fn gzip_bytes(&self, path: &str) -> u64;
}

#[derive(Debug, Default, Serialize)]
pub struct ResolvedFiles {
    pub request: JobRequest,
    /// Where each offered file is, by its id.
    pub files: Vec<String>,
    /// The same for the user's copy of ONNX Runtime Web, by their names.
    pub ort_files: BTreeMap<String, String>,
    pub hub: String,
    /// The `user:password` of the Hub's address, which is in no other field.
    pub hub_credentials: Option<String>,
    /// Whether that is the Hub which the user's token is for: that of `HF_ENDPOINT`, or else Hugging Face.
    pub is_tokens_hub: bool,
    pub remarks: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
enum FilesError {
    #[error("There is no file or folder {0}. Check the path.")]
    Missing(String),
    #[error(
        "There is no file or folder {0}. Check the path. For a file of a Hub repo, write -m OWNER/NAME --file PATH."
    )]
    MissingModel(String),
    #[error("The folder {0} has no .onnx file, and no checkpoint in safetensors. Name another folder.")]
    NoModel(String),
    #[error("The folder {0} has its checkpoint only in PyTorch's format. {advice}", advice = checkpoints::PICKLE_ADVICE)]
    Pickle(String),
    #[error("The folder {0} has no model {1}. It has {2}.")]
    NoSuchModel(String, String, String),
    #[error("{0} holds no example. Bring text (.txt, .csv, .json, .jsonl), images, sounds, or tensors (.npz, .npy).")]
    NoExamples(String),
    #[error("The folder {0} has more than {most} files. Name a smaller one.", most = count(MOST_FILES as u64))]
    Crowded(String),
    #[error("{0} takes {size}, and a browser can open {most}. Choose a smaller file.", size = bytes(*.1), most = bytes(LARGEST_MODEL_BYTES))]
    TooLarge(String, u64),
    #[error("{0} is one of the files that this reads, and would be overwritten. Choose another name.")]
    Overwritten(String),
    #[error("Several files can be open together, but a Hub id or a URL only alone. Download them, and name the files.")]
    MixedModels,
    #[error("The Hub cannot be \"{0}\". Set --hub or HF_ENDPOINT to an address that starts with https:// or http://.")]
    NoHub(String),
    #[error("{}", remedies::of_failure(&.0.to_string(), .0.remedy()))]
    Address(#[from] LocationError),
    #[error(transparent)]
    Misuse(#[from] Misuse),
    #[error(transparent)]
    OwnOrt(#[from] OwnOrtError),
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// An address, and the `user:password` that it had. It need not be well formed, since it may be printed as a fault.
fn without_credentials(address: &str) -> (String, Option<String>) {
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + "://".len()));
    rest.rsplit_once('@')
        .map_or((address.into(), None), |(credentials, rest)| (format!("{scheme}{rest}"), Some(credentials.into())))
}

/// So that a mistyped path never goes to the Hub, where it might be simulated.
fn looks_like_a_path(name: &str) -> bool {
    let is_file = [".onnx", ".safetensors", ".json", "/"].iter().any(|end| name.to_lowercase().ends_with(end));
    let is_address = name.contains("://") || ["huggingface.co/", "hf.co/"].iter().any(|host| name.starts_with(host));
    !is_address && (is_file || name.starts_with(['.', '/', '~']) || name.contains('\\'))
}

/// Its own file first. An adapter brings each checkpoint that could be its base, and the page chooses.
fn of_checkpoint(own: usize, paths: &[&str]) -> IndexSet<usize> {
    let may_be_base = |&at: &usize| checkpoints::is_adapter(paths[own]) && !checkpoints::is_adapter(paths[at]);
    let with_its_files = |at: usize| {
        let files = checkpoints::files_of(paths[at], paths).into_iter().map(|(_, at)| at);
        [at].into_iter().chain(files).chain(companions::among(paths[at], paths))
    };
    [own]
        .into_iter()
        .chain(checkpoints::among(paths).into_iter().filter(may_be_base))
        .flat_map(with_its_files)
        .collect()
}

/// The files under one folder, as if that had been dropped.
struct Drop {
    folder: String,
    /// The start of each path that the page sees.
    shown: String,
}

struct FileResolver<'a, D> {
    disk: &'a D,
    job: Job,
    resolved: ResolvedFiles,
}

impl Invocation {
    pub fn resolve_files(&self, disk: &impl Disk) -> Result<ResolvedFiles, Printed> {
        let resolver = FileResolver { disk, job: self.job.clone(), resolved: ResolvedFiles::default() };
        resolver.complete(self).map_err(|error| Printed::refusal(error, self.colours))
    }
}

impl<D: Disk> FileResolver<'_, D> {
    fn complete(mut self, invocation: &Invocation) -> Result<ResolvedFiles, FilesError> {
        let plan = &invocation.plan;
        let is_for_a_person = invocation.plan.action == Action::Serve;
        let mut models = Vec::new();
        for name in &plan.models {
            models.push(self.model(name, models.is_empty(), is_for_a_person)?);
        }
        // They are its parts, as if they had been dropped together.
        if self.workload() == Workload::Pipeline && self.job.kind != JobKind::Compare && models.len() > 1 {
            models.iter().all(|model| !model.files.is_empty()).then_some(()).ok_or(FilesError::MixedModels)?;
            let files = models.iter().flat_map(|model| model.files.clone()).collect();
            models = vec![NamedModel { files, ..models.remove(0) }];
        }
        let mut examples = Vec::new();
        for path in &plan.examples {
            examples.extend(self.examples(path)?);
        }
        let addresses: Vec<&str> =
            models.iter().filter(|model| model.files.is_empty()).map(|model| model.name.as_str()).collect();
        if is_for_a_person && models.len() > 1 && !addresses.is_empty() {
            return Err(FilesError::MixedModels);
        }
        let has_adapter = models.iter().flat_map(|model| &model.files).any(|file| checkpoints::is_adapter(&file.path));
        let relayed = self.relay(&addresses, has_adapter, invocation)?;
        if let (JobKind::Compare, [_, second]) = (self.job.kind, &models[..]) {
            let against = self.job.changes().into_iter().chain([("file".into(), second.name.clone())]);
            self.job.against = to_query(against);
        }
        let is_read =
            |path: &&String| self.disk.find(path).is_some_and(|found| self.resolved.files.contains(&found.path));
        if let Some(path) = plan.outputs.iter().chain(&plan.save).find(is_read) {
            return Err(FilesError::Overwritten(path.clone()));
        }
        let query = self.job.to_query();
        let save = invocation.save;
        let own_ort = invocation.own_ort.as_ref().map(|folder| own_ort::find(self.disk, folder));
        let (own_ort, ort_files) = own_ort.transpose()?.unzip();
        Ok(ResolvedFiles {
            request: JobRequest { is_for_a_person, query, models, examples, relayed, save, own_ort },
            ort_files: ort_files.unwrap_or_default(),
            ..self.resolved
        })
    }

    fn workload(&self) -> Workload {
        self.job.resolved().config.work.workload
    }

    /// The starts of the addresses that the command fetches: those of the Hub, and the folders of models' URLs.
    /// An adapter's base may be on the Hub.
    fn relay(
        &mut self,
        addresses: &[&str],
        has_adapter: bool,
        invocation: &Invocation,
    ) -> Result<Vec<String>, FilesError> {
        let mut relayed = Vec::new();
        let mut needs_hub = has_adapter || invocation.plan.action == Action::Serve;
        for address in addresses {
            match Location::parse(address)? {
                Location::Repo(_) => needs_hub = true,
                Location::Url(url) => relayed.push(format!("{}/", folder_of(hub::without_query(&url)))),
            }
        }
        let config = &mut self.job.config;
        if config.hub.is_some() && !needs_hub {
            return Err(idle("hub", "no model is a Hub id").into());
        }
        let named = config.hub.take().or(invocation.usual_hub.clone()).filter(|_| needs_hub);
        let (hub, credentials) = named.as_deref().map(without_credentials).unzip();
        config.hub = hub;
        self.resolved.hub_credentials = credentials.flatten();
        if let Some(hub) =
            config.hub.as_ref().filter(|hub| !["http://", "https://"].iter().any(|start| hub.trim().starts_with(start)))
        {
            return Err(FilesError::NoHub(hub.clone()));
        }
        // As the page will write it.
        self.resolved.hub = format!("{}/", Hub::named(config.hub.as_deref(), DEFAULT_HUB).address());
        let usual = invocation.usual_hub.as_deref().map(|hub| without_credentials(hub).0);
        self.resolved.is_tokens_hub =
            Hub::named(usual.as_deref(), DEFAULT_HUB) == Hub::named(config.hub.as_deref(), DEFAULT_HUB);
        relayed.extend(needs_hub.then(|| self.resolved.hub.clone()));
        Ok(relayed)
    }

    fn model(&mut self, name: &str, is_first: bool, is_for_a_person: bool) -> Result<NamedModel, FilesError> {
        let Some(found) = self.disk.find(name) else {
            if looks_like_a_path(name) {
                return Err(FilesError::MissingModel(name.into()));
            }
            self.job.config.model = self.job.config.model.take().or(is_first.then(|| name.into()));
            return Ok(NamedModel { name: name.into(), files: Vec::new() });
        };
        let config = &self.job.config;
        let correction = config.correction().map(String::from);
        let of_a_repo = [("revision", &config.revision), ("simulate", &correction), ("file", &config.file)];
        let is_idle =
            |(flag, value): &(&str, &Option<String>)| value.is_some() && (*flag != "file" || !found.is_folder);
        if let Some((flag, _)) = of_a_repo.into_iter().find(is_idle).filter(|_| is_first) {
            return Err(idle(flag, format!("{name} is on this machine, and it is for a model of the Hub")).into());
        }
        let mut wanted = self.job.config.file.take_if(|_| is_first);
        let mut found = found;
        // A checkpoint is its whole folder.
        if !found.is_folder && checkpoints::is_checkpoint(&found.path) {
            wanted = Some(file_name(&found.path).into());
            found = Found { path: folder_of(&found.path).into(), is_folder: true, bytes: 0 };
        }
        let (drop, paths) = match found.is_folder {
            true => self.in_folder(
                name,
                &found,
                wanted,
                self.workload() == Workload::Pipeline
                    || (is_first && (is_for_a_person || self.job.kind.is_interleaved())),
            )?,
            false => self.around(name, &found),
        };
        let files = self.with_data(name, &drop, paths)?;
        Ok(NamedModel { name: files[0].path.clone(), files })
    }

    /// A file, with the companions beside it. In a repo's `onnx` folder, those of the repo too.
    fn around(&mut self, name: &str, found: &Found) -> (Drop, Vec<String>) {
        let own_folder = folder_of(&found.path);
        let file = file_name(&found.path);
        let (folder, inner) =
            if file_name(own_folder) == "onnx" { (folder_of(own_folder), "onnx/") } else { (own_folder, "") };
        let mut near: Vec<String> =
            self.disk.list(own_folder, false, MOST_FILES).iter().map(|path| format!("{inner}{path}")).collect();
        if !inner.is_empty() {
            near.extend(self.disk.list(folder, false, MOST_FILES));
        }
        near.extend(self.disk.find(&format!("{folder}/{POOLING_PATH}")).map(|_| POOLING_PATH.into()));
        let model = format!("{inner}{file}");
        let near: Vec<&str> = near.iter().map(String::as_str).collect();
        let companions: Vec<String> = companions::among(&model, &near)
            .into_iter()
            .map(|at| near[at].into())
            .filter(|_| !is_outcome(file))
            .collect();
        self.resolved
            .remarks
            .extend((!companions.is_empty()).then(|| format!("{name} comes with {}.", companions.join(", "))));
        let shown = if name == file || name == model { String::new() } else { format!("{}/", file_name(folder)) };
        (
            Drop { folder: folder.into(), shown },
            [vec![model.clone()], self.other_parts(&model, &near), companions].concat(),
        )
    }

    /// What the page would use of the folder, so that the rest need not be sent.
    fn in_folder(
        &self,
        name: &str,
        found: &Found,
        wanted: Option<String>,
        with_others: bool,
    ) -> Result<(Drop, Vec<String>), FilesError> {
        let (drop, all) = self.walk(name, found)?;
        let paths: Vec<&str> = all.iter().map(String::as_str).collect();
        let files::Selection { models, checkpoints, examples, .. } = files::sort(&paths, true);
        let choices = [&models[..], &checkpoints].concat();
        let model = match wanted {
            None if choices.is_empty() && paths.iter().any(|path| checkpoints::is_pickle(path)) => {
                return Err(FilesError::Pickle(name.into()));
            }
            None => *choices.first().ok_or_else(|| FilesError::NoModel(name.into()))?,
            Some(wanted) => {
                let is_it = |path: &str| path == wanted || path == format!("{wanted}.index.json");
                let by_name = || choices.iter().find(|&&at| is_it(file_name(paths[at])));
                *choices.iter().find(|&&at| is_it(paths[at])).or_else(by_name).ok_or_else(|| {
                    let has = first_few(choices.iter().map(|&at| all[at].clone()), 5).join(", ");
                    FilesError::NoSuchModel(
                        name.into(),
                        wanted.clone(),
                        if has.is_empty() { "none".into() } else { has },
                    )
                })?
            }
        };
        if checkpoints.contains(&model) {
            let used = of_checkpoint(model, &paths).into_iter().chain(examples);
            return Ok((drop, used.map(|at| all[at].clone()).collect()));
        }
        let parts = self.other_parts(paths[model], &paths);
        let others = models.into_iter().filter(|&at| at != model && (with_others || parts.contains(&all[at])));
        let used = [model].into_iter().chain(others).chain(companions::among(paths[model], &paths)).chain(examples);
        Ok((drop, used.map(|at| all[at].clone()).collect()))
    }

    /// Those of `paths` that a generation may need beside `model`.
    fn other_parts(&self, model: &str, paths: &[&str]) -> Vec<String> {
        let settings = &self.job.config.work;
        let paths = Vec::from_iter(paths.iter().copied().filter(|path| path.ends_with(".onnx")));
        let find = |part: &&str| match settings.names_file_of(part) {
            true => parts::named(part, settings, &paths).ok(),
            false => parts::beside(model, part, &paths).filter(|_| parts::role(model) != Some(part)),
        };
        let all = [parts::ENCODER, parts::DECODER, parts::WITH_PAST].iter().filter_map(find);
        all.filter(|_| self.workload() == Workload::Generate).map(String::from).collect()
    }

    fn walk(&self, name: &str, folder: &Found) -> Result<(Drop, Vec<String>), FilesError> {
        let paths = self.disk.list(&folder.path, true, MOST_FILES + 1);
        let drop = Drop { folder: folder.path.clone(), shown: format!("{}/", file_name(&folder.path)) };
        (paths.len() <= MOST_FILES).then_some((drop, paths)).ok_or_else(|| FilesError::Crowded(name.into()))
    }

    /// Data that is missing, or outside its model's folder, is left for the page to explain.
    fn with_data(&mut self, name: &str, drop: &Drop, mut paths: Vec<String>) -> Result<Vec<ServedFile>, FilesError> {
        let size = |path: &str| {
            self.disk.find(&format!("{}/{path}", drop.folder)).filter(|found| !found.is_folder).map(|found| found.bytes)
        };
        let models: Vec<String> = paths
            .iter()
            .enumerate()
            .filter(|(at, path)| {
                (*at == 0 && !checkpoints::is_checkpoint(path)) || path.to_lowercase().ends_with(".onnx")
            })
            .map(|(_, path)| path.clone())
            .collect();
        for (at, model) in models.iter().enumerate() {
            let mut total = size(model).unwrap_or(0);
            let beside = &model[..model.len() - file_name(model).len()];
            let locations = if total > LARGEST_MODEL_BYTES {
                Vec::new()
            } else {
                self.disk.data_of(&format!("{}/{model}", drop.folder))
            };
            for location in locations {
                let parts: Vec<&str> = location.split(['/', '\\']).filter(|part| !["", "."].contains(part)).collect();
                let path = format!("{beside}{}", parts.join("/"));
                if let Some(bytes) = size(&path).filter(|_| !parts.contains(&"..") && !paths.contains(&path)) {
                    total += bytes;
                    paths.push(path);
                }
            }
            if at == 0 && *model == paths[0] && total > LARGEST_MODEL_BYTES {
                return Err(FilesError::TooLarge(name.into(), total));
            }
        }
        Ok(self.add(drop, paths))
    }

    fn examples(&mut self, name: &str) -> Result<Vec<ServedFile>, FilesError> {
        let found = self.disk.find(name).ok_or_else(|| FilesError::Missing(name.into()))?;
        let alone = || {
            (Drop { folder: folder_of(&found.path).into(), shown: String::new() }, vec![file_name(&found.path).into()])
        };
        let (drop, all) = if found.is_folder { self.walk(name, &found)? } else { alone() };
        let paths: Vec<&str> = all.iter().map(String::as_str).collect();
        let files::Selection { examples, companions, .. } = files::sort(&paths, true);
        let used = std::collections::BTreeSet::from_iter(examples.into_iter().chain(companions));
        if used.is_empty() {
            return Err(FilesError::NoExamples(name.into()));
        }
        self.resolved.remarks.extend(files::unused_note(&paths, |at| used.contains(&at)));
        Ok(self.add(&drop, used.into_iter().map(|at| all[at].clone()).collect()))
    }

    fn add(&mut self, drop: &Drop, paths: Vec<String>) -> Vec<ServedFile> {
        let offered = |path: String| {
            self.resolved.files.push(format!("{}/{path}", drop.folder));
            ServedFile { id: self.resolved.files.len() - 1, path: format!("{}{path}", drop.shown) }
        };
        paths.into_iter().map(offered).collect()
    }
}
