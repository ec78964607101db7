//! Reasons to doubt a figure, each with a likely cause and a next step.

use serde::{Deserialize, Serialize};

use crate::config::Device;
use crate::format::{duration, percent};
use crate::report::Report;
use crate::stats::{STABLE_WITHIN, median};
use crate::timing::STEPS_PER_SAMPLE;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Warning {
    /// A stable name for scripts.
    pub kind: String,
    pub message: String,
}

impl Warning {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), message: message.into() }
    }
}

/// Hyperfine's threshold, about ten standard deviations.
const OUTLIER_MADS: f64 = 14.826;
/// A change smaller than this share of the median is not worth a warning.
const NOTICEABLE: f64 = 0.15;

pub fn hidden_tab() -> Warning {
    Warning::new(
        "hidden-tab",
        "The tab was hidden during the run, and browsers slow hidden tabs. Keep it in front and run again.",
    )
}

/// What the samples, the clock and the device of a finished run call for.
pub fn of_run(report: &Report) -> Vec<Warning> {
    let mut warnings =
        of_samples(&report.samples_ms, report.environment.clock_step_ms / report.runs_per_sample.max(1) as f64);
    let mut warn = |kind: &str, message: String| warnings.push(Warning::new(kind, message));
    let environment = &report.environment;
    if let Some(adapter) = environment.adapter.as_ref().filter(|a| a.software && report.device == Device::Webgpu) {
        let name = &adapter.name;
        warn(
            "software-adapter",
            format!(
                "WebGPU ran on a software adapter ({name}), so these times say nothing about a GPU. Use a browser with hardware WebGPU, or the CPU."
            ),
        );
    }
    if let Some(floor) = report.gpu_floor_ms.filter(|&floor| floor > report.latency_ms.mean / 4.0) {
        let floor = duration(floor);
        warn(
            "gpu-floor",
            format!(
                "An empty submit and read-back takes {floor} in this browser, and every sample includes it. Raise the batch to see the GPU's own speed."
            ),
        );
    }
    if report.device == Device::Cpu && !environment.isolated {
        warn("one-thread", "This page is not cross-origin isolated, so the CPU engine ran on one thread. Serve it with the COOP and COEP headers for more.".into());
    }
    if report.runs_per_sample > 1 {
        let (step, runs) = (duration(environment.clock_step_ms), report.runs_per_sample);
        warn(
            "coarse-clock",
            format!(
                "One run is shorter than {STEPS_PER_SAMPLE} steps of the clock ({step} each), so each sample is the mean of {runs} runs, and p95 understates the slowest. Raise the batch to time single runs."
            ),
        );
    }
    if report.config.until_stable.is_some() && !report.latency_ms.is_stable() {
        let goal = percent(STABLE_WITHIN);
        warn(
            "not-stable",
            format!(
                "The time budget ended before the mean was stable to {goal}. Close other programs, or raise the budget."
            ),
        );
    }
    if report.check.nan_count > 0 {
        let count = report.check.nan_count;
        warn(
            "nan",
            format!("The outputs hold {count} NaN. Give the inputs a range that suits the model, or bring an .npz."),
        );
    }
    warnings
}

fn of_samples(samples: &[f64], resolution_ms: f64) -> Vec<Warning> {
    if samples.len() < 8 {
        return Vec::new();
    }
    let centre = median(samples);
    let deviations: Vec<f64> = samples.iter().map(|sample| (sample - centre).abs()).collect();
    // Ties are common on a coarse clock, where a MAD of zero would make every other sample an outlier.
    let reach = (OUTLIER_MADS * median(&deviations).max(resolution_ms)).max(NOTICEABLE * centre);
    // Being first is evidence in itself, so a slow start needs to stand out less than an outlier does.
    let cold = (reach / 3.0).max(NOTICEABLE * centre);
    let slow_start = samples.iter().take_while(|&&sample| sample > centre + cold).count();
    let outliers = samples[slow_start..].iter().filter(|&&sample| (sample - centre).abs() > reach).count();
    let (early, late) = samples.split_at(samples.len() / 2);
    let (early, late) = (median(early), median(late));
    let mut warnings = Vec::new();
    if slow_start > 0 {
        let message = format!(
            "The first timed run took {}, against a median of {}: the engine was still warming up. Raise the warm-ups.",
            duration(samples[0]),
            duration(centre)
        );
        warnings.push(Warning::new("short-warmup", message));
    }
    if outliers > 0 {
        let message = format!(
            "{outliers} of {} samples are far from the rest, likely from other work on this machine. They count in the mean: trust p50, or close other programs.",
            samples.len()
        );
        warnings.push(Warning::new("outliers", message));
    }
    if (late - early).abs() > (NOTICEABLE * centre).max(2.0 * resolution_ms) {
        let message = format!(
            "Latency drifted from {} to {} during the run, from heat, power saving or other work. Run again with \"until stable\", and compare configs only by a sweep.",
            duration(early),
            duration(late)
        );
        warnings.push(Warning::new("drift", message));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fault_of_a_run_gets_its_own_warning() {
        let cases: [(&[f64], &[&str]); 6] = [
            (&[10.0, 10.2, 9.9, 10.1, 10.0, 10.3, 9.8, 10.0], &[]),
            (&[10.0, 10.0, 10.0, 10.1, 10.0, 10.0, 10.0, 10.0], &[]),
            (&[107.0, 118.0, 67.0, 80.0, 71.0, 74.0, 70.0, 78.0, 77.0, 73.0, 68.0, 79.0], &["short-warmup"]),
            (&[30.0, 10.2, 9.9, 10.1, 10.0, 10.3, 9.8, 10.0], &["short-warmup"]),
            (&[10.0, 10.2, 9.9, 30.0, 10.0, 10.3, 9.8, 10.0], &["outliers"]),
            (&[10.0, 10.5, 11.0, 11.5, 12.0, 13.0, 13.5, 14.0], &["drift"]),
        ];
        for (samples, expected) in cases {
            assert_eq!(of_samples(samples, 0.1).iter().map(|w| &w.kind).collect::<Vec<_>>(), expected, "{samples:?}");
        }
    }
}
