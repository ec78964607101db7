//! Several parts as one: their reports added up, and the worst of their checks and agreements.

use contract::reports::{self, Check, CheckStatus, Division, Quality, Report, Split};
use contract::settings::{Device, Kernels};

use crate::parts::Part;

/// `first` is the first part's agreement on its examples, if it was scored by itself.
pub(super) fn report(parts: &[Part], first: Option<&Quality>) -> Report {
    let reports = Vec::from_iter(parts.iter().map(Part::report));
    let mut report = Report { work: Default::default(), quality: quality(parts, first), ..reports[0].clone() };
    for own in &reports[1..] {
        report.file_bytes += own.file_bytes;
        report.build.file_bytes += own.build.file_bytes;
        report.phases_ms.build += own.phases_ms.build;
        report.phases_ms.load += own.phases_ms.load;
        let new = Vec::from_iter(own.warnings.iter().filter(|notice| !report.warnings.contains(notice)).cloned());
        report.warnings.extend(new);
        report.kernels = own.kernels.filter(|&kernels| kernels == Kernels::Tuned).or(report.kernels);
    }
    if let Some(division) =
        parts.iter().filter_map(|part| part.build.built.layout.division.clone()).reduce(Division::join)
    {
        report.device = Device::Split;
        report.split = Some(Split { division, ..Split::default() }.into());
    }
    let describe = |(part, own): (&Part, Report)| reports::Part {
        name: part.spec.name.clone(),
        file: own.model.name,
        hash: own.model.hash,
        arithmetic: own.build.arithmetic,
        file_bytes: own.build.file_bytes,
        calls: part.spec.calls,
        memory_bytes: part.memory_bytes,
        check: own.check.status,
        cache: own.cache,
        ..reports::Part::default()
    };
    report.parts = parts.iter().zip(reports).map(describe).filter(|_| parts.len() > 1).collect();
    if report.parts.iter().any(|part| part.arithmetic != report.build.arithmetic) {
        let each = report.parts.iter().map(|part| format!("{} {}", part.name, part.arithmetic));
        report.build.arithmetic = Vec::from_iter(each).join("; ");
    }
    report
}

/// Gives each part its calls and its time in one run.
pub(super) fn add_times(report: &mut Report, times: Vec<(usize, f64)>) {
    let total: f64 = times.iter().map(|(_, ms)| ms).sum();
    for (part, (calls, ms)) in report.parts.iter_mut().zip(times) {
        part.calls = calls;
        part.ms = ms;
        part.share = if total > 0.0 { ms / total } else { 0.0 };
    }
}

/// The part that agrees least speaks for all.
fn quality(parts: &[Part], first: Option<&Quality>) -> Option<Quality> {
    let own = |(at, part): (usize, &Part)| first.filter(|_| at == 0).or(part.quality.as_ref()).cloned();
    let qualities = parts.iter().enumerate().map(own).collect::<Option<Vec<Quality>>>()?;
    let is_source = qualities.iter().all(|quality| quality.is_source);
    let figure = |quality: &Quality| quality.agreement.or(quality.details.tensor_agreement).unwrap_or(1.0);
    let (at, mut least) = qualities.into_iter().enumerate().min_by(|a, b| figure(&a.1).total_cmp(&figure(&b.1)))?;
    least.notes.extend((at > 0).then(|| format!("This is of the part {}, which agrees least.", parts[at].spec.name)));
    Some(Quality { is_source, ..least })
}

pub(crate) fn check(parts: &[Part]) -> Check {
    let mut joined = parts[0].check.clone();
    for Part { spec, check: own, .. } in &parts[1..] {
        if own.status != CheckStatus::Passed && joined.status != CheckStatus::Failed {
            joined.status = own.status;
            joined.reason = own.reason.as_ref().map(|reason| format!("{}: {reason}", spec.name));
        }
        for (worst, error) in
            [(&mut joined.engine_error, &own.engine_error), (&mut joined.build_error, &own.build_error)]
        {
            *worst = worst.iter().chain(error).max_by(|a, b| a.relative_error.total_cmp(&b.relative_error)).cloned();
        }
        joined.tolerance = joined.tolerance.into_iter().chain(own.tolerance).reduce(f64::max);
    }
    joined
}
