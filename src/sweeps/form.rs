//! What to sweep, what to compare, and the error that the best build may have.

use contract::files::file_name;
use contract::inputs::{self, Role};
use contract::precision::Precision;
use contract::spec::Optimize;
use contract::sweep::{Grid, Sweep};
use leptos::prelude::*;
use strum::VariantArray;

use super::Sweeps;
use crate::ui::widgets::{card, hint};
use crate::workbench::Workbench;
use crate::{browser, fetch};

fn words(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

/// Each parameter that can be ticked, with its values. Cells are made in this order.
fn choices(workbench: Workbench) -> Vec<(&'static str, Vec<String>)> {
    let environment = browser::environment(None);
    let cores = if environment.isolated { environment.cores } else { 1 };
    let threads: Vec<usize> = (1..=cores.min(64)).filter(|&count| count.is_power_of_two() || count == cores).collect();
    let variants = fetch::variants(workbench);
    let files = if variants.is_empty() { variants } else { [vec![String::new()], variants].concat() };
    vec![
        ("file", files),
        ("runtime", words(&["rust", "onnxruntime"])),
        ("device", words(&["cpu", "webgpu"])),
        ("optimize", words(Optimize::VARIANTS)),
        ("dtype", words(Precision::VARIANTS)),
        ("threads", words(&threads)),
    ]
}

/// The parameters that set the model's free sizes.
fn sizes(workbench: Workbench) -> Vec<String> {
    let plan = workbench.model.read().as_ref().and_then(|model| {
        inputs::plan(&model.opened.summary.inputs, &workbench.config.read().inputs, &Default::default(), None).ok()
    });
    let axes = plan.map(|plan| plan.axes).unwrap_or_default();
    let batch = axes.iter().any(|axis| axis.role == Role::Batch).then(|| "batch".into());
    let lengths = axes.iter().filter(|axis| !matches!(axis.role, Role::Batch | Role::Channels | Role::Mel));
    batch.into_iter().chain(lengths.take(4).map(|axis| format!("dim.{}", axis.name))).collect()
}

pub fn form(workbench: Workbench, sweeps: Sweeps) -> AnyView {
    let (choices, sizes) = (Memo::new(move |_| choices(workbench)), Memo::new(move |_| sizes(workbench)));
    // In the order of the form, whatever the order of the clicks.
    let grid = Memo::new(move |_| {
        let ticked = |name: &str| sweeps.ticked.read().0.get(name).cloned().unwrap_or_default();
        let chosen = choices.get().into_iter().map(|(name, mut values)| {
            values.retain(|value| ticked(name).contains(value));
            (name.to_string(), values)
        });
        Grid(chosen.chain(sizes.get().into_iter().map(|name| (name.clone(), ticked(&name)))).collect())
    });
    let busy = move || workbench.is_busy();
    let sweep = move |_| sweeps.start(workbench, move |config| grid.read_untracked().sweep(config));
    let search = move |_| {
        let limit = sweeps.error_limit.read_untracked().trim().parse().unwrap_or(f64::NAN);
        sweeps.start(workbench, move |config| grid.read_untracked().search(config, limit));
    };
    let compare = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        sweeps.start(workbench, move |config| Sweep::comparison(config, &sweeps.changes.read_untracked()));
    };
    let tick_rows = move || {
        let offered = choices.get().into_iter().filter(|(_, values)| values.len() > 1);
        offered.map(|(name, values)| tick_row(sweeps, name, values)).collect_view()
    };
    let best = view! {
        {hint("Races the usual builds, or what is ticked under Sweep, and recommends the fastest whose error is within the limit.")}
        <div class="row">
            <label class="row" title="The largest difference from the source's outputs, as a share of an output's largest value">
                "Error limit"<input type="text" inputmode="decimal" size="6" data-testid="error-limit" bind:value=sweeps.error_limit />
            </label>
            <button class="primary" data-testid="find-best" disabled=busy on:click=search>"Find the best build"</button>
        </div>
    };
    let pair = view! {
        {hint("A is the config as it stands, and B is A with these changes. Short blocks of each are timed in turn.")}
        <form class="row" on:submit=compare>
            <input type="text" class="grow" spellcheck="false" aria-label="Changes for B, as in the page's address" placeholder="none: A against itself" list="usual-changes" data-testid="compare-changes" bind:value=sweeps.changes />
            <datalist id="usual-changes">
                {["dtype=int8", "optimize=O3", "runtime=onnxruntime", "threads=1", "optimize=O2&opset=20"].map(|change| view! { <option value=change></option> })}
            </datalist>
            <button type="submit" data-testid="compare" disabled=busy>"Compare"</button>
        </form>
    };
    let many = view! {
        <div class="ticks">{tick_rows}{move || sizes.get().into_iter().map(|name| size_row(sweeps, name)).collect_view()}</div>
        <div class="row">
            <button data-testid="sweep" disabled=move || busy() || grid.read().count() < 2 on:click=sweep>
                {move || match grid.read().count() { ..2 => "Run the sweep".into(), cells => format!("Run {cells} cells") }}
            </button>
            <span class="hint grow">"Every combination is run. What has no tick stays as configured."</span>
        </div>
    };
    view! {
        <div class="cards wide">
            <div class="stack">{card("Best build", best)}{card("A against B", pair)}</div>
            {card("Sweep", many)}
        </div>
    }
    .into_any()
}

fn tick_row(sweeps: Sweeps, name: &'static str, values: Vec<String>) -> AnyView {
    let tick = move |value: String| {
        let text = if value.is_empty() { "loaded" } else { file_name(&value) }.to_string();
        let value = StoredValue::new(value);
        let is_ticked =
            move || sweeps.ticked.read().0.get(name).is_some_and(|ticked| ticked.contains(&value.read_value()));
        let toggle = move |event| {
            let mut grid = sweeps.ticked.write();
            let ticked = grid.0.entry(name.into()).or_default();
            ticked.retain(|other| *other != *value.read_value());
            ticked.extend(event_target_checked(&event).then(|| value.get_value()));
        };
        let id = format!("tick-{name}-{text}");
        view! { <label class="switch"><input type="checkbox" data-testid=id prop:checked=is_ticked on:change=toggle />{text}</label> }
    };
    view! { <span>{name}</span><div class="row" role="group" aria-label=name>{values.into_iter().map(tick).collect_view()}</div> }
        .into_any()
}

fn size_row(sweeps: Sweeps, name: String) -> AnyView {
    let label = name.strip_prefix("dim.").unwrap_or(&name).to_string();
    let (id, example) =
        (format!("sizes-{label}"), if name == "batch" { "such as 1 4 16" } else { "such as 32 128 512" });
    let entered = sweeps.ticked.read_untracked().0.get(&name).map(|sizes| sizes.join(" "));
    let enter = move |event| {
        let text = event_target_value(&event);
        let sizes = text.split([' ', ',']).filter(|size| !size.is_empty()).map(String::from).collect();
        sweeps.ticked.write().0.insert(name.clone(), sizes);
    };
    let described = format!("Sizes of {label}");
    view! { <span>{label}</span><input type="text" aria-label=described data-testid=id placeholder=example value=entered on:input=enter /> }
        .into_any()
}
