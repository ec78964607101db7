//! What the model is, what each engine can run of it, and what the build changed.

use contract::format::{self, count, scaled};
use contract::reports::{ModelSummary, Obstacle, OperatorCount, PassRecord, Port, Report, Work};
use leptos::prelude::*;

use super::chart::{Axis, Chart, Mark, Plot, Tone};
use super::widgets::{Table, card, copy_button, facts, hint, rows};
use crate::state::Workbench;

const CHARTED_OPERATORS: usize = 12;

#[component]
pub fn ModelTab() -> impl IntoView {
    let workbench = Workbench::get();
    let command = move || {
        let model_state = workbench.model_state();
        let hub = match model_state.saved.get() {
            Some(saved) => saved.outcome.model().hub.clone()?,
            None => model_state.subject()?.repo()?.identity.clone(),
        };
        let command = results::optimum::command(&workbench.config(), &hub);
        let note =
            "Optimum exports from a repo's PyTorch or safetensors weights: for an ONNX-only repo, name the original.";
        let content = view! { <pre data-testid="optimum-command">{command.clone()}</pre>{copy_button("Copy", Signal::stored(command.clone()))}{hint(note)}{results::optimum::left_out(&workbench.config().export).map(hint)} };
        Some(card("The same export with Optimum", content))
    };
    let described = move || match (workbench.report(), workbench.model_state().model()) {
        (Some(report), _) if report.simulated => hint("A simulated profile has no file to inspect."),
        (Some(report), _) => describe(&report.model.summary, Some(&report)),
        (None, Some(model)) => describe(&model.opened.summary, None),
        (None, None) => view! { <p class="empty">"Open a model to inspect it."</p> }.into_any(),
    };
    (described, command)
}

fn describe(summary: &ModelSummary, report: Option<&Report>) -> AnyView {
    let work = report.map(|report| report.work.clone()).unwrap_or_default();
    let flops = match (report, work.flops) {
        (None, _) => "known after a run".into(),
        (Some(_), None) => "unavailable: the model cannot be traced, or has a loop".into(),
        (Some(report), Some(flops)) => format!("{} at {}", scaled(flops as f64, "FLOP"), report.shapes()),
    };
    let overview = facts(vec![
        ("Producer", Some(summary.producer.clone()).filter(|name| !name.is_empty()).unwrap_or("not named".into())),
        (
            "Opsets",
            summary.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect::<Vec<_>>().join(", "),
        ),
        ("IR version", summary.ir_version.to_string()),
        ("Nodes (constants left out)", count(summary.operators.iter().map(|operator| operator.nodes as u64).sum())),
        ("Parameters", count(summary.parameters)),
        ("Work", flops),
    ]);
    let engines =
        (obstacles("rten (CPU)", &summary.rten_obstacles), obstacles("wonnx (WebGPU)", &summary.wonnx_obstacles));
    let plot = Signal::stored(operator_plot(&summary.operators));
    let table = operator_rows(&summary.operators, &work);
    let height = 60 + 24 * summary.operators.len().min(CHARTED_OPERATORS) as u32;
    view! {
        <div class="cards" data-testid="model-summary">
            {card("Overview", overview)}
            {card("Engines", engines)}
            {ports("Inputs", &summary.inputs)}
            {ports("Outputs", &summary.outputs)}
            <Chart title="Most frequent operators" plot table=Signal::stored(table.clone()) height />
            {card("Operators, subgraphs included", view! { <Table label="All operators" rows=table /> })}
        </div>
        {report.map(|report| passes(&report.build.passes))}
    }
    .into_any()
}

fn obstacles(engine: &'static str, obstacles: &[Obstacle]) -> AnyView {
    let list = obstacles.iter().map(|obstacle| view! { <li>{obstacle.to_string()}</li> }).collect_view();
    let verdict = if obstacles.is_empty() { "has every operator of this model." } else { "is blocked by:" };
    view! { <p><b>{engine}</b>" "{verdict}</p>{(!obstacles.is_empty()).then(|| view! { <ul>{list}</ul> })} }.into_any()
}

fn ports(title: &'static str, ports: &[Port]) -> AnyView {
    let row = |port: &Port| {
        [port.name.clone(), port.dtype.to_string(), port.shape.as_deref().map_or("not declared".into(), format::shape)]
    };
    card(title, view! { <Table label=title rows=rows(["Name", "Type", "Shape"], ports.iter().map(row)) /> })
}

fn operator_rows(operators: &[OperatorCount], work: &Work) -> Vec<Vec<String>> {
    let row = |operator: &OperatorCount| {
        let flops = work.flops_by_operator.get(&operator.op).map_or("–".into(), |&flops| scaled(flops as f64, ""));
        [operator.op.clone(), count(operator.nodes as u64), count(operator.parameters), flops]
    };
    rows(["Operator", "Nodes", "Parameters", "FLOPs"], operators.iter().map(row))
}

fn operator_plot(operators: &[OperatorCount]) -> Plot {
    let charted = &operators[..operators.len().min(CHARTED_OPERATORS)];
    let x = Axis::from_zero("nodes", charted.iter().map(|operator| operator.nodes as f64)).whole();
    let mut plot =
        Plot { x, y: Axis { range: 0.0..charted.len().max(1) as f64, ..Axis::default() }, ..Plot::default() };
    for (row, operator) in charted.iter().rev().enumerate() {
        let row = row as f64;
        let nodes = operator.nodes as f64;
        plot.marks.push(Mark::Bar((0.0, row + 0.1), (nodes, row + 0.9), 0.3, Tone::Accent));
        plot.marks.push(Mark::Label((0.0, row + 0.5), operator.op.clone(), Tone::Text));
        plot.tips.push(((nodes / 2.0, row + 0.5), format!("{}: {nodes}", operator.op)));
    }
    plot
}

fn passes(passes: &[PassRecord]) -> AnyView {
    let change = |before: String, after: String| if before == after { before } else { format!("{before} → {after}") };
    let row = |pass: &PassRecord| {
        let nodes = change(count(pass.before.nodes as u64), count(pass.after.nodes as u64));
        let bytes = change(format::bytes(pass.before.bytes), format::bytes(pass.after.bytes));
        [pass.name.clone(), count(pass.rewrites as u64), nodes, bytes, pass.note.clone().unwrap_or_default()]
    };
    let table = view! { <div data-testid="passes"><Table label="Passes" rows=rows(["Pass", "Rewrites", "Nodes", "Weights", "Note"], passes.iter().map(row)) /></div> };
    card(
        "What each pass changed",
        (
            table,
            hint(
                "Nodes do not count constants. Lowering is for the engine alone: the downloaded model is the one before it.",
            ),
        ),
    )
}
