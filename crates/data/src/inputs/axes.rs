//! Gives every free axis a size: the user's, else that of another axis in the same role, else the role's default.

use std::collections::HashMap;

use contract::config::{InputSettings, Phase};
use contract::format;
use contract::inputs::{Axis, Role, Shapes};
use contract::summary::{Dim, Port};
use indexmap::IndexMap;

use super::error::{InputError, Names};
use super::roles::Layout;

/// A size to try for one role in place of its default.
pub type Trial = Option<(Role, usize)>;

const TOKENS: usize = 128;

pub struct Bound {
    pub axes: Vec<Axis>,
    /// For each input.
    pub shapes: Vec<Vec<usize>>,
    pub past: usize,
    main: Vec<(Role, usize)>,
}

impl Bound {
    /// The size of the main input's axis in `role`.
    pub fn of_main(&self, role: Role) -> Option<usize> {
        self.main.iter().find(|(own, _)| *own == role).map(|&(_, size)| size)
    }
}

/// One place where an axis appears.
struct Slot<'a> {
    port: &'a Port,
    dim: &'a Dim,
    name: String,
    role: Role,
    /// From a whole shape that the user gave or brought.
    given: Option<usize>,
}

pub fn bind<'a>(
    ports: &'a [Port],
    layout: &Layout,
    settings: &InputSettings,
    brought: &Shapes,
    trial: Trial,
) -> Result<Bound, InputError> {
    let mut slots: Vec<Vec<Slot>> = Vec::new();
    for (port, roles) in ports.iter().zip(&layout.roles) {
        let given = given_shape(port, settings, brought)?;
        let slot = |(axis, (dim, &role)): (usize, (&'a Dim, &Role))| {
            let name = if let Dim::Named(name) = dim { name.clone() } else { format!("{}:{axis}", port.name) };
            Slot { port, dim, name, role, given: given.map(|shape| shape[axis]) }
        };
        slots.push(port.shape.iter().flatten().zip(roles).enumerate().map(slot).collect());
    }
    let all = || slots.iter().flatten();
    let free = || all().filter(|slot| !matches!(slot.dim, Dim::Fixed(_)));
    refuse_idle_settings(ports, layout, settings, &free().map(|slot| slot.name.as_str()).collect::<Vec<_>>())?;

    let mut pinned: HashMap<&str, usize> = settings.dims.iter().map(|(name, &size)| (name.as_str(), size)).collect();
    for (slot, size) in free().filter_map(|slot| Some((slot, slot.given?))) {
        if let Some(&asked) = settings.dims.get(&slot.name).filter(|&&asked| asked != size) {
            let (axis, input) = (slot.name.clone(), slot.port.name.clone());
            return Err(InputError::AxisAgainstShape { axis, asked, input, size });
        }
        pinned.entry(&slot.name).or_insert(size);
    }
    let by_name = |slot: &Slot| {
        pinned.get(slot.name.as_str()).copied().filter(|_| slot.role != Role::Total || !shares_name(slot, &slots))
    };
    let known = |slot: &Slot| if let Dim::Fixed(size) = slot.dim { Some(*size) } else { slot.given.or(by_name(slot)) };
    // Exporters often name each input's batch and length apart, though they must be equal.
    let of_role = |role: Role| free().filter(|slot| slot.role == role).find_map(known);
    let decoding = settings.phase == Phase::Decode;
    let default = |role: Role| match role {
        _ if trial.is_some_and(|(tried, _)| tried == role) => trial.map_or(0, |(_, size)| size),
        Role::Batch => settings.batch.unwrap_or(1),
        Role::Sequence if decoding => 1,
        Role::Past if decoding => settings.context.unwrap_or(TOKENS),
        Role::Past => 0,
        Role::Sequence | Role::Total | Role::Encoder | Role::Other => TOKENS,
        Role::Channels => 3,
        Role::Side => 224,
        Role::Mel => 80,
        Role::Frames => 3000,
        Role::Samples => 16_000,
    };
    let main_slots = slots.get(layout.main).map_or(&[][..], Vec::as_slice);
    let shared = |role: Role| {
        let of_main = main_slots.iter().filter(|slot| slot.role == role).find_map(known);
        of_main.or(of_role(role)).filter(|_| !matches!(role, Role::Other | Role::Channels | Role::Side))
    };
    let size_of_role = |role: Role| shared(role).unwrap_or_else(|| default(role));
    let plain = |slot: &Slot| {
        known(slot).unwrap_or_else(|| match slot.role {
            Role::Total => size_of_role(Role::Past).saturating_add(size_of_role(Role::Sequence)),
            Role::Channels | Role::Mel => slot.port.channels.unwrap_or(default(slot.role)),
            role => size_of_role(role),
        })
    };
    let variables: HashMap<&str, usize> =
        free().filter(|s| s.role != Role::Total).map(|s| (s.name.as_str(), plain(s))).collect();
    let derived =
        |slot: &Slot| formula(&slot.name, &variables).filter(|_| known(slot).is_none() && slot.role != Role::Total);
    let size = |slot: &Slot| derived(slot).unwrap_or_else(|| plain(slot));

    let mut axes: IndexMap<&str, Axis> = IndexMap::new();
    for slot in free().filter(|slot| slot.role != Role::Total && derived(slot).is_none()) {
        let by_setting = (slot.role == Role::Batch && settings.batch.is_some())
            || (slot.role == Role::Past && settings.context.is_some());
        let pinned = known(slot).is_some() || shared(slot.role).is_some() || by_setting;
        let is_usual = matches!(slot.role, Role::Batch | Role::Past | Role::Sequence | Role::Channels | Role::Mel);
        let (name, guessed) = (slot.name.clone(), !pinned && !is_usual);
        axes.entry(&slot.name).or_insert(Axis { name, size: size(slot), role: slot.role, pinned, guessed });
    }
    let shape = |(port, slots): (&Port, &Vec<Slot>)| match given_shape(port, settings, brought) {
        Ok(Some(given)) => given.to_vec(),
        _ => slots.iter().map(size).collect(),
    };
    let bound = Bound {
        axes: axes.into_values().collect(),
        shapes: ports.iter().zip(&slots).map(shape).collect(),
        past: all().find(|slot| slot.role == Role::Past).map_or(0, size),
        main: main_slots.iter().map(|slot| (slot.role, size(slot))).collect(),
    };
    let batch = bound.of_main(Role::Batch).unwrap_or(1);
    match settings.batch {
        Some(asked) if asked != batch => Err(InputError::FixedBatch { asked, fixed: batch }),
        _ => Ok(bound),
    }
}

/// Some decoders call the mask's length by the name of the new tokens' length, though it covers the past too.
fn shares_name(slot: &Slot, slots: &[Vec<Slot>]) -> bool {
    slots.iter().flatten().any(|other| other.name == slot.name && other.role != slot.role)
}

fn given_shape<'a>(
    port: &Port,
    settings: &'a InputSettings,
    brought: &'a Shapes,
) -> Result<Option<&'a [usize]>, InputError> {
    let name = &port.name;
    let given = brought.get(name).or(settings.shapes.get(name));
    if settings.shapes.get(name).is_some_and(|asked| Some(asked) != given) {
        return Err(InputError::ShapeAgainstArray(name.clone()));
    }
    let fits = |shape: &[usize], dims: &[Dim]| {
        shape.len() == dims.len()
            && shape.iter().zip(dims).all(|(size, dim)| !matches!(dim, Dim::Fixed(n) if n != size))
    };
    match (given, &port.shape) {
        (None, None) => Err(InputError::NoShape(name.clone())),
        (Some(shape), Some(dims)) if !fits(shape, dims) => Err(InputError::WrongShape {
            input: name.clone(),
            declared: format::shape(dims),
            given: format::shape(shape),
        }),
        _ => Ok(given.map(Vec::as_slice)),
    }
}

fn refuse_idle_settings(
    ports: &[Port],
    layout: &Layout,
    settings: &InputSettings,
    axes: &[&str],
) -> Result<(), InputError> {
    if let Some(name) = settings.dims.keys().find(|name| !axes.contains(&name.as_str())) {
        return Err(InputError::NoSuchAxis { axis: name.clone(), axes: Names::of(axes.iter().copied()) });
    }
    let inputs: Vec<&str> = ports.iter().map(|port| port.name.as_str()).collect();
    let mut named =
        settings.shapes.keys().map(|name| ("shape", name)).chain(settings.values.keys().map(|name| ("value", name)));
    if let Some((kind, name)) = named.find(|(_, name)| !inputs.contains(&name.as_str())) {
        return Err(InputError::NoSuchInput { parameter: format!("{kind}.{name}"), inputs: Names::of(inputs) });
    }
    match settings.phase {
        Phase::Decode if !layout.has_cache => Err(InputError::NoCache),
        Phase::Prefill if settings.context.is_some() => Err(InputError::ContextAtPrefill),
        _ => Ok(()),
    }
}

/// The value of an axis name such as `batch_size x num_heads` or `floor(height/2) + 1`, if it is a formula over others.
fn formula(name: &str, variables: &HashMap<&str, usize>) -> Option<usize> {
    let text = name.replace(" x ", "*").replace("//", "/").replace("**", "^");
    let mut lookup = |variable: &str, _: Vec<f64>| variables.get(variable).map(|&size| size as f64);
    let value = text.contains(['+', '-', '*', '/']).then(|| fasteval::ez_eval(&text, &mut lookup).ok())??;
    (value >= 0.0).then_some(value as usize)
}
