//! A profile as files for other tools.

use contract::reports::Report;
use serde_json::json;
use strum::VariantArray;

use super::{Column, Icicle, Profile};
use crate::table::{self, Cell};

impl Profile {
    /// A row for the whole model, and one for each module that the run chose.
    pub fn to_csv(&self) -> String {
        table::to_csv(&self.table())
    }

    /// The same for a report, with those of all its steps.
    pub fn csv_of(report: &Report) -> String {
        let table = |report: &Report| Self::new(report.module_tree.clone(), &report.modules).table();
        let mut rows: Vec<Vec<Cell>> = Vec::new();
        for step in report.steps.iter().filter(|step| !step.report.module_tree.modules.is_empty()) {
            let own = table(&report.of_step(step)).into_iter().enumerate().skip(usize::from(!rows.is_empty()));
            rows.extend(
                own.map(|(at, row)| {
                    row.into_iter().chain([if at == 0 { "step" } else { &step.name }.into()]).collect()
                }),
            );
        }
        table::to_csv(&if report.steps.is_empty() { table(report) } else { rows })
    }

    fn table(&self) -> Vec<Vec<Cell>> {
        let title = |column: &Column| match column {
            Column::P50 | Column::P95 => format!("{column} ms"),
            Column::Flops | Column::Gflops => column.to_string(),
            _ => column.to_string().to_lowercase(),
        };
        let mut header: Vec<Cell> = ["module", "class", "level"].map(Cell::from).into();
        header.extend(Column::VARIANTS.iter().map(|column| title(column).into()));
        header.extend(["check", "cache", "problem"].map(Cell::from));
        let row = |at: usize| {
            let module = &self.tree.modules[at];
            let result = self.result(at);
            let mut row = vec![module.label().into(), module.class.clone().into(), (self.tree.depth(at) as f64).into()];
            row.extend(Column::VARIANTS.iter().map(|column| Cell::from(column.value(self, at))));
            let ran = result.filter(|result| result.error.is_none());
            row.push(ran.map(|result| result.check.status.to_string()).into());
            row.push(ran.map(|result| result.cache.state.to_string()).into());
            row.push(result.and_then(|result| result.problem()).into());
            row
        };
        let chosen = (0..self.tree.modules.len()).filter(|&at| at == 0 || self.result(at).is_some());
        std::iter::once(header).chain(chosen.map(row)).collect()
    }

    /// The icicle chart in speedscope's format, as one run of the whole model. `None` when nothing was timed.
    pub fn to_speedscope(&self, name: &str) -> Option<String> {
        let whole_ms = self.whole.p50?;
        let bars = Icicle::of(self).bars;
        let mut events = Vec::new();
        let mut open = Vec::<usize>::new();
        let mut now = 0.0;
        let mut event = |kind: &str, frame: usize, share: f64| {
            // Rounding must not turn time back, or speedscope refuses the file.
            now = (share * whole_ms).min(whole_ms).max(now);
            events.push(json!({ "type": kind, "frame": frame, "at": now }));
        };
        for frame in 0..=bars.len() {
            let next = bars.get(frame);
            for ended in open.drain(next.map_or(0, |bar| bar.depth)..).rev() {
                event("C", ended, bars[ended].start + bars[ended].width);
            }
            if let Some(bar) = next {
                event("O", frame, bar.start);
                open.push(frame);
            }
        }
        let frames: Vec<_> = bars.iter().map(|bar| json!({ "name": self.tree.modules[bar.module].label() })).collect();
        let profile = json!({
            "type": "evented", "name": name, "unit": "milliseconds",
            "startValue": 0, "endValue": whole_ms, "events": events,
        });
        let file = json!({
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "exporter": "ONNX Workbench", "name": name, "shared": { "frames": frames }, "profiles": [profile],
        });
        Some(file.to_string())
    }
}
