//! Figures as people read them: three significant digits, and a unit that scales with the value.

/// Three significant digits, or all of the whole ones.
pub fn number(value: f64) -> String {
    let magnitude = value.abs();
    if magnitude == 0.0 || !value.is_finite() {
        value.to_string()
    } else if magnitude < 0.001 {
        format!("{value:.1e}")
    } else if magnitude >= 999.5 {
        let whole = count(magnitude.round() as u64);
        if value < 0.0 { format!("-{whole}") } else { whole }
    } else {
        // 0.9995 is where three digits round up to the next power of ten.
        let decimals = (2.0 - (magnitude / 0.9995).log10().floor()) as usize;
        format!("{value:.decimals$}")
    }
}

/// With thousands separators.
pub fn count(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// Such as "1 token" or "2,048 tokens".
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

pub fn duration(ms: f64) -> String {
    match ms.abs() {
        0.0 => "0 ms".into(),
        ..0.9995 => format!("{} µs", number(ms * 1e3)),
        ..999.5 => format!("{} ms", number(ms)),
        _ => format!("{} s", number(ms / 1e3)),
    }
}

/// `value` with an SI prefix on `unit`.
pub fn scaled(value: f64, unit: &str) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let text = match prefixes.into_iter().find(|(size, _)| value >= size * 0.9995) {
        Some((size, prefix)) => format!("{} {prefix}{unit}", number(value / size)),
        None if value.fract() == 0.0 => format!("{value} {unit}"),
        None => format!("{} {unit}", number(value)),
    };
    text.trim_end().into()
}

pub fn bytes(value: u64) -> String {
    scaled(value as f64, "B")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn shape(sizes: &[impl ToString]) -> String {
    if sizes.is_empty() {
        "scalar".into()
    } else {
        sizes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" × ")
    }
}

/// Without its domain.
pub fn operator(op: &str) -> &str {
    op.rsplit('.').next().unwrap_or(op)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Past `most` items, the last one counts the rest.
pub fn first_few(items: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let named: Vec<String> = items.by_ref().take(most).collect();
    let rest = Some(items.count()).filter(|&rest| rest > 0).map(|rest| format!("{rest} more"));
    named.into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_scale_with_the_value() {
        let durations = [0.0123, 0.99999, 9.9999, 61.27, 999.7, 12_345.0].map(duration);
        assert_eq!(durations, ["12.3 µs", "1.00 ms", "10.0 ms", "61.3 ms", "1.00 s", "12.3 s"]);
        assert_eq!([133, 999_999, 90_387_606].map(bytes), ["133 B", "1.00 MB", "90.4 MB"]);
        assert_eq!([2_048.4, 0.000_012, 0.5].map(number), ["2,048", "1.2e-5", "0.500"]);
    }
}
