//! The sizes and values of the model's inputs. An empty field shows what the run will use.

use contract::config::{InputSettings, Modality, Phase};
use contract::inputs::{self, InputPlan, Role};
use leptos::prelude::*;
use strum::VariantArray;

use super::widgets::{hint, input, select};
use crate::simulate;
use crate::workbench::Workbench;

type ReadPlan = Box<dyn Fn(&InputPlan) -> Option<String> + Send + Sync>;

#[component]
pub fn InputsPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let ports = move || {
        let summary = workbench.model.get().map(|model| model.opened.summary.clone());
        summary.or_else(|| simulate::summary(workbench)).map(|summary| summary.inputs)
    };
    let planned = move |settings: &InputSettings| {
        let hub = workbench.model.get().and_then(|model| model.hub.clone()).unwrap_or_default();
        inputs::plan(&ports().ok_or_else(String::new)?, &hub.refine(settings), &Default::default(), None)
    };
    // A run may have found other sizes, or taken them from the .npz.
    let plan = Memo::new(move |_| {
        let settings = workbench.config.read().inputs.clone();
        let of_run = workbench
            .report
            .get()
            .filter(|report| report.config.inputs == settings && workbench.run_files.read().is_some());
        of_run.map_or_else(|| planned(&settings), |report| Ok(report.inputs.clone()))
    });
    let shown =
        move |read: ReadPlan| Signal::derive(move || plan.read().as_ref().ok().and_then(&read).unwrap_or_default());
    let untouched = Memo::new(move |_| planned(&InputSettings::default()).unwrap_or_default());
    // Whatever is set keeps its field, so that a wrong one can be cleared.
    let axis_names = Memo::new(move |_| {
        let mut names: Vec<String> =
            untouched.get().axes.into_iter().filter(|axis| axis.role != Role::Batch).map(|axis| axis.name).collect();
        names.extend(
            workbench
                .config
                .read()
                .inputs
                .dims
                .keys()
                .filter(|name| !names.contains(name))
                .cloned()
                .collect::<Vec<_>>(),
        );
        names
    });
    let input_names = Memo::new(move |_| {
        let mut names: Vec<String> = ports().into_iter().flatten().map(|port| port.name).collect();
        let settings = workbench.config.read().inputs.clone();
        for name in settings.shapes.into_keys().chain(settings.values.into_keys()) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    });
    let axis_field = move |name: String| {
        let (label, parameter) = (name.clone(), format!("dim.{name}"));
        input(
            label,
            parameter,
            shown(Box::new(move |plan| Some(plan.axes.iter().find(|axis| axis.name == name)?.size.to_string()))),
        )
    };
    let input_fields = move |name: String| {
        let of_input = |read: fn(&inputs::PlannedInput) -> String| {
            let name = name.clone();
            shown(Box::new(move |plan| plan.inputs.iter().find(|input| input.name == name).map(read)))
        };
        view! {
            <div role="group" aria-label=name.clone()>
                <p class="name">{name.clone()}</p>
                {input("Shape", format!("shape.{name}"), of_input(|input| contract::format::shape(&input.shape)))}
                {input("Values", format!("value.{name}"), of_input(|input| input.fill.to_string()))}
            </div>
        }
    };
    let has_phases = Memo::new(move |_| {
        untouched.read().has_cache
            || workbench.config.with(|config| config.inputs.phase == Phase::Decode || config.inputs.context.is_some())
    });
    let phases = move || {
        has_phases.get().then(|| {
            (
                select("Phase", "phase", Phase::VARIANTS),
                input("Context", "context", Signal::stored("128 at decode".into())),
            )
        })
    };
    let batch = shown(Box::new(|plan| {
        Some(
            plan.axes.iter().find(|axis| axis.role == Role::Batch).map_or("fixed".into(), |axis| axis.size.to_string()),
        )
    }));
    let verdict = move || match plan.get() {
        Ok(plan) if plan.modality == Modality::Auto => hint("No modality detected: counted in samples/s."),
        Ok(plan) => hint(format!("Treated as {}: counted in {}.", plan.modality, plan.unit)),
        Err(reason) => view! { <p class="refused" hidden=workbench.npz.read().is_some()>{reason}</p> }.into_any(),
    };
    let npz = move || {
        match workbench.npz.get() {
        Some(npz) => view! {
            <div class="row"><span class="name grow">{npz.path}</span><button class="quiet" on:click=move |_| workbench.npz.set(None)>"Remove"</button></div>
        }
        .into_any(),
        None => hint("Values are seeded noise. Drop an .npz to use your own."),
    }
    };
    let each_open = RwSignal::new(false);
    view! {
        <fieldset>
            <legend>"Inputs"</legend>
            {select("Modality", "modality", Modality::VARIANTS)}
            {verdict}
            {input("Batch", "batch", batch)}
            {phases}
            {move || axis_names.get().into_iter().map(axis_field).collect_view()}
            {npz}
            <details on:toggle=move |_| each_open.set(true)>
                <summary>"Shape and values of each input"</summary>
                {move || each_open.get().then(|| input_names.get().into_iter().map(input_fields).collect_view())}
            </details>
        </fieldset>
    }
    .into_any()
}
