//! The worker that turns a prompt into tokens, and tokens into text. It starts when it is first needed.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::evaluator::{Decode, Encode, GenerationConfig, LoadTokenizer, Prompt};

use super::{LocalFile, Model};
use crate::host::{Client, Lab};

pub(crate) struct TokenizerClient {
    lab: Lab,
    model: Rc<Model>,
    started: OnceCell<(Client, GenerationConfig)>,
}

impl TokenizerClient {
    pub fn of(lab: &Lab, model: &Rc<Model>) -> Self {
        Self { lab: lab.clone(), model: model.clone(), started: OnceCell::new() }
    }

    pub fn companions(&self) -> &[LocalFile] {
        &self.model.companions
    }

    async fn started(&self) -> Result<&(Client, GenerationConfig), Failure> {
        if let Some(started) = self.started.get() {
            return Ok(started);
        }
        let (paths, files) = self.companions().iter().map(|file| (file.path.clone(), file.file.clone())).unzip();
        let evaluator = self.lab.spawn_evaluator()?;
        let (generation_config, _) =
            evaluator.call(LoadTokenizer { paths, now: self.lab.host.timestamp() }, files).await?;
        Ok(self.started.get_or_init(|| (evaluator, generation_config)))
    }

    pub async fn evaluator(&self) -> Result<&Client, Failure> {
        Ok(&self.started().await?.0)
    }

    pub async fn generation_config(&self) -> Result<&GenerationConfig, Failure> {
        Ok(&self.started().await?.1)
    }

    /// `is_raw` leaves out the chat template.
    pub async fn prompt(&self, text: String, is_raw: bool) -> Result<Vec<i64>, Failure> {
        let is_chat = self.generation_config().await?.has_template && !is_raw;
        self.encode(if is_chat { Prompt::Chat(text) } else { Prompt::Plain(text) }).await
    }

    pub async fn encode(&self, prompt: Prompt) -> Result<Vec<i64>, Failure> {
        self.started().await?.0.ask(Encode(prompt)).await
    }

    pub async fn decode(&self, tokens: &[i64]) -> Result<String, Failure> {
        self.started().await?.0.ask(Decode(tokens.to_vec())).await
    }
}
