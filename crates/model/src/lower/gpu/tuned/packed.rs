//! Finds a matrix whose columns are stored as runs of 4-bit or 8-bit codes, which one row can take a word at a time.

use super::shader::Shader;
use crate::lower::gpu::program::{Step, Value};

/// As in `packed.wgsl`.
const RUN: usize = 8;

pub struct PackedColumns<'a> {
    unpacking: &'a Step,
    /// The `Mul` by the scales and the `Sub` of the zeros, each with whether it sees the matrix by column.
    scaling: (&'a Step, bool),
    centring: Option<(&'a Step, bool)>,
}

impl<'a> PackedColumns<'a> {
    /// `matrix` is the right factor of a product.
    pub fn of(steps: &'a [Step], matrix: &Value) -> Option<Self> {
        let &[1, depth, columns] = &matrix.shape[..] else { return None };
        let (mut scaling, mut centring, mut is_by_column) = (None, None, false);
        let mut step = &steps[matrix.step()?];
        while step.node.op != "Unpack" {
            let is_even = || {
                let other = &step.inputs[1];
                let along_depth = if is_by_column { step.shape.len().checked_sub(1)? } else { 0 };
                let is_shared = other.shape.get(along_depth) == Some(&1) && step.shape[along_depth].is_multiple_of(RUN);
                let is_by_row = !is_by_column && step.shape != [depth, columns];
                (other.constant().is_some() && (other.len() == 1 || (is_shared && !is_by_row)))
                    .then_some((step, is_by_column))
            };
            match step.node.op.as_str() {
                "Cast" => {}
                "Transpose" if !is_by_column && step.shape == [depth, columns] => is_by_column = true,
                "Mul" if scaling.is_none() && centring.is_none() => scaling = Some(is_even()?),
                "Sub" if centring.is_none() => centring = Some(is_even()?),
                _ => return None,
            }
            step = steps.get(step.inputs[0].step()?).filter(|earlier| earlier.len() == matrix.len())?;
        }
        let fits = is_by_column && depth.is_multiple_of(RUN) && matches!(step.node.int("bits"), Some(4 | 8));
        fits.then_some(Self { unpacking: step, scaling: scaling?, centring })
    }

    pub fn define_share(&self, shader: &mut Shader) {
        let attribute = |name: &str| self.unpacking.node.int(name).unwrap_or(0) as usize;
        shader.constants(&[("BITS", attribute("bits")), ("IS_SIGNED", attribute("is_signed"))]);
        let word = shader.statements(|body| format!("return {};", body.read(&self.unpacking.inputs[0], "at")));
        shader.include(&format!("fn word(at: u32) -> u32 {{ {word} }}"));
        for (name, found) in [("scale", Some(self.scaling)), ("zero", self.centring)] {
            let statements = found.map_or("return 0.0;".into(), |(step, is_by_column)| {
                let at = if is_by_column { "column * DEPTH + k" } else { "k * COLUMNS + column" };
                let rest = shader.statements(|body| format!("return {};", body.broadcast(&step.inputs[1], step, "at")));
                format!("let at = {at};\n{rest}")
            });
            shader.include(&format!("fn {name}(k: u32, column: u32) -> f32 {{ {statements} }}"));
        }
        shader.include(include_str!("packed.wgsl"));
    }
}
