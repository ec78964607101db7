//! Reading an architecture from a Transformers config.json.

use crate::architectures;
use contract::reports::simulate::{Activation, Architecture, Family, Residual};
use serde_json::Value;

/// Model types whose blocks the stand-ins mirror.
const MIRRORED: [(Family, &str); 6] = [
    (Family::TextEncoder, "bert distilbert roberta xlm-roberta camembert electra albert mpnet bart t5 mt5 marian"),
    (Family::Decoder, "gpt2 gpt_neo opt"),
    (Family::Decoder, LLAMA_LIKE),
    (Family::VisionTransformer, "vit deit beit dinov2 vit_mae clip_vision_model siglip_vision_model"),
    (Family::Resnet, "resnet"),
    (Family::AudioEncoder, "whisper"),
];
/// Model types that differ from those in ways that the stand-ins leave out.
const SIMILAR: [(Family, &str); 2] = [
    (Family::TextEncoder, "deberta deberta-v2 modernbert nomic_bert roformer esm mbart m2m_100 pegasus"),
    (Family::Decoder, "gptj gpt_neox gpt_bigcode bloom falcon phi codegen mpt"),
];
const LLAMA_LIKE: &str = "llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi3 smollm3 granite olmo olmo2";

pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// The family of a `model_type`, which is also one of a repo's tags.
pub(super) fn family_of_type(model_type: &str) -> Option<Family> {
    MIRRORED.iter().chain(&SIMILAR).find(|(_, types)| is_among(model_type, types)).map(|&(family, _)| family)
}

pub(super) struct ParsedConfig {
    pub architecture: Architecture,
    /// Whether the stand-ins mirror this model type, rather than resemble it.
    pub mirrored: bool,
    pub encoder_only: bool,
}

pub(super) struct ConfigJson(Value);

impl ConfigJson {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    /// The first of `keys` that holds a size. Model types name the same thing differently.
    fn size(&self, keys: &str) -> Option<usize> {
        keys.split(' ').find_map(|key| as_size(&self.0[key]))
    }

    pub fn text(&self, keys: &str) -> &str {
        keys.split(' ').find_map(|key| self.0[key].as_str()).unwrap_or_default()
    }

    fn sizes(&self, key: &str) -> Option<Vec<usize>> {
        self.0[key].as_array()?.iter().map(as_size).collect()
    }

    fn has_class(&self, ending: &str) -> bool {
        self.0["architectures"][0].as_str().is_some_and(|class| class.ends_with(ending))
    }

    fn classes(&self) -> usize {
        let labels = self.0["id2label"].as_object().map_or(2, |labels| labels.len());
        if self.has_class("ForImageClassification") { labels } else { 0 }
    }

    pub fn read(&self, pipeline_tag: Option<&str>) -> Option<ParsedConfig> {
        let model_type = self.text("model_type");
        let by_class = || self.has_class("ForCausalLM").then_some(Family::Decoder);
        let architecture = match family_of_type(model_type).or_else(by_class)? {
            Family::Resnet => self.resnet()?,
            family => self.transformer(family, pipeline_tag)?,
        };
        let mirrored = MIRRORED.iter().any(|(_, types)| is_among(model_type, types));
        let encoder_only = self.0["is_encoder_decoder"] == true;
        architectures::is_sound(&architecture).then_some(ParsedConfig { architecture, mirrored, encoder_only })
    }

    /// For a model type that is no known family, but is built of transformer layers.
    pub fn rough_parameters(&self) -> Option<u64> {
        let rough = self.transformer(Family::VisionTransformer, None).filter(architectures::is_sound)?;
        Some(rough.parameters())
    }

    fn resnet(&self) -> Option<Architecture> {
        let mut resnet = architectures::resnet(&self.sizes("depths")?, self.text("layer_type") != "basic");
        for ((_, first), channels) in resnet.stages.iter_mut().zip(self.sizes("hidden_sizes")?) {
            *first = Residual { channels, bottleneck: first.bottleneck.map(|_| channels / 4), ..*first };
        }
        if let Some((_, first)) = resnet.stages.first_mut().filter(|_| self.0["downsample_in_first_stage"] == true) {
            first.stride = 2;
        }
        Some(Architecture { outputs: self.classes(), ..resnet })
    }

    fn transformer(&self, family: Family, pipeline_tag: Option<&str>) -> Option<Architecture> {
        let width = self.size("hidden_size d_model n_embd dim")?;
        let layers = self.size("encoder_layers num_hidden_layers n_layer n_layers num_layers")?;
        let mut model = architectures::transformer(family, layers, width);
        let block = &mut model.block;
        let model_type = self.text("model_type");

        let heads = self.size("encoder_attention_heads num_attention_heads n_head n_heads num_heads");
        block.heads = heads.unwrap_or(block.heads);
        block.kv_heads = self.size("num_key_value_heads").unwrap_or(block.heads);
        block.head_width = self.size("head_dim d_kv").unwrap_or(width / block.heads);
        let by_ratio = (width as f64 * self.0["mlp_ratio"].as_f64().unwrap_or(4.0)) as usize;
        let ffn = "moe_intermediate_size intermediate_size encoder_ffn_dim n_inner hidden_dim d_ff ffn_dim";
        // Of a mixture of experts, a token runs only so many.
        let running = self.size("num_experts_per_tok").unwrap_or(1);
        block.ffn = self.size(ffn).unwrap_or(by_ratio).saturating_mul(running);
        let experts = self.size("num_local_experts num_experts n_routed_experts").unwrap_or(running);
        model.idle_experts = experts.saturating_sub(running) as f64 / running as f64;

        let activation = self.text("hidden_activation hidden_act activation_function activation feed_forward_proj");
        block.activation = match activation {
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" | "gated-gelu" => Activation::GeluTanh,
            "silu" | "swish" | "quick_gelu" => Activation::Silu,
            "relu" => Activation::Relu,
            "" if model_type.ends_with("t5") => Activation::Relu,
            _ => Activation::Gelu,
        };
        block.rotary = is_among(model_type, LLAMA_LIKE) || self.0["rms_norm_eps"].is_number();
        block.gated = block.rotary || activation.starts_with("gated") || model_type == "modernbert";
        if self.0["use_swiglu_ffn"] == true {
            block.gated = true;
            block.activation = Activation::Silu;
            block.ffn = block.ffn / 3 * 2;
        }

        match family {
            Family::VisionTransformer => {
                model.patch = self.size("patch_size").unwrap_or(model.patch);
                model.outputs = self.classes();
            }
            Family::AudioEncoder => model.mels = self.size("num_mel_bins").unwrap_or(model.mels),
            _ => {
                model.vocabulary = self.size("vocab_size").unwrap_or(model.vocabulary);
                // Embedding models often keep the class that they were pretrained with; the export follows the task.
                let predicts_tokens = match family {
                    Family::Decoder => !self.has_class("Classification") && !is_embedding_task(pipeline_tag),
                    _ => pipeline_tag.map_or(self.has_class("ForMaskedLM"), |tag| tag == "fill-mask"),
                };
                model.outputs = if predicts_tokens { model.vocabulary } else { 0 };
            }
        }
        Some(model)
    }
}

pub(super) fn is_embedding_task(pipeline_tag: Option<&str>) -> bool {
    matches!(pipeline_tag, Some("feature-extraction" | "sentence-similarity"))
}

fn as_size(value: &Value) -> Option<usize> {
    usize::try_from(value.as_u64()?).ok().filter(|&size| size > 0)
}
