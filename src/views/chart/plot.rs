//! A plot as plain data, and its drawing. One description for every chart keeps plotters' code in the page once.

use std::ops::Range;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Area, Tone};

type Point = (f64, f64);

const MOST_NINES: i32 = 4;
const LINE_PIXELS: i32 = 14;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Axis {
    /// With the unit. An axis with no label has no ticks either.
    pub label: String,
    pub range: Range<f64>,
    pub scale: Scale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scale {
    #[default]
    Plain,
    /// Only whole numbers get a tick label.
    Whole,
    /// Of [`nines`].
    Nines,
    /// Of powers of ten.
    Log,
}

/// A share as its count of nines, so that 0.99 and 0.999 lie well apart. All past 0.9999 lie together.
pub fn nines(share: f64) -> f64 {
    -(1.0 - share).max(10_f64.powi(-MOST_NINES)).log10()
}

impl Axis {
    /// From zero to a little past the largest of `values`.
    pub fn from_zero(label: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let largest = values.into_iter().fold(0.0, f64::max);
        Self { label: label.into(), range: 0.0..if largest > 0.0 { largest * 1.12 } else { 1.0 }, scale: Scale::Plain }
    }

    /// Over the powers of ten around `logarithms`.
    pub fn log(label: impl Into<String>, logarithms: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) =
            logarithms.into_iter().fold((f64::MAX, f64::MIN), |(low, high), at| (low.min(at), high.max(at)));
        let range = if low <= high { low.floor() - 0.05..(high + 0.2).max(low.floor() + 1.2) } else { 0.0..1.0 };
        Self { label: label.into(), range, scale: Scale::Log }
    }

    pub fn whole(self) -> Self {
        Self { scale: Scale::Whole, ..self }
    }

    fn tick(&self, value: f64) -> String {
        match value {
            _ if self.scale != Scale::Plain && value.fract().abs() > 1e-9 => String::new(),
            _ if self.scale == Scale::Log && value < -3.5 => format!("1e{}", value.round()),
            _ if self.scale == Scale::Log => format!("{}", (10_f64.powf(value) * 1e4).round() / 1e4),
            _ if self.scale == Scale::Nines => match value as i32 {
                0 => "0".into(),
                count @ 1..MOST_NINES => format!("0.{}", "9".repeat(count as usize)),
                MOST_NINES => "≈ 1".into(),
                _ => String::new(),
            },
            _ if self.range.end >= 1e7 && value > 0.0 => format!("{}M", value.round() / 1e6),
            _ if self.range.end >= 1e4 && value > 0.0 => format!("{}k", value.round() / 1e3),
            _ => format!("{}", (value * 1e7).round() / 1e7),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    Line(Vec<Point>, Tone),
    /// With a radius in pixels.
    Dots(Vec<Point>, i32, Tone),
    /// Two opposite corners, and an opacity.
    Bar(Point, Point, f64, Tone),
    /// Text that starts just right of a point.
    Label(Point, String, Tone),
    /// A ring, with a label that keeps clear of the earlier ones'.
    Bubble {
        at: Point,
        radius: i32,
        opacity: f64,
        label: String,
        tone: Tone,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    pub marks: Vec<Mark>,
    /// What to show when the pointer is nearest to each point.
    pub tips: Vec<(Point, String)>,
    /// Written in the corner, so that it is in an exported picture too.
    pub stamp: String,
}

/// About how wide it is drawn.
fn pixels(text: &str) -> i32 {
    7 * text.chars().count() as i32
}

impl Plot {
    /// Returns the tips at their places, in CSS pixels.
    pub(super) fn draw(&self, area: &Area) -> Option<Vec<(i32, i32, String)>> {
        let font = |tone: Tone| ("sans-serif", 12).into_font().color(&tone.color());
        let (width, _) = area.dim_in_pixel();
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .margin_right(16)
            .x_label_area_size(36)
            .y_label_area_size(if self.y.label.is_empty() { 0 } else { 58 })
            .build_cartesian_2d(self.x.range.clone(), self.y.range.clone())
            .ok()?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(Tone::Line.color())
            .axis_style(Tone::Line.color())
            .label_style(font(Tone::Muted))
            .x_labels((width / 70).clamp(3, 8) as usize)
            .y_labels(if self.y.label.is_empty() { 0 } else { 6 })
            .x_desc(&self.x.label)
            .y_desc(&self.y.label)
            .x_label_formatter(&|&value| self.x.tick(value))
            .y_label_formatter(&|&value| self.y.tick(value))
            .draw()
            .ok()?;
        let at = |point: &Point| chart.backend_coord(point);
        let (across, down) = chart.plotting_area().get_pixel_range();
        // The left end, the right end and the line of what a bubble's label must keep clear of.
        let taken = |mark: &Mark| match mark {
            Mark::Bubble { at: point, radius, .. } => Some((at(point).0 - radius, at(point).0 + radius, at(point).1)),
            Mark::Label(point, text, _) => Some((at(point).0, at(point).0 + pixels(text), at(point).1)),
            _ => None,
        };
        let mut labelled: Vec<(i32, i32, i32)> = self.marks.iter().filter_map(taken).collect();
        for mark in &self.marks {
            match mark {
                Mark::Line(points, tone) => {
                    area.draw(&PathElement::new(points.iter().map(at).collect::<Vec<_>>(), tone.color()))
                }
                Mark::Dots(points, radius, tone) => {
                    let style = tone.color().filled();
                    points.iter().try_for_each(|point| area.draw(&Circle::new(at(point), *radius, style)))
                }
                Mark::Bar(from, to, opacity, tone) => {
                    area.draw(&Rectangle::new([at(from), at(to)], tone.color().mix(*opacity).filled()))
                }
                Mark::Label(point, text, tone) => {
                    let (x, y) = at(point);
                    area.draw_text(text, &font(*tone).pos(Pos::new(HPos::Left, VPos::Center)), (x + 6, y))
                }
                Mark::Bubble { at: point, radius, opacity, label, tone } => {
                    let (x, y) = at(point);
                    let length = pixels(label);
                    let is_free = |&(left, line): &(i32, i32)| {
                        let is_clear = |&(from, to, other): &(i32, i32, i32)| {
                            to + 6 < left || left + length + 6 < from || (other - line).abs() >= LINE_PIXELS
                        };
                        across.contains(&left)
                            && across.contains(&(left + length))
                            && down.contains(&(line + LINE_PIXELS / 2))
                            && labelled.iter().all(is_clear)
                    };
                    let lines = (0..60).flat_map(|step| [y + 3 * step, y - 3 * step]);
                    let mut places = lines.flat_map(|line| [(x + 24, line), (x - 24 - length, line)]);
                    let (left, line) = places.find(is_free).unwrap_or((x, y));
                    labelled.push((left, left + length, line));
                    area.draw(&Circle::new((x, y), *radius, tone.color().mix(*opacity).filled())).ok()?;
                    area.draw(&Circle::new((x, y), *radius, tone.color())).ok()?;
                    let end = if left > x { left - 2 } else { left + length };
                    area.draw(&PathElement::new(vec![(x, y), (end, line)], tone.color().mix(0.35))).ok()?;
                    area.draw_text(label, &font(*tone).pos(Pos::new(HPos::Left, VPos::Center)), (left, line))
                }
            }
            .ok()?;
        }
        area.draw_text(&self.stamp, &font(Tone::Second).pos(Pos::new(HPos::Right, VPos::Top)), (width as i32 - 18, 2))
            .ok()?;
        Some(self.tips.iter().map(|(point, text)| (at(point).0, at(point).1, text.clone())).collect())
    }
}
