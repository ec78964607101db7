//! What each layer of a calibrated 4-bit build costs the workload's answers, on one scale for all of its parts.

use contract::protocol::Failure;
use contract::protocol::builder::ProbeScore;
use contract::reports::Ranking;
use contract::settings::{Config, Storage};
use data::workloads::parts::{DECODER, ENCODER};

use super::agreement::SourceTrial;
use super::probe::Prober;
use super::rounding;
use crate::host::File;
use crate::parts::ModelSet;

/// An encoder with all of its layers quantised.
struct Encoded {
    /// Its place among the rankings.
    ranking: usize,
    outputs: Vec<File>,
    error: f64,
}

fn error(score: ProbeScore) -> f64 {
    score.kl_divergence.unwrap_or(score.error)
}

/// For each 4-bit part that has anything to be calibrated on. The layers have their choices.
pub(crate) async fn measure(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
) -> Result<Vec<Ranking>, Failure> {
    rounding::collect(models, source, config).await?;
    let mut order = Vec::from_iter(0..models.parts.len());
    order.sort_by_key(|&at| models.parts[at].0.name != ENCODER);
    let mut rankings: Vec<Ranking> = Vec::new();
    let mut encoded: Option<Encoded> = None;
    for at in order {
        let own = models.config_of(at, config)?;
        let (spec, session) = &mut models.parts[at];
        let has_data = session.rounding.as_ref().is_some_and(|data| data.texts.is_some() || !data.feeds.is_empty());
        if own.export.precision().row().storage != Some(Storage::Int4) || !has_data {
            continue;
        }
        session.revive().await?;
        let mut prober = Prober::load(session, &own, true).await?;
        let examples = prober.affordable(1);
        prober.run_exact(examples).await?;
        prober.measure_each(examples, error).await?;
        if spec.name == ENCODER {
            let all = prober.switches(false, |_| true);
            let mut outputs = Vec::new();
            for example in 0..examples {
                outputs.extend(prober.run(example, &all, None).await?);
            }
            encoded = Some(Encoded {
                ranking: rankings.len(),
                outputs,
                error: error(prober.score(examples, &all, &[]).await?),
            });
        }
        // An error in the encoder's states counts for as much as it changes the decoder's answers.
        if let Some(encoded) = encoded.as_ref().filter(|encoded| spec.name == DECODER && encoded.error > 0.0) {
            let exact = prober.switches(false, |_| false);
            let score = prober.score(examples.min(encoded.outputs.len()), &exact, &encoded.outputs).await?;
            rankings[encoded.ranking].layers.iter_mut().for_each(|layer| layer.error *= error(score) / encoded.error);
        }
        prober.layers.sort_by(|a, b| b.error.total_cmp(&a.error));
        rankings.push(Ranking {
            part: (at > 0).then(|| spec.name.clone()),
            layers: prober.layers,
            examples,
            ..Ranking::default()
        });
    }
    Ok(rankings)
}
