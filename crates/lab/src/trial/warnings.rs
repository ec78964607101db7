//! When a finished run is to be doubted. Every job's reports get their warnings here.

use contract::reports::{Notice, OneThread, Report, Warning, WarningKind};
use contract::settings::{Config, Device};
use stats::median;

use crate::host::Lab;

/// Hyperfine's threshold, about ten standard deviations.
const OUTLIER_MADS: f64 = 14.826;
/// A change smaller than this share of the median is not worth a warning.
const NOTICEABLE: f64 = 0.15;

pub(crate) fn note_hidden_tab(lab: &Lab, warnings: &mut Vec<Notice>) {
    if lab.host.was_hidden_since(lab.began_ms) && !warnings.iter().any(|known| known.is(WarningKind::HiddenTab)) {
        warnings.push(Warning::HiddenTab.into());
    }
}

pub(crate) fn idle_work(config: &Config) -> Option<Warning> {
    Some(config.for_other_workloads()).filter(|names| !names.is_empty()).map(Warning::IdleWork)
}

pub(crate) fn idle_in_build(config: &Config) -> impl Iterator<Item = Warning> {
    let asked = &config.export;
    let used = asked.in_effect();
    let blocks = asked.block_sizes.each().filter(|_| used.block_sizes.is_empty()).map(|(_, name, _)| name);
    let others = [
        ("rounding", asked.rounding != used.rounding),
        ("accuracy-level", asked.accuracy_level != used.accuracy_level),
    ];
    let names = Vec::from_iter(others.into_iter().filter_map(|(name, is_idle)| is_idle.then_some(name)).chain(blocks));
    let keep = (asked.keep != used.keep).then_some(Warning::IdleKeep(asked.dtype));
    keep.into_iter().chain((!names.is_empty()).then_some(Warning::IdleRounding(names, asked.dtype)))
}

/// What the samples, the clock and the device call for.
pub(crate) fn of_run(report: &Report) -> Vec<Notice> {
    let environment = &report.environment;
    let runs = report.runs_per_sample;
    let software = environment.adapter.as_ref().filter(|adapter| adapter.software && report.device.uses_gpu());
    let read_backs = report.gpu_read_backs.unwrap_or(1);
    let floor_ms = report.gpu_floor_ms.filter(|floor| floor * read_backs as f64 > report.latency_ms.mean / 4.0);
    let of_conditions = [
        software.map(|adapter| Warning::SoftwareAdapter(adapter.name.clone())),
        floor_ms.map(|floor_ms| Warning::GpuFloor { floor_ms, read_backs }),
        (report.device == Device::Cpu && !environment.isolated).then_some(Warning::OneThread(OneThread::NotIsolated)),
        (runs > 1).then_some(Warning::CoarseClock { step_ms: environment.clock_step_ms, runs }),
        (report.config.until_stable.is_some() && !report.latency_ms.is_stable()).then_some(Warning::NotStable),
        (report.check.nan_count > 0).then_some(Warning::Nan(report.check.nan_count)),
    ];
    let of_samples = of_samples(&report.samples_ms, environment.clock_step_ms / runs.max(1) as f64);
    of_samples.into_iter().chain(of_conditions.into_iter().flatten()).map(Into::into).collect()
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
    let early_ms = median(early);
    let late_ms = median(late);
    let has_drifted = (late_ms - early_ms).abs() > (NOTICEABLE * centre).max(2.0 * resolution_ms);
    let warnings = [
        (slow_start > 0).then_some(Warning::ShortWarmup { first_ms: samples[0], median_ms: centre }),
        (outliers > 0).then_some(Warning::Outliers { count: outliers, samples: samples.len() }),
        has_drifted.then_some(Warning::Drift { early_ms, late_ms }),
    ];
    warnings.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use contract::reports::WarningKind::*;

    use super::*;

    #[test]
    fn each_fault_of_a_run_gets_its_own_warning() {
        let cases: [(&[f64], &[WarningKind]); 6] = [
            (&[10.0, 10.2, 9.9, 10.1, 10.0, 10.3, 9.8, 10.0], &[]),
            (&[10.0, 10.0, 10.0, 10.1, 10.0, 10.0, 10.0, 10.0], &[]),
            (&[107.0, 118.0, 67.0, 80.0, 71.0, 74.0, 70.0, 78.0, 77.0, 73.0, 68.0, 79.0], &[ShortWarmup]),
            (&[30.0, 10.2, 9.9, 10.1, 10.0, 10.3, 9.8, 10.0], &[ShortWarmup]),
            (&[10.0, 10.2, 9.9, 30.0, 10.0, 10.3, 9.8, 10.0], &[Outliers]),
            (&[10.0, 10.5, 11.0, 11.5, 12.0, 13.0, 13.5, 14.0], &[Drift]),
        ];
        for (samples, expected) in cases {
            assert_eq!(
                of_samples(samples, 0.1).iter().map(WarningKind::from).collect::<Vec<_>>(),
                expected,
                "{samples:?}"
            );
        }
    }
}
