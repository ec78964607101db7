//! The worker that turns a prompt into tokens, and tokens into text. It starts when it is first needed.

use std::cell::OnceCell;
use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::evaluator::{Decode, Encode, GenerationConfig, LoadTokenizer};

use crate::exam::Evaluator;
use crate::{Lab, LocalFile, Model};

pub(crate) struct Scribe {
    model: Rc<Model>,
    started: OnceCell<(Evaluator, GenerationConfig)>,
}

impl Scribe {
    pub fn of(model: &Rc<Model>) -> Self {
        Self { model: model.clone(), started: OnceCell::new() }
    }

    pub fn companions(&self) -> &[LocalFile] {
        &self.model.companions
    }

    async fn started(&self, lab: &Lab) -> Result<&(Evaluator, GenerationConfig), Failure> {
        if let Some(started) = self.started.get() {
            return Ok(started);
        }
        let (paths, files) = self.companions().iter().map(|file| (file.path.clone(), file.file.clone())).unzip();
        let evaluator = Evaluator::spawn(lab)?;
        let (generation_config, _) = evaluator.call(LoadTokenizer(paths), files).await?;
        Ok(self.started.get_or_init(|| (evaluator, generation_config)))
    }

    pub async fn generation_config(&self, lab: &Lab) -> Result<&GenerationConfig, Failure> {
        Ok(&self.started(lab).await?.1)
    }

    /// `is_raw` leaves out the chat template.
    pub async fn prompt(&self, lab: &Lab, text: String, is_raw: bool) -> Result<Vec<i64>, Failure> {
        let is_chat = self.generation_config(lab).await?.has_template && !is_raw;
        self.encode(lab, if is_chat { Encode::Chat(text) } else { Encode::Plain(text) }).await
    }

    pub async fn encode(&self, lab: &Lab, encode: Encode) -> Result<Vec<i64>, Failure> {
        Ok(self.started(lab).await?.0.call(encode, Vec::new()).await?.0)
    }

    pub async fn decode(&self, lab: &Lab, tokens: &[i64]) -> Result<String, Failure> {
        Ok(self.started(lab).await?.0.call(Decode(tokens.to_vec()), Vec::new()).await?.0)
    }
}
