//! The sizes and values of the model's inputs. An empty field shows what the run will use.

use contract::reports::{Axis, AxisRole, Data, InputPlan, PlannedInput, Shapes};
use contract::settings::{InputSettings, Modality, Phase};
use lab::{Subject, Survey};
use leptos::prelude::*;
use strum::VariantArray;

use super::fields::{input, select};
use super::widgets::hint;
use crate::state::Workbench;

type ReadPlan = Box<dyn Fn(&InputPlan) -> Option<String> + Send + Sync>;

/// Of axes, and of inputs. A link can set the others.
const MOST_FIELDS: usize = 200;

#[component]
pub fn InputsPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let ports =
        Memo::new(move |_| workbench.model_state().subject().and_then(|subject| subject.inputs(&workbench.config())));
    let planned = move |settings: &InputSettings| {
        let hub = workbench.model_state().model().and_then(|model| model.hub().cloned()).unwrap_or_default();
        let ports = ports.get().ok_or_else(String::new)?;
        let survey = workbench.model_state().survey.get();
        let Survey { dataset_info, shapes, .. } = survey.and_then(Result::ok).unwrap_or_default();
        // Any example but a tensor is fitted to the sizes that are set.
        let has_own_sizes = dataset_info.data == Data::Tensors
            || *settings == InputSettings { modality: settings.modality, ..InputSettings::default() };
        let brought = if has_own_sizes { shapes } else { Shapes::new() };
        let plan = data::inputs::plan(&ports, &hub::refine(&hub, settings), &brought, None);
        plan.map_err(|error| error.to_string())
    };
    // A run may have found other sizes.
    let plan = Memo::new(move |_| {
        let model_state = workbench.model_state();
        let settings = workbench.config().inputs;
        let run = model_state.run.get().filter(
            |run| matches!(&run.subject, Some(Subject::Model { examples, .. }) if *examples == model_state.examples.get()),
        );
        let of_run = run
            .and_then(|run| run.report.clone())
            .filter(|report| report.config.inputs == settings && report.config.examples == workbench.config().examples);
        of_run.map_or_else(|| planned(&settings), |report| Ok(report.inputs.clone()))
    });
    let shown =
        move |read: ReadPlan| Signal::derive(move || plan.read().as_ref().ok().and_then(&read).unwrap_or_default());
    let untouched = Memo::new(move |_| planned(&InputSettings::default()).unwrap_or_default());
    // Whatever is set keeps its field, so that a wrong one can be cleared.
    let axis_names = Memo::new(move |_| {
        let axes = untouched.get().axes.into_iter().filter(|axis| axis.role != AxisRole::Batch);
        let mut names: Vec<String> = axes.take(MOST_FIELDS).map(|axis| axis.name).collect();
        names.extend(
            workbench.config().inputs.dims.keys().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>(),
        );
        names
    });
    let input_names = Memo::new(move |_| {
        let mut names: Vec<String> =
            ports.get().into_iter().flatten().take(MOST_FIELDS).map(|port| port.name).collect();
        let settings = workbench.config().inputs;
        for name in settings.shapes.into_keys().chain(settings.values.into_keys()) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    });
    let axis_field = move |name: String| {
        let label = name.clone();
        let parameter = format!("dim.{name}");
        let of_axis = |read: fn(&Axis) -> Option<String>| {
            let name = name.clone();
            shown(Box::new(move |plan| read(plan.axes.iter().find(|axis| axis.name == name)?)))
        };
        let ground = of_axis(Axis::ground);
        (input(label, parameter, of_axis(|axis| Some(axis.size.to_string()))), move || {
            Some(ground.get()).filter(|ground| !ground.is_empty()).map(hint)
        })
    };
    let input_fields = move |name: String| {
        let of_input = |read: fn(&PlannedInput) -> String| {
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
        let settings = workbench.config().inputs;
        untouched.read().has_cache || settings.phase == Phase::Decode || settings.context.is_some()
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
            plan.axes
                .iter()
                .find(|axis| axis.role == AxisRole::Batch)
                .map_or("fixed".into(), |axis| axis.size.to_string()),
        )
    }));
    let verdict = move || match plan.get() {
        Ok(plan) if plan.modality == Modality::Auto => hint("No modality detected: counted in samples/s."),
        Ok(plan) => hint(format!("Treated as {}: counted in {}.", plan.modality, plan.unit)),
        Err(reason) => view! { <p class="refused">{reason}</p> }.into_any(),
    };
    let timed_on = move || {
        let model_state = workbench.model_state();
        let data = model_state.survey.get().and_then(Result::ok).unwrap_or_default().dataset_info.data;
        hint(if data == Data::Synthetic {
            "Values are seeded noise, until you bring examples.".into()
        } else {
            format!("Timed on {}.", data.as_timed())
        })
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
            {timed_on}
            <details on:toggle=move |_| each_open.set(true)>
                <summary>"Shape and values of each input"</summary>
                {move || each_open.get().then(|| input_names.get().into_iter().map(input_fields).collect_view())}
                {move || ports.read().as_ref().is_some_and(|ports| ports.len() > MOST_FIELDS).then(|| hint(format!("These are the first {MOST_FIELDS}. An .npz can hold all.")))}
            </details>
        </fieldset>
    }
    .into_any()
}
