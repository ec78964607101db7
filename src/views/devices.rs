//! The ticked runs of several devices, as a table and a chart of builds against devices.

use leptos::prelude::*;
use results::devices::{CAVEAT, Grid};

use super::chart::{Axis, Chart, Mark, Plot, Tone};
use super::widgets::{Table, card, hint, shown};
use crate::host::browser::{save, text_blob};
use crate::state::Workbench;

const LINE_PIXELS: u32 = 30;
/// The rest are in the table.
const MOST_BARS: usize = 60;

#[component]
pub fn DevicesPanel() -> impl IntoView {
    let history = Workbench::get().history;
    move || {
        let chosen = history.chosen();
        let grid = Some(Grid::of(chosen.iter().map(|outcome| &**outcome))).filter(Grid::spans_machines)?;
        let export = |label: &'static str, name: &'static str, text: String| {
            view! { <button data-testid=format!("devices-{}", label.to_lowercase()) on:click=move |_| save(name, &text_blob(&text))>{label}</button> }
        };
        let content = view! {
            <div class="row">
                <p class="grow">{grid.shared.clone()}</p>
                {export("CSV", "devices.csv", grid.to_csv())}
                {export("Markdown", "devices.md", grid.to_markdown())}
            </div>
            <div data-testid="devices"><Table label="Builds against devices" rows=shown(grid.table()) /></div>
            {hint(CAVEAT)}
            <Table label="The devices" rows=shown(grid.legend()) />
        };
        let (plot, lines) = plot(&grid);
        let plot = Signal::stored(plot);
        let table = Signal::stored(shown(grid.table()));
        let chart = view! { <Chart title="Latency by device" plot table height=60 + LINE_PIXELS * lines /> };
        Some((card("Builds against devices", content), chart).into_any())
    }
}

/// With the number of its lines: one for each build, and one for each of its bars.
fn plot(grid: &Grid) -> (Plot, u32) {
    let mut plot =
        Plot { x: Axis::from_zero("median, ms", grid.runs.values().filter_map(|run| run.ms)), ..Plot::default() };
    let mut y = 0.0;
    let mut last_build = None;
    for (&(build, device), run) in grid.runs.iter().take(MOST_BARS) {
        if last_build.replace(build) != Some(build) {
            plot.marks.push(Mark::Label((0.0, y - 0.6), grid.builds[build].clone(), Tone::Text));
            y -= 1.0;
        }
        let ms = run.ms.unwrap_or(0.0);
        let label = &grid.devices[device].label;
        let opacity = if run.report.simulated { 0.3 } else { 1.0 };
        plot.marks.push(Mark::Label((0.0, y - 0.25), format!("{label}: {}", run.described()), Tone::Muted));
        plot.marks.push(Mark::Bar((0.0, y - 0.55), (ms, y - 0.9), opacity, Tone::SERIES[device % Tone::SERIES.len()]));
        plot.tips.push(((ms, y - 0.7), format!("{label}\n{}", run.described())));
        y -= 1.0;
    }
    plot.y.range = y..0.0;
    (plot, -y as u32)
}
