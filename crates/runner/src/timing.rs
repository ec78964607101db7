//! The timing loop, written once for every engine.

/// Chromium ends a worker at once only when it is idle; a busy one runs on for two seconds after Cancel.
const PAUSE_EVERY_MS: f64 = 100.0;

// A worker has one JavaScript thread, so the future need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Clock {
    /// In milliseconds.
    fn now(&self) -> f64;

    /// Returns to the event loop for a moment.
    async fn pause(&self);

    /// How much of the time since it started was no work of the engine's, where its worker keeps count.
    fn uncounted_ms(&self) -> f64 {
        0.0
    }

    /// The smallest step that it is seen to take. Browsers coarsen theirs.
    fn step(&self) -> f64 {
        let step = || {
            let start = self.now();
            std::iter::repeat_with(|| self.now() - start).find(|&elapsed| elapsed > 0.0).unwrap_or_default()
        };
        std::iter::repeat_with(step).take(5).fold(f64::INFINITY, f64::min)
    }
}

/// Times one stretch of work after another, with any pause between them.
pub struct Stopwatch<'a, C> {
    clock: &'a C,
    paused_at: f64,
}

impl<'a, C: Clock> Stopwatch<'a, C> {
    pub fn new(clock: &'a C) -> Self {
        Self { clock, paused_at: clock.now() }
    }

    /// In milliseconds.
    pub async fn lap<E>(&mut self, work: impl Future<Output = Result<(), E>>) -> Result<f64, E> {
        let start = self.clock.now();
        work.await?;
        let end = self.clock.now();
        if end - self.paused_at >= PAUSE_EVERY_MS {
            self.clock.pause().await;
            self.paused_at = self.clock.now();
        }
        Ok(end - start)
    }
}

/// Takes `samples` timings, each the mean of `runs_per_sample` inferences.
pub async fn time<E>(
    clock: &impl Clock,
    samples: usize,
    runs_per_sample: usize,
    mut infer: impl AsyncFnMut() -> Result<(), E>,
) -> Result<Vec<f64>, E> {
    let mut taken = Vec::with_capacity(samples);
    let mut stopwatch = Stopwatch::new(clock);
    for _ in 0..samples {
        let runs = async {
            for _ in 0..runs_per_sample {
                infer().await?;
            }
            Ok(())
        };
        taken.push(stopwatch.lap(runs).await? / runs_per_sample as f64);
    }
    Ok(taken)
}

/// A sample should span this many steps of the clock, so that rounding stays under 5%.
pub const STEPS_PER_SAMPLE: f64 = 20.0;

/// How many inferences of about `run_ms` to time as one sample.
pub fn runs_per_sample(run_ms: f64, clock_step_ms: f64) -> usize {
    // A run that reads as zero took less than a step.
    (STEPS_PER_SAMPLE * clock_step_ms / run_ms.max(clock_step_ms / 10.0)).ceil().max(1.0) as usize
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Each reading takes `per_reading` milliseconds, and is rounded down to a half.
    struct Coarse {
        ms: Cell<f64>,
        per_reading: f64,
    }

    impl Clock for Coarse {
        fn now(&self) -> f64 {
            (self.ms.replace(self.ms.get() + self.per_reading) * 2.0).floor() / 2.0
        }

        async fn pause(&self) {
            self.ms.set(self.ms.get() + 1000.0);
        }
    }

    fn sample(costs: &[f64], samples: usize, runs: usize) -> Result<Vec<f64>, &'static str> {
        let clock = Coarse { ms: 0.0.into(), per_reading: 0.0 };
        let mut costs = costs.iter();
        let infer = async || costs.next().map(|cost| clock.ms.set(clock.ms.get() + cost)).ok_or("device lost");
        pollster::block_on(time(&clock, samples, runs, infer))
    }

    #[test]
    fn a_sample_holds_the_runs_and_none_of_the_pauses() {
        assert_eq!(sample(&[500.0, 700.0, 6.0], 3, 1), Ok(vec![500.0, 700.0, 6.0]));
        assert_eq!(sample(&[1.0, 3.0, 4.0, 6.0], 2, 2), Ok(vec![2.0, 5.0]));
    }

    #[test]
    fn a_failed_run_gives_no_time() {
        assert_eq!(sample(&[5.0], 3, 1), Err("device lost"));
    }

    #[test]
    fn short_runs_are_batched_above_the_clock_step() {
        assert_eq!(Coarse { ms: 0.0.into(), per_reading: 0.0625 }.step(), 0.5);
        assert_eq!([60.0, 2.0, 0.5, 0.0].map(|ms| runs_per_sample(ms, 0.1)), [1, 1, 4, 200]);
    }
}
