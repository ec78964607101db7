use std::cell::{Cell as Shared, RefCell};
use std::rc::Rc;

use super::*;
use crate::check::{CheckStatus, Difference};
use crate::compare::busy_machine::BusyMachine;
use crate::inputs::PlannedInput;
use crate::precision::Precision;
use crate::protocol::{Failure, FailureKind};
use crate::spec::Optimize;

const INFERENCE_MS: f64 = 60.0;

/// O3 saves a fifth of the time and int8 two fifths, at a price in error. bf16 cannot be built, fp32 gives wrong
/// outputs, and one thread crashes once it is timed.
struct FakeLab {
    machine: RefCell<BusyMachine>,
    alive: Rc<()>,
    most_alive: Shared<usize>,
    cancel_at_ms: f64,
}

struct FakeEngine {
    cost: Option<f64>,
    _alive: Rc<()>,
}

impl FakeLab {
    fn new(seed: u64) -> Self {
        let machine = BusyMachine::new(seed).into();
        Self { machine, alive: Rc::new(()), most_alive: 0.into(), cancel_at_ms: f64::INFINITY }
    }

    fn run(&self, sweep: Result<Sweep, String>) -> Sweep {
        let mut sweep = sweep.unwrap();
        pollster::block_on(run(self, &mut sweep));
        sweep
    }
}

impl Lab for FakeLab {
    type Engine = FakeEngine;

    async fn prepare(&self, cell: &Cell) -> Result<Prepared<FakeEngine>, Failure> {
        let config = &cell.config;
        let (speed, error, bytes) = match config.export.dtype {
            Precision::Bf16 => return Err(Failure::refused("No bf16.")),
            Precision::Int8 => (0.6, 0.1, 25),
            Precision::Fp16 => (1.1, 0.002, 50),
            _ => (1.0, 0.0, 100),
        };
        let (gain, loss) = if config.export.optimize == Optimize::O3 { (0.8, 0.0005) } else { (1.0, 0.0) };
        let (batch, is_variant) = (config.inputs.batch.unwrap_or(1), cell.variant().is_some());
        let cost = INFERENCE_MS * speed * gain * batch as f64 * if is_variant { 0.3 } else { 1.0 };
        self.machine.borrow_mut().time(INFERENCE_MS, 25);
        let mut report = Report { samples_ms: self.machine.borrow_mut().time(cost, 3), ..Report::default() };
        report.inputs.inputs = vec![PlannedInput { shape: vec![batch], ..PlannedInput::default() }];
        (report.inputs.items_per_run, report.build.file_bytes) = (batch as u64, bytes);
        report.check.build_error =
            (!is_variant).then(|| Difference { relative_error: error + loss, ..Difference::default() });
        if config.export.dtype == Precision::Fp32 {
            (report.check.status, report.check.reason) = (CheckStatus::Failed, Some("Zeros.".into()));
        }
        (report.threads, report.fallback) = (config.threads.unwrap_or(1).min(3), Some("No GPU.".into()));
        self.most_alive.set(self.most_alive.get().max(Rc::strong_count(&self.alive)));
        let engine = FakeEngine { cost: (config.threads != Some(1)).then_some(cost), _alive: self.alive.clone() };
        Ok(Prepared { engine, report })
    }

    async fn time(&self, engine: &FakeEngine, samples: usize) -> Result<Vec<f64>, Failure> {
        if self.now() > self.cancel_at_ms {
            return Err(Failure::new(FailureKind::Cancelled, ""));
        }
        Ok(self.machine.borrow_mut().time(engine.cost.ok_or(Failure::engine("Crashed."))?, samples))
    }

    fn now(&self) -> f64 {
        self.machine.borrow().now
    }

    fn show(&self, _: &Sweep) {}
}

fn grid(ticks: &[(&str, &str)]) -> Grid {
    Grid(ticks.iter().map(|(name, values)| (name.to_string(), values.split(' ').map(String::from).collect())).collect())
}

fn outcomes(sweep: &Sweep) -> Vec<String> {
    (0..sweep.cells.len()).map(|index| sweep.outcome(index).split(':').next().unwrap().into()).collect()
}

#[test]
fn a_sweep_gives_curves_whose_ratios_hold_through_slow_spells() {
    let lab = FakeLab::new(1);
    let sweep = lab.run(grid(&[("dtype", "source int8"), ("batch", "1 4 2")]).sweep(&Config::default()));
    assert_eq!((sweep.size_axes(), lab.most_alive.get()), (vec!["batch".to_string()], 2));
    let curves = sweep.curves("batch");
    assert_eq!(curves.iter().map(|curve| &curve.label).collect::<Vec<_>>(), ["dtype source", "int8"]);
    for (curve, speed) in curves.iter().zip([1.0, 0.6]) {
        for (&(size, ms, throughput), batch) in curve.points.iter().zip([1.0, 2.0, 4.0]) {
            assert!(size == batch && (ms / curves[0].points[0].1 / batch / speed - 1.0).abs() < 0.1, "{curves:?}");
            assert_eq!(throughput, batch * 1000.0 / ms);
        }
    }
}

#[test]
fn the_best_trade_offs_are_those_that_nothing_beats_at_the_same_work() {
    let ticks = grid(&[("batch", "2 1"), ("dtype", "source fp16 int8")]);
    let sweep = FakeLab::new(2).run(ticks.sweep(&Config::default()));
    let best = |points: Vec<TradeOff>| points.into_iter().map(|point| point.is_best).collect::<Vec<_>>();
    assert_eq!(best(sweep.by_error()), [true, false, true]);
    assert_eq!(best(sweep.by_file_size()), [false, false, true]);
}

#[test]
fn a_failed_cell_ends_only_itself_even_when_it_is_the_baseline() {
    let sweep = FakeLab::new(3).run(grid(&[("dtype", "bf16 fp32 source int8")]).sweep(&Config::default()));
    let expected = ["Failed. No bf16.", "Failed. Its outputs are wrong. Zeros.", "baseline", "faster than #3"];
    assert_eq!((outcomes(&sweep), sweep.speed(1)), (expected.map(String::from).into(), None));
    let sweep = FakeLab::new(3).run(grid(&[("threads", "1 2 3")]).sweep(&Config::default()));
    assert_eq!(outcomes(&sweep), ["Failed. Crashed.", "baseline", "no clear difference from #2"]);
}

#[test]
fn cancelling_keeps_what_was_measured_and_recommends_nothing() {
    let lab = FakeLab { cancel_at_ms: 0.0, ..FakeLab::new(4) };
    let sweep = lab.run(grid(&[("optimize", "O1 O2 O3")]).search(&Config::default(), 1.0));
    assert_eq!(outcomes(&sweep), ["baseline", "cancelled", "cancelled"]);
    assert_eq!((sweep.recommendation, Rc::strong_count(&lab.alive)), (None, 1));
}

#[test]
fn the_search_finds_the_fastest_build_within_the_limit_and_the_budget() {
    for (limit, expected) in [(0.0, "O1, dtype source"), (0.01, "O3, dtype source"), (0.2, "O3, int8")] {
        let mut right = 0;
        for seed in 0..20 {
            let lab = FakeLab::new(seed);
            let sweep = lab.run(Grid::default().search(&Config::default(), limit));
            let best = sweep.recommendation.as_ref().unwrap();
            right += usize::from(sweep.cells[best.cell].label() == expected);
            assert!(sweep.cells[best.cell].error.unwrap() <= limit && !best.margins.is_empty());
            assert!(sweep.elapsed_ms < 1000.0 * INFERENCE_MS && lab.most_alive.get() == 2, "{}", sweep.elapsed_ms);
        }
        assert!(right >= 19, "{right} of 20 at {limit}");
    }
}

#[test]
fn a_lossy_build_whose_error_is_unknown_is_never_recommended() {
    let ticks = grid(&[("file", " onnx/model_q4.onnx"), ("optimize", "O1"), ("batch", "1 2")]);
    let sweep = FakeLab::new(5).run(ticks.search(&Config::default(), 1.0));
    assert_eq!(outcomes(&sweep), ["baseline", "Dropped. Its error cannot be measured on this model."]);
    assert_eq!(sweep.recommendation, Some(Recommendation { cell: 0, margins: Vec::new() }));
}

#[test]
fn a_cell_that_did_not_run_as_its_label_says_gets_no_time() {
    let run = |name, values| outcomes(&FakeLab::new(6).run(grid(&[(name, values)]).sweep(&Config::default())));
    assert_eq!(run("device", "cpu webgpu"), ["baseline", "Failed. No GPU."]);
    assert_eq!(run("threads", "2 4"), ["baseline", "Failed. It cannot use 4 threads"]);
}

#[test]
fn a_plan_that_cannot_run_says_why() {
    let base = Config::default();
    let labels = |sweep: Sweep| sweep.cells.iter().map(Cell::label).collect::<Vec<_>>();
    assert_eq!(
        labels(Sweep::comparison(&base, "dtype=int8&threads=2").unwrap()),
        ["dtype source, threads auto", "int8, threads 2"]
    );
    assert!(Sweep::comparison(&base, "iterations=5").unwrap_err().contains("cannot be compared"));
    assert!(grid(&[("batch", "1 x")]).sweep(&base).unwrap_err().contains("batch cannot be \"x\""));
    assert!(grid(&[("batch", "1")]).sweep(&base).unwrap_err().contains("at least two"));
    let sizes = "1 2 3 4 5 6";
    assert!(grid(&[("batch", sizes), ("dim.a", sizes), ("dim.b", sizes)]).sweep(&base).unwrap_err().contains("200"));
    assert!(Grid::default().search(&base, f64::NAN).unwrap_err().contains("error limit"));
}
