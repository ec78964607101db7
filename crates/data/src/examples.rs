//! Tells the examples among a user's files by their paths, and sorts them into one set.

use contract::format::{count, file_name};
use contract::protocol::UserError;
use contract::protocol::evaluator::{Item, MOST_EXAMPLES};
use contract::reports::{Data, Port, Remedy};
use contract::settings::Modality;
use indexmap::{IndexMap, IndexSet};

use crate::inputs::Layout;
use crate::{companions, files};

const ENDINGS: [(Data, &str); 4] = [
    (Data::Tensors, "npz npy"),
    (Data::Images, "png jpg jpeg jfif webp gif bmp avif ico tif tiff heic heif"),
    (Data::Sound, "wav wave mp3 flac ogg oga opus m4a aac webm aif aiff"),
    (Data::Text, "txt text csv tsv jsonl ndjson json"),
];
/// What repos hold in files of text, which is no example.
const NOT_EXAMPLES: [&str; 10] = [
    "readme",
    "license",
    "licence",
    "notice",
    "requirements",
    "vocab",
    "merges",
    "tokens",
    "cmakelists",
    "eval_results",
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SetError {
    #[error("That is {} examples, and the most is {}. Bring a sample of them.", count(*.0 as u64), count(MOST_EXAMPLES as u64))]
    TooMany(usize),
    #[error("{path} is {what}, and no input of this model looks as if it took that.")]
    OtherKind { path: String, what: &'static str },
}

impl UserError for SetError {
    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::OtherKind { .. } => Some(Remedy::SetModality),
            _ => None,
        }
    }
}

/// Examples of one kind. Files are given by their places among the paths.
#[derive(Debug, Default, PartialEq)]
pub struct Set {
    pub data: Data,
    /// Each example that is not text, with its files.
    pub items: Vec<(Item, Vec<usize>)>,
    /// The files of text: the examples, or tables of the items' labels.
    pub texts: Vec<usize>,
}

/// The kind of example that a file may hold.
pub fn kind(path: &str) -> Option<Data> {
    let name = file_name(path).to_lowercase();
    let (stem, ending) = name.rsplit_once('.').filter(|_| !files::is_hidden(path))?;
    let by_ending =
        ENDINGS.iter().find(|(_, endings)| endings.split(' ').any(|known| known == ending)).map(|&(data, _)| data);
    let is_other_text = NOT_EXAMPLES.contains(&stem) || companions::Kind::of(path).is_some();
    let test_data = (ending == "pb" && stem.starts_with("input_")).then_some(Data::Tensors);
    by_ending.filter(|&data| data != Data::Text || !is_other_text).or(test_data)
}

fn takes(ports: &[Port], modality: Modality, data: Data) -> bool {
    let takes_strings = data == Data::Text && ports.iter().any(Port::takes_strings);
    data == Data::Tensors
        || modality == data.modality()
        || takes_strings
        || Layout::of(ports, modality).looks.contains(&data.modality())
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Of the kinds among `paths`, the first that the model takes. `None` where none is an example.
pub fn choose(paths: &[&str], ports: &[Port], modality: Modality) -> Result<Option<Set>, SetError> {
    let of_kind = |data: Data| {
        let mut files: Vec<usize> = (0..paths.len()).filter(|&at| kind(paths[at]) == Some(data)).collect();
        // So that "2" comes before "10".
        files.sort_by_key(|&at| (folder(paths[at]).len(), folder(paths[at]), paths[at].len(), paths[at]));
        files
    };
    let kinds: Vec<(Data, Vec<usize>)> =
        ENDINGS.iter().map(|&(data, _)| (data, of_kind(data))).filter(|(_, files)| !files.is_empty()).collect();
    let Some((data, files)) = kinds.iter().find(|(data, _)| takes(ports, modality, *data)).cloned() else {
        let what = |data: Data| {
            if data == Data::Images {
                "an image"
            } else if data == Data::Sound {
                "a sound"
            } else {
                "text"
            }
        };
        return kinds.first().map_or(Ok(None), |(data, files)| {
            Err(SetError::OtherKind { path: paths[files[0]].into(), what: what(*data) })
        });
    };
    let is_table = |at: &usize| {
        ["metadata.", "labels."].iter().any(|start| file_name(paths[*at]).to_lowercase().starts_with(start))
            && paths[*at].to_lowercase().ends_with("sv")
    };
    let set = match data {
        Data::Text => Set { data, texts: files, items: Vec::new() },
        Data::Tensors => Set { data, texts: Vec::new(), items: of_tensors(paths, &files, ports) },
        _ => Set {
            data,
            texts: of_kind(Data::Text).into_iter().filter(is_table).collect(),
            items: by_folders(paths, &files),
        },
    };
    if set.items.len() > MOST_EXAMPLES { Err(SetError::TooMany(set.items.len())) } else { Ok(Some(set)) }
}

/// Where there are several folders, each is a label.
fn by_folders(paths: &[&str], files: &[usize]) -> Vec<(Item, Vec<usize>)> {
    let name_of_folder = |at: usize| Some(file_name(folder(paths[at]))).filter(|name| !name.is_empty());
    let has_labels = files.iter().filter_map(|&at| name_of_folder(at)).collect::<IndexSet<_>>().len() > 1;
    let item = |&at: &usize| {
        (Item { name: paths[at].into(), label: name_of_folder(at).filter(|_| has_labels).map(String::from) }, vec![at])
    };
    files.iter().map(item).collect()
}

/// The arrays of one folder that are named for different inputs make one example.
fn of_tensors(paths: &[&str], files: &[usize], ports: &[Port]) -> Vec<(Item, Vec<usize>)> {
    let stem = |at: usize| file_name(paths[at]).rsplit_once('.').map_or("", |(stem, _)| stem);
    let is_named = |at: usize| ports.iter().any(|port| port.name == stem(at));
    let is_outputs = |at: usize| stem(at).to_lowercase().contains("output") && files.len() > 1 && !is_named(at);
    let mut examples: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for &at in files.iter().filter(|&&at| !is_outputs(at)) {
        let path = paths[at].to_lowercase();
        let is_numbered = stem(at)
            .strip_prefix("input_")
            .and_then(|number| number.parse().ok())
            .is_some_and(|number: usize| number < ports.len());
        let is_one_input =
            path.ends_with(".pb") || (path.ends_with(".npy") && ports.len() > 1 && (is_named(at) || is_numbered));
        examples.entry(if is_one_input { folder(paths[at]) } else { paths[at] }).or_default().push(at);
    }
    let item = |(name, files): (&str, Vec<usize>)| {
        (Item { name: if name.is_empty() { paths[files[0]] } else { name }.into(), label: None }, files)
    };
    examples.into_iter().map(item).collect()
}

impl Set {
    pub fn files(&self) -> impl Iterator<Item = usize> {
        self.items.iter().flat_map(|(_, files)| files).chain(&self.texts).copied()
    }
}

#[cfg(test)]
mod tests {
    use contract::reports::Dim;
    use tensor::DType;

    use super::*;

    fn ports(names: &[&str], dtype: DType, rank: usize) -> Vec<Port> {
        names
            .iter()
            .map(|&name| Port { name: name.into(), dtype, shape: Some(vec![Dim::Unknown; rank]), ..Port::default() })
            .collect()
    }

    fn items(paths: &[&str], ports: &[Port]) -> Vec<String> {
        let set = choose(paths, ports, Modality::Auto).unwrap().unwrap();
        set.items
            .into_iter()
            .map(|(item, files)| format!("{} {} {files:?}", item.name, item.label.unwrap_or_default()))
            .collect()
    }

    #[test]
    fn a_model_takes_the_kind_that_it_eats_and_no_file_of_its_repo() {
        let repo = ["r/banner.png", "r/vocab.txt", "r/README.txt", "r/labels.txt", "r/._a.txt", "r/Reviews.CSV"];
        let text = ports(&["input_ids"], DType::I64, 2);
        let vision = ports(&["pixel_values"], DType::F32, 4);
        assert_eq!(choose(&repo, &text, Modality::Auto).unwrap().unwrap().texts, [5]);
        assert_eq!(items(&repo, &vision), ["r/banner.png  [0]"]);
        assert_eq!(choose(&repo[1..5], &text, Modality::Auto), Ok(None));
        assert!(choose(&["a.wav"], &text, Modality::Auto).unwrap_err().to_string().starts_with("a.wav is a sound"));
    }

    #[test]
    fn folders_are_labels_where_there_are_several() {
        let vision = ports(&["pixel_values"], DType::F32, 4);
        assert_eq!(
            items(&["p/dog/10.jpg", "p/cat/1.JPG", "p/dog/2.jpg"], &vision),
            ["p/cat/1.JPG cat [1]", "p/dog/2.jpg dog [2]", "p/dog/10.jpg dog [0]"]
        );
        let many: Vec<String> = (0..=MOST_EXAMPLES).map(|at| format!("{at}.png")).collect();
        assert_eq!(
            choose(&Vec::from_iter(many.iter().map(String::as_str)), &vision, Modality::Auto),
            Err(SetError::TooMany(5001))
        );
    }

    #[test]
    fn tensors_are_grouped_into_examples() {
        let two = ports(&["input_ids", "attention_mask"], DType::I64, 2);
        let sets = ["t/set_0/input_0.pb", "t/set_0/input_1.pb", "t/set_0/output_0.pb", "t/set_1/input_0.pb"];
        assert_eq!(items(&sets, &two), ["t/set_0  [0, 1]", "t/set_1  [3]"]);
        assert_eq!(items(&["attention_mask.npy", "input_ids.npy"], &two), ["input_ids.npy  [1, 0]"]);
        assert_eq!(items(&["a.npy", "b.npz", "outputs.npz"], &two), ["a.npy  [0]", "b.npz  [1]"]);
    }
}
