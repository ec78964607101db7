//! Gives each part the inputs that its build is calibrated on: a workload's steps, on the examples that are set aside.

use contract::protocol::Failure;
use contract::settings::{Config, Device};

use super::agreement::SourceTrial;
use crate::host::File;
use crate::parts::{ModelSet, RunPurpose};
use crate::workload::{self, Source, Step};

const MOST_EXAMPLES: usize = 32;
/// Of each part, whose builder holds them all.
const MOST_BYTES: u64 = 64 << 20;

/// Up to half of `count` examples, from all over them, and never the one that is timed. A lone one is split by its rows.
fn set_aside(count: usize, timed: usize) -> Vec<usize> {
    let spans = (count / 2).min(MOST_EXAMPLES);
    // Not every other one, since files often hold two kinds by turns.
    let choose = |span: usize| {
        let start = span * count / spans;
        let offset = (span.count_ones() as usize + 1) % 2;
        start + if start + offset == timed { 1 - offset } else { offset }
    };
    if count == 1 { vec![0] } else { (0..spans).map(choose).collect() }
}

/// Before a build of `config`, if any of its parts needs that. With no examples, that build then says so.
pub(crate) async fn prepare_for(
    models: &mut ModelSet,
    source: &mut SourceTrial,
    config: &Config,
) -> Result<(), Failure> {
    let needs_examples =
        |part| models.config_of(part, config).is_ok_and(|own| own.export.precision().row().needs_examples);
    if (0..models.parts.len()).any(needs_examples) && models.with_own_examples().is_some() {
        return Box::pin(collect(models, source, config)).await;
    }
    // Those of a ranking may be built-in sentences, which are nothing to calibrate on.
    models.parts.iter_mut().for_each(|(_, session)| session.calibration.clear());
    Ok(())
}

pub(super) async fn collect(models: &mut ModelSet, source: &mut SourceTrial, config: &Config) -> Result<(), Failure> {
    let lab = models.lab.clone();
    let bound = models.bind(config).await?;
    let planned = workload::plan(models, &bound, config, RunPurpose::Auxiliary).await?;
    let Some(examples) = planned.examples() else { return Ok(()) };
    let Source { workload, parts, .. } = match planned.loop_spec() {
        Some(_) => source.get(models, config, (config.runtime, Device::Cpu, config.optimizer())).await?,
        None => Source { workload: &*planned, parts: &[], id: None },
    };
    let count = examples.count().await?;
    let timed = examples.timed_example();
    let mut chosen = set_aside(count, timed);
    // So that the first few are from all over them too.
    chosen.sort_by_key(|example| example.wrapping_mul(0x9E37_79B9) as u32);
    let is_full = |feeds: &Vec<File>| feeds.iter().map(|file| lab.host.size(file)).sum::<u64>() >= MOST_BYTES;
    let mut all = vec![Vec::new(); bound.len()];
    let mut spares = Vec::from_iter((0..count).filter(|example| *example != timed && !chosen.contains(example)));
    let wanted = chosen.len();
    let mut first_failure = None;
    let mut done = 0;
    while let Some(&example) = chosen.get(done) {
        lab.progress(format!("Calibrating: {done} of {} examples", chosen.len()), None);
        // A few long streams have as much to show as many short ones.
        match workload.steps(parts, Some(example), MOST_EXAMPLES / wanted).await {
            Ok(steps) => {
                done += 1;
                for Step { part, feeds, .. } in steps {
                    let has_room = !is_full(&all[part]);
                    all[part].extend(feeds.filter(|_| has_room));
                }
            }
            // It goes back among those that are judged, where it is named and left out.
            Err(failure) if failure.is_the_examples() => {
                first_failure.get_or_insert(failure.about(&examples.item(example).await?.name));
                chosen.remove(done);
                if chosen.is_empty() {
                    chosen.extend(spares.pop());
                }
            }
            Err(failure) => return Err(failure),
        }
        if all.iter().any(is_full) && all.iter().all(|feeds| feeds.is_empty() || is_full(feeds)) {
            break;
        }
    }
    first_failure.filter(|_| chosen.is_empty()).map_or(Ok(()), Err)?;
    examples.set_aside.replace(chosen);
    models.parts.iter_mut().zip(all).for_each(|((_, session), feeds)| session.calibration = feeds);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_half_are_set_aside_from_all_over_and_never_the_timed_one() {
        assert_eq!([1, 2, 3, 8].map(|count| set_aside(count, 0)), [vec![0], vec![1], vec![1], vec![1, 2, 4, 7]]);
        for (count, timed) in (2..200).flat_map(|count| (0..count).map(move |timed| (count, timed))) {
            let chosen = set_aside(count, timed);
            assert!(chosen.is_sorted_by(|a, b| a < b) && !chosen.contains(&timed), "{count} {timed}");
            assert!(chosen.len() == (count / 2).min(32) && chosen.last() < Some(&count));
        }
    }
}
