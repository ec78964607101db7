//! Gives each part the inputs that its build is calibrated on: a workload's steps, on the examples that are set aside.

use contract::protocol::Failure;
use contract::settings::{BuildOptions, Config, Device};

use super::agreement::SourceTrial;
use super::rounding;
use crate::host::{File, Lab};
use crate::parts::{ModelSet, RunPurpose};
use crate::source::ExampleSet;
use crate::workload::{self, Step};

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
    let exports =
        Vec::from_iter((0..models.parts.len()).filter_map(|part| Some(models.config_of(part, config).ok()?.export)));
    if exports.iter().any(BuildOptions::has_calibrated_rounding) {
        Box::pin(rounding::collect(models, source, config)).await?;
    }
    if exports.iter().any(|export| export.precision().row().needs_examples) && models.with_own_examples().is_some() {
        return Box::pin(collect(models, source, config)).await;
    }
    // Those of a ranking may be built-in sentences, which are nothing to calibrate on.
    models.parts.iter_mut().for_each(|(_, session)| session.calibration.clear());
    Ok(())
}

pub(super) async fn collect(models: &mut ModelSet, source: &mut SourceTrial, config: &Config) -> Result<(), Failure> {
    let bound = models.bind(config).await?;
    let planned = workload::plan(models, &bound, config, RunPurpose::Auxiliary).await?;
    let Some(examples) = planned.examples() else { return Ok(()) };
    let mut feeds = Feeds::new(models);
    let parts = match planned.loop_spec() {
        Some(_) => source.get(models, config, (config.runtime, Device::Cpu, config.optimizer())).await?.parts,
        None => &[],
    };
    feeds.add_set_aside(examples, async |example, samples| planned.steps(parts, Some(example), samples).await).await?;
    models.parts.iter_mut().zip(feeds.by_part).for_each(|((_, session), feeds)| session.calibration = feeds);
    Ok(())
}

/// The examples that calibrate, in the order in which they are used.
pub(super) async fn chosen(examples: &ExampleSet) -> Result<Vec<usize>, Failure> {
    let mut chosen = set_aside(examples.count().await?, examples.timed_example());
    // So that the first few are from all over them too.
    chosen.sort_by_key(|example| example.wrapping_mul(0x9E37_79B9) as u32);
    Ok(chosen)
}

pub(super) struct Feeds {
    lab: Lab,
    pub by_part: Vec<Vec<File>>,
}

impl Feeds {
    pub fn new(models: &ModelSet) -> Self {
        Self { lab: models.lab.clone(), by_part: vec![Vec::new(); models.parts.len()] }
    }

    fn has_room(&self, part: usize) -> bool {
        self.by_part[part].iter().map(|file| self.lab.host.size(file)).sum::<u64>() < MOST_BYTES
    }

    /// Whether no part that gets any can take more.
    pub fn is_full(&self) -> bool {
        let mut fed = (0..self.by_part.len()).filter(|&part| !self.by_part[part].is_empty()).peekable();
        fed.peek().is_some() && fed.all(|part| !self.has_room(part))
    }

    pub fn add(&mut self, steps: Vec<Step>) {
        for Step { part, feeds, .. } in steps {
            let has_room = self.has_room(part);
            // A worker's buffer can be sent on only once, and these go to the builder for each build.
            let kept = feeds.filter(|_| has_room).and_then(|feeds| self.lab.host.join(&[feeds]));
            self.by_part[part].extend(kept);
        }
    }

    /// Sets some of `examples` aside. `steps_of` is given one, and the places at which to take a step that repeats.
    pub async fn add_set_aside(
        &mut self,
        examples: &ExampleSet,
        steps_of: impl AsyncFn(usize, usize) -> Result<Vec<Step>, Failure>,
    ) -> Result<(), Failure> {
        let mut chosen = chosen(examples).await?;
        let is_spare = |example: &usize| *example != examples.timed_example() && !chosen.contains(example);
        let mut spares = Vec::from_iter((0..examples.count().await?).filter(is_spare));
        let wanted = chosen.len();
        let mut first_failure = None;
        let mut done = 0;
        while let Some(&example) = chosen.get(done).filter(|_| !self.is_full()) {
            self.lab.progress(format!("Calibrating: {done} of {} examples", chosen.len()), None);
            // A few long streams have as much to show as many short ones.
            match steps_of(example, MOST_EXAMPLES / wanted).await {
                Ok(steps) => {
                    done += 1;
                    self.add(steps);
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
        }
        first_failure.filter(|_| chosen.is_empty()).map_or(Ok(()), Err)?;
        examples.set_aside.replace(chosen);
        Ok(())
    }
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
