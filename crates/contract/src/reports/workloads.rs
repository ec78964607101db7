//! What a report gains from a generation, a stream, a pipeline or a sound. It is part of a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::reports::CheckStatus;
use crate::reports::cache::CacheUse;

/// Its times are medians over the timed runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generation {
    pub prompt_tokens: usize,
    /// Where the prompt came from. It follows "timed on".
    pub prompted_by: String,
    /// 0 in a report that gives only their ids.
    pub new_tokens: usize,
    /// Empty where it is withheld.
    #[serde(flatten)]
    pub reply: Reply,
    /// What came of the user's examples. It is shown, and never stored.
    #[serde(skip)]
    pub withheld: Option<Reply>,
    /// The one that Whisper wrote in, by its code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// Whether the last token is the one that ends a text.
    pub has_ended: bool,
    /// With the encoder's time.
    pub first_token_ms: f64,
    pub encoder_ms: Option<f64>,
    /// The decoder's first tokens over its first step.
    pub prefill_tokens_per_second: f64,
    /// Of the tokens after the first. `None` where there is none.
    pub tokens_per_second: Option<f64>,
    /// For each token, the first included.
    pub steps_ms: Vec<f64>,
    /// How many tokens the decoder's first step had.
    pub first_context: usize,
    /// At the last step, as the engine holds it.
    pub cache_bytes: u64,
    /// Where the cache has a fixed number of slots, all of which every step reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_slots: Option<usize>,
    /// How many tokens the reference would have chosen otherwise, by too little to count.
    pub near_ties: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// The new ones only.
    pub token_ids: Vec<i64>,
    /// Empty with no tokenizer.
    pub text: String,
    /// What the source makes of the same prompt, where the build is another.
    pub source_text: Option<String>,
}

impl Generation {
    pub fn token_count(&self) -> usize {
        self.new_tokens.max(self.reply.token_ids.len())
    }

    pub fn shown_reply(&self) -> &Reply {
        self.withheld.as_ref().unwrap_or(&self.reply)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    pub chunks: usize,
    /// The length of a chunk's new sound, and so its deadline.
    pub chunk_ms: f64,
    pub overlap: usize,
    /// For each input, the output that became it.
    pub states: BTreeMap<String, String>,
    /// These three are over all the chunks of all timed runs.
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub missed: usize,
    pub timed_chunks: usize,
    /// Of the last run.
    pub chunks_ms: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub name: String,
    pub file: String,
    pub hash: String,
    pub arithmetic: String,
    /// As built.
    pub file_bytes: u64,
    /// Empty for a part of a generation, whose sizes change.
    pub shapes: String,
    /// The same, of each input.
    pub inputs: crate::reports::Shapes,
    pub calls: usize,
    /// Of all its calls in one run.
    pub ms: f64,
    pub share: f64,
    /// What the worker's peak grew by as it was loaded and first run.
    pub memory_bytes: u64,
    pub check: CheckStatus,
    pub cache: CacheUse,
}

/// What one run takes or makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sound {
    pub seconds: f64,
    pub sample_rate: usize,
    pub is_made: bool,
    /// Whether nothing bears out the rate, or the length of a frame.
    pub is_guessed: bool,
}
