//! The Modules tab: choosing modules, and the sum of the parts beside the whole.

mod icicle;
mod selection;
mod table;

use contract::format;
use contract::protocol::builder::BuildFile;
use contract::reports::{EVERYTHING, Naming, Report, WarningKind};
use leptos::prelude::*;
use results::modules::{Profile, Sum};

use super::widgets::{Table, button, card, hint, rows};
use super::workloads::StepPicker;
use crate::host::browser;
use crate::state::Workbench;
use icicle::icicle_card;
use selection::Modules;
use table::table_card;

#[component]
pub fn ModulesTab() -> impl IntoView {
    let workbench = Workbench::get();
    let profile = move || {
        let model_state = workbench.model_state();
        let shown = workbench.profile();
        let model = model_state
            .model()
            .filter(|model| shown.as_ref().is_none_or(|shown| shown.model.hash == model.opened.hash));
        let report = shown.as_deref().filter(|report| !report.module_tree.modules.is_empty());
        let profile = match (report, model) {
            (Some(report), _) => Profile::new(report.module_tree.clone(), &report.modules),
            (None, Some(model)) => Profile::new(model.opened.tree.clone(), &[]),
            (None, None) if shown.is_some() => {
                return view! { <p class="empty">"This report has no modules."</p> }.into_any();
            }
            (None, None) => return view! { <p class="empty">"Load a model to see its modules."</p> }.into_any(),
        };
        if profile.tree.parts().is_empty() {
            return view! { <p class="empty">"This model is too small to have modules."</p> }.into_any();
        }
        let is_loaded = model_state
            .model()
            .is_some_and(|model| workbench.report().is_none_or(|whole| whole.model.hash == model.opened.hash));
        tab(workbench, profile, report, is_loaded)
    };
    (view! { <StepPicker /> }, profile)
}

fn tab(workbench: Workbench, profile: Profile, report: Option<&Report>, is_loaded: bool) -> AnyView {
    let profile = StoredValue::new(profile);
    let chosen = Memo::new(move |_| {
        let pattern = workbench.config().module;
        let tree = &profile.read_value().tree;
        let paths = pattern.filter(|pattern| pattern != EVERYTHING).and_then(|pattern| tree.select(&pattern).ok());
        paths.iter().flatten().filter_map(|path| tree.index_of(path)).collect()
    });
    let modules = Modules { workbench, profile, chosen, search: RwSignal::default(), zoom: RwSignal::new(0) };
    let sums = report.map(|report| sums_card(modules, report));
    (choosing_card(modules, is_loaded), sums, icicle_card(modules), table_card(modules)).into_any()
}

fn choosing_card(modules: Modules, is_loaded: bool) -> AnyView {
    let Modules { workbench, profile, chosen, zoom, .. } = modules;
    let cannot_run = Signal::derive(move || !is_loaded || workbench.is_busy());
    let never = Signal::stored(false);
    let profile_chosen = move || workbench.run_modules(None);
    let profile_all = move |_| workbench.run_modules(Some(EVERYTHING.into()));
    let of_one = move |index: usize| {
        let module = profile.read_value().tree.modules[index].clone();
        let like = profile.read_value().tree.like(&module);
        let is_alone = Signal::stored(like == module.path);
        let is_idle = module.idle;
        let save = |label, id, file| {
            let path = module.path.clone();
            let disabled = Signal::derive(move || is_idle || cannot_run.get() || workbench.cutting().is_none());
            button(label, id, disabled, move || workbench.save_module(path.clone(), file))
        };
        vec![
            button("All like this one", "choose-alike", is_alone, move || workbench.set("module", &like)),
            button("Zoom to it", "zoom-to-module", never, move || zoom.set(index)),
            save("Download .onnx", "download-module", BuildFile::Model),
            save("Download its inputs", "download-module-inputs", BuildFile::Inputs),
        ]
    };
    let pattern = Memo::new(move |_| workbench.config().module.filter(|pattern| pattern != EVERYTHING));
    // The buttons stay in place for as long as they apply, so that the keyboard's focus does too.
    let only_chosen = Memo::new(move |_| modules.only_chosen());
    let summary = move || match pattern.get().map(|pattern| (profile.read_value().tree.select(&pattern), pattern)) {
        None => hint("Or click a module in the chart or the table, to profile only that one."),
        Some((Err(no_match), _)) => view! { <span class="refused">{no_match.to_string()}</span> }.into_any(),
        Some((Ok(paths), pattern)) => {
            let count = (paths.len() > 1).then(|| format!(" {} modules", paths.len()));
            view! { <span class="name">{pattern}</span><span class="hint">{count}</span> }.into_any()
        }
    };
    let none_chosen = Signal::derive(move || chosen.read().is_empty() || cannot_run.get());
    view! {
        <section class="card choosing">
            <div class="row">
                <button class="primary" data-testid="profile-all" disabled=cannot_run on:click=profile_all>"Profile the whole model"</button>
                <div class="grow" data-testid="chosen-modules">{summary}</div>
            </div>
            <div class="row">
                {button("Profile the selection", "profile-chosen", none_chosen, profile_chosen)}
                {button("Clear", "clear-modules", Signal::derive(move || workbench.config().module.is_none()), move || workbench.set("module", ""))}
                {move || only_chosen.get().map(&of_one)}
            </div>
            {(!is_loaded).then(|| hint("Load this report's model to profile it again."))}
            {move || (is_loaded && workbench.cutting().is_none()).then(|| hint("The inputs of this profile are not here. To download a module, profile one inference."))}
            {(profile.read_value().tree.naming == Naming::NarrowPoints)
                .then(|| hint("This file names no modules, so it is split into blocks at its narrow points."))}
        </section>
    }
    .into_any()
}

fn sums_card(modules: Modules, report: &Report) -> AnyView {
    let profile = modules.profile;
    let row = |(level, sum): (usize, &Sum)| {
        let level = (level + 1).to_string();
        let parts = sum.parts.to_string();
        let [ms, whole_ms] = [sum.ms, sum.whole_ms()].map(format::duration);
        [level, parts, ms, whole_ms, format::percent(sum.share), sum.explain(report.gpu_floor_ms)]
    };
    let sums = profile.read_value().sums();
    let table = rows(["Level", "Parts", "Sum", "Whole", "Ratio", "Why they differ"], sums.iter().enumerate().map(row));
    let floor = report.gpu_floor_ms.map(format::duration).map(|floor| {
        view! { <p data-testid="gpu-floor">"An empty submit and read-back takes "<b>{floor}</b>". Every time here includes it once."</p> }
    });
    let failures = report.warning(WarningKind::ModulesFailed);
    let failures = failures.map(|warning| view! { <p class="banner warn">{warning.message().to_string()}</p> });
    let drift =
        profile.read_value().drift(&report.latency_ms).map(|drift| view! { <p class="banner warn">{drift}</p> });

    let name = StoredValue::new(results::names::stem(&report.model));
    let title = format!("{}, {}", report.model.name, report.where_it_ran());
    let save = move |ending: &str, text: &str| {
        browser::save(&format!("{}.{ending}", name.get_value()), &browser::text_blob(text))
    };
    let save_csv = move || {
        untrack(|| modules.workbench.report()).iter().for_each(|whole| save("modules.csv", &Profile::csv_of(whole)))
    };
    let save_speedscope =
        move || profile.read_value().to_speedscope(&title).iter().for_each(|text| save("speedscope.json", text));
    let content = view! {
        {failures}
        {drift}
        {(!sums.is_empty()).then(|| view! { <div class="sums" data-testid="module-sums"><Table label="Sums of the parts" rows=table /></div> })}
        {floor}
        <div class="row">
            <p class="hint grow">{format!("Medians, with {}. Each level took turns with the whole model, run for run.", report.where_it_ran())}</p>
            {button("CSV", "download-modules-csv", Signal::stored(false), save_csv)}
            {button("speedscope", "download-speedscope", Signal::stored(sums.is_empty()), save_speedscope)}
        </div>
    };
    card("The parts and the whole", content)
}
