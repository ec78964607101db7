//! Sweeps, interleaved comparisons, and the search for the best build.

mod charts;
mod form;
mod lab;
mod results;

use std::sync::Arc;

use contract::config::Config;
use contract::protocol::Failure;
use contract::sweep::{self, Grid, Sweep};
use leptos::prelude::*;

use crate::browser::ObjectUrl;
use crate::workbench::{RunFiles, State, Workbench};
use lab::PageLab;

/// What the user has entered, and the last sweep.
#[derive(Clone, Copy)]
struct Sweeps {
    ticked: RwSignal<Grid>,
    error_limit: RwSignal<String>,
    changes: RwSignal<String>,
    shown: RwSignal<Option<Arc<Sweep>>>,
    /// The recommended build.
    best_file: RwSignal<Option<ObjectUrl>>,
    was_hidden: RwSignal<bool>,
}

/// Called once, inside the app, for state that must outlive the tab.
pub fn provide() {
    let sweeps = Sweeps {
        ticked: RwSignal::default(),
        error_limit: RwSignal::new("0.01".into()),
        changes: RwSignal::new("dtype=int8".into()),
        shown: RwSignal::default(),
        best_file: RwSignal::default(),
        was_hidden: RwSignal::default(),
    };
    provide_context(sweeps);
    // Results, files and axes belong to one model.
    let workbench = Workbench::get();
    let model = Memo::new(move |_| workbench.model.read().as_ref().map(|model| model.opened.hash.clone()));
    Effect::new(move || {
        model.track();
        sweeps.ticked.write().0.retain(|name, _| name != "file" && name != "batch" && !name.starts_with("dim."));
        sweeps.shown.set(None);
        sweeps.best_file.set(None);
    });
}

/// At the top of the Compare tab.
#[component]
pub fn SweepPanel() -> impl IntoView {
    let (workbench, sweeps) = (Workbench::get(), expect_context::<Sweeps>());
    move || {
        workbench.model.read().is_some().then(|| (form::form(workbench, sweeps), results::results(workbench, sweeps)))
    }
}

impl Sweeps {
    fn start(self, workbench: Workbench, plan: impl FnOnce(&Config) -> Result<Sweep, String> + 'static) {
        workbench.start(State::Running, async move {
            let mut sweep = plan(&workbench.checked_config()?).map_err(Failure::refused)?;
            self.best_file.set(None);
            let lab = PageLab::new(workbench, self);
            let best = sweep::run(&lab, &mut sweep).await;
            let samples = sweep.recommendation.as_ref().and_then(|best| sweep.cells[best.cell].report.as_ref());
            let Some((engine, measured)) = best.zip(samples) else { return Ok(State::Ready) };
            let trial = engine.trial()?;
            let (report, files) = (trial.finish(measured.samples_ms.clone()).await?, trial.files().await?);
            let [inputs, outputs, model] = [&files.inputs, &files.outputs, &files.model].map(ObjectUrl::new);
            self.best_file.set(Some(ObjectUrl::new(&files.model)));
            workbench.finish(report, Some(RunFiles { inputs, outputs, model }));
            Ok(State::Done)
        });
    }
}
