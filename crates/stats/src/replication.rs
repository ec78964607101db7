//! How many fresh loads a comparison takes. One load's luck lasts as long as it does, so only more loads average it out.

use crate::schedule::Interleaving;
use crate::{Comparison, NOISE_BAND, Replicate, Verdict};

const FEWEST_LOADS: usize = 3;
const MOST_LOADS: usize = 24;
/// The time allowed is divided by this for one load's blocks.
const SHARES: f64 = 10.0;
/// In a search, a side that looks faster may take this many times the time allowed to prove it.
const OVERTIME: f64 = 3.0;
/// More loads would not change a verdict whose whole interval is beyond this factor.
const BEYOND_DOUBT: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Measure,
    /// Spend time only while B may prove the faster.
    FindFaster,
}

pub struct Replication {
    goal: Goal,
    began_ms: f64,
    allowed_ms: f64,
    pub replicates: Vec<Replicate>,
    loads: usize,
    loading_since_ms: f64,
}

impl Replication {
    pub fn new(goal: Goal, now_ms: f64, allowed_ms: f64) -> Self {
        Self { goal, began_ms: now_ms, allowed_ms, replicates: Vec::new(), loads: 0, loading_since_ms: now_ms }
    }

    /// The number of the next load, from 0. Past the fewest, none starts that would overrun the time.
    pub fn next_load(&mut self, now_ms: f64) -> Option<usize> {
        let would_take_ms = (now_ms - self.began_ms) * (self.loads + 1) as f64 / self.loads.max(1) as f64;
        let allowed_ms = self.allowed_ms * if self.goal == Goal::FindFaster { OVERTIME } else { 1.0 };
        let is_spent = self.loads >= MOST_LOADS || (self.loads >= FEWEST_LOADS && would_take_ms > allowed_ms);
        let is_over = is_spent || self.comparison().is_some_and(|comparison| self.is_settled(comparison));
        self.loads += 1;
        self.loading_since_ms = now_ms;
        (!is_over).then_some(self.loads - 1)
    }

    /// For the load that has just been warmed up. It is timed for as long as that took, if the fewest loads leave room.
    pub fn turns(&self, sample_ms: [f64; 2], now_ms: f64) -> Interleaving {
        let loading_ms = now_ms - self.loading_since_ms;
        let room_ms = self.allowed_ms / FEWEST_LOADS as f64 - loading_ms;
        Interleaving::new(sample_ms, now_ms + loading_ms.min(room_ms).max(self.allowed_ms / SHARES))
    }

    pub fn comparison(&self) -> Option<Comparison> {
        Comparison::of(&self.replicates)
    }

    /// Stopping as soon as there was a verdict would give chance many tries at one, so this asks for precision too.
    fn is_settled(&self, Comparison { ratio, interval: (low, high), loads, verdict, .. }: Comparison) -> bool {
        let is_clear = match self.goal {
            Goal::Measure => {
                let is_beyond_doubt = low > BEYOND_DOUBT || high < 1.0 / BEYOND_DOUBT;
                is_beyond_doubt || high / low < NOISE_BAND.powi(if verdict == Verdict::Unclear { 1 } else { 2 })
            }
            // The winner's margins are measured afresh.
            Goal::FindFaster if low > 1.0 / NOISE_BAND => return true,
            Goal::FindFaster => verdict == Verdict::Faster || ratio > NOISE_BAND.powi(-2),
        };
        loads >= FEWEST_LOADS && is_clear
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::{Schedule, Turn};
    use crate::{BusyMachine, median};

    const LOAD_MS: f64 = 800.0;

    /// `seen_ms` is what the warm-ups made of each side's cost.
    fn compare(machine: &mut BusyMachine, costs: [f64; 2], seen_ms: [f64; 2], goal: Goal) -> Comparison {
        let mut replication = Replication::new(goal, machine.now, 30_000.0);
        while replication.next_load(machine.now).is_some() {
            machine.now += LOAD_MS;
            let costs = costs.map(|cost| cost * machine.luck());
            let mut turns = replication.turns(seen_ms, machine.now);
            let mut taken = [vec![], vec![]];
            while let Some(Turn { side, samples }) = turns.next(&taken, machine.now) {
                taken[side].extend(machine.time(costs[side], samples));
            }
            replication.replicates.extend(turns.replicate(&taken));
        }
        replication.comparison().unwrap()
    }

    fn count(verdicts: &[Verdict], of: impl FnMut() -> Comparison) -> usize {
        std::iter::repeat_with(of).take(100).filter(|found| verdicts.contains(&found.verdict)).count()
    }

    const DIFFERENT: [Verdict; 2] = [Verdict::Faster, Verdict::Slower];

    #[test]
    fn on_a_crowded_machine_unequal_blocks_and_a_single_load_each_tell_equals_apart() {
        let mut machine = BusyMachine::crowded(1);
        let mut misled = |sizes: [usize; 2], has_luck: bool| {
            let is_misled = |_: &usize| {
                let costs = [2.0; 2].map(|cost| cost * if has_luck { machine.luck() } else { 1.0 });
                let pair = |_| [0, 1].map(|side| median(&machine.time(costs[side], sizes[side])));
                let found = Replicate::of(&Vec::from_iter((0..40).map(pair))).unwrap();
                found.log_ratio.abs() - 2.0 * found.variance.sqrt() > NOISE_BAND.ln()
            };
            (0..100).filter(is_misled).count()
        };
        let [neither, blocks, luck] = [misled([9, 9], false), misled([2, 9], false), misled([9, 9], true)];
        assert!(neither == 0 && blocks > 50 && luck > 50, "{neither}, {blocks} and {luck} of 100");
    }

    #[test]
    fn equals_are_not_told_apart_though_their_warm_ups_differed() {
        for (mut machine, at_most) in [(BusyMachine::new(1), 0), (BusyMachine::crowded(1), 3)] {
            let wrong = count(&DIFFERENT, || compare(&mut machine, [7.0; 2], [7.0, 13.0], Goal::Measure));
            assert!(wrong <= at_most, "{wrong} of 100");
        }
        let mut machine = BusyMachine::new(2);
        let same = count(&[Verdict::Same], || compare(&mut machine, [2.0; 2], [2.0; 2], Goal::Measure));
        assert!(same >= 90, "{same} of 100");
    }

    #[test]
    fn a_tenth_more_work_is_found_and_its_interval_holds_the_truth() {
        let mut machine = BusyMachine::new(2);
        for costs in [[2.0, 2.2], [60.0, 66.0]] {
            let found: Vec<_> = (0..100).map(|_| compare(&mut machine, costs, costs, Goal::Measure)).collect();
            let slower = found.iter().filter(|c| c.verdict == Verdict::Slower).count();
            let held = found.iter().filter(|c| (c.interval.0..c.interval.1).contains(&1.1)).count();
            assert!(slower >= 95 && held >= 88, "{slower} and {held} of 100 at {costs:?}");
        }
    }

    #[test]
    fn a_clear_loser_and_a_slow_model_end_early() {
        let mut machine = BusyMachine::new(3);
        assert_eq!(compare(&mut machine, [60.0, 180.0], [60.0, 180.0], Goal::FindFaster).loads, 2);
        let slow = compare(&mut machine, [9e3; 2], [9e3; 2], Goal::Measure);
        assert_eq!((slow.loads, slow.pairs), (3, 6));
    }
}
