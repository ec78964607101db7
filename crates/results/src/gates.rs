//! Holds a run to its limits. What was not measured never passes.

use contract::format::{bytes, count, number, percent};
use contract::reports::{
    Gate, Matches, Outcome, Purpose, Quality, Report, State, Sweep, WarningKind, format_agreement, format_shortfall,
};
use contract::settings::Limits;

/// A figure with the sentence that gives it, or why there is none.
type Measured = Result<(f64, String), String>;

/// Of a benchmark, of B in a comparison, or of a search's first winner.
pub fn of(outcome: &Outcome, limits: Limits) -> Vec<Gate> {
    let run = outcome.gated(None).map(|(_, run)| run);
    if let Some(Purpose::FindBest { min_agreement, max_mb, .. }) = outcome.sweep().map(|sweep| sweep.purpose) {
        let is_cancelled = outcome.sweep().is_some_and(Sweep::is_cancelled);
        let run = run.ok_or_else(|| {
            if is_cancelled { "The search was stopped before it had a winner." } else { NO_WINNER }.to_string()
        });
        let size = run.clone().map(|run| run.build.file_bytes);
        let size = size.map(|size| (size as f64 / 1e6, format!("The file takes {}.", bytes(size))));
        let mut gates = of_quality(Limits { min_agreement, ..limits }, run.clone().and_then(quality));
        gates.extend(max_mb.map(|most| at_most("max-mb", most, format!("{most} MB"), size)));
        gates.extend(outcome.gated(None).and_then(|(_, run)| crate::works_on::gate(run)));
        // The source itself wins where no figure can be had.
        gates.iter_mut().for_each(|gate| gate.passed = run.is_ok());
        return gates;
    }
    let obstacle = obstacle(outcome);
    let elsewhere = run.and_then(crate::works_on::gate).map(|gate| match obstacle.clone() {
        Some(reason) => Gate { value: None, passed: false, reason, ..gate },
        None => gate,
    });
    let run = obstacle.map_or(run.ok_or_else(String::new), Err);
    of_quality(limits, run.and_then(quality)).into_iter().chain(elsewhere).collect()
}

const OF_SOURCE: &str =
    " This build is its source, so it could not have differed. To judge a file, compare it with its original.";
const NO_WINNER: &str = "No build meets the limits.";

pub fn of_run(limits: Limits, run: &Report) -> Vec<Gate> {
    of_quality(limits, quality(run))
}

/// Why no gate of a benchmark or a comparison can pass.
pub fn obstacle(outcome: &Outcome) -> Option<String> {
    let (has_failed, runs): (bool, Vec<&Report>) = match outcome {
        Outcome::Report(report) => {
            let mut checks = [&report.check].into_iter().chain(report.modules.iter().map(|module| &module.check));
            (checks.any(|check| check.failure().is_some()), vec![report])
        }
        Outcome::Sweep(sweep) => (
            sweep.partial || sweep.cells.iter().any(|cell| cell.state != State::Measured),
            sweep.cells.iter().filter_map(|cell| cell.report.as_ref()).collect(),
        ),
    };
    let why =
        has_failed.then(|| "the run did not succeed".into()).or_else(|| runs.into_iter().find_map(not_as_asked))?;
    Some(format!("No gate can pass, since {why}."))
}

fn not_as_asked(run: &Report) -> Option<String> {
    let is_elsewhere =
        run.engine.row().runtime != run.config.runtime || (run.config.device.uses_gpu() && !run.device.uses_gpu());
    let elsewhere = || is_elsewhere.then(|| format!("it ran as {}, which was not asked for", run.where_it_ran()));
    run.simulated.then(|| "this profile is simulated".into()).or_else(elsewhere)
}

/// In percent. The estimate decides: asking it of the whole interval would pass any slowdown on a noisy machine, or
/// fail every run.
pub fn of_slowdown(outcome: &Outcome, limit: f64) -> Gate {
    let gate = Gate { name: "max-slowdown".into(), limit, ..Gate::default() };
    let obstacle = obstacle(outcome);
    let Some(found) = outcome.sweep().and_then(Sweep::comparison).filter(|_| obstacle.is_none()) else {
        return Gate { reason: obstacle.unwrap_or("The slowdown could not be measured.".into()), ..gate };
    };
    let most = 1.0 + limit / 100.0;
    let (low, high) = found.interval;
    let doubt = " The limit is inside the interval, so another run may decide otherwise.";
    let doubt = if (low..high).contains(&most) { doubt } else { "" };
    let slowdown = (found.ratio - 1.0) * 100.0;
    let change = format!("{}% {}", number(slowdown.abs()), if slowdown < 0.0 { "less" } else { "more" });
    let reason =
        format!("B takes {change} time than A, {}. The limit is {limit}%.{doubt}", crate::sweep::figures(&found));
    Gate { value: Some(slowdown), passed: found.ratio <= most, reason, ..gate }
}

fn quality(run: &Report) -> Result<&Quality, String> {
    match (&run.quality, run.warning(WarningKind::NotJudged)) {
        (_, Some(_)) => Err("The examples could not be judged.".into()),
        (None, _) => Err("The agreement could not be measured on this model.".into()),
        (Some(quality), _) => quality.too_few().map_or(Ok(quality), Err),
    }
}

fn of_quality(limits: Limits, quality: Result<&Quality, String>) -> Vec<Gate> {
    let Limits { min_agreement, min_worst, max_lost, max_kl, max_accuracy_drop } = limits;
    let measured = |read: fn(&Quality) -> Measured| quality.clone().and_then(read);
    let gates = [
        min_agreement.map(|least| at_least("min-agreement", least, "The agreement", &quality, |own| own.agreement)),
        min_worst.map(|least| at_least("min-worst", least, "The worst example's agreement", &quality, |own| own.worst)),
        max_lost.map(|most| at_most("max-lost", most, as_percent(most), measured(lost))),
        max_kl.map(|most| at_most("max-kl", most, most.to_string(), measured(kl_divergence))),
        max_accuracy_drop.map(|most| at_most("max-accuracy-drop", most, as_percent(most), measured(accuracy_drop))),
    ];
    gates.into_iter().flatten().collect()
}

fn at_least(
    name: &str,
    limit: f64,
    what: &str,
    quality: &Result<&Quality, String>,
    read: fn(&Quality) -> Option<f64>,
) -> Gate {
    let gate = Gate { name: name.into(), limit, ..Gate::default() };
    let quality = match quality {
        Ok(quality) => quality,
        Err(reason) => return Gate { reason: reason.clone(), ..gate },
    };
    let judged_on = quality.judged_on();
    let Some(value) = read(quality) else {
        let reason =
            format!("The source finds nothing in {judged_on}, so no agreement can be shown. Bring other examples.");
        return Gate { reason, ..gate };
    };
    let advice = match quality {
        Quality { is_source: true, .. } => OF_SOURCE,
        Quality { real: false, .. } => " That says little of real data: add examples.",
        _ => "",
    };
    let reason = match format_shortfall(value, limit) {
        Some(figure) => format!("{what} is {figure} on {judged_on}, which is under {limit}.{advice}"),
        None => format!("{what} is {} on {judged_on}. The limit is {limit}.{advice}", format_agreement(value)),
    };
    Gate { value: Some(value), passed: value >= limit, reason, ..gate }
}

fn at_most(name: &str, limit: f64, shown: String, measured: Measured) -> Gate {
    // A difference of two shares is not exact.
    let passed = measured.as_ref().is_ok_and(|(value, _)| *value <= limit + 1e-12);
    let verdict = if passed { "The limit is" } else { "That is over the limit of" };
    let (value, reason) =
        measured.map_or_else(|why| (None, why), |(value, own)| (Some(value), format!("{own} {verdict} {shown}.")));
    Gate { name: name.into(), limit, value, passed, reason }
}

/// With the digits that a small limit needs.
fn as_percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}

fn lost(quality: &Quality) -> Measured {
    let found =
        quality.details.boxes.map(|own| (own, "boxes")).or(quality.details.entities.map(|own| (own, "entities")));
    let unfit =
        || format!("max-lost is for boxes and entities, and this model's task is {}. Leave it out.", quality.task);
    let (Matches { matched, lost, .. }, what) = found.ok_or_else(unfit)?;
    let none = || format!("The source finds no {what} in {}. Bring other examples.", quality.judged_on());
    let all = Some(matched + lost).filter(|&all| all > 0).ok_or_else(none)?;
    let share = lost as f64 / all as f64;
    let [lost, all] = [lost, all].map(|own| count(own as u64));
    Ok((share, format!("The build loses {lost} of the source's {all} {what}, or {}.", as_percent(share))))
}

fn kl_divergence(quality: &Quality) -> Measured {
    let unfit = || format!("max-kl is for probabilities, and this model's task is {}. Leave it out.", quality.task);
    let nats = quality.details.kl_divergence.or(quality.is_source.then_some(0.0)).ok_or_else(unfit)?;
    Ok((nats, format!("The KL divergence is {} nats on {}.", number(nats), quality.judged_on())))
}

const NO_LABELS: &str = "max-accuracy-drop needs labels that match the model's answers. Bring examples that have them, \
                         and set label-column if their column has an unusual name.";

fn accuracy_drop(quality: &Quality) -> Measured {
    let accuracy = quality.accuracy.as_ref().ok_or_else(|| match quality.task.has_accuracy() {
        true => NO_LABELS.into(),
        false => format!("max-accuracy-drop has no accuracy for the task {}. Leave it out.", quality.task),
    })?;
    let (what, [source, build]) = accuracy
        .word_error_rates
        .map_or(("accuracy", [accuracy.source, accuracy.build]), |own| ("word error rate", own));
    let figures = format!("The {what} goes from {} to {}", percent(source), percent(build));
    Ok((accuracy.drop(), format!("{figures}, a loss of {}.", as_percent(accuracy.drop().max(0.0)))))
}
