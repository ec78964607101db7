//! What a generation starts from: the user's prompt, their examples, a built-in sentence, or synthetic ids.

use contract::protocol::Failure;
use contract::protocol::evaluator::{GenerationConfig, Prompt};
use contract::reports::{AxisRole, Data};
use contract::settings::WorkloadSettings;
use data::workloads::{WorkloadError, decoding, languages};
use runner::workload::Generation;

use crate::parts::BoundPart;
use crate::source::TokenizerClient;

const USUAL_QUESTION: &str = "Explain in a few sentences why the sky is blue.";
const USUAL_OPENING: &str = "The sky is blue because";

/// Whisper's: the user's, else its config's, else the one that it detects in each sound. A prompt replaces them all.
pub(super) fn choose_language(
    spec: &mut Generation,
    settings: &WorkloadSettings,
    known: &GenerationConfig,
) -> Result<(), WorkloadError> {
    match (&settings.prompt, settings.language.as_ref().or(known.language.as_ref())) {
        (Some(_), _) if settings.language.is_some() => {
            return Err(WorkloadError::Setting("language", "the prompt sets it. Remove one or the other"));
        }
        (Some(_), _) => {}
        (None, Some(language)) => {
            let token = languages::token(language, &known.languages)?;
            spec.start.iter_mut().skip(1).take(1).for_each(|place| *place = token);
        }
        (None, None) => spec.languages = known.languages.iter().map(|&(_, token)| token).collect(),
    }
    Ok(())
}

/// Gives `spec` its prompt or its start. `lead` is the part that runs first. Returns what its input is made of, and the
/// same in words.
pub(super) async fn choose(
    spec: &mut Generation,
    lead: &BoundPart,
    has_sizes: bool,
    tokenizer: &TokenizerClient,
) -> Result<(Data, &'static str), Failure> {
    let model = &lead.model;
    let settings = &lead.config.work;
    let takes_text = decoding::takes_ids(&model.identity.summary);
    let known = tokenizer.generation_config().await?;
    let text = match (settings.prompt.clone(), &model.examples) {
        (Some(_), _) if !known.has_tokenizer => return Err(WorkloadError::NoTokenizer.into()),
        (Some(prompt), _) if !takes_text => {
            spec.start = tokenizer.encode(Prompt::Bare(prompt)).await?;
            None
        }
        (Some(_), _) if has_sizes => {
            let why = "the prompt sets them. Remove one or the other";
            return Err(WorkloadError::Setting("A size or a value of an input", why).into());
        }
        (Some(prompt), _) => Some((prompt, Data::Text, "your prompt")),
        (None, Some(examples)) if model.timed_on == Data::Text => {
            examples.line(examples.timed_example()).await?.map(|line| (line, Data::Text, Data::Text.as_timed()))
        }
        _ if takes_text && known.has_tokenizer && model.timed_on == Data::Synthetic && !has_sizes => {
            let usual = if known.has_template && !settings.raw_prompt { USUAL_QUESTION } else { USUAL_OPENING };
            Some((usual.into(), Data::BuiltIn, "a built-in prompt"))
        }
        _ => None,
    };
    let mut chosen = (model.timed_on, model.timed_on.as_timed());
    if let Some((text, data, words)) = text {
        chosen = (data, words);
        spec.prompt = Some(tokenizer.prompt(text, settings.raw_prompt).await?);
    }
    let summary = &model.identity.summary;
    let bound =
        || model.bound.plan.axes.iter().find(|axis| axis.role == AxisRole::Sequence).map_or(1, |axis| axis.size);
    let begun_with =
        if spec.has_encoder() { spec.start.len() } else { spec.prompt.as_ref().map_or_else(bound, Vec::len) };
    let positions = known.most_positions.or(decoding::most_positions(summary));
    let encoded = spec.prompt.as_ref().filter(|_| spec.has_encoder()).map_or(0, Vec::len);
    if let Some(most) = positions.filter(|&most| encoded > most) {
        return Err(WorkloadError::LongPrompt(encoded, most).into());
    }
    match positions.filter(|&most| begun_with + spec.most_tokens > most + 1) {
        Some(most) => Err(WorkloadError::TooLong { prompt: begun_with, new: spec.most_tokens, most }.into()),
        None => Ok(chosen),
    }
}
