//! The timing loop, written once for every engine.

use tensor::Tensors;

/// A loaded model with its inputs bound.
// Engines live on one thread, so their futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Engine {
    /// One inference. It succeeds only once the outputs are back in this thread's memory, with no device error.
    async fn run(&mut self) -> Result<(), String>;

    /// The outputs of the last run, in the types that the engine holds them in.
    fn outputs(&self) -> Result<Tensors, String>;
}

/// Takes `samples` timings, each the mean of `runs_per_sample` inferences, in milliseconds of `clock`.
/// `on_sample` is called outside the timed span.
pub async fn time(
    engine: &mut impl Engine,
    clock: impl Fn() -> f64,
    samples: usize,
    runs_per_sample: usize,
    mut on_sample: impl AsyncFnMut(f64),
) -> Result<(), String> {
    for _ in 0..samples {
        let start = clock();
        for _ in 0..runs_per_sample {
            engine.run().await?;
        }
        on_sample((clock() - start) / runs_per_sample as f64).await;
    }
    Ok(())
}

/// The smallest step that `clock` is seen to take. Browsers coarsen theirs.
pub fn clock_step(clock: impl Fn() -> f64) -> f64 {
    let step = || {
        let start = clock();
        std::iter::repeat_with(|| clock() - start).find(|&elapsed| elapsed > 0.0).unwrap_or_default()
    };
    std::iter::repeat_with(step).take(5).fold(f64::INFINITY, f64::min)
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

    struct Fake<'a> {
        now: &'a Cell<f64>,
        costs: std::vec::IntoIter<f64>,
    }

    impl Engine for Fake<'_> {
        async fn run(&mut self) -> Result<(), String> {
            self.now.set(self.now.get() + self.costs.next().ok_or("device lost")?);
            Ok(())
        }

        fn outputs(&self) -> Result<Tensors, String> {
            Ok(Tensors::new())
        }
    }

    fn sample(costs: &[f64], samples: usize, runs: usize) -> (Vec<f64>, Result<(), String>) {
        let (now, mut seen) = (Cell::new(0.0), Vec::new());
        let mut engine = Fake { now: &now, costs: Vec::from(costs).into_iter() };
        let slow_report = async |ms| {
            now.set(now.get() + 1000.0);
            seen.push(ms);
        };
        let result = pollster::block_on(time(&mut engine, || now.get(), samples, runs, slow_report));
        (seen, result)
    }

    #[test]
    fn a_sample_holds_the_runs_and_nothing_else() {
        assert_eq!(sample(&[5.0, 7.0, 6.0], 3, 1), (vec![5.0, 7.0, 6.0], Ok(())));
        assert_eq!(sample(&[1.0, 3.0, 4.0, 6.0], 2, 2), (vec![2.0, 5.0], Ok(())));
    }

    #[test]
    fn a_failed_run_gives_no_time() {
        assert_eq!(sample(&[5.0], 3, 1), (vec![5.0], Err("device lost".into())));
    }

    #[test]
    fn short_runs_are_batched_above_the_clock_step() {
        let ticks = Cell::new(0.0_f64);
        assert_eq!(clock_step(|| (ticks.replace(ticks.get() + 1.0) / 8.0).floor() * 0.5), 0.5);
        assert_eq!([60.0, 2.0, 0.5, 0.0].map(|ms| runs_per_sample(ms, 0.1)), [1, 1, 4, 200]);
    }
}
