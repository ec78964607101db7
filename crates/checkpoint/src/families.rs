//! The table of families. Each is one file, which follows its `modeling_*.py` in Transformers.

mod bert;
mod clip;
mod dinov2;
mod distilbert;
mod gpt2;
mod llama;
mod modernbert;
mod mpnet;
mod resnet;
mod t5;
mod vit;
mod whisper;

use contract::reports::Head::{
    self, ImageClassification, MaskedToken, NextToken, QuestionAnswering, SequenceClassification, TokenClassification,
};
use serde_json::json;

use crate::net::Net;
use crate::settings::Settings;
use crate::{Error, Result};

/// The keys that change no family's arithmetic: they are about training, generating, labels, or other libraries.
const WITHOUT_EFFECT: &str = "_* *dropout* *_pdrop *layerdrop *_token_id *_token_ids initializer_* init_std model_type architectures \
    transformers_version transformers.js_config torch_dtype dtype use_bfloat16 torchscript tf_legacy_loss use_cache output_* \
    return_dict return_dict_in_generate gradient_checkpointing chunk_size_feed_forward attn_implementation is_encoder_decoder \
    id2label label2id num_labels problem_type finetuning_task task_specific_params tokenizer_class name_or_path prefix \
    tie_word_embeddings cross_attention_hidden_size max_length min_length max_new_tokens do_sample early_stopping num_beams \
    num_beam_groups num_return_sequences temperature top_k top_p typical_p *_penalty *no_repeat_ngram_size bad_words_ids \
    *suppress_tokens forced_decoder_ids remove_invalid_values cache_implementation sbert_* sentence_transformers unsloth_* \
    model_name loss_type";

pub struct Family {
    pub model_type: &'static str,
    /// What the names of its classes start with.
    class: &'static str,
    /// Under a head, the module that holds the rest.
    pub prefix: &'static str,
    heads: &'static [Head],
    /// The tensors that a checkpoint may hold and its model does not use, beside other heads.
    pub spare: &'static str,
    /// The class of its tokenizer or its image processor, where a checkpoint may not name that.
    pub preprocessor: &'static str,
    pub build: fn(&Net, &Settings) -> Result<()>,
}

const OF_ENCODERS: &[Head] = &[SequenceClassification, TokenClassification, QuestionAnswering, MaskedToken];
const BERT: Family = Family {
    model_type: "bert",
    class: "Bert",
    prefix: "bert",
    heads: OF_ENCODERS,
    spare: "cls.seq_relationship.* cls.predictions.bias lm_head.bias",
    preprocessor: "BertTokenizer",
    build: bert::bert,
};
const ROBERTA: Family = Family {
    model_type: "roberta",
    class: "Roberta",
    prefix: "roberta",
    preprocessor: "RobertaTokenizer",
    build: bert::roberta,
    ..BERT
};
const LLAMA: Family = Family {
    model_type: "llama",
    class: "Llama",
    prefix: "model",
    heads: &[NextToken],
    spare: "",
    preprocessor: "",
    build: llama::llama,
};
const VIT: Family = Family {
    model_type: "vit",
    class: "ViT",
    prefix: "vit",
    heads: &[ImageClassification],
    spare: "embeddings.mask_token",
    preprocessor: "ViTImageProcessor",
    build: vit::vit,
};
const CLIP: Family = Family {
    model_type: "clip",
    class: "CLIP",
    prefix: "",
    spare: "",
    preprocessor: "CLIPImageProcessor",
    build: clip::clip,
    ..VIT
};

static FAMILIES: [Family; 20] = [
    BERT,
    ROBERTA,
    Family {
        model_type: "xlm-roberta",
        class: "XLMRoberta",
        preprocessor: "XLMRobertaTokenizer",
        build: bert::xlm_roberta,
        ..ROBERTA
    },
    Family {
        model_type: "distilbert",
        class: "DistilBert",
        prefix: "distilbert",
        preprocessor: "DistilBertTokenizer",
        build: distilbert::distilbert,
        ..BERT
    },
    Family {
        model_type: "mpnet",
        class: "MPNet",
        prefix: "mpnet",
        preprocessor: "MPNetTokenizer",
        build: mpnet::mpnet,
        ..BERT
    },
    Family {
        model_type: "modernbert",
        class: "ModernBert",
        prefix: "model",
        spare: "",
        preprocessor: "",
        build: modernbert::modernbert,
        ..BERT
    },
    LLAMA,
    Family { model_type: "mistral", class: "Mistral", build: llama::mistral, ..LLAMA },
    Family { model_type: "qwen2", class: "Qwen2", build: llama::qwen2, ..LLAMA },
    Family { model_type: "qwen3", class: "Qwen3", build: llama::qwen3, ..LLAMA },
    Family { model_type: "gemma3_text", class: "Gemma3", build: llama::gemma3, ..LLAMA },
    Family {
        model_type: "gpt2",
        class: "GPT2",
        prefix: "transformer",
        spare: "*.attn.bias *.attn.masked_bias",
        preprocessor: "GPT2Tokenizer",
        build: gpt2::gpt2,
        ..LLAMA
    },
    VIT,
    Family {
        model_type: "dinov2",
        class: "Dinov2",
        prefix: "dinov2",
        preprocessor: "BitImageProcessor",
        build: dinov2::dinov2,
        ..VIT
    },
    Family {
        model_type: "resnet",
        class: "ResNet",
        prefix: "resnet",
        preprocessor: "ConvNextImageProcessor",
        build: resnet::resnet,
        ..VIT
    },
    CLIP,
    Family { model_type: "clip_vision_model", class: "CLIPVision", heads: &[], build: clip::vision_alone, ..CLIP },
    Family {
        model_type: "clip_text_model",
        class: "CLIPText",
        heads: &[],
        preprocessor: "CLIPTokenizer",
        build: clip::text_alone,
        ..CLIP
    },
    Family {
        model_type: "t5",
        class: "T5",
        prefix: "",
        spare: "*.EncDecAttention.relative_attention_bias.weight",
        preprocessor: "T5Tokenizer",
        build: t5::t5,
        ..LLAMA
    },
    Family { model_type: "whisper", class: "Whisper", build: whisper::whisper, ..LLAMA },
];

/// How the names of classes end. The first for each head is its usual one.
const CLASS_ENDINGS: [(&str, Head); 14] = [
    ("Model", Head::None),
    ("TextModel", Head::None),
    ("EncoderModel", Head::None),
    ("ModelWithProjection", Head::None),
    ("ForSequenceClassification", SequenceClassification),
    ("ForTokenClassification", TokenClassification),
    ("ForQuestionAnswering", QuestionAnswering),
    ("ForMaskedLM", MaskedToken),
    ("ForPreTraining", MaskedToken),
    ("ForCausalLM", NextToken),
    ("LMHeadModel", NextToken),
    ("WithLMHeadModel", NextToken),
    ("ForConditionalGeneration", NextToken),
    ("ForImageClassification", ImageClassification),
];

pub fn model_types() -> String {
    Vec::from_iter(FAMILIES.iter().map(|family| family.model_type)).join(", ")
}

/// Refuses what no family builds, and any key that its family has not read.
pub fn finish(config: &Settings) -> Result<()> {
    config.require("pruned_heads", json!({}))?;
    for key in ["is_decoder", "add_cross_attention", "tie_encoder_decoder"] {
        config.require(key, false)?;
    }
    config.ignore(WITHOUT_EFFECT);
    config.finish()
}

impl Family {
    pub fn of(config: &Settings) -> Result<&'static Self> {
        let model_type = config.text("model_type", "")?;
        FAMILIES
            .iter()
            .find(|family| family.model_type == model_type)
            .ok_or_else(|| Error::UnknownFamily(model_type.chars().take(80).collect()))
    }

    /// Of a class such as `BertForMaskedLM`.
    pub fn head_of(&self, class: Option<&str>) -> Result<Head> {
        let Some(class) = class else { return Ok(Head::None) };
        // A family's checkpoints are often saved by the classes of its relatives.
        let endings = FAMILIES.iter().filter_map(|family| class.strip_prefix(family.class));
        let found = endings.filter_map(|ending| CLASS_ENDINGS.iter().find(|(own, _)| *own == ending)).next();
        match found {
            // These hold a decoder, which would be lost with no head.
            _ if ["T5Model", "WhisperModel"].contains(&class) => Ok(NextToken),
            Some(&(_, head)) => self.offered(head, class),
            None => Err(Error::UnknownHead(class.into())),
        }
    }

    /// `asker` is what a refusal names.
    pub fn offered(&self, head: Head, asker: &str) -> Result<Head> {
        (head == Head::None || self.heads.contains(&head))
            .then_some(head)
            .ok_or_else(|| Error::UnknownHead(asker.into()))
    }

    pub fn class_with(&self, head: Head) -> String {
        let ending = CLASS_ENDINGS.iter().find(|(_, own)| *own == head).map_or("", |&(ending, _)| ending);
        format!("{}{ending}", self.class)
    }
}
