//! A build's agreement with its source, and the examples behind it, worst first.

use std::rc::Rc;

use contract::format::first_few;
use contract::protocol::review::{Answer, Entry, Figure, Ink, Orientation, Shape};
use contract::reports::{Gate, Quality, format_agreement};
use lab::Reviewed;
use lab::host::File;
use leptos::prelude::*;

use super::widgets::{facts, hint};
use crate::host::browser::{ObjectUrl, blob_of};

const PAGE: usize = 8;
const LEFT_OUT_NAMED: usize = 20;

/// `reviewed` is there for a run of this visit.
pub fn review(title: String, quality: &Quality, gates: &[Gate], reviewed: Option<Rc<Reviewed>>) -> AnyView {
    let about_data = match (quality.real, &reviewed) {
        (false, _) => Some("These inputs are synthetic, and say little of real ones. Bring your own under Examples."),
        (true, None) => Some("The examples themselves are in no report. Run it again to see them."),
        _ => None,
    };
    let preprocessing = quality
        .preprocessing
        .clone()
        .map(|words| view! { <p class="hint" class:is-guess=quality.is_guessed>{words}"."</p> });
    let notes = quality.notes.iter().map(|note| view! { <p>{note.clone()}</p> }).collect_view();
    let gate = |Gate { passed, reason, .. }: &Gate| {
        view! { <p data-testid="gate" class:refused=!*passed><b>{if *passed { "Passed: " } else { "Failed: " }}</b>{reason.clone()}</p> }
    };
    let gates = gates.iter().map(gate).collect_view();
    view! {
        <section class="card review" data-testid="review">
            <h2>{title}</h2>
            <div class="review-head">
                {facts(results::quality::facts(quality))}
                <div class="stack">{gates}{notes}{preprocessing}{about_data.map(hint)}</div>
            </div>
            {reviewed.map(examples)}
        </section>
    }
    .into_any()
}

fn examples(reviewed: Rc<Reviewed>) -> AnyView {
    let count = reviewed.review.entries.len();
    let left_out = first_few(reviewed.review.left_out.iter().map(|line| format!("Left out: {line}")), LEFT_OUT_NAMED);
    let first = RwSignal::new(0);
    let reviewed = StoredValue::new_local(reviewed);
    let page = move || first.get()..count.min(first.get() + PAGE);
    let pager = (count > PAGE).then(|| {
        view! {
            <div class="row">
                <span class="hint grow" role="status">{move || format!("{} to {} of {count}, worst first", page().start + 1, page().end)}</span>
                <button aria-disabled=move || (first.get() == 0).to_string() on:click=move |_| first.set(first.get().saturating_sub(PAGE))>"Worse"</button>
                <button aria-disabled=move || (page().end == count).to_string() on:click=move |_| first.update(|first| *first += if *first + PAGE < count { PAGE } else { 0 })>"Better"</button>
            </div>
        }
    });
    view! {
        <div data-testid="left-out">{left_out.into_iter().map(|line| view! { <p class="refused">{line}</p> }).collect_view()}</div>
        {pager}
        <div class="example titles" aria-hidden="true"><span>"Example"</span><span>"Source"</span><span>"Build"</span></div>
        {move || page().map(|at| example(&reviewed.read_value(), at)).collect_view()}
    }
    .into_any()
}

/// It lasts as long as the view that asks for it.
fn address(file: &File) -> String {
    StoredValue::new(ObjectUrl::new(blob_of(file))).read_value().0.clone()
}

fn player(address: String) -> AnyView {
    view! { <audio controls preload="metadata" src=address></audio> }.into_any()
}

fn example(reviewed: &Reviewed, at: usize) -> AnyView {
    let Entry { name, label, agreement, fed, answers, .. } = &reviewed.review.entries[at];
    let original = reviewed.originals[at].as_ref().map(address);
    let is_image = fed.figure.as_ref().is_some_and(|figure| figure.image.is_some());
    let drawn_over = fed.figure.as_ref().filter(|_| answers.iter().any(|answer| !answer.shapes.is_empty()));
    let answer = |(side, Answer { lines, shapes, .. }): (usize, &Answer)| {
        let sound = reviewed.sounds.get(at).and_then(|sounds| sounds[side].as_ref()).map(address);
        view! {
            <div class="answer" role="group" aria-label=["Source", "Build"][side]>
                {drawn_over.map(|figure| drawing(figure, shapes, original.clone()))}
                {sound.map(player)}
                {lines.iter().map(|line| view! { <p>{line.clone()}</p> }).collect_view()}
            </div>
        }
    };
    let caption =
        [Some(fed.caption.clone()), label.as_ref().map(|label| format!("label: {label}"))].into_iter().flatten();
    view! {
        <div class="example" data-testid="example">
            <div>
                <p><b class="mark" class:is-low=agreement.is_some_and(|share| share < 0.99)>{agreement.map_or("–".into(), format_agreement)}</b>{name.clone()}</p>
                {fed.text.clone().map(|text| view! { <p class="text">{text}</p> })}
                <p class="tokens">{fed.tokens.iter().map(|token| view! { <span>{token.clone()}</span> }).collect_view()}</p>
                {fed.figure.as_ref().map(|figure| drawing(figure, &figure.shapes, original.clone()))}
                {original.clone().filter(|_| !is_image).map(player)}
                {hint(caption.collect::<Vec<_>>().join(" · "))}
            </div>
            {answers.iter().enumerate().map(answer).collect_view()}
        </div>
    }
    .into_any()
}

fn drawing(figure: &Figure, shapes: &[Shape], original: Option<String>) -> AnyView {
    let letters = figure.width.max(figure.height) as f32 / 24.0;
    let shape = |Shape { path, ink, caption }: &Shape| {
        // The golden angle keeps neighbouring classes apart.
        let hue = |class: usize| format!("color: hsl({} 90% 55%)", class * 137 % 360);
        let (class, style) = match *ink {
            Ink::Matched(class) => ("box", hue(class)),
            Ink::Unmatched(class) => ("box unmatched", hue(class)),
            Ink::Area(class) => ("area", hue(class)),
            Ink::Level(level) => ("level", format!("opacity: {level}")),
        };
        let caption = caption.clone().map(|(x, y, words)| view! { <text x=(x + letters / 4.0).to_string() y=(y + letters).to_string()>{words}</text> });
        view! { <g class=class style=style><path d=path.clone() />{caption}</g> }
    };
    let image = figure.image.zip(original).map(|(place, address)| {
        let [x, y, width, height] = place.map(|number| number.to_string());
        view! {
            <rect x=x.clone() y=y.clone() width=width.clone() height=height.clone() />
            <image href=address width="1" height="1" preserveAspectRatio="none" transform=format!("translate({x} {y}) scale({width} {height}) {}", turning(figure.orientation)) />
        }
    });
    let (class, label) = if image.is_some() {
        ("figure of-image", "The image as the model gets it")
    } else {
        ("figure", "The sound as the model gets it")
    };
    let style = format!("font-size: {letters}px; --ratio: {}", figure.width as f32 / figure.height as f32);
    view! {
        <svg class=class role="img" aria-label=label viewBox=format!("0 0 {} {}", figure.width, figure.height) style=style>
            {image}{shapes.iter().map(shape).collect_view()}
        </svg>
    }
    .into_any()
}

/// As an SVG transform of the unit square, which applies its last step first.
fn turning(Orientation { transposes, flips_x, flips_y }: Orientation) -> String {
    let steps =
        [(flips_y, "matrix(1 0 0 -1 0 1)"), (flips_x, "matrix(-1 0 0 1 1 0)"), (transposes, "matrix(0 1 1 0 0 0)")];
    steps.into_iter().filter_map(|(applies, step)| applies.then_some(step)).collect()
}
