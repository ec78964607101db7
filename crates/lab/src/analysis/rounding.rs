//! Gives each part the inputs that its rounding is calibrated on: the examples that are set aside, and then built-in text.

use std::rc::Rc;

use contract::protocol::Failure;
use contract::protocol::builder::Texts;
use contract::reports::Data;
use contract::settings::{Config, Device, EngineKind};
use data::workloads::decoding;
use futures::future::OptionFuture;
use runner::Optimizer;
use runner::workload::Stage;

use super::agreement::SourceTrial;
use super::calibration::{self, Feeds};
use crate::parts::{BoundModel, BoundPart, ModelSet, RoundingData, RunPurpose};
use crate::source::{ExampleSet, TokenizerClient};
use crate::workload;

/// A language model is calibrated on so many texts.
const TEXTS: usize = 32;
/// The rest of a longer one is cut off.
const MOST_TOKENS: usize = 512;
/// Each line of built-in text costs a loop a whole run of the source.
const MOST_LOOPS: usize = 40;

/// Unless the parts have them already, for these inputs.
pub(super) async fn collect(models: &mut ModelSet, source: &mut SourceTrial, config: &Config) -> Result<(), Failure> {
    let bound = models.bind(config).await?;
    let settings = &bound[0].model.settings;
    if models.subject().rounding.as_ref().is_some_and(|known| known.settings == *settings) {
        return Ok(());
    }
    let lead = bound.iter().position(|part| part.model.examples.is_some()).unwrap_or(0);
    let own = bound[lead].model.examples.as_ref().filter(|examples| examples.are_own());
    let is_of_text = own.is_none_or(|examples| examples.data() == Data::Text);
    let model = bound[lead].model.source.as_ref().filter(|_| is_of_text);
    let built_in = OptionFuture::from(model.map(|model| ExampleSet::built_in(&models.lab, model, config, true)));
    let built_in = built_in.await.transpose()?.flatten();
    // A lone text is worth more as the judge.
    let is_lone = OptionFuture::from(own.map(|own| own.count())).await.transpose()? == Some(1);
    let own = own.filter(|_| !is_lone || built_in.is_none());
    let mut feeds = Feeds::new(models);
    let mut texts = None;
    match language_model(&bound).filter(|_| is_of_text) {
        Some(decoder) => texts = Some(starts_of_texts(models, decoder, own, built_in.as_ref(), config).await?),
        None => {
            let mut for_built_in = bound.clone();
            for_built_in[lead].model =
                BoundModel { examples: built_in.clone(), ..BoundModel::clone(&bound[lead].model) }.into();
            let on_own = workload::plan(models, &bound, config, RunPurpose::Auxiliary).await?;
            let on_built_in = workload::plan(models, &for_built_in, config, RunPurpose::Auxiliary).await?;
            let is_loop = on_own.loop_spec().is_some();
            // On one engine whichever is timed, so that the file is the same for all.
            let place = (EngineKind::unlowered().row().runtime, Device::Cpu, Optimizer::Extended);
            let parts = if is_loop { source.get(models, config, place).await?.parts } else { &[] };
            if let Some(own) = own {
                feeds
                    .add_set_aside(own, async |example, samples| on_own.widest_steps(parts, example, samples).await)
                    .await?;
            }
            let lines = OptionFuture::from(built_in.as_ref().map(|set| set.count())).await.transpose()?.unwrap_or(0);
            let lines = if is_loop { lines.min(MOST_LOOPS) } else { lines };
            for line in 0..lines {
                models.lab.progress(format!("Calibrating: {line} of {lines} lines of built-in text"), None);
                match on_built_in.widest_steps(parts, line, 1).await {
                    Err(failure) if failure.is_the_examples() => {}
                    steps => feeds.add(steps?),
                }
            }
        }
    }
    let has_any = texts.is_some() || feeds.by_part.iter().any(|own| !own.is_empty());
    for ((_, session), feeds) in models.parts.iter_mut().zip(feeds.by_part) {
        session.rounding = has_any.then(|| RoundingData { settings: settings.clone(), feeds, texts: texts.take() });
    }
    Ok(())
}

/// One file that can write text by itself, and quickly.
fn language_model(parts: &[BoundPart]) -> Option<Stage> {
    let [BoundPart { model, .. }] = parts else { return None };
    let summary = &model.identity.summary;
    let stands_alone = !decoding::follows_an_encoder(summary) && !decoding::holds_its_encoder(summary);
    decoding::decoder(0, summary, &model.bound.plan, summary)
        .ok()
        .filter(|stage| stands_alone && !stage.caches.is_empty())
}

/// The user's prompts as they will be fed, and then built-in ones, in the chat template and without it by turns.
async fn starts_of_texts(
    models: &ModelSet,
    decoder: Stage,
    own: Option<&Rc<ExampleSet>>,
    built_in: Option<&Rc<ExampleSet>>,
    config: &Config,
) -> Result<Texts, Failure> {
    let model = &models.subject().model;
    let mut lines = Vec::new();
    if let Some(own) = own {
        let chosen = calibration::chosen(own).await?;
        let is_raw = models.tokenizer.is_none() || config.work.raw_prompt;
        lines.extend(chosen.iter().map(|&example| (own, example, is_raw)));
        own.set_aside.replace(chosen);
    }
    lines.extend(built_in.iter().flat_map(|&set| (0..TEXTS).map(move |line| (set, line, line % 2 == 1))));
    let mut most_tokens = decoding::most_positions(&model.identity.summary).unwrap_or(MOST_TOKENS).min(MOST_TOKENS);
    let mut starts = Vec::new();
    if let Some(source) = &model.source {
        let tokenizer = models.tokenizer.clone().unwrap_or_else(|| TokenizerClient::of(&models.lab, source).into());
        most_tokens = most_tokens.min(tokenizer.generation_config().await?.most_positions.unwrap_or(MOST_TOKENS));
        for (set, example, is_raw) in lines.into_iter().take(TEXTS) {
            starts.extend(
                OptionFuture::from(set.line(example).await?.map(|line| tokenizer.prompt(line, is_raw)))
                    .await
                    .transpose()?,
            );
        }
    }
    starts.iter_mut().for_each(|start| start.truncate(most_tokens));
    starts.retain(|start| !start.is_empty());
    // With no tokenizer, the first token of any vocabulary will do.
    starts.resize(TEXTS, vec![0]);
    Ok(Texts { decoder, starts, most_tokens })
}
