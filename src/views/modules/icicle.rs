//! The icicle chart of a profile.

use leptos::html;
use leptos::prelude::*;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use results::modules::{Bar, Column, Icicle, Profile};
use web_sys::MouseEvent;

use super::selection::Modules;
use crate::views::chart::{Area, Tone, paint};

const ROW_PX: i32 = 24;
const FONT_PX: f64 = 12.0;
/// Of an average character, erring wide.
const CHARACTER_PX: f64 = 6.8;

pub fn icicle_card(modules: Modules) -> AnyView {
    let Modules { profile, search, zoom, .. } = modules;
    let whole = Icicle::of(&profile.read_value());
    let height = whole.rows() as i32 * ROW_PX;
    let icicle = Memo::new(move |_| whole.zoomed(zoom.get()));
    let canvas = NodeRef::<html::Canvas>::new();
    paint(canvas, move |area| draw(area, modules, &icicle.read()));

    let under = move |event: &MouseEvent| {
        let bounds = canvas.get()?.get_bounding_client_rect();
        let x = event.client_x() - bounds.left();
        let y = event.client_y() - bounds.top();
        let module = icicle.read().hit(x / bounds.width(), y as usize / ROW_PX as usize)?;
        Some((module, x / bounds.width(), y))
    };
    let hovered = RwSignal::new(None);
    let tip = move || {
        let (module, x, y): (usize, f64, f64) = hovered.get()?;
        // It slides from one side of the pointer to the other, and so never leaves the chart.
        let place = format!("left:{0}%;top:{y}px;transform:translate(-{0}%,18px)", x * 100.0);
        Some(
            view! { <div class="tip" data-testid="module-tip" style=place>{describe(&profile.read_value(), module)}</div> },
        )
    };
    let title = match &*profile.read_value() {
        profile if profile.is_timed() => "Where the time goes",
        profile if profile.tree.modules[0].flops > Some(0) => "Not timed: width is FLOPs",
        _ => "Not timed yet: width is the number of nodes",
    };
    view! {
        <figure class="card icicle">
            <figcaption class="row">
                <h2 class="grow">{title}</h2>
                <button class="quiet" data-testid="zoom-out" hidden=move || zoom.get() == 0 on:click=move |_| zoom.set(0)>"Zoom out"</button>
                <input type="search" data-testid="module-search" aria-label="Search modules" placeholder="Path, class or operator"
                    on:input=move |event| search.set(event_target_value(&event)) />
            </figcaption>
            <div class="canvas"
                on:pointermove=move |event| hovered.set(under(&event))
                on:pointerleave=move |_| hovered.set(None)
                on:click=move |event| under(&event).iter().for_each(|&(module, ..)| modules.choose(module))
                on:dblclick=move |event| under(&event).iter().for_each(|&(module, ..)| zoom.set(module))
            >
                <canvas node_ref=canvas data-testid="icicle" role="img" aria-label=format!("{title}. The table below has the same figures.") style=format!("height:{height}px")></canvas>
                {tip}
            </div>
            <p class="hint">"Click to select, double-click to zoom. (own) is a module's nodes that lie in none of its children."</p>
        </figure>
    }
    .into_any()
}

fn describe(profile: &Profile, index: usize) -> String {
    let module = &profile.tree.modules[index];
    let figure = |column: &Column| Some(format!("{column}: {}", column.format(column.value(profile, index)?)));
    let figures = profile.columns().into_iter().filter_map(|column| figure(&column));
    let head = [module.label().to_string()].into_iter().chain(module.class.clone());
    head.chain(figures).chain([format!("Nodes: {} ({})", module.nodes, module.holds())]).collect::<Vec<_>>().join("\n")
}

fn draw(area: &Area, modules: Modules, icicle: &Icicle) {
    let profile = modules.profile.read_value();
    let search = modules.search.get();
    let chosen = modules.chosen.get();
    let [text, accent, muted, found] = [Tone::Text, Tone::Accent, Tone::Muted, Tone::Second].map(Tone::color);
    let font = ("sans-serif", FONT_PX).into_font().color(&text).pos(Pos::new(HPos::Left, VPos::Center));
    let width = f64::from(area.dim_in_pixel().0);
    // Thousands of modules can share a row, and each pixel is drawn once.
    let mut drawn_to = vec![i32::MIN; icicle.rows()];
    let is_searching = !search.trim().is_empty();
    for &Bar { module: index, depth, start, width: share } in &icicle.bars {
        let module = &profile.tree.modules[index];
        let [left, right] = [start, start + share].map(|x| (x * width).round() as i32);
        let is_found = is_searching && module.is_found_by(&search);
        if right < drawn_to[depth] + 2 && !is_found && !chosen.contains(&index) {
            continue;
        }
        drawn_to[depth] = right;
        let top = depth as i32 * ROW_PX;
        let corners = [(left, top), ((right - 1).max(left + 1), top + ROW_PX - 1)];
        let fill = match profile.share(index) {
            _ if is_found => found.mix(0.45),
            Some(_) if module.is_own() => accent.mix(0.14),
            Some(_) => accent.mix(0.3),
            None => muted.mix(0.18),
        };
        _ = area.draw(&Rectangle::new(corners, fill.filled()));
        if chosen.contains(&index) {
            let inset = [(left + 1, top + 1), (corners[1].0 - 1, corners[1].1 - 1)];
            _ = area.draw(&Rectangle::new(inset, accent.stroke_width(2)));
        }
        let room = (f64::from(right - left - 8) / CHARACTER_PX) as usize;
        let label = fitted(profile.tree.name(index), &Column::P50.text(&profile, index), room);
        if !label.is_empty() {
            _ = area.draw_text(&label, &font, (left + 5, top + ROW_PX / 2));
        }
    }
}

/// As much of a name and a time as `room` characters hold. A numbered name keeps its end, where siblings differ.
fn fitted(name: &str, time: &str, room: usize) -> String {
    let length = name.chars().count();
    match room {
        _ if length + time.chars().count() + 2 <= room => format!("{name}  {time}"),
        _ if length <= room => name.into(),
        0..3 => String::new(),
        _ if name.ends_with(char::is_numeric) => {
            ['…'].into_iter().chain(name.chars().skip(length + 1 - room)).collect()
        }
        _ => name.chars().take(room - 1).chain(['…']).collect(),
    }
}
