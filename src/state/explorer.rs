//! The graph of the loaded model, and where the user is in it. It outlasts its tab, and goes with its model.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use contract::protocol::Failure;
use contract::protocol::diagram::{Describe, Details, Find, Found, Key, LayOut, Overlay, Scene};
use contract::reports::Report;
use contract::settings::{Config, ExampleSettings, InputSettings};
use futures::FutureExt;
use futures::future::RemoteHandle;
use lab::{Drawing, Examples, Lab, Model};
use leptos::prelude::*;
use results::graph::{self, Camera};
use wasm_bindgen_futures::spawn_local;

/// What decides the shapes.
type Sizes = (InputSettings, ExampleSettings, Examples);

#[derive(Default)]
pub struct Explorer {
    /// Of its model.
    pub hash: String,
    pub scene: ArcRwSignal<Option<Arc<Scene>>>,
    pub selected: ArcRwSignal<Option<Key>>,
    pub details: ArcRwSignal<Option<Details>>,
    /// `None` until the user has moved it.
    camera: ArcRwSignal<Option<Camera>>,
    /// With the place of the one on show.
    pub found: ArcRwSignal<Option<(Found, usize)>>,
    /// Why there is no graph, or it has no shapes.
    pub problem: ArcRwSignal<Option<String>>,
    /// Whether the model is being read, or traced for its shapes.
    pub is_drawing: ArcRwSignal<bool>,
    /// In CSS pixels.
    pub canvas: Cell<(f64, f64)>,
    drawing: RefCell<Option<Drawing>>,
    /// Dropping the handle ends the task.
    task: RefCell<Option<(Sizes, RemoteHandle<()>)>>,
    report: RefCell<Option<Arc<Report>>>,
    open: RefCell<Option<Vec<Key>>>,
}

impl Explorer {
    pub fn of(model: &Model) -> Self {
        Self { hash: model.opened.hash.clone(), ..Self::default() }
    }

    /// Unless it has been drawn for these sizes, or is being.
    pub fn draw(self: &Rc<Self>, lab: Lab, model: Rc<Model>, examples: Examples, config: Config) {
        let sizes = (config.inputs.clone(), config.examples.clone(), examples.clone());
        if self.task.borrow().as_ref().is_some_and(|(known, _)| *known == sizes) {
            return;
        }
        let explorer = Rc::downgrade(self);
        let task = async move {
            let show = |drawing: Drawing| {
                let Some(explorer) = explorer.upgrade() else { return };
                explorer.drawing.replace(Some(drawing));
                explorer.refresh();
            };
            let drawn = lab.draw(&model, &examples, &config, show).await;
            if let Some(explorer) = explorer.upgrade() {
                explorer.problem.set(drawn.err().map(|failure| failure.to_string()));
                explorer.is_drawing.set(false);
            }
        };
        let (task, handle) = task.remote_handle();
        self.task.replace(Some((sizes, handle)));
        self.problem.set(None);
        self.is_drawing.set(true);
        spawn_local(task);
    }

    /// A trace takes a core, which would show in a job's samples. The next [`Explorer::draw`] starts it again.
    pub fn pause(&self) {
        if self.is_drawing.get_untracked() {
            self.task.take();
            self.is_drawing.set(false);
        }
    }

    /// Whose figures the boxes show.
    pub fn show_report(self: &Rc<Self>, report: Option<Arc<Report>>) {
        let address = |report: &Option<Arc<Report>>| report.as_ref().map(Arc::as_ptr);
        if address(&self.report.replace(report.clone())) != address(&report) {
            self.refresh();
        }
    }

    fn refresh(self: &Rc<Self>) {
        self.with_drawing(async |explorer, drawing| {
            let of_report = |report: &Arc<Report>| Overlay {
                operators: report.operators.clone(),
                errors: report.divergence.iter().flat_map(|found| found.points.clone()).collect(),
            };
            let overlay = explorer.report.borrow().as_ref().map(of_report).unwrap_or_default();
            drawing.ask(overlay).await?;
            explorer.lay_out(&drawing, None).await?;
            explorer.select(explorer.selected.get_untracked());
            Ok(())
        });
    }

    fn with_drawing(self: &Rc<Self>, ask: impl AsyncFnOnce(Rc<Self>, Drawing) -> Result<(), Failure> + 'static) {
        let (explorer, Some(drawing)) = (self.clone(), self.drawing.borrow().clone()) else { return };
        spawn_local(async move {
            if let Err(failure) = ask(explorer.clone(), drawing).await {
                explorer.problem.set(Some(failure.to_string()));
            }
        });
    }

    /// The selected box stays where it is on the canvas.
    async fn lay_out(&self, drawing: &Drawing, reveal: Option<Key>) -> Result<Arc<Scene>, Failure> {
        let open = self.open.borrow().clone();
        let is_revealing = reveal.is_some();
        let scene = Arc::new(drawing.ask(LayOut { open, reveal }).await?);
        if is_revealing {
            self.open.replace(Some(scene.open.clone()));
        }
        let place = |scene: &Scene| Some(graph::item(scene, self.selected.read_untracked().as_ref()?)?.rect);
        let from = self.scene.get_untracked().and_then(|earlier| place(&earlier));
        if let Some((from, to)) = from.zip(place(&scene)) {
            self.move_camera(|camera| camera.following(from, to));
        }
        self.scene.set(Some(scene.clone()));
        Ok(scene)
    }

    /// It is tracked.
    pub fn camera(&self) -> Option<Camera> {
        self.camera.get().or_else(|| Some(Camera::at_first(self.scene.read().as_ref()?, self.canvas.get())))
    }

    pub fn move_camera(&self, change: impl FnOnce(Camera) -> Camera) {
        self.camera.set(untrack(|| self.camera()).map(change));
    }

    /// What is in the middle stays there.
    pub fn resize(&self, (width, height): (f64, f64)) {
        let wider_by = width - self.canvas.replace((width, height)).0;
        self.camera.update_untracked(|camera| *camera = camera.map(|camera| camera.panned((wider_by / 2.0, 0.0))));
    }

    pub fn zoom(&self, factor: f64) {
        let (width, height) = self.canvas.get();
        self.move_camera(|camera| camera.zoomed(factor, (width / 2.0, height / 2.0)));
    }

    pub fn fit(&self) {
        self.camera.set(self.scene.get_untracked().map(|scene| Camera::whole(&scene, self.canvas.get())));
    }

    pub fn select(self: &Rc<Self>, key: Option<Key>) {
        self.selected.set(key.clone());
        let Some(key) = key else { return self.details.set(None) };
        self.with_drawing(async |explorer, drawing| {
            let details = drawing.ask(Describe(key.clone())).await?;
            if explorer.selected.get_untracked() == Some(key) {
                explorer.details.set(Some(details));
            }
            Ok(())
        });
    }

    /// Selects a box that is on show, and brings it into sight.
    pub fn go_to(self: &Rc<Self>, key: Key) {
        if let Some(rect) = self.scene.get_untracked().and_then(|scene| Some(graph::item(&scene, &key)?.rect)) {
            self.move_camera(|camera| camera.showing(rect, self.canvas.get()));
        }
        self.select(Some(key));
    }

    /// The same for any box, with the groups around it opened.
    pub fn reveal(self: &Rc<Self>, key: Key) {
        self.with_drawing(async |explorer, drawing| {
            explorer.lay_out(&drawing, Some(key)).await?.revealed.iter().for_each(|key| explorer.go_to(key.clone()));
            Ok(())
        });
    }

    pub fn set_open(self: &Rc<Self>, key: Key, is_open: bool) {
        let Some(scene) = self.scene.get_untracked() else { return };
        let mut open = self.open.take().unwrap_or_else(|| scene.open.clone());
        open.retain(|known| *known != key);
        open.extend(is_open.then(|| key.clone()));
        self.open.replace(Some(open));
        self.select(Some(key));
        self.with_drawing(async |explorer, drawing| explorer.lay_out(&drawing, None).await.map(drop));
    }

    pub fn collapse(self: &Rc<Self>) {
        self.open.take();
        self.select(None);
        self.camera.set(None);
        self.with_drawing(async |explorer, drawing| explorer.lay_out(&drawing, None).await.map(drop));
    }

    /// It finds, and [`Explorer::step`] goes there: to open what each keystroke finds would leave much open.
    pub fn search(self: &Rc<Self>, text: String) {
        self.with_drawing(async |explorer, drawing| {
            let is_blank = text.trim().is_empty();
            let found = drawing.ask(Find(text)).await?;
            explorer.found.set((!is_blank).then_some((found, usize::MAX)));
            Ok(())
        });
    }

    /// To the next box that was found, or the one before.
    pub fn step(self: &Rc<Self>, is_forward: bool) {
        self.with_drawing(async move |explorer, drawing| {
            // It answers in order, so the last keystroke's search has ended by then.
            drawing.ask(Find(String::new())).await?;
            let Some((found, at)) = explorer.found.get_untracked() else { return Ok(()) };
            let count = found.first.len().max(1);
            let at = if is_forward { at.wrapping_add(1) % count } else { (at.min(count) + count - 1) % count };
            found.first.get(at).into_iter().for_each(|key| explorer.reveal(key.clone()));
            explorer.found.set(Some((found, at)));
            Ok(())
        });
    }
}
