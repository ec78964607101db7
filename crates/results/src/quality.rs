//! A build's agreement with its source, in words.

use contract::format::{count, counted, number, percent};
use contract::reports::{Details, Matches, Measured, Quality, Report, format_agreement};

/// The lowest, of a model with many outputs.
const MEASURES_SHOWN: usize = 6;

fn interval(quality: &Quality) -> Option<String> {
    let (low, high) = quality.interval.filter(|_| !quality.is_source)?;
    Some(format!("{} to {}", format_agreement(low), format_agreement(high)))
}

/// What stands under the figure.
pub fn caption(quality: &Quality) -> String {
    let judged_on = quality.judged_on();
    match (quality.agreement, interval(quality).filter(|_| quality.real)) {
        (None, _) => format!("by the source, in {judged_on}"),
        _ if quality.is_source => format!("the build computes as its source does; {judged_on}"),
        (_, Some(interval)) => format!("{} on {judged_on}; 95%: {interval}", quality.measure()),
        (_, None) => format!("{} on {judged_on}", quality.measure()),
    }
}

/// What a language model's result leads with: its KL divergence, and what stands under that.
pub fn divergence(quality: &Quality) -> Option<(String, String)> {
    let Details { kl_divergence, kl_interval, tokens, .. } = quality.details;
    let (nats, tokens) = kl_divergence.zip(tokens).filter(|_| quality.real && !quality.is_source)?;
    let interval = kl_interval.map(|(low, high)| format!("; 95%: {} to {}", number(low), number(high)));
    Some((number(nats), format!("nats, over {}{}", counted(tokens, "token"), interval.unwrap_or_default())))
}

/// The agreement, and beside it a language model's KL divergence.
pub fn with_divergence(quality: &Quality) -> String {
    quality.marked_figure() + &divergence(quality).map(|(nats, _)| format!(" (KL {nats})")).unwrap_or_default()
}

/// Which data a run was timed on, and which it was judged on.
pub fn data_line(report: &Report) -> String {
    let judged = report.quality.as_ref().map(|quality| format!(", judged on {}", quality.judged_on()));
    format!("timed on {}{}", report.timed_on_words(), judged.unwrap_or_default())
}

pub fn facts(quality: &Quality) -> Vec<(&'static str, String)> {
    let Details {
        neighbours_kept,
        top5_overlap,
        largest_probability_change,
        order_kept,
        top_hit_kept,
        word_error_rate,
        kl_divergence,
        kl_interval: _,
        tokens: _,
        boxes,
        entities,
        tensor_agreement,
    } = quality.details;
    let accuracy = quality.accuracy.as_ref();
    let leading = divergence(quality);
    let pairs = [
        (
            "Task",
            Some(format!(
                "{}, from {}",
                quality.task,
                contract::format::first_few(quality.outputs.clone(), 3).join(", ")
            )),
        ),
        ("Judged on", Some(quality.judged_on())),
        (
            "Not judged on",
            (quality.set_aside > 0)
                .then(|| format!("{} that tuned the build", quality.data.counted(quality.set_aside))),
        ),
        ("KL divergence", leading.as_ref().map(|(nats, caption)| format!("{nats} {caption}"))),
        (
            "Agreement",
            quality.agreement.map(|agreement| format!("{} ({})", format_agreement(agreement), quality.measure())),
        ),
        ("95% interval", interval(quality)),
        ("By chance", quality.chance.map(|chance| format!("{} between different examples", format_agreement(chance)))),
        ("Worst example", quality.worst.map(format_agreement)),
        ("Nearest neighbours kept", neighbours_kept.map(percent)),
        ("Top-5 overlap", top5_overlap.map(percent)),
        ("Largest change in probability", largest_probability_change.map(number)),
        ("Pairs in the same order", order_kept.map(percent)),
        ("Same top hit", top_hit_kept.map(percent)),
        ("Word error rate", word_error_rate.map(|rate| format!("{} against the source's text", percent(rate)))),
        ("KL divergence", kl_divergence.filter(|_| leading.is_none()).map(|nats| format!("{} nats", number(nats)))),
        ("Boxes", boxes.map(matches)),
        ("Entities", entities.map(matches)),
        ("As plain tensors", tensor_agreement.map(format_agreement)),
        (
            "Accuracy",
            accuracy.filter(|found| found.word_error_rates.is_none()).map(|found| sides([found.source, found.build])),
        ),
        ("Word error rate by the labels", accuracy.and_then(|found| found.word_error_rates).map(sides)),
        ("Right means", accuracy.filter(|found| found.word_error_rates.is_none()).map(|found| found.measure.clone())),
        ("Labelled examples", accuracy.map(|found| count(found.labelled as u64))),
    ];
    let other = |own: &Measured| {
        let chance = own.chance.map(|chance| format!(", {} by chance", format_agreement(chance))).unwrap_or_default();
        let figure = own.agreement.map_or("nothing found".into(), format_agreement);
        ("Measured", format!("{}: {figure} ({}{chance})", own.outputs.join(", "), own.measure))
    };
    let mut measures: Vec<&Measured> = quality.measures.iter().collect();
    measures.sort_by(|a, b| a.agreement.unwrap_or(1.0).total_cmp(&b.agreement.unwrap_or(1.0)));
    let emulated = quality.emulates_fp16.then(|| ("Rounding", "fp16's, emulated on the CPU".into()));
    let facts = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    facts.chain(measures.into_iter().take(MEASURES_SHOWN).map(other)).chain(emulated).collect()
}

fn matches(Matches { matched, lost, gained }: Matches) -> String {
    format!("{matched} matched, {lost} lost, {gained} gained")
}

fn sides([source, build]: [f64; 2]) -> String {
    format!("source {}, build {}", percent(source), percent(build))
}

#[cfg(test)]
mod tests {
    use contract::reports::Data;
    use contract::settings::Task;

    use super::*;

    #[test]
    fn the_caption_gives_the_count_the_interval_and_the_kind_of_data() {
        let agreement = Some(1.0);
        let interval = Some((0.676, 1.0));
        let real = Quality {
            task: Task::Classification,
            real: true,
            data: Data::Images,
            examples: 8,
            agreement,
            interval,
            ..Quality::default()
        };
        assert_eq!(caption(&real), "same top class on 8 images; 95%: 0.676 to 1");
        assert_eq!(caption(&Quality { agreement: None, ..real.clone() }), "by the source, in 8 images");
        assert_eq!(
            caption(&Quality { real: false, data: Data::Synthetic, examples: 1, ..real }),
            "same top class on 1 synthetic input"
        );
    }
}
