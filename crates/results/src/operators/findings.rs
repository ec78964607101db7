//! What a profile shows, in sentences. Each states a measurement, and none gives advice that was not measured.

use contract::format::{count, duration, number, percent};
use contract::reports::{Baseline, Divergence, MOST_LISTED, OperatorRole, OperatorTime, Report, Spot};
use contract::settings::{BuildOptions, Device, KeepAs, Profiler};

use super::{Pairing, by_type, caveat, profile_line};

const MOST_FINDINGS: usize = 3;
/// Runs at different times can differ by this much with no cause.
const CLEAR_GAIN: f64 = 0.8;

/// `others` are profiles of the same model.
pub fn findings(report: &Report, others: &[&Report]) -> Vec<String> {
    let error = report.divergence.as_ref().and_then(|divergence| starts(divergence).into_iter().next());
    let all = [
        slowest_type(report),
        error.map(|(text, _)| text),
        on_cpu(report),
        helped(report, others),
        slowest_node(report),
    ];
    all.into_iter().flatten().take(MOST_FINDINGS).collect()
}

/// With its share, unless the profiler distorts that.
fn time(report: &Report, ms: f64) -> String {
    let profile =
        report.operator_profile.as_ref().filter(|profile| profile.sum_ms > 0.0 && report.overhead_ms().is_none());
    profile.map_or(duration(ms), |profile| format!("{}, or {}", percent(ms / profile.sum_ms), duration(ms)))
}

fn kernels(number: usize) -> String {
    format!("{} kernel{}", count(number as u64), if number == 1 { "" } else { "s" })
}

fn slowest_type(report: &Report) -> Option<String> {
    let overhead_ms = report.overhead_ms().unwrap_or(0.0);
    let own_ms = |row: &OperatorTime| row.ms - overhead_ms * row.kernels() as f64;
    let slowest = by_type(&report.operators).into_iter().max_by(|a, b| own_ms(a).total_cmp(&own_ms(b)))?;
    let peaks = report.operator_profile.as_ref()?.peaks.filter(|_| slowest.device == report.device);
    let rate = slowest.gflops().map(|rate| {
        let peak = peaks.map(|peaks| peaks.gflops).filter(|&peak| peak > rate);
        let beside = peak.map(|peak| format!(", where this engine's fp32 peak here is {}", number(peak)));
        format!(", at {} GFLOP/s{}", number(rate), beside.unwrap_or_default())
    });
    let time = time(report, slowest.ms);
    let kernels = kernels(slowest.kernels());
    Some(format!("{} takes the most time: {time} in {kernels}{}.", slowest.op, rate.unwrap_or_default()))
}

fn slowest_node(report: &Report) -> Option<String> {
    let own = report.operators.iter().filter(|row| !row.sources.is_empty());
    let slowest = own.max_by(|a, b| a.ms.total_cmp(&b.ms))?;
    Some(format!("The slowest single kernel is {} ({}), with {}.", slowest.name, slowest.op, time(report, slowest.ms)))
}

fn on_cpu(report: &Report) -> Option<String> {
    let placement = report.placement.filter(|placement| placement.working_on_cpu() > 0)?;
    let is_working = |row: &&OperatorTime| row.device == Device::Cpu && row.role == OperatorRole::Work;
    let types = by_type(&Vec::from_iter(report.operators.iter().filter(is_working).cloned()));
    let copies_ms: f64 = report.operators.iter().filter(|row| row.role == OperatorRole::Copy).map(|row| row.ms).sum();
    let work_ms = duration(types.iter().map(|row| row.ms).sum());
    Some(format!(
        "{} of {} nodes do real work on the CPU, above all {}: they take {work_ms}, and the copies at least {}.",
        placement.working_on_cpu(),
        placement.nodes,
        types.first()?.op,
        duration(copies_ms)
    ))
}

fn helped(report: &Report, others: &[&Report]) -> Option<String> {
    let whole = |report: &Report| report.operator_profile.as_ref().map_or(f64::INFINITY, |profile| profile.whole_ms);
    let is_another = |other: &&&Report| caveat(report, other).is_none() && profile_line(other) != profile_line(report);
    let best = others.iter().filter(is_another).min_by(|a, b| whole(a).total_cmp(&whole(b)))?;
    let depth = Pairing::first_depth(&report.operators);
    let pairings = Pairing::of([&report.operators, &best.operators], depth, Pairing::has_repeats(&report.operators));
    let most = pairings.into_iter().find(|pairing| pairing.gain() > 0.0)?;
    let agreement = best.quality.as_ref().filter(|quality| !quality.is_source);
    let agreement =
        agreement.map(|quality| format!(", at an agreement of {} on {}", quality.figure(), quality.judged_on()));
    (whole(best) < CLEAR_GAIN * whole(report)).then(|| {
        let theirs = duration(whole(best));
        let ours = duration(whole(report));
        let agreement = agreement.unwrap_or_default();
        format!(
            "A run at another time ({}) took {theirs} against {ours}{agreement}, and gained most in {}.",
            profile_line(best),
            most.module
        )
    })
}

/// What the layers that were added to `keep` did to the build's error. `others` are profiles of the same model, newest first.
pub fn effect_of_keeping(report: &Report, others: &[&Report]) -> Option<String> {
    let kept = |report: &Report| {
        let keep = report.config.export.in_effect().keep.unwrap_or_default();
        Vec::from_iter(keep.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from))
    };
    let build = |report: &Report| BuildOptions { keep: None, keep_as: KeepAs::Source, ..report.config.export.clone() };
    let now = kept(report);
    let is_a_step_before = |other: &&&Report| {
        let before = kept(other);
        let is_alike = build(other) == build(report) && other.inputs == report.inputs && other.engine == report.engine;
        is_alike
            && other.created < report.created
            && before.len() < now.len()
            && before.iter().all(|name| now.contains(name))
    };
    let earlier = others.iter().find(is_a_step_before)?;
    let [before, after] = [earlier, report].map(|run| Some(run.check.build_error.as_ref()?.relative_error));
    let (before, after) = before.zip(after)?;
    let added = Vec::from_iter(now.iter().filter(|name| !kept(earlier).contains(name)).cloned()).join(", ");
    let advice = if after < before { "" } else { " That is no better, so take it out of keep." };
    Some(format!("Keeping {added} took the build's error from {} to {}.{advice}", number(before), number(after)))
}

/// Where each kind of error starts, the gravest first, with the node that it names.
pub fn starts(divergence: &Divergence) -> Vec<(String, Option<Spot>)> {
    let Divergence { against, limit, first_departure, steepest_rise, first_nan, first_overflow, .. } = divergence;
    let say = |spot: &Option<Spot>, words: &dyn Fn(String, Option<String>) -> String| {
        spot.as_ref().map(|at| (words(format!("{} ({})", at.node, at.op), at.figure.map(number)), spot.clone()))
    };
    let overflow = say(first_overflow, &|node, size| {
        format!("The first value past fp16's 65,504 comes from {node}, and reaches {}.", size.unwrap_or_default())
    });
    let departure = say(first_departure, &|node, error| {
        let error =
            error.map_or("a NaN, an infinity or another shape".into(), |error| format!("{error} of its largest value"));
        format!("The first output to depart from the {against} is that of {node}, by {error}.")
    });
    let rise = say(steepest_rise, &|node, error| {
        format!("The layer that adds the most error is {node}, which takes it to {}.", error.unwrap_or_default())
    });
    let is_elsewhere = |(_, spot): &(String, Option<Spot>)| spot != first_departure;
    let none = first_departure.is_none().then(|| {
        let cause = match against {
            Baseline::Source => "",
            Baseline::Reference => {
                " To show them, the engine runs without its fusions, so the fault may lie in one of those."
            }
        };
        (format!("No inner value is further from the {against} than {} of its largest.{cause}", number(*limit)), None)
    });
    let nan = say(first_nan, &|node, _| format!("The first NaN comes from {node}."));
    [overflow, nan, departure, rise.filter(is_elsewhere), none].into_iter().flatten().collect()
}

pub fn sum_line(report: &Report) -> Option<String> {
    let profile = report.operator_profile.as_ref()?;
    let all = kernels(report.operators.iter().map(OperatorTime::kernels).sum());
    let ratio =
        Some(profile.whole_ms).filter(|&ms| ms > 0.0).map(|ms| format!(", which is {}", percent(profile.sum_ms / ms)));
    let sum = duration(profile.sum_ms);
    let whole = duration(profile.whole_ms);
    let ratio = ratio.unwrap_or_default();
    Some(format!(
        "The {all} sum to {sum}{ratio} of the {whole} that the whole took in the runs beside them. All are times of the quieter runs."
    ))
}

/// How the times were taken, and what they leave out.
pub fn method(report: &Report) -> String {
    let how = match (report.engine.row().profiler, report.device) {
        (_, Device::Split) => {
            "A node on the GPU has its shaders' own time. Nodes that run together on the CPU are one kernel. It leaves out \
             submitting, and every copy."
        }
        (Profiler::Stepping, _) => {
            "The loaded model ran one kernel at a time, with its own fusions. Each time includes a few microseconds for \
             starting a run, and leaves out the reuse of buffers between kernels. A loop is one kernel."
        }
        (Profiler::Timestamps, _) => {
            "Each time is the GPU's own, over the shaders of that node. It leaves out uploading the inputs, submitting, \
             and reading the outputs back."
        }
        (Profiler::BuiltIn, Device::Webgpu) => {
            "A node on the GPU has its shaders' time, without their dispatch. A copy has what it took beyond the shaders \
             that it waited for. The model's own inputs and outputs are copied outside of any node, \
             and the CPU can work while the GPU does."
        }
        (Profiler::BuiltIn, _) => {
            "These are the engine's own profiler's times, which add some microseconds to each kernel. What a fused kernel \
             holds is inferred from its type and its place."
        }
    };
    let joined = report.operators.iter().any(|row| row.joined.is_some());
    let joined =
        joined.then(|| format!(" Past the slowest {}, kernels are joined by type.", count(MOST_LISTED as u64)));
    format!("{how}{}", joined.unwrap_or_default())
}
