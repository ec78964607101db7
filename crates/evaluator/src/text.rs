//! Examples that are text, through the model's own tokenizer.

mod columns;
mod labels;
mod reader;
mod rows;
mod tables;

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use contract::format::counted;
use contract::protocol::evaluator::{DatasetInfo, Item, LoadDataset};
use contract::protocol::review::Fed;
use contract::reports::{AxisRole, Data, Dim, Port};
use data::agreement::Unpadded;
use data::inputs::mentions;
use tensor::{DType, Tensor, Tensors};
use tokenizers::{DecodeOptions, EncodeOptions, Encoding, Inputs, Tokenizer, TruncationParams};

use crate::companions::{Companions, whole};
use crate::error::ExampleError;
use crate::input_spec::{InputSpec, Prepared};
pub use labels::{label_items, unify_spellings};
pub use reader::decode;
use reader::{Line, TextReader};

const SENTENCES: &str = include_str!("text/sentences.txt");
/// One for each of the first sentences, which answers it.
const QUESTIONS: &str = include_str!("text/questions.txt");
/// It shares nothing with those, so that they can judge a build that it has calibrated.
const CALIBRATION: &str = include_str!("text/calibration.txt");

/// Models that take more are slow enough there to make an evaluation a long wait.
const MOST_TOKENS: usize = 512;
const TOKENS_SHOWN: usize = 48;
const LETTERS_SHOWN: usize = 400;

pub struct Texts {
    lines: Vec<Line>,
    /// For each line of a reranker's, the first that has the same query. Empty where most have their own.
    queries: Vec<usize>,
    /// `None` for a model that takes strings.
    tokenizer: Option<Tokenizer>,
    most_tokens: usize,
    pad_id: u32,
}

impl Texts {
    pub fn read(
        request: &LoadDataset,
        files: &[(&str, &[u8])],
        companions: &mut Companions,
        dataset_info: &mut DatasetInfo,
    ) -> Result<Self, ExampleError> {
        let takes_strings = request.inputs.iter().any(Port::takes_strings);
        let tokenizer = (!takes_strings).then(|| load(companions)).transpose()?;
        let mut reader = TextReader::new(&request.settings, takes_pairs(&request.outputs));
        files.iter().try_for_each(|(path, bytes)| reader.read(path, bytes))?;
        let lines = if request.data == Data::BuiltIn { built_in(request) } else { reader.lines };
        dataset_info.notes = reader.notes;
        dataset_info.left_out = reader.left_out;
        dataset_info.defaults = reader.columns;

        let config = &companions.config;
        let settings = &companions.tokenizer_config;
        let limits = [&settings["model_max_length"], &config["max_position_embeddings"], &config["n_positions"]];
        let most_tokens = limits.into_iter().filter_map(whole).fold(MOST_TOKENS, usize::min);
        let pad_token = settings["pad_token"].as_str().or(settings["pad_token"]["content"].as_str());
        let find_pad = |tokenizer: &Tokenizer| {
            pad_token.into_iter().chain(["[PAD]", "<pad>"]).find_map(|token| tokenizer.token_to_id(token))
        };
        let pad_id = tokenizer.as_ref().and_then(find_pad).unwrap_or(0);
        let mut texts = Self { lines: Vec::new(), queries: Vec::new(), tokenizer, most_tokens, pad_id };

        let mut lengths = Vec::new();
        for line in lines {
            match texts.length(&line) {
                Ok(length) => {
                    lengths.push((length, texts.lines.len()));
                    texts.lines.push(line);
                }
                Err(error) => dataset_info.left_out.push(format!("{}: {error}", line.name)),
            }
        }
        texts.queries = queries(&texts.lines);
        lengths.sort_unstable();
        let none = || ExampleError::NoneUsable(dataset_info.left_out.first().cloned().unwrap_or_default());
        dataset_info.typical = lengths.get(lengths.len() / 2).ok_or_else(none)?.1;
        let pairs = if texts.lines.iter().any(|line| line.pair.is_some()) { " in pairs" } else { "" };
        dataset_info.preprocessing = match takes_strings {
            true => "Given to the model as strings".into(),
            false => format!("Tokenized{pairs} by tokenizer.json, and cut at {most_tokens} tokens"),
        };
        Ok(texts)
    }

    pub fn items(&self) -> Vec<Item> {
        self.lines.iter().map(|line| Item { name: line.name.clone(), label: line.label.clone() }).collect()
    }

    pub fn query(&self, example: usize) -> Option<usize> {
        self.queries.get(example).copied()
    }

    /// What these of an example's tokens spell.
    pub fn span(&self, example: usize, tokens: Range<usize>) -> Option<String> {
        let tokenizer = self.tokenizer.as_ref()?;
        let encoding = encode(tokenizer, self.lines.get(example)?, self.most_tokens).ok()?;
        Some(tokenizer.decode(encoding.ids().get(tokens)?, &DecodeOptions::keep_specials()).ok()?.trim().into())
    }

    pub fn text(&self, example: usize) -> Option<String> {
        self.lines.get(example).map(|line| line.text.clone())
    }

    fn length(&self, line: &Line) -> Result<usize, ExampleError> {
        self.tokenizer
            .as_ref()
            .map_or(Ok(line.text.len()), |tokenizer| Ok(encode(tokenizer, line, self.most_tokens)?.len()))
    }

    pub fn prepare(&self, example: usize, ports: &[Port], spec: &InputSpec) -> Result<Prepared, ExampleError> {
        let line = self.lines.get(example).ok_or(ExampleError::OutOfOrder)?;
        let both = [Some(&line.text), line.pair.as_ref()].into_iter().flatten().map(|text| shortened(text));
        let mut fed = Fed { text: Some(both.collect::<Vec<_>>().join("\n")), ..Fed::default() };
        let Some(tokenizer) = &self.tokenizer else { return Ok(as_string(line, ports, fed)) };
        let axis = spec.axis(AxisRole::Sequence).filter(|_| spec.port.dtype.is_integer());
        let firm = axis.ok_or_else(|| spec.unfit_for("token ids"))?.firm();
        let most = firm.unwrap_or(self.most_tokens);
        let encoding = encode(tokenizer, line, most)?;
        let ids = encoding.ids();
        let length = firm.unwrap_or(encoding.len());
        let was_cut = ids.len() >= most && encode(tokenizer, line, most + 1)?.len() > most;
        let padded = |values: &mut dyn Iterator<Item = i64>, pad: i64| {
            let values = values.chain(std::iter::repeat(pad)).take(length).collect();
            spec.fill(DType::I64, &[(AxisRole::Sequence, length)], values)
        };
        let mut arrays =
            Tensors::from([(spec.port.name.clone(), padded(&mut ids.iter().map(|&id| id.into()), self.pad_id.into()))]);
        for port in ports
            .iter()
            .filter(|port| port.dims().len() == spec.port.dims().len() && !mentions(&port.name, &["encoder", "pixel"]))
        {
            if mentions(&port.name, &["mask"]) {
                arrays.insert(port.name.clone(), padded(&mut ids.iter().map(|_| 1), 0));
            } else if mentions(&port.name, &["type_id", "token_type", "segment"]) {
                let mut types = encoding.type_ids().unwrap_or_default().iter().map(|&id| id.into());
                arrays.insert(port.name.clone(), padded(&mut types, 0));
            }
        }
        fed.tokens = ids.iter().take(TOKENS_SHOWN).map(|&id| tokenizer.id_to_token(id).unwrap_or_default()).collect();
        fed.tokens.extend((ids.len() > TOKENS_SHOWN).then(|| "…".into()));
        fed.caption = match (was_cut, length > ids.len()) {
            (true, _) => format!("cut to {}", counted(length, "token")),
            (_, true) => format!("{}, padded to {length}", counted(ids.len(), "token")),
            _ => counted(length, "token"),
        };
        let valid = Unpadded::Mask((0..length).map(|at| at < ids.len()).collect());
        Ok(Prepared { arrays, valid: Some(valid), fed, was_cut })
    }

    /// Each token as it reads, if a choice of `width` is a choice among the tokenizer's tokens.
    pub fn spell(&self, tokens: &[usize], width: usize) -> Option<Vec<String>> {
        let tokenizer = self.tokenizer.as_ref().filter(|tokenizer| 2 * width > tokenizer.get_vocab_size(false))?;
        let spell =
            |&token: &usize| tokenizer.decode(&[token as u32], &DecodeOptions::keep_specials()).unwrap_or_default();
        Some(tokens.iter().map(spell).collect())
    }
}

fn queries(lines: &[Line]) -> Vec<usize> {
    let mut firsts: HashMap<&str, usize> = HashMap::new();
    let queries = lines.iter().enumerate().map(|(at, line)| *firsts.entry(&line.text).or_insert(at)).collect();
    let are_shared = lines.iter().all(|line| line.pair.is_some()) && 3 * firsts.len() <= 2 * lines.len();
    if are_shared { queries } else { Vec::new() }
}

pub fn load(companions: &mut Companions) -> Result<Tokenizer, ExampleError> {
    let (path, json) = companions.tokenizer.take().ok_or(ExampleError::NoTokenizer)?;
    tokenizers::from_str(&json).map_err(|error| ExampleError::Companion { path, cause: shortened(&error.to_string()) })
}

/// A tokenizer.json often holds the padding and the length that it was last used with, which Transformers ignores too.
fn encode(tokenizer: &Tokenizer, line: &Line, most_tokens: usize) -> Result<Encoding, ExampleError> {
    let options = EncodeOptions::default().without_padding().with_truncation(TruncationParams::new(most_tokens));
    let input = line.pair.as_ref().map_or(Inputs::from(&line.text), |pair| (line.text.as_str(), pair.as_str()).into());
    let mut encodings =
        tokenizer.encode(input, &options).wait().map_err(|error| ExampleError::Tokenizing(error.to_string()))?;
    encodings.pop().filter(|encoding| !encoding.is_empty()).ok_or(ExampleError::NoTokens)
}

fn as_string(line: &Line, ports: &[Port], fed: Fed) -> Prepared {
    let feed = |port: &Port| {
        let text = Bytes::from(line.text.clone());
        (port.name.clone(), Tensor::strings(&vec![1; port.dims().len()], &[text]))
    };
    let arrays = ports.iter().filter(|port| port.takes_strings()).take(1).map(feed).collect();
    Prepared { arrays, valid: Some(Unpadded::ALL), fed, was_cut: false }
}

pub fn shortened(text: &str) -> String {
    text.char_indices().nth(LETTERS_SHOWN).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// A model that gives one answer to its whole input, or a span of it. An embedding is of one text.
fn takes_pairs(outputs: &[Port]) -> bool {
    let is_answer = |port: &Port| mentions(&port.name, &["logit", "score", "prob"]) || is_one_score(port);
    outputs.iter().any(|port| port.dims().len() <= 2 && is_answer(port))
}

fn is_one_score(port: &Port) -> bool {
    port.dims().last() == Some(&Dim::Fixed(1))
}

fn built_in(request: &LoadDataset) -> Vec<Line> {
    let wants_pairs = request.outputs.iter().any(|port| is_one_score(port) || port.name == "start_logits")
        || request.clues.words.iter().any(|word| mentions(word, &["ranking", "zero-shot"]));
    let line = |at: usize, text: &str, pair: Option<&str>| Line {
        name: format!("Sentence {}", at + 1),
        text: text.into(),
        pair: pair.map(String::from),
        label: None,
    };
    let sentences: Vec<&str> = if request.calibrates { CALIBRATION } else { SENTENCES }.lines().collect();
    if !wants_pairs || request.clues.problem_type == "regression" || !takes_pairs(&request.outputs) {
        return sentences.iter().enumerate().map(|(at, text)| line(at, text, None)).collect();
    }
    if request.calibrates {
        return sentences.chunks(2).enumerate().map(|(at, pair)| line(at, pair[0], pair.get(1).copied())).collect();
    }
    // Each question with its answer, and with another's.
    let pairs = QUESTIONS
        .lines()
        .enumerate()
        .flat_map(|(at, question)| [(question, sentences[at]), (question, sentences[at + 1])]);
    pairs.enumerate().map(|(at, (question, answer))| line(at, question, Some(answer))).collect()
}
