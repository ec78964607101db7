//! A generating model's words: its chat template, its tokenizer, and the tokens that begin and end a text.

use std::fmt::Write;

use chrono::NaiveDateTime;
use contract::protocol::evaluator::{GenerationConfig, Prompt};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::{DecodeOptions, EncodeOptions, Inputs, Tokenizer};

use crate::companions::{Companions, whole};
use crate::error::ExampleError;
use crate::text::{load, shortened};

/// A template is a stranger's program. Real ones take some thousands of steps.
const TEMPLATE_STEPS: u64 = 5_000_000;

pub struct ChatTokenizer {
    companions: Companions,
    tokenizer: Option<Tokenizer>,
    now: NaiveDateTime,
}

impl ChatTokenizer {
    pub fn of(mut companions: Companions, now: &str) -> Result<Self, ExampleError> {
        let tokenizer = companions.tokenizer.is_some().then(|| load(&mut companions)).transpose()?;
        let (now, _) = NaiveDateTime::parse_and_remainder(now, "%Y-%m-%dT%H:%M:%S").unwrap_or_default();
        Ok(Self { companions, tokenizer, now })
    }

    /// One token, or a list of them.
    fn tokens(&self, key: &str) -> Vec<i64> {
        let Companions { generation, config, .. } = &self.companions;
        let stated =
            [&generation[key], &config[key], &config["decoder"][key]].into_iter().find(|value| !value.is_null());
        let values =
            stated.map_or(&[][..], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        values.iter().filter_map(Value::as_i64).collect()
    }

    /// Of `forced_decoder_ids`, where a place with no token is left to the model.
    fn forced_tokens(&self) -> Vec<i64> {
        let Companions { generation, config, .. } = &self.companions;
        let stated = [generation, config].into_iter().find_map(|file| file["forced_decoder_ids"].as_array());
        stated.into_iter().flatten().filter_map(|pair| pair[1].as_i64()).collect()
    }

    fn template(&self) -> Option<&str> {
        let stated = &self.companions.tokenizer_config["chat_template"];
        let of_several = || stated.as_array()?.iter().find(|one| one["name"] == "default")?["template"].as_str();
        self.companions.chat_template.as_deref().or(stated.as_str()).or_else(of_several)
    }

    pub fn generation_config(&self) -> GenerationConfig {
        let Companions { generation, config, .. } = &self.companions;
        let mut start =
            Vec::from_iter(["decoder_start_token_id", "bos_token_id"].iter().find_map(|key| self.tokens(key).pop()));
        let listed = generation["lang_to_id"].as_object().filter(|_| generation["is_multilingual"] != false);
        let language =
            |(name, token): (&String, &Value)| Some((name.trim_matches(['<', '|', '>']).into(), token.as_i64()?));
        let languages: Vec<(String, i64)> = listed.into_iter().flatten().filter_map(language).collect();
        let forced = self.forced_tokens();
        let forced_language = languages.iter().find(|(_, token)| forced.contains(token)).map(|(name, _)| name.as_str());
        let tasks = &generation["task_to_id"];
        let translates = tasks["translate"].as_i64().is_some_and(|token| forced.contains(&token));
        let task = generation["task"].as_str().unwrap_or(if translates { "translate" } else { "transcribe" });
        match languages.first() {
            // Whisper's, with no times. The lab puts the language in its place.
            Some(&(_, any)) => start.extend([any].into_iter().chain(tasks[task].as_i64())),
            None => start.extend(forced),
        }
        let last = self.tokens("no_timestamps_token_id").into_iter().chain(self.tokens("forced_bos_token_id"));
        start.extend(Vec::from_iter(last.filter(|token| !start.contains(token) || start.len() == 1)));
        let positions = ["max_target_positions", "max_position_embeddings", "n_positions"].map(|key| &config[key]);
        GenerationConfig {
            has_tokenizer: self.tokenizer.is_some(),
            has_template: self.template().is_some(),
            start,
            language: generation["language"]
                .as_str()
                .or(forced_language)
                .filter(|_| !languages.is_empty())
                .map(String::from),
            languages,
            ends: self.tokens("eos_token_id"),
            suppressed: self.tokens("suppress_tokens"),
            suppressed_first: self.tokens("begin_suppress_tokens"),
            most_positions: positions.into_iter().find_map(whole),
        }
    }

    /// As Transformers renders it.
    fn in_chat(&self, prompt: String) -> Result<String, minijinja::Error> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_fuel(Some(TEMPLATE_STEPS));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |why: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, why))
        });
        let now = self.now;
        jinja.add_function("strftime_now", move |format: String| {
            let mut date = String::new();
            let written = write!(date, "{}", now.format(&format));
            written.map(|()| date).map_err(|_| minijinja::Error::new(ErrorKind::InvalidOperation, "bad date format"))
        });
        let special = |key: &str| {
            let stated = &self.companions.tokenizer_config[key];
            stated.as_str().or(stated["content"].as_str()).unwrap_or_default().to_string()
        };
        let messages = vec![context! { role => "user", content => prompt }];
        let values = context! { messages, add_generation_prompt => true, bos_token => special("bos_token"), eos_token => special("eos_token") };
        jinja.render_str(&without_generation_tags(self.template().unwrap_or_default()), values)
    }

    pub fn encode(&self, prompt: Prompt) -> Result<Vec<i64>, ExampleError> {
        let (text, adds_specials) = match prompt {
            Prompt::Chat(text) => {
                (self.in_chat(text).map_err(|error| ExampleError::Template(shortened(&error.to_string())))?, false)
            }
            Prompt::Plain(text) => (text, true),
            Prompt::Bare(text) => (text, false),
        };
        let options =
            EncodeOptions::default().with_add_special_tokens(adds_specials).without_padding().without_truncation();
        let encoded =
            self.tokenizer.as_ref().ok_or(ExampleError::NoTokenizer)?.encode(Inputs::from(&text), &options).wait();
        let encoding = encoded
            .map_err(|error| ExampleError::Tokenizing(error.to_string()))?
            .pop()
            .filter(|encoding| !encoding.is_empty());
        Ok(encoding.ok_or(ExampleError::NoTokens)?.ids().iter().map(|&id| id.into()).collect())
    }

    /// Their text, or with no tokenizer their numbers.
    pub fn spell(&self, tokens: &[i64]) -> String {
        let numbers = || Vec::from_iter(tokens.iter().map(i64::to_string)).join(" ");
        if self.tokenizer.is_some() { self.decode(tokens) } else { numbers() }
    }

    /// Empty with no tokenizer.
    pub fn decode(&self, tokens: &[i64]) -> String {
        let tokens = Vec::from_iter(tokens.iter().map(|&token| token as u32));
        let options = DecodeOptions::default().with_skip_special_tokens(true);
        self.tokenizer.as_ref().and_then(|tokenizer| tokenizer.decode(&tokens, &options).ok()).unwrap_or_default()
    }
}

/// Transformers' own `{% generation %}` marks a reply for training, and renders what it holds.
fn without_generation_tags(template: &str) -> String {
    let standard = |piece: &str| match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' '])) {
        Some("generation") => piece.replacen("generation", "if true", 1),
        Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
        _ => piece.into(),
    };
    template.split("{%").map(standard).collect::<Vec<String>>().join("{%")
}
