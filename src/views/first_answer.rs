//! The time to the first answer, as one stacked bar.

use contract::format::duration;
use contract::reports::Report;
use leptos::prelude::*;
use results::first_answer::{basis, stages, summary, totals};

use super::widgets::hint;

const METHOD: &str = "The rest is one fresh load, with no compiled code at hand. A return visit has no download.";

pub fn card(report: &Report) -> Option<AnyView> {
    let stages = stages(report)?;
    let whole_ms = report.first_answer_ms?.first_visit;
    let segment = |(_, ms): (&str, f64)| view! { <span style:flex-grow=(1000.0 * ms / whole_ms).to_string()></span> };
    let key = |(name, ms): (&'static str, f64)| view! { <li>{name}" "<b>{duration(ms)}</b></li> };
    let view = view! {
        <section class="card first-answer" data-testid="first-answer">
            <h2>"Time to the first answer: "{totals(report)}</h2>
            <div class="stages" role="img" aria-label=summary(report)>{stages.map(segment)}</div>
            <ul class="row">{stages.map(key)}</ul>
            {hint(format!("{} {METHOD}", basis(report)?))}
        </section>
    };
    Some(view.into_any())
}
