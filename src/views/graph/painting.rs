//! Draws the boxes and the edges that the camera sees.

use contract::protocol::diagram::{Form, Item, Rect};
use leptos::prelude::*;
use plotters::style::RGBColor;
use results::graph::{Colouring, Shade};
use wasm_bindgen::JsCast;
use web_sys::CanvasRenderingContext2d;

use super::pane::Pane;
use crate::views::chart::Tone;

/// Below this zoom, text could not be read.
const SMALLEST_TEXT: f64 = 0.35;
/// Of an average character of a title, in pixels.
const CHARACTER: f64 = 6.6;

struct Brush {
    context: CanvasRenderingContext2d,
    colours: Vec<(Tone, RGBColor)>,
    zoom: f64,
}

pub fn draw(pane: Pane, colouring: Option<Colouring>) -> Option<()> {
    let explorer = pane.get();
    let scene = explorer.scene.get()?;
    let camera = explorer.camera()?;
    let selected = explorer.selected.get();
    let context: CanvasRenderingContext2d = pane.canvas.get()?.get_context("2d").ok()??.unchecked_into();
    context.translate(camera.offset.0, camera.offset.1).ok()?;
    context.scale(camera.zoom, camera.zoom).ok()?;
    context.set_text_baseline("middle");
    let tones = [Tone::Text, Tone::Muted, Tone::Panel, Tone::Accent, Tone::Second, Tone::Good, Tone::Bad];
    let brush = Brush { context, colours: tones.map(|tone| (tone, tone.color())).into(), zoom: camera.zoom };
    let largest = colouring.map_or(1.0, |colouring| colouring.largest(&scene));
    let seen = scene.items.iter().filter(|item| camera.sees(item.rect, explorer.canvas.get()));
    let (groups, boxes): (Vec<_>, Vec<_>) = seen.partition(|item| item.form == Form::Open);
    let put = |item: &Item| {
        let figure = colouring.and_then(|colouring| colouring.of(&item.figures, largest));
        brush.item(item, figure, selected.as_ref() == Some(&item.key));
    };
    groups.into_iter().for_each(put);
    brush.edges(&scene.edges);
    boxes.into_iter().for_each(put);
    Some(())
}

impl Brush {
    fn style(&self, tone: Tone, opacity: f64) -> String {
        let RGBColor(red, green, blue) =
            self.colours.iter().find(|(own, _)| *own == tone).map(|&(_, c)| c).unwrap_or_default();
        format!("rgba({red},{green},{blue},{opacity:.2})")
    }

    fn fill(&self, tone: Tone, opacity: f64) {
        self.context.set_fill_style_str(&self.style(tone, opacity));
        self.context.fill();
    }

    fn stroke(&self, tone: Tone, opacity: f64, pixels: f64) {
        self.context.set_stroke_style_str(&self.style(tone, opacity));
        self.context.set_line_width(pixels / self.zoom.min(1.0).sqrt());
        self.context.stroke();
    }

    fn edges(&self, edges: &[Vec<(i32, i32)>]) {
        const HEAD: f64 = 5.0;
        let context = &self.context;
        context.begin_path();
        for edge in edges {
            let points = Vec::from_iter(edge.iter().map(|&(x, y)| (f64::from(x), f64::from(y))));
            let ([first, ..], [.., before, last]) = (&points[..], &points[..]) else { continue };
            context.move_to(first.0, first.1);
            for pair in points[1..].windows(2) {
                let bend = pair[0];
                let next = pair[1];
                context.quadratic_curve_to(bend.0, bend.1, (bend.0 + next.0) / 2.0, (bend.1 + next.1) / 2.0);
            }
            context.line_to(last.0, last.1);
            let back = (before.1 - last.1).atan2(before.0 - last.0);
            for side in [back - 0.5, back + 0.5] {
                context.move_to(last.0, last.1);
                context.line_to(last.0 + HEAD * side.cos(), last.1 + HEAD * side.sin());
            }
        }
        self.stroke(Tone::Muted, 0.8, 1.0);
    }

    fn item(&self, item: &Item, figure: Option<(String, Shade)>, is_selected: bool) {
        let Rect { x, y, width, height } = item.rect;
        self.context.begin_path();
        let radius = match item.form {
            Form::Node => 2.0,
            Form::Open | Form::Closed => 8.0,
            Form::Port => height / 2.0,
        };
        _ = self.context.round_rect_with_f64(x, y, width, height, radius);
        match (item.form, &figure) {
            (Form::Open, _) => self.fill(Tone::Muted, 0.05),
            (_, figure) => {
                self.fill(Tone::Panel, 1.0);
                match figure.as_ref().map(|(_, shade)| *shade) {
                    Some(Shade::Amount(share)) => self.fill(Tone::Accent, 0.5 * share),
                    Some(Shade::Trouble(share)) => self.fill(Tone::Bad, 0.45 * share),
                    Some(Shade::OnGpu) => self.fill(Tone::Good, 0.15),
                    Some(Shade::OnCpu) => self.fill(Tone::Second, 0.4),
                    None => {}
                }
            }
        }
        match item.form {
            _ if is_selected => self.stroke(Tone::Accent, 1.0, 3.0),
            _ if item.figures.blocking > 0 => self.stroke(Tone::Bad, 1.0, 2.0),
            Form::Closed => self.stroke(Tone::Muted, 1.0, 1.4),
            _ => self.stroke(Tone::Muted, 0.5, 1.0),
        }
        if self.zoom >= SMALLEST_TEXT {
            self.words(item, &figure.map(|(text, _)| text).unwrap_or_default());
        }
    }

    fn words(
        &self,
        &Item { form, ref title, ref caption, rect: Rect { x, y, width, height }, .. }: &Item,
        figure: &str,
    ) {
        let room = width - 14.0;
        let write = |text: &str, font: &str, tone: Tone, align: &str, at: (f64, f64), room: f64| {
            self.context.set_font(&format!("{font} system-ui, sans-serif"));
            self.context.set_text_align(align);
            self.context.set_fill_style_str(&self.style(tone, 1.0));
            _ = self.context.fill_text_with_max_width(
                &shortened(text, (room / CHARACTER * 1.15) as usize),
                at.0,
                at.1,
                room,
            );
        };
        if form == Form::Port {
            return write(title, "11px", Tone::Muted, "center", (x + width / 2.0, y + height / 2.0 + 0.5), room);
        }
        let (title, font) = match form {
            Form::Closed => (format!("▸ {title}"), "600 12px"),
            Form::Open => (format!("▾ {title}"), "600 12px"),
            _ => (title.clone(), "12px"),
        };
        write(&title, font, Tone::Text, "left", (x + 7.0, y + 12.0), room - CHARACTER * figure.chars().count() as f64);
        write(figure, "11px", Tone::Text, "right", (x + width - 7.0, y + 12.0), room);
        if form != Form::Open {
            write(
                caption,
                "11px",
                if figure.is_empty() { Tone::Muted } else { Tone::Text },
                "left",
                (x + 7.0, y + 28.0),
                room,
            );
        }
    }
}

/// It loses its middle, since names differ at their ends.
fn shortened(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.into();
    }
    text.chars().take(most / 2).chain(['…']).chain(text.chars().skip(length + 1 - most.div_ceil(2))).collect()
}
