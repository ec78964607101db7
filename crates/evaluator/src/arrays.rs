//! Examples that are tensors already. Their files name them in several ways.

use contract::format;
use contract::protocol::review::Fed;
use contract::reports::Port;
use contract::settings::Modality;
use data::inputs::Layout;
use tensor::{Tensor, Tensors};

use crate::input_spec::Prepared;

pub fn prepare(arrays: Tensors, ports: &[Port]) -> Prepared {
    let is_alone = arrays.len() == 1;
    let place = |(name, array): (String, Tensor)| {
        let by_number = || ports.get(name.strip_prefix("input_")?.parse::<usize>().ok()?);
        let main = || ports.get(Layout::of(ports, Modality::Auto).main).filter(|_| is_alone);
        match ports.iter().find(|port| port.name == name).or_else(by_number).or_else(main) {
            // One example is often saved without its batch.
            Some(port) if array.shape.len() + 1 == port.dims().len() => {
                (port.name.clone(), array.reshaped(&[&[1], &array.shape[..]].concat()))
            }
            Some(port) => (port.name.clone(), array),
            None => (name, array),
        }
    };
    let arrays: Tensors = arrays.into_iter().map(place).collect();
    let sizes = arrays.iter().map(|(name, array)| format!("{name} {}", format::shape(&array.shape)));
    let fed = Fed { caption: format::first_few(sizes, 3).join(", "), ..Fed::default() };
    Prepared { arrays, valid: None, fed, was_cut: false }
}
