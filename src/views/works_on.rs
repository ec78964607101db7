//! The table of where a build works, and the button that makes it.

use contract::reports::{Gate, Report, WorksOn};
use leptos::prelude::*;
use results::works_on::{HEADER, cause, cells, gate, note};

use super::widgets::hint;
use crate::state::Workbench;

pub const WHAT_IT_DOES: &str = "Loads this build on each ONNX Runtime Web that people ship, and checks its outputs";

/// `None` unless `run` is of the open model.
pub fn button(workbench: Workbench, run: &Report, id: String) -> Option<AnyView> {
    let run = Some(run.clone()).filter(|run| workbench.has_open(&run.model))?;
    let start = move |_| workbench.run_works_on(&run.config);
    Some(view! { <button data-testid=id title=WHAT_IT_DOES disabled=move || workbench.is_busy() on:click=start>"Where does it work?"</button> }.into_any())
}

pub fn card(workbench: Workbench, title: String, report: &Report) -> Option<AnyView> {
    (!report.works_on.is_empty()).then_some(())?;
    let header = HEADER.map(|title| view! { <th scope="col">{title}</th> });
    let rows = report.works_on.iter().map(|own| row(workbench, report, own)).collect_view();
    let gate = gate(report).map(|Gate { passed, reason, .. }| {
        view! { <p class:refused=!passed data-testid="gate">{if passed { "Passed: " } else { "Failed: " }}{reason}</p> }
    });
    let view = view! {
        <section class="card works-on" data-testid="works-on">
            <h2>{title}</h2>
            {gate}
            <div class="scroll" tabindex="0" role="group" aria-label="Where the build works">
                <table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>
            </div>
            {hint(note(report))}
        </section>
    };
    Some(view.into_any())
}

fn row(workbench: Workbench, report: &Report, row: &WorksOn) -> AnyView {
    let [ships, version, device, status, time, _] = cells(report, row);
    let fix = row.fix.clone().map(|(name, value)| {
        let label = format!("Set {name} to {value}");
        let is_of_another = !workbench.has_open(&report.model);
        let mut config = report.config.clone();
        _ = config.set(&name, &value);
        let apply = move |_| {
            workbench.set(&name, &value);
            workbench.run_works_on(&config);
        };
        view! { <button class="quiet" data-testid="works-on-fix" disabled=move || is_of_another || workbench.is_busy() on:click=apply>{label}</button> }
    });
    view! {
        <tr data-status=row.status.to_string()>
            <td>{ships}</td><td>{version}</td><td>{device}</td><td class="result">{status}</td><td>{time}</td><td class="why">{cause(row)}" "{fix}</td>
        </tr>
    }
    .into_any()
}
