//! Canvases that stay sharp at any pixel ratio, follow the theme, and show values on hover.

mod plot;

use leptos::html;
use leptos::prelude::*;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters_canvas::CanvasBackend;
use wasm_bindgen::prelude::*;
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ResizeObserver};

use super::widgets::Table;
use crate::host::browser;
pub use plot::{Axis, Mark, Plot, Scale, nines};

/// A drawing area measured in CSS pixels.
pub type Area = DrawingArea<CanvasBackend, Shift>;

/// A colour of `style/theme.css`.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Text,
    Muted,
    Line,
    Panel,
    Accent,
    Second,
    Good,
    Bad,
}

impl Tone {
    /// For things that are only to be told apart.
    pub const SERIES: [Self; 5] = [Self::Accent, Self::Second, Self::Good, Self::Bad, Self::Muted];

    pub fn color(self) -> RGBColor {
        let style = document().document_element().and_then(|root| window().get_computed_style(&root).ok()?);
        let hex = style.and_then(|style| style.get_property_value(&format!("--{self}")).ok()).unwrap_or_default();
        let [_, red, green, blue] =
            u32::from_str_radix(hex.trim().trim_start_matches('#'), 16).unwrap_or(0).to_be_bytes();
        RGBColor(red, green, blue)
    }
}

/// Calls `draw` on a cleared canvas whenever its size, the theme, or a signal that `draw` reads changes.
pub fn paint(canvas: NodeRef<html::Canvas>, draw: impl Fn(&Area) + 'static) {
    let surroundings = Trigger::new();
    let redraw = Closure::<dyn Fn()>::new(move || surroundings.notify());
    let observer = ResizeObserver::new(redraw.as_ref().unchecked_ref()).ok();
    let scheme = window().match_media("(prefers-color-scheme: dark)").ok().flatten();
    scheme.iter().for_each(|scheme| scheme.set_onchange(Some(redraw.as_ref().unchecked_ref())));
    let watchers = StoredValue::new_local(Watchers { observer, scheme, _redraw: redraw });
    canvas.on_load(move |canvas| watchers.read_value().observer.iter().for_each(|observer| observer.observe(&canvas)));
    Effect::new(move || {
        surroundings.track();
        canvas.get().and_then(cleared_area).iter().for_each(&draw);
    });
}

struct Watchers {
    observer: Option<ResizeObserver>,
    scheme: Option<web_sys::MediaQueryList>,
    _redraw: Closure<dyn Fn()>,
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.observer.iter().for_each(ResizeObserver::disconnect);
        self.scheme.iter().for_each(|scheme| scheme.set_onchange(None));
    }
}

fn cleared_area(canvas: HtmlCanvasElement) -> Option<Area> {
    let css_width = canvas.client_width();
    let css_height = canvas.client_height();
    let ratio = window().device_pixel_ratio();
    canvas.set_width((f64::from(css_width) * ratio).ceil() as u32);
    canvas.set_height((f64::from(css_height) * ratio).ceil() as u32);
    let context: CanvasRenderingContext2d = canvas.get_context("2d").ok()??.unchecked_into();
    let device_area = CanvasBackend::with_canvas_object(canvas).filter(|_| css_width > 0)?.into_drawing_area();
    // An exported picture needs its background.
    device_area.fill(&Tone::Panel.color()).ok()?;
    context.scale(ratio, ratio).ok()?;
    // The backend counts in device pixels, and would clip a smaller CSS area at ratios under 1.
    Some(device_area.shrink((0, 0), (css_width, css_height)))
}

/// A titled plot, with its values on hover, the table behind it, and a picture to save.
#[component]
pub fn Chart(
    #[prop(into)] title: String,
    plot: Signal<Plot>,
    /// The header, and then the rows.
    table: Signal<Vec<Vec<String>>>,
    /// In CSS pixels.
    #[prop(default = 220)]
    height: u32,
    /// Is given the place, among the plot's tips, of the one that is clicked.
    #[prop(optional)]
    on_pick: Option<Callback<usize>>,
) -> impl IntoView {
    let canvas = NodeRef::<html::Canvas>::new();
    let spots = StoredValue::new(Vec::new());
    paint(canvas, move |area| spots.set_value(plot.read().draw(area).unwrap_or_default()));
    let tip = RwSignal::new(None::<(i32, i32, String)>);
    let nearest = move |event: &web_sys::MouseEvent| {
        let bounds = canvas.get()?.get_bounding_client_rect();
        let x = event.client_x() - bounds.left();
        let y = event.client_y() - bounds.top();
        let distance =
            |(_, spot): &(usize, (i32, i32, String))| (f64::from(spot.0) - x).hypot(f64::from(spot.1) - y) as i64;
        spots.get_value().into_iter().enumerate().min_by_key(distance)
    };
    let hover = move |event: web_sys::PointerEvent| tip.set(nearest(&event).map(|(_, spot)| spot));
    let pick = move |event: web_sys::MouseEvent| {
        on_pick.zip(nearest(&event)).into_iter().for_each(|(pick, (at, _))| pick.run(at))
    };
    let file_name = format!("{}.png", title.to_lowercase().replace(' ', "-"));
    let save = move |_| {
        canvas
            .get()
            .and_then(|canvas| canvas.to_data_url().ok())
            .iter()
            .for_each(|url| browser::save_url(&file_name, url))
    };
    let table_open = RwSignal::new(false);
    let tip_view = move || {
        let (x, y, text) = tip.get()?;
        let on_right = canvas.get().is_some_and(|canvas| x > canvas.client_width() / 2);
        Some(view! { <div class="tip" class:flipped=on_right style=format!("left:{x}px;top:{y}px")>{text}</div> })
    };
    view! {
        <figure class="card chart">
            <figcaption class="row">
                <h2 class="grow">{title.clone()}</h2>
                <button class="quiet" aria-expanded=move || table_open.get().to_string() on:click=move |_| table_open.set(!table_open.get())>"Table"</button>
                <button class="quiet" on:click=save>"PNG"</button>
            </figcaption>
            <div class="canvas" on:click=pick on:pointermove=hover on:pointerleave=move |_| tip.set(None)>
                <canvas node_ref=canvas role="img" aria-label=title.clone() style=format!("height:{height}px")></canvas>
                {tip_view}
            </div>
            {move || table_open.get().then(|| view! { <Table label=title.clone() rows=table.get() /> })}
        </figure>
    }
    .into_any()
}
