//! What is known of each node: who makes and reads its values, and what a report measured of it.

use std::collections::HashMap;

use contract::protocol::diagram::{Figures, Outline, Overlay};
use contract::reports::OperatorRole;
use contract::settings::Device;

#[derive(Default)]
pub struct Measured {
    pub overlay: Overlay,
    /// By value.
    pub producers: Vec<Option<usize>>,
    pub readers: Vec<Vec<usize>>,
    /// By node, the overlay's operators that do its work.
    pub operators: Vec<Vec<usize>>,
    /// By node. A fused kernel's time is on the node that it is named after.
    figures: Vec<Figures>,
}

impl Measured {
    pub fn of(Outline { nodes, values, .. }: &Outline, overlay: Overlay) -> Self {
        let mut producers = vec![None; values.len()];
        let mut readers = vec![Vec::new(); values.len()];
        let mut figures = Vec::new();
        let mut operators = vec![Vec::new(); nodes.len()];
        for (at, node) in nodes.iter().enumerate() {
            node.writes.iter().for_each(|&value| producers[value] = Some(at));
            node.reads.iter().for_each(|&value| readers[value].push(at));
            let [blocking, blocking_wonnx] = [&node.stops_rten, &node.stops_wonnx].map(|why| why.is_some().into());
            figures.push(Figures { flops: node.flops, blocking, blocking_wonnx, ..Figures::default() });
        }
        let places: HashMap<&String, usize> = nodes.iter().enumerate().map(|(at, node)| (&node.name, at)).collect();
        for (row, operator) in overlay.operators.iter().enumerate() {
            for &node in operator.sources.iter().filter_map(|name| places.get(name)) {
                operators[node].push(row);
                figures[node].on_gpu |= usize::from(operator.device == Device::Webgpu);
                figures[node].on_cpu |=
                    usize::from(operator.device == Device::Cpu && operator.role == OperatorRole::Work);
            }
            if let Some(&node) = places.get(&operator.name) {
                *figures[node].ms.get_or_insert(0.0) += operator.ms;
            }
        }
        for point in &overlay.errors {
            if let Some(&node) = places.get(&point.node) {
                let more = Figures { error: point.error, is_broken: point.error.is_none(), ..Figures::default() };
                figures[node] = joined(figures[node], more);
            }
        }
        Self { overlay, producers, readers, operators, figures }
    }

    pub fn figures(&self, nodes: &[usize]) -> Figures {
        nodes.iter().map(|&node| self.figures[node]).fold(Figures::default(), joined)
    }
}

fn joined(a: Figures, b: Figures) -> Figures {
    Figures {
        ms: a.ms.into_iter().chain(b.ms).reduce(|a, b| a + b),
        flops: a.flops.into_iter().chain(b.flops).reduce(u64::saturating_add),
        error: a.error.into_iter().chain(b.error).reduce(f64::max),
        is_broken: a.is_broken || b.is_broken,
        on_gpu: a.on_gpu + b.on_gpu,
        on_cpu: a.on_cpu + b.on_cpu,
        blocking: a.blocking + b.blocking,
        blocking_wonnx: a.blocking_wonnx + b.blocking_wonnx,
    }
}
