//! What a model was converted from.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::format::counted;
use crate::settings::Precision;

/// The last layers of a model, which make it one for a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Head {
    #[default]
    None,
    SequenceClassification,
    TokenClassification,
    QuestionAnswering,
    MaskedToken,
    NextToken,
    ImageClassification,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Converted {
    pub model_type: String,
    pub head: Head,
    /// How many of the checkpoint's tensors went into it.
    pub tensors: usize,
    /// The kind of adapter that was merged: `lora` or `dora`.
    pub adapter: Option<String>,
    /// Its ONNX files, without their ending.
    pub parts: Vec<String>,
    /// Where it is too large for fp32, what each tensor was rounded to as it was read. It then has no source to agree with.
    pub rounded_to: Option<Precision>,
}

impl std::fmt::Display for Converted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let head = if self.head == Head::None { "no head".into() } else { format!("its {} head", self.head) };
        let adapter = if self.adapter.is_some() { ", and its adapter merged" } else { "" };
        let rounded = self.rounded_to.map(|precision| format!(" straight to {precision}")).unwrap_or_default();
        write!(
            f,
            "Converted{rounded} from {} of a {} checkpoint, with {head}{adapter}.",
            counted(self.tensors, "tensor"),
            self.model_type
        )?;
        // An agreement of 1 must not be taken for one with PyTorch.
        f.write_str(if self.rounded_to.is_none() { " That conversion, in fp32, is the source." } else { "" })
    }
}
