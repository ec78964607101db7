//! What quantising each layer costs, measured on the inputs that builds are calibrated on.

use contract::protocol::Failure;
use contract::reports::{Layer, Ranking};
use contract::settings::Config;

use super::agreement::SourceTrial;
use super::calibration;
use super::probe::Prober;
use crate::parts::{ModelSet, Session};

/// Of the loss that is allowed, the share that the calibration examples may show. Other examples will differ.
const MARGIN: f64 = 0.75;
/// The second mixed build leaves this share of the first one's error.
const SECOND_TRY: f64 = 0.3;

/// For each quantised part of `config`'s build that gets examples: which layers cost the most, and how many of them to
/// keep for an agreement of `least`.
pub(crate) async fn rank(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
    least: f64,
) -> Result<Vec<Ranking>, Failure> {
    calibration::collect(models, source, config).await?;
    let mut rankings = Vec::new();
    for at in 0..models.parts.len() {
        let own = models.config_of(at, config)?;
        let (spec, session) = &mut models.parts[at];
        if own.export.dtype.is_quantised() && !session.calibration.is_empty() {
            rankings
                .push(Ranking { part: (at > 0).then(|| spec.name.clone()), ..rank_part(session, &own, least).await? });
        }
    }
    Ok(rankings)
}

async fn rank_part(session: &mut Session, config: &Config, least: f64) -> Result<Ranking, Failure> {
    session.revive().await?;
    session.send_calibration().await?;
    let mut prober = Prober::load(session, config, false).await?;
    let examples = prober.affordable(2);
    prober.run_exact(prober.examples).await?;
    prober.measure_each(examples, |score| score.error).await?;
    let layers = &prober.layers;
    let mut order: Vec<usize> = (0..layers.len()).collect();
    order.sort_by(|&a, &b| layers[b].error.total_cmp(&layers[a].error));

    session.lab.progress("Finding the fewest layers to keep", None);
    let mut fewest = 1;
    let mut enough = layers.len();
    while fewest < enough {
        let kept = &order[..(fewest + enough) / 2];
        let score = prober.score(prober.examples, &prober.switches(true, |layer| !kept.contains(&layer)), &[]).await?;
        match score.agreement.is_none_or(|agreement| 1.0 - agreement <= MARGIN * (1.0 - least)) {
            true => enough = kept.len(),
            false => fewest = kept.len() + 1,
        }
    }
    let layers = Vec::from_iter(order.into_iter().map(|at| layers[at].clone()));
    Ok(Ranking { kept: counts_to_try(&layers, enough), layers, examples, ..Ranking::default() })
}

/// A few examples can agree by luck, so there is a second count, in case the first fails on the others.
fn counts_to_try(layers: &[Layer], first: usize) -> Vec<usize> {
    let left = |kept: usize| layers[kept..].iter().map(|layer| layer.error).sum::<f64>();
    let second = (first + 1..layers.len()).find(|&kept| left(kept) <= SECOND_TRY * left(first));
    Some(first).filter(|&first| first < layers.len()).into_iter().chain(second).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeping_every_layer_is_no_mixed_build() {
        let layers = [8.0, 4.0, 2.0, 1.0].map(|error| Layer { error, ..Layer::default() });
        assert_eq!([1, 3, 4].map(|first| counts_to_try(&layers, first)), [vec![1, 3], vec![3], vec![]]);
    }
}
