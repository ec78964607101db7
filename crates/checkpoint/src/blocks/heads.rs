//! The inputs of a text, and the last layers and the outputs that families have in common.

use tensor::DType;

use crate::Result;
use crate::net::{Module, Net, Value};

pub const BATCH: &str = "batch_size";
pub const SEQUENCE: &str = "sequence_length";
pub const STATES: &str = "last_hidden_state";
pub const LOGITS: &str = "logits";

pub struct Text {
    pub ids: Value,
    /// 1 for a token, and 0 for padding.
    pub flags: Value,
}

impl Net {
    pub fn tokens(&self, name: &str) -> Value {
        self.input(name, DType::I64, &[&BATCH, &SEQUENCE])
    }

    pub fn text(&self) -> Text {
        Text { ids: self.tokens("input_ids"), flags: self.tokens("attention_mask") }
    }

    pub fn give_states(&self, states: &str, width: usize) {
        self.output(STATES, states, &[&BATCH, &SEQUENCE, &width]);
    }

    pub fn give_token_logits(&self, logits: &str, classes: usize) {
        self.output(LOGITS, logits, &[&BATCH, &SEQUENCE, &classes]);
    }

    /// The scores of each token for being the answer's start and its end.
    pub fn give_answer(&self, layer: &str, states: &str, width: usize) -> Result<()> {
        let root = self.root();
        let both = root.at(layer).linear(states, [width, 2], true)?;
        for (name, at) in [("start_logits", 0), ("end_logits", 1)] {
            self.output(name, &root.pick(&both, 2, at), &[&BATCH, &SEQUENCE]);
        }
        Ok(())
    }
}

impl Module<'_> {
    /// An adapter's classifier may have another size than its base's config says, so the tensor decides.
    fn classify(&self, x: &str, width: usize) -> Result<(Value, usize)> {
        let classes =
            self.net.weights.shape(&self.name_of("weight")).and_then(|shape| shape.first().copied()).unwrap_or(1);
        Ok((self.linear(x, [width, classes], true)?, classes))
    }

    pub fn give_classes(&self, pooled: &str, width: usize) -> Result<()> {
        self.classify(pooled, width).map(|(logits, classes)| self.net.output(LOGITS, &logits, &[&BATCH, &classes]))
    }

    pub fn give_token_classes(&self, states: &str, width: usize) -> Result<()> {
        self.classify(states, width).map(|(logits, classes)| self.net.give_token_logits(&logits, classes))
    }
}
