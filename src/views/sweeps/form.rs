//! What to sweep, what to compare, and the limits that the best build must meet. It writes them into the model's job.

use contract::format::file_name;
use contract::reports::AxisRole;
use contract::settings::{Job, JobKind, Limits, Optimize, Ort, Precision, Runtime, SearchGoal};
use leptos::prelude::*;
use strum::VariantArray;

use crate::host::browser;
use crate::state::Workbench;
use crate::views::fields::select;
use crate::views::widgets::{card, hint};

/// A parameter that can be varied, with the values to tick. With none, its values are typed.
type Row = (String, Vec<String>);

fn words(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

/// Cells are made in this order. Whatever a link varies is among them.
fn offered(workbench: Workbench) -> Vec<Row> {
    let model_state = workbench.model_state();
    let (job, Some(model)) = (model_state.job.get(), model_state.model()) else { return Vec::new() };
    let cores = if browser::is_isolated() { browser::cores() } else { 1 };
    let threads: Vec<usize> = (1..=cores.min(64)).filter(|&count| count.is_power_of_two() || count == cores).collect();
    let ticks = [
        ("file", [vec![String::new()], model.siblings()].concat()),
        ("runtime", words(Runtime::VARIANTS)),
        ("ort", words(&Ort::SERVED)),
        ("device", words(&["cpu", "webgpu"])),
        ("optimize", words(Optimize::VARIANTS)),
        ("dtype", words(Precision::VARIANTS)),
        ("threads", words(&threads)),
    ];
    let axes = data::inputs::synthetic(&model.inputs(), &job.config.inputs).unwrap_or_default().axes;
    let batch = axes.iter().any(|axis| axis.role == AxisRole::Batch).then(|| "batch".into());
    let lengths = axes.iter().filter(|axis| !matches!(axis.role, AxisRole::Batch | AxisRole::Channels | AxisRole::Mel));
    let sizes = batch.into_iter().chain(lengths.take(4).map(|axis| format!("dim.{}", axis.name)));
    let ticks = ticks.into_iter().filter(|(_, values)| values.len() > 1).map(|(name, values)| (name.into(), values));
    let mut rows: Vec<Row> = ticks.chain(sizes.map(|name| (name, Vec::new()))).collect();
    for (name, values) in job.vary {
        match rows.iter_mut().find(|(known, _)| *known == name) {
            Some((_, ticks)) if !ticks.is_empty() => {
                ticks.extend(values.into_iter().filter(|value| !ticks.contains(value)).collect::<Vec<_>>());
            }
            Some(_) => {}
            None => rows.push((name, Vec::new())),
        }
    }
    rows
}

pub fn form(workbench: Workbench) -> AnyView {
    let offered = Memo::new(move |_| offered(workbench));
    let job = move || workbench.model_state().job.clone();
    // In the order of the form, whatever the order of the clicks.
    let vary = move |name: &str, values: Vec<String>| {
        let rows = offered.get_untracked();
        job().update(|job| {
            job.vary.insert(name.into(), values);
            job.vary.sort_by_cached_key(|name, _| rows.iter().position(|(known, _)| known == name));
        });
    };
    let rivals = move || {
        workbench
            .model_state()
            .model()
            .map(|model| model.rivals(job().read().resolved().config.work.workload))
            .unwrap_or_default()
    };
    let cells = Memo::new(move |_| lab::cell_count(&Job { kind: JobKind::Sweep, ..job().get() }, &rivals()));
    let busy = move || workbench.is_busy();
    let start = move |kind: JobKind| workbench.run_as(move |job| job.turn_into(kind));
    let compare = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        start(JobKind::Compare);
    };
    let against = job().read_untracked().get("against");
    let limit = move |label: &'static str, name: &'static str, unset: &'static str| {
        let enter = move |event| workbench.set(name, &event_target_value(&event));
        let is_refused =
            move || workbench.model_state().refused.read().iter().any(|error| error.name == name).to_string();
        let is_list = name == "must-work-on";
        let typed = untrack(|| workbench.model_state().typed_value(name));
        view! { <label class="row">{label}<input type="text" inputmode=(!is_list).then_some("decimal") size=if is_list { 24 } else { 6 } name=name data-testid=name placeholder=unset aria-invalid=is_refused value=typed on:input=enter /></label> }
    };
    let enter_changes = move |event| job().write().against = event_target_value(&event);
    let row = move |(name, values): Row| match values.len() {
        0 => typed_row(workbench, name, vary),
        _ => tick_row(workbench, name, values, vary),
    };
    let rows = move || offered.get().into_iter().map(row).collect_view();
    let config = job().get_untracked().config;
    let has_gates = !Limits { min_agreement: None, ..config.limits }.is_empty() || !config.must_work_on.is_empty();
    let best = view! {
        {hint("Races the usual builds and the model's other files on the runtime that you chose, or else on both, or what is ticked under Sweep. It recommends one for each that still gives the source's answers.")}
        <div class="row limits">
            {select("Goal", "goal", SearchGoal::VARIANTS)}
            {limit("Most MB", "max-mb", "any")}
            {limit("Least agreement", "min-agreement", "0.99")}
            {limit("Error limit", "error-limit", "auto")}
            <button class="primary" data-testid="find-best" disabled=busy on:click=move |_| start(JobKind::Best)>"Find the best build"</button>
        </div>
        <details open=has_gates>
            <summary>"More limits"</summary>
            <div class="row limits">
                {limit("Least for any example", "min-worst", "any")}
                {limit("Share of boxes or entities lost", "max-lost", "any")}
                {limit("Most KL divergence", "max-kl", "any")}
                {limit("Most accuracy lost", "max-accuracy-drop", "any")}
                {limit("Must work on", "must-work-on", "any")}
            </div>
        </details>
    };
    let pair = view! {
        {hint("A is the config as it stands, and B is A with these changes. Short blocks of each are timed in turn.")}
        <form class="row" on:submit=compare>
            <input type="text" class="grow" spellcheck="false" aria-label="Changes for B, as in the page's address" placeholder="none: A against itself" list="usual-changes" name="against" data-testid="compare-changes" value=against on:input=enter_changes />
            <datalist id="usual-changes">
                {["dtype=int8", "optimize=O3", "runtime=onnxruntime", "ort=transformers-4", "threads=1", "optimize=O2&opset=20"].map(|change| view! { <option value=change></option> })}
            </datalist>
            <button type="submit" data-testid="compare" disabled=busy>"Compare"</button>
        </form>
    };
    let many = view! {
        <div class="ticks">{rows}</div>
        <div class="row">
            <button data-testid="sweep" disabled=move || busy() || cells.get() < 2 on:click=move |_| start(JobKind::Sweep)>
                {move || match cells.get() { ..2 => "Run the sweep".into(), cells => format!("Run {cells} cells") }}
            </button>
            <span class="hint grow">"Every combination is run. What has no tick stays as configured."</span>
        </div>
    };
    view! {
        <div class="cards wide" on:input=move |_| workbench.drop_stale_error()>
            <div class="stack">{card("Best build", best)}{card("A against B", pair)}</div>
            {card("Sweep", many)}
        </div>
    }
    .into_any()
}

fn tick_row(
    workbench: Workbench,
    name: String,
    values: Vec<String>,
    vary: impl Fn(&str, Vec<String>) + Copy + 'static,
) -> AnyView {
    let row = StoredValue::new((name.clone(), values.clone()));
    let is_ticked = move |value: &String| {
        workbench.model_state().job.read().vary.get(&row.read_value().0).is_some_and(|ticked| ticked.contains(value))
    };
    let tick = |value: String| {
        let text = if value.is_empty() { "loaded" } else { file_name(&value) }.to_string();
        let id = format!("tick-{name}-{text}");
        let own = value.clone();
        let toggle = move |event| {
            let (name, mut values) = row.get_value();
            values.retain(|other| if *other == own { event_target_checked(&event) } else { is_ticked(other) });
            vary(&name, values);
        };
        view! { <label class="switch"><input type="checkbox" data-testid=id prop:checked=move || is_ticked(&value) on:change=toggle />{text}</label> }
    };
    let ticks = values.into_iter().map(tick).collect_view();
    view! { <span>{name.clone()}</span><div class="row" role="group" aria-label=name.clone()>{ticks}</div> }.into_any()
}

fn typed_row(workbench: Workbench, name: String, vary: impl Fn(&str, Vec<String>) + 'static) -> AnyView {
    let label = name.strip_prefix("dim.").unwrap_or(&name).to_string();
    let id = format!("sizes-{label}");
    let example = if name == "batch" { "such as 1 4 16" } else { "such as 32 128 512" };
    let entered = workbench.model_state().job.read_untracked().vary.get(&name).map(|values| values.join(" "));
    let enter = move |event| {
        vary(
            &name,
            event_target_value(&event).split([' ', ',']).filter(|size| !size.is_empty()).map(String::from).collect(),
        );
    };
    let described = format!("Values of {label}");
    view! { <span>{label}</span><input type="text" aria-label=described data-testid=id placeholder=example value=entered on:input=enter /> }
        .into_any()
}
