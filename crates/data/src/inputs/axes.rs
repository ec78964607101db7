//! Gives every free axis a size: the user's, else that of an axis that it follows, else its default.

use std::collections::{HashMap, HashSet};

use contract::format;
use contract::reports::{Axis, AxisRole, Dim, Port, Shapes};
use contract::settings::{InputSettings, Phase};
use indexmap::IndexMap;

use super::defaults::{self, Basis, Choice, TOKENS};
use super::error::{InputError, Names};
use super::roles::Layout;

/// A size to try in place of a default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trial {
    pub role: AxisRole,
    /// The default that it replaces, or any.
    pub from: Option<usize>,
    pub to: usize,
}

pub struct Bound {
    pub axes: Vec<Axis>,
    /// For each input.
    pub shapes: Vec<Vec<usize>>,
    pub past: usize,
    main: Vec<(AxisRole, usize)>,
}

impl Bound {
    /// The size of the main input's axis in `role`.
    pub fn of_main(&self, role: AxisRole) -> Option<usize> {
        self.main.iter().find(|(own, _)| *own == role).map(|&(_, size)| size)
    }

    /// How many the main input holds: its batch, times any groups within that.
    pub fn examples(&self) -> u64 {
        let groups = self.main.iter().filter(|(role, _)| *role == AxisRole::Group).map(|&(_, size)| size as u64);
        groups.fold(self.of_main(AxisRole::Batch).unwrap_or(1) as u64, u64::saturating_mul)
    }
}

/// One place where an axis appears.
struct Slot<'a> {
    port: &'a Port,
    name: String,
    role: AxisRole,
    fixed: Option<usize>,
    /// From a whole shape that the user gave or brought.
    given: Option<usize>,
    default: Choice,
    /// The axis that the graph makes it equal to, or itself.
    leader: String,
}

struct Sizer<'a> {
    settings: &'a InputSettings,
    trial: Option<Trial>,
    pinned: HashMap<&'a str, usize>,
    /// Some decoders call the mask's length by the name of the new tokens' length, though it covers the past too.
    names_of_parts: HashSet<&'a str>,
    of_leader: HashMap<&'a str, Choice>,
    /// Exporters often name each input's batch and length apart, though they must be equal.
    of_role: HashMap<AxisRole, Choice>,
}

impl<'a> Sizer<'a> {
    /// `main` holds the main input's axes, and `free` the free ones of all inputs.
    fn new(
        main: &'a [Slot],
        free: &[&'a Slot],
        settings: &'a InputSettings,
        trial: Option<Trial>,
    ) -> Result<Self, InputError> {
        let mut pinned: HashMap<&str, usize> =
            settings.dims.iter().map(|(name, &size)| (name.as_str(), size)).collect();
        for (slot, size) in free.iter().filter_map(|slot| Some((slot, slot.given?))) {
            if let Some(&asked) = settings.dims.get(&slot.name).filter(|&&asked| asked != size) {
                let axis = slot.name.clone();
                let input = slot.port.name.clone();
                return Err(InputError::AxisAgainstShape { axis, asked, input, size });
            }
            pinned.entry(&slot.name).or_insert(size);
        }
        let names_of_parts =
            free.iter().filter(|slot| slot.role != AxisRole::Total).map(|slot| slot.name.as_str()).collect();
        let mut sizer =
            Self { settings, trial, pinned, names_of_parts, of_leader: HashMap::new(), of_role: HashMap::new() };
        // Of the axes that go together, the first with the best claim decides.
        let slots = main.iter().chain(free.iter().copied()).filter(|slot| slot.role != AxisRole::Total);
        let mut claims: Vec<(&Slot, Choice)> = slots.map(|slot| (slot, sizer.own(slot))).collect();
        claims.sort_by_key(|(_, choice)| match choice.basis {
            Basis::Pinned => 0,
            Basis::Needed(_) => 1,
            Basis::Stated(_) => 2,
            Basis::Usual | Basis::Guess => 3,
        });
        for (slot, choice) in claims {
            if !matches!(slot.role, AxisRole::Other | AxisRole::Group | AxisRole::Channels | AxisRole::Side) {
                sizer.of_role.entry(slot.role).or_insert(choice.clone());
            }
            sizer.of_leader.entry(&slot.leader).or_insert(choice);
        }
        Ok(sizer)
    }

    fn known(&self, slot: &Slot) -> Option<usize> {
        let has_own_name = slot.role != AxisRole::Total || !self.names_of_parts.contains(slot.name.as_str());
        slot.fixed.or(slot.given).or(self.pinned.get(slot.name.as_str()).copied().filter(|_| has_own_name))
    }

    /// With no regard to other axes.
    fn own(&self, slot: &Slot) -> Choice {
        self.known(slot)
            .map_or_else(|| self.unpinned(slot.role, &slot.default), |size| Choice { size, basis: Basis::Pinned })
    }

    fn unpinned(&self, role: AxisRole, default: &Choice) -> Choice {
        let InputSettings { phase, batch, context, .. } = *self.settings;
        let usual = |size| Choice { size, basis: Basis::Usual };
        let default = match (role, batch, context) {
            (AxisRole::Batch, Some(size), _) | (AxisRole::Past, _, Some(size)) => usual(size),
            (AxisRole::Sequence, ..) if phase == Phase::Decode => usual(1),
            (AxisRole::Past, ..) if phase == Phase::Decode => usual(TOKENS),
            _ => default.clone(),
        };
        match self.trial.filter(|trial| trial.role == role && trial.from.is_none_or(|from| from == default.size)) {
            Some(trial) if default.basis == Basis::Usual => usual(trial.to),
            Some(trial) => Choice { size: trial.to, basis: Basis::Guess },
            None => default,
        }
    }

    fn choice(&self, slot: &Slot) -> Choice {
        let own = self.own(slot);
        if own.basis == Basis::Pinned {
            return own;
        }
        if slot.role == AxisRole::Total {
            let part = |role, size| {
                self.of_role
                    .get(&role)
                    .cloned()
                    .unwrap_or_else(|| self.unpinned(role, &Choice { size, basis: Basis::Usual }))
            };
            return Choice {
                size: part(AxisRole::Past, 0).size.saturating_add(part(AxisRole::Sequence, TOKENS).size),
                ..own
            };
        }
        let of_leader = self.of_leader.get(slot.leader.as_str());
        let is_firm = |choice: &&Choice| matches!(choice.basis, Basis::Pinned | Basis::Needed(_));
        let of_role = self.of_role.get(&slot.role);
        let pinned = [of_leader, of_role].into_iter().flatten().find(|choice| choice.basis == Basis::Pinned);
        pinned.or(of_leader.filter(is_firm)).or(of_role).or(of_leader).cloned().unwrap_or(own)
    }
}

pub fn bind(
    ports: &[Port],
    layout: &Layout,
    settings: &InputSettings,
    supplied: &Shapes,
    trial: Option<Trial>,
) -> Result<Bound, InputError> {
    let given: Vec<_> = ports.iter().map(|port| given_shape(port, settings, supplied)).collect::<Result<_, _>>()?;
    let slots: Vec<Vec<Slot>> =
        (0..ports.len()).map(|at| slots_of(&ports[at], &layout.roles[at], given[at], layout)).collect();
    let free: Vec<&Slot> = slots.iter().flatten().filter(|slot| slot.fixed.is_none()).collect();
    refuse_idle_settings(ports, layout, settings, &free.iter().map(|slot| slot.name.as_str()).collect::<Vec<_>>())?;

    let main = slots.get(layout.main).map_or(&[][..], Vec::as_slice);
    let sizer = Sizer::new(main, &free, settings, trial)?;
    let parts = || free.iter().filter(|slot| slot.role != AxisRole::Total);
    let variables: HashMap<&str, usize> = parts().map(|slot| (slot.name.as_str(), sizer.choice(slot).size)).collect();
    let derived = |slot: &Slot| {
        formula(&slot.name, &variables).filter(|_| sizer.known(slot).is_none() && slot.role != AxisRole::Total)
    };
    let size = |slot: &Slot| derived(slot).unwrap_or_else(|| sizer.choice(slot).size);

    let mut axes: IndexMap<&str, Axis> = IndexMap::new();
    let follows = |slot: &Slot| slot.leader != slot.name && !settings.dims.contains_key(&slot.name);
    for slot in parts().filter(|slot| derived(slot).is_none() && !follows(slot)) {
        let Choice { size, basis } = sizer.choice(slot);
        let role = slot.role;
        let is_set = (role == AxisRole::Batch && settings.batch.is_some())
            || (role == AxisRole::Past && settings.context.is_some());
        let pinned = is_set || basis == Basis::Pinned;
        let guessed = basis == Basis::Guess;
        let source = basis.source().filter(|_| !pinned);
        axes.entry(&slot.name).or_insert(Axis { name: slot.name.clone(), size, role, pinned, guessed, source });
    }
    let shape = |(given, slots): (&Option<&[usize]>, &Vec<Slot>)| {
        given.map_or_else(|| slots.iter().map(size).collect(), <[_]>::to_vec)
    };
    let bound = Bound {
        axes: axes.into_values().collect(),
        shapes: given.iter().zip(&slots).map(shape).collect(),
        past: slots.iter().flatten().find(|slot| slot.role == AxisRole::Past).map_or(0, size),
        main: main.iter().map(|slot| (slot.role, size(slot))).collect(),
    };
    let batch = bound.of_main(AxisRole::Batch).unwrap_or(1);
    match settings.batch {
        Some(asked) if asked != batch => Err(InputError::FixedBatch { asked, fixed: batch }),
        _ => Ok(bound),
    }
}

fn slots_of<'a>(port: &'a Port, roles: &[AxisRole], given: Option<&[usize]>, layout: &Layout) -> Vec<Slot<'a>> {
    let slot = |(axis, dim): (usize, &Dim)| {
        let name = port.axis_name(axis).unwrap_or_else(|| format!("{}:{axis}", port.name));
        let role = roles[axis];
        let equal = port.uses.get(axis).and_then(|found| found.same_as.clone());
        let leader = equal.filter(|leader| layout.role_of_axis.get(leader) == Some(&role)).unwrap_or(name.clone());
        let fixed = if let Dim::Fixed(size) = *dim { Some(size) } else { None };
        let given = given.map(|shape| shape[axis]);
        let default = defaults::choose(port, axis, roles, layout);
        Slot { port, name, role, fixed, given, default, leader }
    };
    port.dims().iter().enumerate().map(slot).collect()
}

fn given_shape<'a>(
    port: &Port,
    settings: &'a InputSettings,
    supplied: &'a Shapes,
) -> Result<Option<&'a [usize]>, InputError> {
    let name = &port.name;
    let given = supplied.get(name).or(settings.shapes.get(name));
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
