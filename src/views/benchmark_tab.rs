//! The headline figures of a run, and what stands behind them.

use std::sync::Arc;

use contract::format::{self, duration, number};
use contract::reports::{CheckStatus, Difference, Notice, Quality, Report, Split, USUAL_LEAST_AGREEMENT, WarningKind};
use contract::settings::{JobKind, Optimize};
use leptos::prelude::*;

use super::latency_charts::LatencyCharts;
use super::review::review;
use super::simulation_panel::SimulationPanel;
use super::widgets::{card, facts, hint};
use super::{first_answer, workloads, works_on};
use crate::host::browser;
use crate::state::{Tab, Workbench};

/// Above every tab: a time for a wrong answer is worth nothing.
#[component]
pub fn FailedCheck() -> impl IntoView {
    let workbench = Workbench::get();
    move || {
        let report = workbench.report().filter(|report| report.check.status == CheckStatus::Failed)?;
        Some(view! {
            <div class="banner alarm" role="alert" data-testid="check-failed">
                <h2>"The outputs are wrong, so do not trust these times"</h2>
                <p>{report.check.reason.clone()}{if report.config.export.optimize == Optimize::None { " Try another precision, or another runtime." } else { " Try optimize none, another precision, or another runtime." }}</p>
                {report.divergence.is_none().then(|| view! {
                    <button data-testid="locate-error" disabled=move || workbench.is_busy() || workbench.race_of_engines().is_none() on:click=move |_| workbench.run_operators()>"Find where it starts"</button>
                })}
            </div>
        })
    }
}

#[component]
pub fn BenchmarkTab() -> impl IntoView {
    let workbench = Workbench::get();
    let shown = Signal::derive(move || workbench.activity.live.get().or_else(|| workbench.report()));
    let has_report = Memo::new(move |_| shown.read().is_some());
    let report: Signal<Arc<Report>> = Signal::derive(move || shown.get().unwrap_or_default());
    let finished = Memo::new(move |_| workbench.report().filter(|_| workbench.activity.live.read().is_none()));
    let results = move || {
        view! {
            {move || heading(&report.get())}
            {move || tiles(&report.get())}
            {move || finished.get().and_then(|report| report.split.as_deref().map(sides))}
            {move || workloads::results(&report.get())}
            {move || finished.get().and_then(|report| calibration_offer(workbench, &report))}
            {move || finished.get().and_then(|_| next_steps(workbench))}
            {move || finished.get().and_then(|report| works_on::card(workbench, "Works on".into(), &report))}
            {move || finished.get().and_then(|report| first_answer::card(&report))}
            <LatencyCharts report />
            {move || finished.get().and_then(|report| agreement(workbench, &report))}
            {move || finished.get().map(|report| details(&report))}
        }
        .into_any()
    };
    let waiting = move || {
        let text = move || {
            if workbench.is_busy() {
                "Samples appear here as they arrive."
            } else {
                "Press Run to measure this model in this browser."
            }
        };
        view! { <p class="empty">{text}</p> }.into_any()
    };
    view! { <SimulationPanel /><workloads::Offers /><workloads::LiveText />{move || if has_report.get() { results() } else { waiting() }} }
}

fn next_steps(workbench: Workbench) -> Option<AnyView> {
    let race = workbench.race_of_engines()?;
    let start = move |_| {
        let race = race.clone();
        workbench.run_changed(|job| *job = race)
    };
    let is_profiled = workbench.report().is_some_and(|report| !report.operators.is_empty());
    let next_operators = move || if is_profiled { workbench.tab.set(Tab::Graph) } else { workbench.run_operators() };
    let offer = view! {
        <div class="row race">
            <button class="primary" data-testid="next-find-best" disabled=move || workbench.is_busy() on:click=move |_| workbench.run_changed(|job| job.turn_into(JobKind::Best))>"Find the best build"</button>
            <button data-testid="race-engines" disabled=move || workbench.is_busy() on:click=start>"Race every engine"</button>
            <button data-testid="next-operators" disabled=move || workbench.is_busy() on:click=move |_| next_operators()>{if is_profiled { "See the operators" } else { "Time the operators" }}</button>
            {workbench.report().and_then(|report| works_on::button(workbench, &report, "check-works-on".into()))}
            <span class="hint grow">"These say which smaller or faster build to ship, which engine is fastest here, where the time goes, and which runtimes load the file."</span>
        </div>
    };
    Some(offer.into_any())
}

fn calibration_offer(workbench: Workbench, report: &Report) -> Option<AnyView> {
    let is_its_model = workbench.has_open(&report.model);
    report
        .warning(WarningKind::LowAgreement)
        .filter(|_| is_its_model && report.config.export.may_calibrate_rounding())?;
    let start = move |_| {
        workbench.set("rounding", "calibrated");
        workbench.run_changed(|job| job.turn_into(JobKind::Benchmark));
    };
    let offer = view! {
        <div class="row race">
            <button data-testid="calibrate-rounding" disabled=move || workbench.is_busy() on:click=start>"Calibrate the rounding"</button>
            <span class="hint grow">"Builds a file of the same size, with the codes that change its answers the least. A language model takes a few minutes."</span>
        </div>
    };
    Some(offer.into_any())
}

fn agreement(workbench: Workbench, report: &Report) -> Option<AnyView> {
    let reviewed = untrack(|| workbench.model_state().shown_run()).and_then(|job_view| job_view.review(None));
    Some(review("Agreement with the source".into(), report.quality.as_ref()?, &report.gates, reviewed))
}

fn sides(split: &Split) -> AnyView {
    let reasons = split.division.reasons.iter().map(|reason| view! { <li>{reason.to_string()}</li> }).collect_view();
    let note = "The GPU's time includes its uploads and read-backs. The CPU's side has one thread. A node is there too if it reads a tensor whose size varies.";
    view! {
        <section class="card" data-testid="split">
            <h2>"Each side's share"</h2>{facts(split.sides().into())}<ul class="hint">{reasons}</ul>{hint(note)}
        </section>
    }
    .into_any()
}

fn agreement_tile(quality: &Quality) -> AnyView {
    let is_low = quality.agreement.is_none_or(|agreement| agreement < USUAL_LEAST_AGREEMENT);
    let divergence = results::quality::divergence(quality).map(|(nats, caption)| {
        view! { <div class="card tile" data-testid="kl-divergence"><h2>"KL divergence"</h2><p class="value">{nats}</p>{hint(caption)}</div> }
    });
    view! {
        {divergence}
        <div class="card tile" class:is-low=is_low class:is-synthetic=!quality.real data-testid="agreement">
            <h2>{if quality.real { "Agreement" } else { "Agreement, synthetic" }}</h2>
            <p class="value">{quality.figure()}</p>
            {hint(results::quality::caption(quality))}
        </div>
    }
    .into_any()
}

fn heading(report: &Report) -> AnyView {
    let line = results::runs::run_line(report);
    let fallback = report.fallback.clone().map(|reason| view! { <div class="banner warn" data-testid="fallback"><p><b>{report.fallen_back_to()}</b>" "{reason}</p></div> });
    let urgent = [
        WarningKind::SoftwareAdapter,
        WarningKind::LargeBuildError,
        WarningKind::NotJudged,
        WarningKind::OptimizerOff,
        WarningKind::ReferencesDisagree,
        WarningKind::Widened,
    ]
    .into_iter()
    .filter_map(|kind| report.warning(kind));
    let urgent = urgent
        .map(|warning| view! { <div class="banner warn"><p>{warning.message().to_string()}</p></div> })
        .collect_view();
    let placement =
        report.placement.map(|found| view! { <p class="run-line" data-testid="placement">{found.to_string()}</p> });
    view! { <p class="run-line" data-testid="ran-on">{line}</p>{placement}{fallback}{urgent} }.into_any()
}

fn tiles(report: &Report) -> AnyView {
    let Report { latency_ms: latency, throughput, memory, check, .. } = report;
    let or_dash = |ms: Option<f64>| ms.map_or("–".into(), duration);
    let estimate = format!("{} estimated, as 1.5 × the file", format::bytes(memory.estimated_bytes));
    let estimate = results::workloads::cache_share(report).unwrap_or(estimate);
    let file =
        ("File size", format::bytes(report.file_bytes), format!("{} as built", format::bytes(report.build.file_bytes)));
    let tiles = match report.latency_range_ms {
        Some((low, high)) => {
            let rate = |ms: f64| number(throughput.items_per_run as f64 * 1000.0 / ms);
            vec![
                (
                    "Simulated latency",
                    format!("{} to {}", duration(low), duration(high)),
                    format!("most likely {}", duration(latency.mean)),
                ),
                ("Simulated throughput", format!("{} to {}", rate(high), rate(low)), throughput.unit.clone()),
                (
                    "Simulated memory",
                    format::bytes(memory.estimated_bytes),
                    format!("1.5 × a file of about {}", file.1),
                ),
            ]
        }
        None => {
            let reach =
                latency.interval.map(|(_, high)| format!(" ± {}", duration(high - latency.mean))).unwrap_or_default();
            let has_samples = !report.samples_ms.is_empty();
            let errors = [("engine", &check.engine_error), ("build", &check.build_error)];
            let errors = errors
                .into_iter()
                .filter_map(|(kind, error)| Some(format!("{kind} error {}", number(error.as_ref()?.relative_error))));
            let check_detail = errors.reduce(|engine, build| format!("{engine}, {build}"));
            let mut tiles = vec![
                (
                    if report.config.work.is_whole() { "Total, p50" } else { "Latency, p50" },
                    or_dash(latency.p50),
                    format!(
                        "mean {}{reach}, p95 {}",
                        or_dash(has_samples.then_some(latency.mean)),
                        or_dash(latency.p95)
                    ),
                ),
                (
                    "Throughput",
                    if has_samples {
                        format!("{} {}", number(throughput.value), throughput.unit)
                    } else {
                        "–".into()
                    },
                    format!(
                        "{} runs/s, {} per run",
                        number(throughput.runs_per_second),
                        format::count(throughput.items_per_run)
                    ),
                ),
                ("Memory, measured", memory.measured_bytes.map_or("–".into(), format::bytes), estimate),
                file,
                ("Output check", check.status.to_string(), check_detail.unwrap_or("see why below".into())),
            ];
            // They say more than its throughput does.
            let own = results::workloads::figures(report);
            if !own.is_empty() {
                tiles.remove(1);
            }
            [own, tiles].concat()
        }
    };
    let tile = |(title, value, detail): (&'static str, String, String)| {
        // A long unit, set as large as its figure, would wrap.
        let figure = value.strip_suffix(&throughput.unit).unwrap_or(&value).to_string();
        let unit = value[figure.len()..].to_string();
        let status = (title == "Output check").then(|| value.clone());
        let is_lossy = status.is_some() && report.warning(WarningKind::LargeBuildError).is_some();
        view! { <div class="card tile" class:simulated=report.simulated class:lossy=is_lossy data-check=status><h2>{title}</h2><p class="value">{figure}<span class="unit">{unit}</span></p>{hint(detail)}</div> }
    };
    let guesses = Some(report.inputs.guesses()).filter(|guesses| !guesses.is_empty()).map(|guesses| {
        view! { <p class="guessed" data-testid="guessed-sizes"><b>"At guessed sizes: "</b>{guesses.join(", ")}". Set yours under Inputs."</p> }
    });
    view! { {guesses}<div class="tiles" data-testid="tiles">{tiles.into_iter().map(tile).collect_view()}{report.quality.as_ref().map(agreement_tile)}</div> }
        .into_any()
}

fn details(report: &Report) -> AnyView {
    let warning = |warning: &Notice| view! { <li>{warning.message().to_string()}</li> };
    let warnings = (!report.warnings.is_empty()).then(|| {
        card(
            "Notes on this run",
            view! { <ul data-testid="warnings">{report.warnings.iter().map(warning).collect_view()}</ul> },
        )
    });
    let measured = (!report.simulated).then(|| {
        [card("Latency", spread(report)), card("Phases", phases(report)), card("Output check", check(report))]
    });
    view! { {warnings}<div class="cards">{measured}{card("Environment", environment(report))}</div> }.into_any()
}

fn spread(report: &Report) -> AnyView {
    let latency = &report.latency_ms;
    let figures = [
        ("Mean", Some(latency.mean)),
        ("p50", latency.p50),
        ("p95", latency.p95),
        ("Min", latency.min),
        ("Max", latency.max),
        ("Standard deviation", latency.std_dev),
    ];
    let mut pairs: Vec<_> = figures.into_iter().filter_map(|(name, ms)| Some((name, duration(ms?)))).collect();
    pairs.extend(
        latency.interval.map(|(low, high)| ("Mean, 95% interval", format!("{} to {}", duration(low), duration(high)))),
    );
    pairs.push(("Samples", format::count(report.samples_ms.len() as u64)));
    pairs.extend(report.warmups.map(|runs| ("Warm-ups", format::count(runs as u64))));
    facts(pairs)
}

fn phases(report: &Report) -> AnyView {
    let phases = &report.phases_ms;
    facts(vec![
        ("Download", phases.download.map_or("none".into(), duration)),
        ("Read and hash", duration(phases.read)),
        ("Inputs and trace", duration(phases.trace)),
        ("Build", format!("{} (cache: {})", duration(phases.build), report.cache.state)),
        ("Engine start", duration(phases.start)),
        ("Engine load", duration(phases.load)),
        ("First run", duration(phases.first_run)),
        ("Output check", duration(phases.check)),
        ("Judging the examples", if phases.judge > 0.0 { duration(phases.judge) } else { "none".into() }),
    ])
}

fn check(report: &Report) -> AnyView {
    let check = &report.check;
    let describe = |error: &Difference| {
        error.mismatch.clone().unwrap_or_else(|| {
            format!(
                "{} ({} of the largest value), cosine {:.6}",
                number(error.max_error),
                number(error.relative_error),
                error.cosine
            )
        })
    };
    let mut pairs = vec![("Result", check.status.to_string())];
    pairs.extend(check.reference.map(|engine| ("Reference", format!("{engine}, optimizer off"))));
    pairs.extend(check.engine_error.as_ref().map(|error| ("Engine error", describe(error))));
    pairs.extend(check.tolerance.map(|limit| ("Limit", format!("{} of the largest value", number(limit)))));
    pairs.extend(check.build_error.as_ref().map(|error| ("Build error", describe(error))));
    pairs.push(("NaN", format::count(check.nan_count as u64)));
    let only_rounding = report
        .build
        .stored
        .is_half()
        .then(|| hint("The reference computes half types in fp32, so the build error is weight rounding only."))
        .filter(|_| check.reference.is_none_or(|engine| !engine.row().keeps_fp16));
    let draws = "Part of this model is left to chance, so both sides were given the same draws for it. The timed runs made their own.";
    let same_draws = check.same_draws.then(|| hint(draws));
    let meaning = "Engine error is this engine against the reference, on the same build. Build error is the build against the source.";
    (facts(pairs), check.reason.clone().map(hint), same_draws, hint(meaning), only_rounding).into_any()
}

fn environment(report: &Report) -> AnyView {
    let environment = &report.environment;
    let adapter = environment.adapter.as_ref().map(ToString::to_string);
    let mut pairs = vec![
        ("When", browser::local_time(&report.created)),
        ("Cores", format!("{}, {}", environment.cores, if environment.isolated { "isolated" } else { "not isolated" })),
        ("WebGPU adapter", adapter.unwrap_or("none".into())),
        ("Clock step", duration(environment.clock_step_ms)),
    ];
    pairs.extend(environment.ort.as_ref().map(|ort| ("ONNX Runtime", format!("{}, {}", ort.version, ort.file))));
    pairs.extend(report.engine_optimize.map(|level| ("Engine's optimizer", level.to_string())));
    pairs.extend(report.kernels.map(|kernels| ("Kernels", kernels.to_string())));
    if report.engine.row().uses_relaxed_simd {
        pairs.push(("Relaxed SIMD", if environment.relaxed_simd { "yes" } else { "no, which slows rten" }.into()));
    }
    if report.memory.gpu_bytes > 0 {
        pairs.push((
            "Memory",
            format!("{} wasm, {} GPU", format::bytes(report.memory.wasm_bytes), format::bytes(report.memory.gpu_bytes)),
        ));
    }
    (facts(pairs), hint(&environment.browser)).into_any()
}
