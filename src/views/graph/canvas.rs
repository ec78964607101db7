//! The graph's card: its tools, its canvas with the pointer and the keys, and the details of the selection.

use contract::format::count;
use contract::protocol::diagram::{Form, Item, Key};
use leptos::html;
use leptos::prelude::*;
use results::graph::{self, Colouring};
use strum::VariantArray;
use web_sys::{KeyboardEvent, MouseEvent, PointerEvent, WheelEvent};

use super::painting;
use super::pane::Pane;
use crate::state::{Tab, Workbench};
use crate::views::chart::paint;
use crate::views::widgets::{button, chip, facts, hint};

const ZOOM_STEP: f64 = 1.3;
const PAN_PX: f64 = 80.0;
/// A pointer that moves less than this has clicked.
const SLOP_PX: f64 = 4.0;
const KEYS: &str = "Drag to pan, and double-click to open or close. Keys: ↑ ↓ move, → opens, ← closes, Shift and an arrow pans, + − zoom, 0 fits, / searches.";

pub fn graph_card(pane: Pane) -> AnyView {
    let wanted = RwSignal::new(None::<Colouring>);
    let offered = Memo::new(move |_| {
        let scene = pane.get().scene.get().unwrap_or_default();
        Vec::from_iter(Colouring::VARIANTS.iter().copied().filter(|colouring| colouring.applies_to(&scene)))
    });
    let colouring = Memo::new(move |_| {
        let usual = offered.read().first().copied().filter(|first| *first != Colouring::Wonnx);
        wanted.get().filter(|wanted| offered.read().contains(wanted)).or(usual)
    });
    let chips = move || {
        let one = |own: Colouring| {
            let id = format!("colour-{own:?}").to_lowercase();
            chip(own.to_string(), id, Signal::derive(move || colouring.get() == Some(own)), move || {
                wanted.set(Some(own))
            })
        };
        offered.get().into_iter().map(one).collect_view()
    };
    paint(pane.canvas, move |area| {
        let (width, height) = area.dim_in_pixel();
        pane.get().resize((width.into(), height.into()));
        painting::draw(pane, colouring.get());
    });
    let search = NodeRef::<html::Input>::new();
    let never = Signal::stored(false);
    let state = move || match (pane.get().scene.read().is_some(), pane.get().is_drawing.get()) {
        (true, false) => "ready",
        (true, true) => "tracing",
        (false, _) => "waiting",
    };
    view! {
        <section class="card graph" data-testid="graph" data-state=state data-boxes=move || pane.get().scene.read().as_ref().map(|scene| scene.items.len())>
            <div class="row">
                {search_field(pane, search)}
                <div class="row grow" role="group" aria-label="Colour by">{chips}</div>
                {button("Zoom out", "graph-zoom-out", never, move || pane.get().zoom(1.0 / ZOOM_STEP))}
                {button("Zoom in", "graph-zoom-in", never, move || pane.get().zoom(ZOOM_STEP))}
                {button("Fit", "graph-fit", never, move || pane.get().fit())}
                {button("Collapse", "graph-collapse", never, move || pane.get().collapse())}
            </div>
            <div class="stage">
                {canvas(pane, search)}
                <div class="details" data-testid="graph-details" tabindex="0" role="region" aria-label="The selection" aria-live="polite">{move || details(pane)}</div>
            </div>
            {move || status(pane)}
            <p class="hint">{move || colouring.get().map(Colouring::legend)}" "{KEYS}</p>
        </section>
    }
    .into_any()
}

fn search_field(pane: Pane, field: NodeRef<html::Input>) -> AnyView {
    pane.get().found.set(None);
    let found = move || {
        let (found, at) = pane.get().found.get()?;
        Some(match at < found.first.len() {
            true => format!("{} of {}", at + 1, count(found.count as u64)),
            false => {
                format!("{} found{}", count(found.count as u64), if found.count > 0 { ": press Enter" } else { "" })
            }
        })
    };
    view! {
        <input node_ref=field type="search" data-testid="graph-search" aria-label="Search the graph" placeholder="Node, module, operator or input"
            on:input=move |event| pane.get().search(event_target_value(&event))
            on:keydown=move |event: KeyboardEvent| _ = (event.key() == "Enter").then(|| pane.get().step(!event.shift_key())) />
        <span class="hint" data-testid="graph-found" aria-live="polite">{found}</span>
    }
    .into_any()
}

fn status(pane: Pane) -> Option<AnyView> {
    let explorer = pane.get();
    let scene = explorer.scene.get();
    let top_level = scene.iter().flat_map(|scene| &scene.items).filter(|item| item.parent.is_none());
    let blocking: usize = top_level.map(|item| item.figures.blocking).sum();
    let blocked = (blocking > 0).then(|| {
        let text = format!("rten cannot run {} of the nodes. Red outlines lead to them.", count(blocking as u64));
        view! { <p class="refused" data-testid="graph-blocked">{text}</p> }
    });
    let doing = match (scene.is_some(), explorer.is_drawing.get(), explorer.problem.get()) {
        (true, _, Some(problem)) => Some(format!("The inner shapes are not known. {problem}")),
        (false, _, Some(problem)) => Some(problem),
        (true, true, _) => Some("Running the model once, to find its shapes…".into()),
        (false, true, _) => Some("Reading the graph…".into()),
        (false, false, _) => Some("The graph is drawn once the job has ended.".into()),
        (true, false, None) => None,
    };
    Some((blocked, doing.map(hint)).into_any())
}

fn canvas(pane: Pane, search: NodeRef<html::Input>) -> AnyView {
    let at = |event: &MouseEvent| (event.offset_x(), event.offset_y());
    let under = move |event: &MouseEvent| {
        let explorer = pane.get();
        untrack(|| graph::hit(explorer.scene.read().as_ref()?, explorer.camera()?.to_scene(at(event))).cloned())
    };
    // Where the pointer last was, and how far it has been dragged.
    let drag = StoredValue::new(None::<((f64, f64), f64)>);
    let press = move |event: PointerEvent| {
        drag.set_value((event.button() == 0).then(|| (at(&event), 0.0)));
        pane.canvas.get_untracked().inspect(|canvas| _ = canvas.set_pointer_capture(event.pointer_id()));
    };
    let pan = move |event: PointerEvent| {
        let Some(((x, y), so_far)) = drag.get_value().filter(|_| event.buttons() == 1 && event.is_primary()) else {
            return;
        };
        let by = (at(&event).0 - x, at(&event).1 - y);
        drag.set_value(Some((at(&event), so_far + by.0.hypot(by.1))));
        pane.get().move_camera(|camera| camera.panned(by));
    };
    let click = move |event: MouseEvent| {
        if drag.write_value().take().is_none_or(|(_, so_far)| so_far < SLOP_PX) {
            pane.get().select(under(&event).map(|item| item.key));
        }
    };
    // Until the canvas has the focus, the wheel scrolls the page.
    let wheel = move |event: WheelEvent| {
        let has_focus = pane.canvas.get_untracked().is_some_and(|canvas| canvas.matches(":focus").unwrap_or(false));
        let unit = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { 30.0 };
        let right = event.delta_x() * unit;
        let down = event.delta_y() * unit;
        match (event.ctrl_key() || event.meta_key(), has_focus) {
            (true, _) => {
                pane.get().move_camera(|camera| camera.zoomed((-down.clamp(-40.0, 40.0) / 150.0).exp(), at(&event)))
            }
            (false, true) => pane.get().move_camera(|camera| camera.panned((-right, -down))),
            (false, false) => return,
        }
        event.prevent_default();
    };
    let key = move |event: KeyboardEvent| {
        if !(event.ctrl_key() || event.meta_key() || event.alt_key()) && press_key(pane, search, &event) {
            event.prevent_default();
        }
    };
    view! {
        <canvas node_ref=pane.canvas data-testid="graph-canvas" tabindex="0" role="application" aria-label=format!("The model's graph. {KEYS}")
            on:pointerdown=press on:pointermove=pan on:click=click on:wheel=wheel on:keydown=key
            on:dblclick=move |event| under(&event).into_iter().for_each(|item| toggle(pane, item))></canvas>
    }
    .into_any()
}

fn toggle(pane: Pane, item: Item) {
    if matches!(item.form, Form::Open | Form::Closed) {
        pane.get().set_open(item.key, item.form == Form::Closed);
    }
}

/// Whether the key is one of the graph's.
fn press_key(pane: Pane, search: NodeRef<html::Input>, event: &KeyboardEvent) -> bool {
    let explorer = pane.get();
    let scene = explorer.scene.get_untracked().unwrap_or_default();
    let selected = explorer.selected.get_untracked();
    let item = selected.as_ref().and_then(|key| graph::item(&scene, key));
    let go_to = |item: Option<&Item>| item.into_iter().for_each(|item| explorer.go_to(item.key.clone()));
    let pan = |right: f64, down: f64| explorer.move_camera(|camera| camera.panned((right * PAN_PX, down * PAN_PX)));
    match (event.key().as_str(), event.shift_key(), item) {
        ("ArrowUp", true, _) => pan(0.0, 1.0),
        ("ArrowDown", true, _) => pan(0.0, -1.0),
        ("ArrowLeft", true, _) => pan(1.0, 0.0),
        ("ArrowRight", true, _) => pan(-1.0, 0.0),
        ("ArrowRight", _, Some(item @ Item { form: Form::Closed, .. }))
        | ("ArrowLeft", _, Some(item @ Item { form: Form::Open, .. }))
        | ("Enter" | " ", _, Some(item)) => toggle(pane, item.clone()),
        ("ArrowLeft", _, item) => go_to(item.and_then(|item| scene.items.get(item.parent?))),
        (key @ ("ArrowDown" | "ArrowRight" | "ArrowUp"), ..) => {
            go_to(graph::neighbour(&scene, selected.as_ref(), key != "ArrowUp"))
        }
        ("+" | "=", ..) => explorer.zoom(ZOOM_STEP),
        ("-", ..) => explorer.zoom(1.0 / ZOOM_STEP),
        ("0", ..) => explorer.fit(),
        ("Escape", ..) => explorer.select(None),
        ("/", ..) => _ = search.get_untracked().map(|field| field.focus()),
        _ => return false,
    }
    true
}

fn details(pane: Pane) -> AnyView {
    let explorer = pane.get();
    let workbench = Workbench::get();
    let Some(details) = explorer.details.get() else { return hint("Select a box to see what it holds.") };
    let item = move || Some(graph::item(pane.get().scene.get().as_ref()?, &pane.get().selected.get()?)?.clone());
    let form = move || item().map(|item| item.form);
    let module = match explorer.selected.get_untracked() {
        Some(Key::Module(path)) => Some(path),
        _ => None,
    };
    let alone = module.map(|path| {
        button("Select in Modules", "graph-to-modules", Signal::stored(false), move || {
            workbench.set("module", &path);
            workbench.tab.set(Tab::Modules);
        })
    });
    view! {
        <h2>{details.title}</h2>
        {details.obstacles.into_iter().map(|text| view! { <p class="refused">{text}</p> }).collect_view()}
        {facts(details.facts)}
        <div class="row">
            <button data-testid="graph-toggle" hidden=move || !matches!(form(), Some(Form::Open | Form::Closed)) on:click=move |_| untrack(item).into_iter().for_each(|item| toggle(pane, item))>
                {move || if form() == Some(Form::Open) { "Close" } else { "Open" }}
            </button>
            {alone}
        </div>
    }
    .into_any()
}
