//! How each kind of value is read from a parameter's text, as people type it, and written back.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use strum::VariantArray;

use super::{Ort, OrtTarget, Setting, Values};

type Read<T> = dyn Fn(&str) -> Option<T>;
type Entries<T> = dyn Fn(&T) -> Vec<Setting>;
type Assign<T> = dyn Fn(&mut T, &str, &str) -> Result<(), String>;

pub(super) struct Syntax<T> {
    /// What it takes. It follows "use".
    values: String,
    read: Box<Read<T>>,
    write: Box<dyn Fn(&T) -> String>,
}

/// A field of a job. That of a family such as `dim.NAME` has an entry for each name, and any other has one with no name.
pub(super) struct Field<T> {
    pub values: String,
    pub entries: Box<Entries<T>>,
    /// From a name and a text. The error is the advice.
    pub assign: Box<Assign<T>>,
}

pub(super) fn syntax<T>(
    values: impl Into<String>,
    read: impl Fn(&str) -> Option<T> + 'static,
    write: impl Fn(&T) -> String + 'static,
) -> Syntax<T> {
    Syntax { values: values.into(), read: Box::new(read), write: Box::new(write) }
}

impl<T: 'static> Syntax<T> {
    /// `unset` is the word for `None`, and may be empty.
    pub fn or(self, unset: &'static str) -> Syntax<Option<T>> {
        let Self { values, read, write } = self;
        syntax(
            if unset.is_empty() { values } else { format!("{values}, or {unset}") },
            move |text| if text.eq_ignore_ascii_case(unset) { Some(None) } else { read(text).map(Some) },
            move |value| value.as_ref().map_or(unset.into(), &write),
        )
    }

    /// The same text, for a field of another type.
    pub fn convert<U: Copy + 'static>(self, from: fn(T) -> U, back: fn(U) -> T) -> Syntax<U> {
        let Self { values, read, write } = self;
        syntax(values, move |text| read(text).map(from), move |&value| write(&back(value)))
    }

    /// One for each name that the user gives.
    pub fn by_name(self) -> Field<BTreeMap<String, T>> {
        let Self { values, read, write } = self;
        Field {
            values: values.clone(),
            entries: Box::new(move |map| map.iter().map(|(name, value)| (name.clone(), write(value))).collect()),
            assign: Box::new(move |map, name, text| {
                match text {
                    "" => map.remove(name),
                    _ => map.insert(name.into(), read(text).ok_or_else(|| format!("use {values}"))?),
                };
                Ok(())
            }),
        }
    }
}

impl<T: 'static> From<Syntax<T>> for Field<T> {
    fn from(Syntax { values, read, write }: Syntax<T>) -> Self {
        Self {
            values: values.clone(),
            entries: Box::new(move |value| vec![(String::new(), write(value))]),
            assign: Box::new(move |field, _, text| read(text).map(|new| *field = new).ok_or(format!("use {values}"))),
        }
    }
}

pub(super) fn join(items: &[impl ToString], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

/// The items of a list as people type or paste it: `1x3`, `1 × 3`, `[1, 3]`, `(1, 3,)`.
fn list<T>(text: &str, read: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let items = text.split(|c: char| c.is_whitespace() || ",;xX×*[]()".contains(c));
    items.filter(|item| !item.is_empty()).map(read).collect()
}

fn within<T: FromStr + PartialOrd>(text: &str, range: &RangeInclusive<T>) -> Option<T> {
    with_a_point(text).parse().ok().filter(|number| range.contains(number))
}

/// `0,5` is a half. `1,000` may be a thousand, and stays as it is.
fn with_a_point(text: &str) -> String {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_decimal = |(whole, rest): (&str, &str)| {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        is_digits(whole.trim_start_matches('-')) && digits > 0 && !rest.contains(',') && (digits != 3 || whole == "0")
    };
    if text.split_once(',').is_some_and(is_decimal) { text.replace(',', ".") } else { text.into() }
}

pub(super) fn layers() -> Syntax<Option<String>> {
    text("modules or nodes, with commas").or("")
}

pub(super) fn text(values: &str) -> Syntax<String> {
    syntax(values, |text| Some(text.into()), String::clone)
}

pub(super) const SWITCH: &str = "1 or 0";

pub(super) fn switch() -> Syntax<bool> {
    let read = |text: &str| match text.to_lowercase().as_str() {
        "1" | "true" => Some(true),
        "0" | "false" => Some(false),
        _ => None,
    };
    syntax(SWITCH, read, |&is_on| u8::from(is_on).to_string())
}

pub(super) fn choice<T: FromStr + VariantArray + Display>() -> Syntax<T> {
    syntax(format!("one of {}", join(T::VARIANTS, ", ")), |text| text.parse().ok(), T::to_string)
}

pub(super) fn ort_targets() -> Syntax<Vec<OrtTarget>> {
    let read = |text: &str| match text.eq_ignore_ascii_case("all") {
        true => Some(Vec::from(Ort::SERVED.map(|ort| OrtTarget { ort, device: None }))),
        false => text.split(',').filter(|item| !item.trim().is_empty()).map(|item| item.parse().ok()).collect(),
    };
    syntax("all, or values of ort with commas, as in default,transformers-4:cpu", read, |all| join(all, ","))
}

pub(super) fn whole(range: RangeInclusive<usize>) -> Syntax<usize> {
    number(&format!("a whole number from {} to {}", range.start(), range.end()), range, "")
}

/// It may be typed with its `unit`.
pub(super) fn number<T: FromStr + PartialOrd + Display + 'static>(
    values: &str,
    range: RangeInclusive<T>,
    unit: &'static str,
) -> Syntax<T> {
    syntax(values, move |text| within(text.to_lowercase().trim_end_matches(unit).trim_end(), &range), T::to_string)
}

/// It may be typed as a percentage.
pub(super) fn share(example: &str) -> Syntax<f64> {
    syntax(format!("a number from 0 to 1, such as {example}"), read_share, f64::to_string)
}

/// A bare 1 is meant as 1%, and would allow anything.
pub(super) fn loss() -> Syntax<f64> {
    let read = |text: &str| read_share(text).filter(|&share| share < 1.0);
    syntax("a percentage such as 1%, or a share under 1 such as 0.01", read, f64::to_string)
}

fn read_share(text: &str) -> Option<f64> {
    let plain = text.strip_suffix('%').map_or(text.into(), |percent| format!("{}e-2", percent.trim_end()));
    within(&plain, &(0.0..=1.0))
}

pub(super) const AXIS_SIZES: RangeInclusive<usize> = 0..=1_000_000_000;

pub(super) fn shape() -> Syntax<Vec<usize>> {
    syntax("sizes like 1x3x224x224", |text| list(text, |size| within(size, &AXIS_SIZES)), |sizes| join(sizes, "x"))
}

/// One item stands for all.
fn array<T: Copy, const N: usize>(items: Vec<T>) -> Option<[T; N]> {
    if let [all] = items[..] { Some([all; N]) } else { items.try_into().ok() }
}

pub(super) fn image_size() -> Syntax<[usize; 2]> {
    let read = |text: &str| array(list(text, |side| within(side, &(1..=8192)))?);
    syntax("a height and a width like 480x640, each at most 8192", read, |sides| join(sides, "x"))
}

pub(super) fn per_channel(values: &str, least: f64) -> Syntax<[f64; 3]> {
    let read = move |text: &str| {
        // `1,2` may as well be a list that lacks a channel.
        let text = if text.starts_with("0,") { with_a_point(text) } else { text.into() };
        array(list(&text, |item| within(item, &(least..=f64::MAX)))?)
    };
    syntax(values, read, |all| join(all, ","))
}

/// Such as `1/255`.
pub fn scale_as_text(scale: f64) -> String {
    let divisor = (10.0 / scale).round() / 10.0;
    if divisor > 1.0 && (divisor * scale - 1.0).abs() < 1e-9 { format!("1/{divisor}") } else { scale.to_string() }
}

pub(super) fn scale() -> Syntax<f64> {
    let read = |text: &str| {
        let (above, below) = text.split_once('/').unwrap_or((text, "1"));
        let scale = with_a_point(above.trim()).parse::<f64>().ok()? / with_a_point(below.trim()).parse::<f64>().ok()?;
        (scale.is_normal() && scale > 0.0).then_some(scale)
    };
    syntax("a number above 0, such as 1/255 or 1", read, |&scale| scale_as_text(scale))
}

pub(super) fn input_values() -> Syntax<Values> {
    let number = |text: &str| match text.trim().to_lowercase().replace('−', "-").as_str() {
        "true" => Some(1.0),
        "false" => Some(0.0),
        text => within(text, &(f64::MIN..=f64::MAX)),
    };
    let read = move |text: &str| match text.split_once("..").map(|(low, high)| number(low).zip(number(high))) {
        Some(ends) => {
            ends.filter(|(low, high)| low <= high && (high - low).is_finite()).map(|(a, b)| Values::Range(a, b))
        }
        None => list(text, number).filter(|list| !list.is_empty()).map(Values::List),
    };
    syntax("a number, a list like 0.667,1,0.8, or a range like 0..9", read, Values::to_string)
}

impl Display for Values {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::List(values) => join(values, ",").fmt(f),
            Self::Range(low, high) => write!(f, "{low}..{high}"),
        }
    }
}
