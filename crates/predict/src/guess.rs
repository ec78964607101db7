//! Learning an architecture from the best source that could be reached.

use crate::architectures;
use contract::reports::simulate::{Architecture, Basis, Family, Guess};
use contract::settings::Modality;
use hub::{ModelInfo, modality_of};

use crate::config_json::{ConfigJson, family_of_type, is_among};

const MIRRORED: f64 = 1.25;
const RESEMBLED: f64 = 1.6;
const SIZE_ONLY: f64 = 2.0;
const NO_FAMILY: f64 = 4.0;

/// `None` when the user must be asked for the family and size.
pub fn learn(model_info: &ModelInfo) -> Option<Guess> {
    let config = model_info.config_json.as_deref().and_then(ConfigJson::parse);
    let pipeline_tag = model_info.pipeline_tag.as_deref();
    if let Some(parsed) = config.as_ref().and_then(|config| config.read(pipeline_tag)) {
        let uncertainty = if parsed.mirrored { MIRRORED } else { RESEMBLED };
        let guess = guess_of(parsed.architecture, Basis::Config, uncertainty);
        return Some(Guess { encoder_only: parsed.encoder_only, ..guess });
    }

    // A timm config names its architecture and gives no sizes.
    let stated = config.as_ref().map_or("", |config| config.text("architecture"));
    let name = Name::new(if stated.is_empty() { &model_info.name } else { stated });
    let name_basis = if stated.is_empty() { Basis::Name } else { Basis::Config };
    // A model type that is known to be of no family outranks a name such as `detr-resnet-50`.
    let foreign = config.as_ref().map(|config| config.text("model_type"));
    let foreign = foreign.is_some_and(|model_type| !model_type.is_empty() && family_of_type(model_type).is_none());
    let by_tag = model_info.tags.iter().find_map(|tag| family_of_type(tag));
    let family = by_tag.or(name.family()).or(family_of_task(pipeline_tag));
    let family = if foreign { Some(other_family(pipeline_tag, family)) } else { family };

    let mut named = name.architecture().filter(|named| Some(named.family) == family);
    if let Some(named) = named.as_mut().filter(|_| pipeline_tag == Some("fill-mask")) {
        named.outputs = named.vocabulary;
    }
    let encoder_only = family == Some(Family::AudioEncoder) || name.has("t5 bart");
    let sized = |parameters: u64, basis| {
        let encoder = if encoder_only { parameters / 3 } else { parameters };
        guess_of(architectures::sized(family.unwrap_or(Family::Other), encoder), basis, SIZE_ONLY)
    };
    let agrees = |named: &Architecture, parameters: u64| {
        encoder_only || (0.7..1.4).contains(&(named.parameters() as f64 / parameters as f64))
    };
    let guess = match (named, model_info.parameters) {
        (Some(named), Some(parameters)) if agrees(&named, parameters) => {
            guess_of(named, if stated.is_empty() { Basis::Files } else { Basis::Config }, RESEMBLED)
        }
        (_, Some(parameters)) => sized(parameters, Basis::Files),
        (Some(named), None) => guess_of(named, name_basis, RESEMBLED),
        (None, None) => match config.and_then(|config| config.rough_parameters()) {
            Some(parameters) => sized(parameters, Basis::Config),
            None => sized(name.parameters().filter(|_| family.is_some())?, name_basis),
        },
    };
    architectures::is_sound(&guess.architecture).then_some(Guess { encoder_only, ..guess })
}

/// As its config.json says.
pub fn model_type(model_info: &ModelInfo) -> Option<String> {
    Some(ConfigJson::parse(model_info.config_json.as_deref()?)?.text("model_type").to_string())
        .filter(|kind| !kind.is_empty())
}

pub(crate) fn entered(architecture: Architecture) -> Guess {
    guess_of(architecture, Basis::User, RESEMBLED)
}

fn guess_of(architecture: Architecture, basis: Basis, uncertainty: f64) -> Guess {
    let uncertainty = if architecture.family.is_other() { NO_FAMILY } else { uncertainty };
    Guess { architecture, basis, uncertainty, encoder_only: false }
}

fn family_of_task(pipeline_tag: Option<&str>) -> Option<Family> {
    let encoders = "fill-mask sentence-similarity text-classification token-classification question-answering \
                    zero-shot-classification text-ranking";
    Some(match pipeline_tag? {
        "text-generation" => Family::Decoder,
        tag if is_among(tag, encoders) => Family::TextEncoder,
        _ => other_family(pipeline_tag, None),
    })
}

fn other_family(pipeline_tag: Option<&str>, resembles: Option<Family>) -> Family {
    match pipeline_tag.and_then(modality_of).or(resembles.and_then(Family::modality)) {
        Some(Modality::Text) => Family::OtherText,
        Some(Modality::Vision) => Family::OtherVision,
        Some(Modality::Audio) => Family::OtherAudio,
        _ => Family::Other,
    }
}

/// `135M`, `1.5 b` or `22,000,000`.
pub fn parse_count(text: &str) -> Option<u64> {
    // A comma sets thousands apart only before three digits. Elsewhere it is a decimal mark, as in 1,5B.
    let groups_thousands =
        text.split(',').skip(1).all(|group| group.chars().take_while(char::is_ascii_digit).count() == 3);
    let text = text.trim().to_ascii_lowercase().replace(',', if groups_thousands { "" } else { "." });
    let units = [('k', 1e3), ('m', 1e6), ('b', 1e9), ('g', 1e9)];
    let suffixed = units.into_iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = suffixed.unwrap_or((&text, 1.0));
    let count = digits.trim().parse::<f64>().ok()? * unit;
    (1.0..1e13).contains(&count).then_some(count as u64)
}

/// The lower-case words of a name, without its owner.
struct Name(Vec<String>);

impl Name {
    fn new(name: &str) -> Self {
        let name = name.rsplit('/').next().unwrap_or(name).to_ascii_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        // A dot stays only inside a count such as `1.5b`.
        let words = words.flat_map(|word| word.splitn(if parse_count(word).is_some() { 1 } else { usize::MAX }, '.'));
        Self(words.map(String::from).collect())
    }

    fn has(&self, words: &str) -> bool {
        self.0.iter().any(|word| is_among(word, words))
    }

    fn mentions(&self, parts: &str) -> bool {
        parts.split(' ').any(|part| self.0.iter().any(|word| word.contains(part)))
    }

    /// The 6 of `L6` or `L-6`.
    fn number_after(&self, prefix: &str) -> Option<usize> {
        self.0.iter().enumerate().find_map(|(index, word)| {
            let digits = word.strip_prefix(prefix)?;
            let digits = if digits.is_empty() { self.0.get(index + 1)? } else { digits };
            digits.trim_end_matches(|c: char| c.is_ascii_alphabetic()).parse().ok()
        })
    }

    fn parameters(&self) -> Option<u64> {
        self.0.iter().filter(|word| word.ends_with(['m', 'b'])).find_map(|word| parse_count(word))
    }

    fn family(&self) -> Option<Family> {
        let families = [
            (Family::OtherVision, "detr yolo mobilenet mobilevit efficientnet convnext swin segformer"),
            (Family::OtherAudio, "wav2vec hubert wavlm"),
            (Family::AudioEncoder, "whisper"),
            (Family::Resnet, "resnet"),
            (Family::TextEncoder, "bert minilm mpnet electra"),
            (Family::Decoder, "gpt llama mistral qwen gemma smollm pythia bloom falcon"),
            (Family::VisionTransformer, "dino deit beit"),
        ];
        let words = [
            (Family::TextEncoder, "e5 bge gte t5 bart"),
            (Family::VisionTransformer, "vit"),
            (Family::Decoder, "opt phi instruct"),
        ];
        let mentioned = families.iter().find(|(_, parts)| self.mentions(parts));
        mentioned.or_else(|| words.iter().find(|(_, words)| self.has(words))).map(|&(family, _)| family)
    }

    fn architecture(&self) -> Option<Architecture> {
        let family = self.family().filter(|family| !family.is_other())?;
        if family == Family::Resnet {
            return architectures::standard_resnet(self.number_after("resnet")?);
        }
        // The sizes that each family's first paper named, which later models kept.
        let sizes: &[(&str, usize, usize)] = match family {
            Family::AudioEncoder => {
                &[("tiny", 4, 384), ("base", 6, 512), ("small", 12, 768), ("medium", 24, 1024), ("large", 32, 1280)]
            }
            Family::VisionTransformer => &[
                ("tiny", 12, 192),
                ("small vits8 vits14 vits16", 12, 384),
                ("base vitb8 vitb14 vitb16", 12, 768),
                ("large vitl14 vitl16", 24, 1024),
                ("huge", 32, 1280),
                ("giant", 40, 1536),
            ],
            Family::Decoder if self.mentions("gpt2") => {
                &[("medium", 24, 1024), ("large", 36, 1280), ("xl", 48, 1600), ("gpt2 distilgpt2", 12, 768)]
            }
            Family::Decoder => &[],
            _ if self.has("e5 bge gte") => &[("small", 12, 384), ("base", 12, 768), ("large", 24, 1024)],
            _ if self.has("t5") => &[("small", 6, 512), ("base", 12, 768), ("large", 24, 1024)],
            _ if self.has("bart") => &[("base", 6, 768), ("large", 12, 1024)],
            _ => &[
                ("minilm minilmv2", 12, 384),
                ("tiny", 2, 128),
                ("mini", 4, 256),
                ("small", 4, 512),
                ("medium", 8, 512),
                ("base distilbert distilroberta", 12, 768),
                ("large", 24, 1024),
            ],
        };
        let size = sizes.iter().find(|(words, ..)| self.has(words));
        // Distilling halves the layers, but of Whisper only the decoder's.
        let distilled = self.mentions("distil") && matches!(family, Family::TextEncoder | Family::Decoder);
        let layers = self.number_after("l").or(size.map(|size| if distilled { size.1 / 2 } else { size.1 }));
        let mut model = match (layers, self.number_after("h").or(size.map(|size| size.2))) {
            (Some(layers), Some(width)) => architectures::transformer(family, layers, width),
            _ => return None,
        };
        if family == Family::VisionTransformer {
            model.patch = self.number_after("patch").unwrap_or(if self.mentions("dinov2") { 14 } else { model.patch });
        }
        Some(model)
    }
}
