//! A search's builds by size, agreement and speed, with its limits drawn in.

use contract::format::{duration, number};
use contract::reports::{Purpose, Sweep};
use contract::settings::{JobKind, Runtime};
use leptos::prelude::*;
use results::decision::{Candidate, candidates, first_pick, frontier, runtime_name, sizes_near_budget};

use super::charts::stamp;
use super::decisions::settings_to_adopt;
use crate::state::{Tab, Workbench};
use crate::views::chart::{Axis, Chart, Mark, Plot, Scale, Tone, nines};
use crate::views::widgets::{hint, rows};

const HEIGHT: u32 = 360;
/// In pixels, of the slowest build. A circle's area is its time.
const LARGEST_RADIUS: f64 = 15.0;

fn tone(runtime: Runtime) -> Tone {
    if runtime == Runtime::Onnxruntime { Tone::Second } else { Tone::Accent }
}

pub fn chart(workbench: Workbench, sweep: &Sweep) -> Option<AnyView> {
    let Purpose::FindBest { min_agreement, max_mb, .. } = sweep.purpose else { return None };
    let mut builds = Some(candidates(sweep)).filter(|builds| builds.len() > 1)?;
    let table = rows(["Cell", "MB", "Agreement", "Latency"], builds.iter().map(|build| describe(sweep, build)));
    let picked = RwSignal::new(first_pick(sweep, &builds)?);
    let picker = picker(workbench, sweep, builds.clone(), picked);
    let near_budget = sizes_near_budget(sweep, &builds);
    builds.retain(|build| near_budget.as_ref().is_none_or(|sizes| sizes.contains(&build.megabytes)));
    let is_real = sweep.cells.iter().filter_map(|cell| cell.quality()).all(|quality| quality.real);
    let lowest = builds.iter().map(|build| build.agreement).chain(min_agreement).map(nines).fold(nines(1.0), f64::min);
    let x = Axis::from_zero("size (MB)", builds.iter().map(|build| build.megabytes).chain(max_mb));
    let x = Axis { range: near_budget.unwrap_or(x.range.clone()), ..x };
    let label = if is_real { "agreement" } else { "agreement, synthetic" }.into();
    let y = Axis { label, range: (lowest - 0.3).floor().max(-0.2)..nines(1.0) + 0.9, scale: Scale::Nines };

    let left = x.range.start;
    let right = x.range.end;
    let bottom = y.range.start;
    let top = y.range.end;
    let corner = (max_mb.map_or(right, |most| most.clamp(left, right)), min_agreement.map_or(bottom, nines));
    let mut marks = vec![Mark::Bar((left, top), corner, 0.07, Tone::Good)];
    marks.extend(min_agreement.map(|_| Mark::Line(vec![(left, corner.1), (right, corner.1)], Tone::Good)));
    marks.extend(
        max_mb
            .filter(|most| x.range.contains(most))
            .map(|_| Mark::Line(vec![(corner.0, bottom), (corner.0, top)], Tone::Good)),
    );
    let raced = [Runtime::Onnxruntime, Runtime::Rust]
        .into_iter()
        .filter(|&runtime| builds.iter().any(|build| build.runtime == runtime));
    let legend = |(line, runtime)| {
        Mark::Label(
            (left, top - (top - bottom) * 0.055 * (line as f64 + 0.6)),
            format!(
                "● on {}",
                sweep
                    .cells
                    .iter()
                    .find(|cell| cell.config.runtime == runtime)
                    .map_or("", |cell| runtime_name(&cell.config))
            ),
            tone(runtime),
        )
    };
    marks.extend(raced.enumerate().map(legend));

    let at = |build: &Candidate| (build.megabytes, nines(build.agreement));
    marks.push(Mark::Line(frontier(&builds).into_iter().map(at).collect(), Tone::Muted));

    // Winners get the nearest places for their labels.
    builds.sort_by_key(|build| (!build.is_winner, !build.is_eligible));
    let slowest = builds.iter().map(|build| build.latency_ms).fold(0.0, f64::max);
    marks.extend(builds.iter().map(|build| Mark::Bubble {
        at: at(build),
        radius: (LARGEST_RADIUS * (build.latency_ms / slowest).sqrt()).max(3.0) as i32,
        opacity: if build.is_winner {
            0.9
        } else if build.is_eligible {
            0.25
        } else {
            0.0
        },
        label: format!("{}#{} {}", if build.is_winner { "★ " } else { "" }, build.cell + 1, duration(build.latency_ms)),
        tone: tone(build.runtime),
    }));
    let tip = |build: &Candidate| {
        let [label, megabytes, agreement, latency] = describe(sweep, build);
        (at(build), format!("{label}\n{megabytes} MB, agreement {agreement}, {latency}"))
    };
    let plot = Plot { x, y, marks, tips: builds.iter().map(tip).collect(), stamp: stamp(sweep) };
    let cells = Vec::from_iter(builds.iter().map(|build| build.cell));
    let on_pick = Callback::new(move |tip: usize| picked.set(cells[tip]));
    let chart = view! {
        <Chart title="Size, agreement and speed" plot=Signal::stored(plot) table=Signal::stored(table) height=HEIGHT on_pick />
        {hint("The line joins the truest build of each size, and the shaded part meets the limits. A circle's area is its time, a star marks a winner, and a hollow circle misses a limit. Click one to pick it.")}
        {picker}
    };
    Some(chart.into_any())
}

/// Any build can be taken, whether or not it met the limits.
fn picker(workbench: Workbench, sweep: &Sweep, mut builds: Vec<Candidate>, picked: RwSignal<usize>) -> AnyView {
    builds.sort_by(|a, b| a.megabytes.total_cmp(&b.megabytes));
    let option = |build: &Candidate| {
        let [label, megabytes, agreement, _] = describe(sweep, build);
        let cell = build.cell;
        view! { <option value=cell prop:selected=move || picked.get() == cell>{format!("{megabytes} MB, agreement {agreement}: {label}")}</option> }
    };
    let settings =
        StoredValue::new(Vec::from_iter(sweep.cells.iter().map(|cell| settings_to_adopt(workbench, sweep, cell))));
    let choose = move |event| event_target_value(&event).parse().into_iter().for_each(|cell| picked.set(cell));
    let run = move |_| {
        settings.get_value()[picked.get()].iter().flatten().for_each(|(name, value)| workbench.set(name, value));
        workbench.tab.set(Tab::Benchmark);
        workbench.run_changed(|job| job.turn_into(JobKind::Benchmark));
    };
    let cannot_run = move || workbench.is_busy() || settings.read_value()[picked.get()].is_none();
    view! {
        <div class="row picker">
            <label class="row grow">"Build"<select class="grow" data-testid="picked-build" on:change=choose>{builds.iter().map(option).collect_view()}</select></label>
            <button data-testid="run-picked" disabled=cannot_run on:click=run title="Benchmarks it with its settings, so that you can download it">"Run this build"</button>
        </div>
    }
    .into_any()
}

fn describe(sweep: &Sweep, build: &Candidate) -> [String; 4] {
    let cell = &sweep.cells[build.cell];
    let agreement = cell.quality().map(results::quality::with_divergence).unwrap_or_default();
    [format!("#{} {}", build.cell + 1, cell.label()), number(build.megabytes), agreement, duration(build.latency_ms)]
}
