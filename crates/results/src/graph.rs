//! Looking at a laid-out graph: the camera, the keyboard's moves, and the colours.

use contract::format::{count, duration, number, scaled};
use contract::protocol::diagram::{Figures, Form, Item, Key, Rect, Scene};
use strum::{Display, VariantArray};

type Pair = (f64, f64);

const ZOOMS: (f64, f64) = (0.03, 3.0);
/// Text can be read at this zoom.
const LEGIBLE: f64 = 0.75;

/// A point of the scene is on the canvas at `point × zoom + offset`, in CSS pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    pub offset: Pair,
    pub zoom: f64,
}

impl Camera {
    pub fn whole(scene: &Scene, canvas: Pair) -> Self {
        Self::centred(scene, canvas, ZOOMS.0)
    }

    /// The whole, or where that cannot be read, its top.
    pub fn at_first(scene: &Scene, canvas: Pair) -> Self {
        Self::centred(scene, canvas, LEGIBLE)
    }

    fn centred(scene: &Scene, (width, height): Pair, least: f64) -> Self {
        let zoom = (width / scene.width).min(height / scene.height).clamp(least, 1.0);
        Self { offset: ((width - scene.width * zoom) / 2.0, (height - scene.height * zoom).max(0.0) / 2.0), zoom }
    }

    pub fn to_scene(self, (x, y): Pair) -> Pair {
        ((x - self.offset.0) / self.zoom, (y - self.offset.1) / self.zoom)
    }

    pub fn panned(self, (right, down): Pair) -> Self {
        Self { offset: (self.offset.0 + right, self.offset.1 + down), ..self }
    }

    /// What is at `fixed` on the canvas stays there.
    pub fn zoomed(self, factor: f64, fixed: Pair) -> Self {
        let zoom = (self.zoom * factor).clamp(ZOOMS.0, ZOOMS.1);
        let (x, y) = self.to_scene(fixed);
        Self { offset: (fixed.0 - x * zoom, fixed.1 - y * zoom), zoom }
    }

    /// After a box has moved in the scene, its top stays where it was on the canvas.
    pub fn following(self, from: Rect, to: Rect) -> Self {
        self.panned(((top(from).0 - top(to).0) * self.zoom, (from.y - to.y) * self.zoom))
    }

    /// It moves only if the top of `rect` is out of sight, or too small to read.
    pub fn showing(self, rect: Rect, (width, height): Pair) -> Self {
        const CLEARANCE: f64 = 48.0;
        let x = top(rect).0 * self.zoom + self.offset.0;
        let y = rect.y * self.zoom + self.offset.1;
        if self.zoom >= LEGIBLE && (CLEARANCE..width - CLEARANCE).contains(&x) && (0.0..height - CLEARANCE).contains(&y)
        {
            return self;
        }
        let zoom = self.zoom.max(LEGIBLE);
        Self { offset: (width / 2.0 - top(rect).0 * zoom, height / 3.0 - rect.y * zoom), zoom }
    }

    pub fn sees(self, rect: Rect, canvas: Pair) -> bool {
        let (left, up) = self.to_scene((0.0, 0.0));
        let (right, down) = self.to_scene(canvas);
        rect.x < right && rect.y < down && rect.x + rect.width > left && rect.y + rect.height > up
    }
}

fn top(rect: Rect) -> Pair {
    (rect.x + rect.width / 2.0, rect.y)
}

pub fn item<'a>(scene: &'a Scene, key: &Key) -> Option<&'a Item> {
    scene.items.iter().find(|item| item.key == *key)
}

/// The innermost box at a point of the scene.
pub fn hit(scene: &Scene, (x, y): Pair) -> Option<&Item> {
    let holds = |rect: Rect| (rect.x..rect.x + rect.width).contains(&x) && (rect.y..rect.y + rect.height).contains(&y);
    scene.items.iter().rfind(|item| holds(item.rect))
}

/// The box that runs after that one, or before it. With none, it is the first.
pub fn neighbour<'a>(scene: &'a Scene, key: Option<&Key>, is_after: bool) -> Option<&'a Item> {
    let boxes = Vec::from_iter(scene.items.iter().filter(|item| item.form != Form::Port));
    let at = boxes.iter().position(|item| Some(&item.key) == key);
    boxes.get(at.map_or(Some(0), |at| at.checked_add_signed(if is_after { 1 } else { -1 }))?).copied()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum Colouring {
    Time,
    #[strum(to_string = "FLOPs")]
    Flops,
    Error,
    Device,
    #[strum(to_string = "Blocks wonnx")]
    Wonnx,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shade {
    /// From 0 to 1.
    Amount(f64),
    Trouble(f64),
    OnGpu,
    OnCpu,
}

impl Colouring {
    /// Whether anything in `scene` has a figure for it.
    pub fn applies_to(self, scene: &Scene) -> bool {
        scene.items.iter().any(|item| match self {
            Self::Device => item.figures.on_gpu > 0,
            _ => self.figure(&item.figures).is_some(),
        })
    }

    fn amount(self, figures: &Figures) -> Option<f64> {
        match self {
            Self::Time => figures.ms,
            Self::Flops => figures.flops.filter(|&flops| flops > 0).map(|flops| flops as f64),
            Self::Error => figures.error,
            Self::Device | Self::Wonnx => None,
        }
    }

    /// Of the boxes that are not open, which sets the scale.
    pub fn largest(self, scene: &Scene) -> f64 {
        let closed = scene.items.iter().filter(|item| item.form != Form::Open);
        closed.filter_map(|item| self.amount(&item.figures)).fold(f64::MIN_POSITIVE, f64::max)
    }

    /// The words in a box, so that colour alone tells nothing, and its shade against the `largest`.
    pub fn of(self, figures: &Figures, largest: f64) -> Option<(String, Shade)> {
        let share = self.amount(figures).map_or(1.0, |amount| (amount / largest).min(1.0));
        let shade = match self {
            Self::Time | Self::Flops => Shade::Amount(share),
            Self::Error if !figures.is_broken => Shade::Trouble(share),
            Self::Error | Self::Wonnx => Shade::Trouble(1.0),
            Self::Device if figures.on_cpu > 0 => Shade::OnCpu,
            Self::Device => Shade::OnGpu,
        };
        Some((self.figure(figures)?, shade))
    }

    fn figure(self, figures: &Figures) -> Option<String> {
        match self {
            Self::Time => figures.ms.map(duration),
            Self::Flops => self.amount(figures).map(|flops| scaled(flops, "")),
            Self::Error => figures.is_broken.then(|| "broken".into()).or(figures.error.map(number)),
            Self::Device => match (figures.on_cpu, figures.on_gpu) {
                (0, 0) => None,
                (0, _) => Some("GPU".into()),
                (_, 0) => Some("CPU".into()),
                (on_cpu, _) => Some(format!("{on_cpu} on CPU")),
            },
            Self::Wonnx => (figures.blocking_wonnx > 0).then(|| count(figures.blocking_wonnx as u64)),
        }
    }

    pub fn legend(self) -> &'static str {
        match self {
            Self::Time => "More colour is slower. A fused kernel's time is on its main node.",
            Self::Flops => "More colour is more arithmetic.",
            Self::Error => "More colour is a larger error, as a share of the value's largest.",
            Self::Device => "Orange holds real work that ran on the CPU.",
            Self::Wonnx => "Red holds nodes that wonnx cannot run.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scene() -> Scene {
        let item = |name: &str, form, y: f64, height: f64| Item {
            key: Key::Node(name.into()),
            form,
            title: name.into(),
            caption: String::new(),
            rect: Rect { x: 0.0, y, width: 100.0, height },
            parent: None,
            figures: Figures { ms: Some(height), ..Figures::default() },
        };
        let items = vec![
            item("group", Form::Open, 0.0, 4000.0),
            item("a", Form::Node, 100.0, 10.0),
            item("port", Form::Port, 200.0, 5.0),
            item("b", Form::Closed, 3000.0, 40.0),
        ];
        Scene { width: 100.0, height: 4000.0, items, ..Scene::default() }
    }

    #[test]
    fn zooming_keeps_the_point_under_the_pointer_and_a_far_box_is_brought_into_sight() {
        let scene = scene();
        let canvas = (800.0, 400.0);
        let camera = Camera::at_first(&scene, canvas);
        assert_eq!(camera.zoomed(2.0, (400.0, 75.0)).to_scene((400.0, 75.0)), (50.0, 100.0));
        assert_eq!(camera.showing(scene.items[1].rect, canvas), camera);
        let far = scene.items[3].rect;
        assert!(!camera.sees(far, canvas) && camera.showing(far, canvas).sees(far, canvas));
        assert!(Camera::whole(&scene, canvas).sees(far, canvas));
    }

    #[test]
    fn a_click_takes_the_innermost_box_and_the_keys_skip_ports() {
        let scene = scene();
        assert_eq!([105.0, 150.0].map(|y| hit(&scene, (50.0, y)).unwrap().title.as_str()), ["a", "group"]);
        let next =
            |name: &str, is_after| neighbour(&scene, Some(&Key::Node(name.into())), is_after).map(|item| &*item.title);
        assert_eq!(
            [next("a", true), next("b", true), next("group", false), next("gone", true)],
            [Some("b"), None, None, Some("group")]
        );
    }

    #[test]
    fn an_open_group_does_not_set_the_scale() {
        let scene = scene();
        let shade = Colouring::Time.of(&scene.items[1].figures, Colouring::Time.largest(&scene));
        assert_eq!(shade, Some(("10.0 ms".into(), Shade::Amount(0.25))));
        assert!(!Colouring::Device.applies_to(&scene) && !Colouring::Error.applies_to(&scene));
    }
}
