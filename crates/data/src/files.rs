//! Sorts out the files of one drop by their paths.

use contract::format::file_name;
use contract::protocol::UserError;
use contract::reports::Remedy;

use crate::{checkpoints, companions, examples};

/// The index of each file that has a part to play. The rest may be external data.
#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    /// Best first.
    pub models: Vec<usize>,
    /// The same. The first is also the model, if there is no other.
    pub checkpoints: Vec<usize>,
    pub examples: Vec<usize>,
    pub companions: Vec<usize>,
    /// A `.json` that turns out to be no report may be among the examples.
    pub reports: Vec<usize>,
}

/// Why a drop gives no model to run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DropError {
    #[error("There is no file in that. Drop an .onnx file, or the folder that holds one or a checkpoint.")]
    Empty,
    #[error("{0} is kept for the next model, since there is no model yet. Add the .onnx file, or paste a Hub id.")]
    InputsAlone(String),
    #[error(
        "The model keeps its weights in {}, which did not come with it.",
        first_few(.0)
    )]
    MissingData(Vec<String>),
    #[error("The model keeps its weights in {wanted}, and {given} has another name. If it is that file, rename it.")]
    MisnamedData { wanted: String, given: String },
}

impl UserError for DropError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::MissingData(_) | Self::MisnamedData { .. } => Some(Remedy::AddData),
            _ => None,
        }
    }
}

impl DropError {
    /// `missing` is not empty. Browsers and file managers number a second copy, as in `model.onnx (1).data`.
    pub fn of_missing_data(missing: Vec<String>, paths: &[&str]) -> Self {
        let letters =
            |path: &str| file_name(path).to_lowercase().replace("copy", "").replace(|c: char| !c.is_alphabetic(), "");
        let is_near = |path: &&&str| letters(path) == letters(&missing[0]) && file_name(path).contains(['(', ' ']);
        match paths.iter().rfind(is_near) {
            Some(given) => Self::MisnamedData { wanted: missing[0].clone(), given: given.to_string() },
            None => Self::MissingData(missing),
        }
    }
}

fn first_few(names: &[String]) -> String {
    let more = if names.len() > 3 { format!(" and {} more", names.len() - 3) } else { String::new() };
    names[..names.len().min(3)].join(", ") + &more
}

/// Whether a tool left it there, as with `.DS_Store` or all in `.ipynb_checkpoints`. The outermost folder is the user's choice.
pub fn is_hidden(path: &str) -> bool {
    let chosen = usize::from(path.contains('/'));
    let is_a_tools = |name: &str| ["__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"].contains(&name);
    path.split('/').enumerate().any(|(depth, name)| is_a_tools(name) || (depth >= chosen && name.starts_with('.')))
}

pub fn is_json(path: &str) -> bool {
    path.to_lowercase().ends_with(".json")
}

/// `expects_data` says that a model is waiting for its external data, whose names may be anything.
pub fn sort(paths: &[&str], expects_data: bool) -> Selection {
    let names: Vec<String> = paths.iter().map(|path| file_name(path).to_lowercase()).collect();
    let visible = || (0..names.len()).filter(|&at| !is_hidden(paths[at]) || names.len() == 1);
    let ending = |end: &'static str| visible().filter(move |&at| paths[at].to_lowercase().ends_with(end));
    let mut models: Vec<usize> = ending(".onnx").collect();
    // As in a Hub repo. An encoder takes the examples, and finds the best of its decoders.
    let rank = |at: usize| (names[at] != "model.onnx", names[at] != "encoder_model.onnx");
    models.sort_by_key(|&at| (rank(at), paths[at].matches('/').count(), names[at].len(), paths[at]));
    let (records, mut examples): (Vec<usize>, Vec<usize>) =
        visible().filter(|&at| examples::kind(paths[at]).is_some()).partition(|&at| is_json(paths[at]));
    let companions: Vec<usize> = visible().filter(|&at| companions::Kind::of(paths[at]).is_some()).collect();
    let checkpoints = checkpoints::among(paths);
    models.extend(checkpoints.first().filter(|_| models.is_empty() && !expects_data));
    if models.is_empty() && !expects_data {
        let is_weights = |at: usize| {
            [".safetensors", ".gguf", ".bin", ".pt", ".pth", ".tflite", ".ort"]
                .iter()
                .any(|end| names[at].ends_with(end))
        };
        // A folder of examples has stray files, which are no model.
        let is_claimed = |at: usize| companions.contains(&at) || names[at].ends_with(".json") || !examples.is_empty();
        let unclaimed = visible().filter(|&at| is_weights(at) || !is_claimed(at));
        models.extend(
            unclaimed.min_by_key(|&at| (!is_weights(at), names[at].contains("data"), !names[at].contains("onnx"))),
        );
    }
    let is_alone = models.is_empty() && examples.iter().all(|&at| names[at].ends_with(".npz")) && companions.is_empty();
    let reports = ending(".json").filter(|_| is_alone).collect();
    // Beside other files, a .json is more likely one of a repo's than a list of records.
    if is_alone && examples.is_empty() {
        examples = records;
    }
    Selection { models, checkpoints, examples, companions, reports }
}

/// The note on the files that got no part, if there are any. A folder's hidden files are no news.
pub fn unused_note(paths: &[&str], is_used: impl Fn(usize) -> bool) -> Option<String> {
    let unused = paths.iter().enumerate().filter(|&(at, path)| !is_used(at) && !is_hidden(path));
    let names: Vec<String> = unused.map(|(_, path)| path.to_string()).collect();
    (!names.is_empty()).then(|| format!("Not used: {}.", first_few(&names)))
}

/// Whether it goes with the model at `model_path`: as a companion, or by its name as external data.
pub fn goes_with(model_path: &str, path: &str) -> bool {
    let stem = model_path.rsplit_once('.').map_or(model_path, |(stem, _)| stem);
    let is_data = path.strip_prefix(stem).is_some_and(|rest| rest.starts_with(['.', '_']) && rest.contains("data"));
    is_data || !companions::among(model_path, &[path]).is_empty()
}

/// The file that `location` means for the model at `model_path`: at that very path, else in another letter case, else
/// the only file of that name. Files that were added later come later in `paths`, and win.
pub fn find_data(location: &str, model_path: &str, paths: &[&str]) -> Option<usize> {
    let folder = &model_path[..model_path.len() - file_name(model_path).len()];
    let wanted = format!("{folder}{location}");
    let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    let named = |path: &&str| same(file_name(path), file_name(location));
    // A file in another model's folder is that model's, however it is named.
    let is_loose = |path: &&str| !path.contains('/') || path.starts_with(folder);
    let last = |matches: &dyn Fn(&&str) -> bool| paths.iter().rposition(matches);
    let exact = last(&|path| *path == wanted).or_else(|| last(&|path| same(path, &wanted)));
    let added = last(&|path| named(path) && !path.contains('/'));
    let candidates = paths.iter().filter(|path| named(path) && is_loose(path)).count();
    match exact {
        Some(at) => added.filter(|&later| later > at && !folder.is_empty()).or(exact),
        None => added.or_else(|| last(&|path| named(path) && is_loose(path)).filter(|_| candidates == 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_gets_its_part() {
        let folder =
            ["m/._model.onnx", "m/config.json", "m/model_q4.onnx", "m/Model.ONNX", "m/outputs.npz", "m/inputs.npz"];
        assert_eq!(
            sort(&folder, false),
            Selection { models: vec![3, 2], examples: vec![4, 5], companions: vec![1], ..Selection::default() }
        );
        assert_eq!(
            sort(&["p/a.png", "p/Thumbs.db", "p/notes.json"], false),
            Selection { examples: vec![0], ..Selection::default() }
        );
        assert_eq!(sort(&["weights.data", "net"], false).models, [1]);
        assert_eq!(sort(&["config.json", "README.md", "model.safetensors"], false).models, [2]);
        assert_eq!(sort(&["run.JSON", "other.json"], false).reports, [0, 1]);
        assert_eq!(sort(&["anything"], true), Selection::default());
        assert_eq!(sort(&["records.json"], false).examples, [0]);
        assert_eq!(sort(&["tokenizer.json", "special_tokens_map.json"], false).examples, [0; 0]);
        let left_by_tools =
            [".d/a.png", ".d/.ipynb_checkpoints/a.png", ".d/@eaDir/a.png", "__MACOSX/a.png", ".d/.old/m.onnx"];
        assert_eq!(sort(&left_by_tools, false), Selection { examples: vec![0], ..Selection::default() });
    }

    #[test]
    fn data_under_a_copys_name_is_pointed_out() {
        let error =
            |given| DropError::of_missing_data(vec!["model.onnx.data".into()], &["model.onnx", given]).to_string();
        assert!(
            ["model.onnx (1).data", "model.onnx copy.data"]
                .iter()
                .all(|given| error(given).contains("has another name"))
        );
        assert!(error("notes (1).txt").contains("did not come with it"));
    }

    #[test]
    fn data_is_found_beside_its_own_model() {
        let paths = ["a/model.onnx", "a/w.data", "b/model.onnx", "b/W.DATA", "c/model.onnx"];
        assert_eq!(
            ["a/model.onnx", "b/model.onnx", "c/model.onnx"].map(|m| find_data("w.data", m, &paths)),
            [Some(1), Some(3), None]
        );
        assert_eq!(find_data("weights/w.data", "model.onnx", &["model.onnx", "w.data"]), Some(1));
        assert_eq!(find_data("w.data", "a/model.onnx", &["a/w.data", "w.data"]), Some(1));
    }
}
