//! The export config and the settings of a run.

use contract::settings::{
    BLOCK_PARAMETERS, Device, EngineOptimize, JOB_NAMES, JobKind, KeepAs, Kernels, Optimize, Ort, PRESETS, Precision,
    Reference, Rounding, Runtime, Storage, USUAL_NETWORK, Workload,
};
use leptos::prelude::*;
use strum::VariantArray;

use super::examples_panel::ExamplesPanel;
use super::fields::{input, select, select_of, switch};
use super::inputs_panel::InputsPanel;
use super::sharing::ShareLink;
use super::source_panel::SourcePanel;
use super::widgets::hint;
use super::workload_panel::WorkloadPanel;
use crate::state::Workbench;

#[component]
pub fn ConfigPanel() -> impl IntoView {
    let workbench = Workbench::get();
    let text = |label: &'static str, parameter: &'static str, placeholder: &str| {
        input(label, parameter, Signal::stored(placeholder.into()))
    };
    let preset = move |(label, optimize, dtype): (&'static str, Optimize, Precision)| {
        let is_chosen = move || {
            let export = workbench.config().export;
            ((export.optimize, export.dtype) == (optimize, dtype)).to_string()
        };
        let choose = move |_| {
            workbench.set("optimize", &optimize.to_string());
            workbench.set("dtype", &dtype.to_string());
        };
        view! { <button class="chip" aria-pressed=is_chosen on:click=choose>{label}</button> }
    };
    let level = move || {
        hint(match workbench.config().export.optimize {
            Optimize::None => "No passes, and by default the engine's optimizer off.",
            Optimize::O1 => "Folds constants, and removes needless nodes.",
            Optimize::O2 => "O1, and fuses LayerNormalization, Gelu, Gemm and attention.",
            Optimize::O3 => "O2, and approximates GELU with tanh.",
            Optimize::O4 => "O3 in fp16.",
        })
    };
    let narrows = Memo::new(move |_| {
        let export = workbench.config().export;
        export.precision().narrows() || export.keep.is_some()
    });
    let rounds = Memo::new(move |_| {
        let export = workbench.config().export;
        export.precision().is_quantised() || export.rounding != Rounding::Nearest
    });
    let has_blocks = Memo::new(move |_| {
        let export = workbench.config().export;
        export.precision().row().storage == Some(Storage::Int4)
            || !export.block_sizes.is_empty()
            || export.accuracy_level.is_some()
    });
    let can_run = move || !workbench.is_busy() && workbench.model_state().name().is_some();
    let run = move || {
        let job = workbench.model_state().job.get();
        match (job.kind, job.config.work.workload) {
            (JobKind::Benchmark, Workload::Generate) => "Generate",
            (JobKind::Benchmark, Workload::Stream) => "Run the stream",
            (JobKind::Benchmark, _) => "Run",
            (JobKind::Compare, _) => "Run the comparison",
            (JobKind::Sweep, _) => "Run the sweep",
            (JobKind::Best, _) => "Run the search",
        }
    };
    view! {
        <aside class="config" aria-label="Config">
            <div class="row run-row">
                // Not `disabled`, which would take the focus from it.
                <button class="primary grow" data-testid="run" aria-disabled=move || (!can_run()).to_string() on:click=move |_| _ = can_run().then(|| workbench.run())>{run}</button>
                <ShareLink />
            </div>
            <button class="skip" on:click=super::focus::to_results>"Skip the settings"</button>
            <SourcePanel />
            <fieldset class="shipping">{shipping(workbench)}</fieldset>
            <WorkloadPanel />
            <ExamplesPanel />
            <fieldset>
                <legend>"Export"</legend>
                <div class="row">{PRESETS.map(preset)}</div>
                {select("Optimize", "optimize", Optimize::VARIANTS)}
                {level}
                {select("Precision", "dtype", Precision::VARIANTS)}
                {move || rounds.get().then(|| select("Rounding", "rounding", Rounding::VARIANTS))}
                {move || narrows.get().then(|| (text("Keep", "keep", "no module"), select("Keep as", "keep-as", KeepAs::VARIANTS)))}
                {move || has_blocks.get().then(|| view! {
                    <details open=untrack(|| !workbench.config().export.block_sizes.is_empty())>
                        <summary>"4-bit blocks"</summary>
                        {["Of 16", "Of 32", "Of 64", "Of 128"].into_iter().zip(BLOCK_PARAMETERS).map(|(label, name)| text(label, name, "no module")).collect_view()}
                        {text("Accuracy level", "accuracy-level", "unset, or 4")}
                    </details>
                })}
                {text("Opset", "opset", "source")}
                {switch("Fix the axes in the file", "fix-axes", "Builds for the bound sizes only, which lets shape arithmetic fold away")}
            </fieldset>
            <fieldset>
                <legend>"Engine"</legend>
                {select("Device", "device", Device::VARIANTS)}
                {select("Runtime", "runtime", Runtime::VARIANTS)}
                {select("Its optimizer", "engine-optimize", EngineOptimize::VARIANTS)}
                {select("Kernels", "kernels", Kernels::VARIANTS)}
                {select("Check against", "reference", Reference::VARIANTS)}
                {text("CPU threads", "threads", "auto")}
                {switch("Check where it works", "works-on", "Also loads the build on each ONNX Runtime Web that people ship")}
            </fieldset>
            <InputsPanel />
            <fieldset>
                <legend>"Timing"</legend>
                {select("Run starts", "job", &JOB_NAMES)}
                {text("Warm-ups", "warmup", "auto, or a number")}
                {text("Timed runs", "iterations", "auto, or a number")}
                {text("For at least, s", "duration", "off")}
                {text("Until stable, s", "until-stable", "off")}
                {text("Network, Mbit/s", "network", &USUAL_NETWORK.to_string())}
                {text("Module", "module", "whole model")}
                {switch("Time each operator", "operators", "In runs of their own. It also finds where a build's error starts")}
                <div class="row">
                    {switch("Rebuild", "rebuild", "Builds again, and overwrites that entry of the cache")}
                    {switch("Ignore cache", "ignore-cache", "Always builds, and neither reads nor writes the cache")}
                </div>
            </fieldset>
        </aside>
    }
    .into_any()
}

fn shipping(workbench: Workbench) -> AnyView {
    // A link may name it where there is none. The list then shows that, and Run says what is wrong.
    let lists_own = workbench.has_own_ort() || untrack(|| workbench.config()).ort == Ort::Own;
    let choice = |ort: Ort| (ort.to_string(), if ort.is_auto() { "Not decided" } else { ort.title() }.into());
    let choices = Ort::SERVED.into_iter().chain(lists_own.then_some(Ort::Own)).map(choice).collect();
    select_of("What do you ship?", "ort", choices)
}
