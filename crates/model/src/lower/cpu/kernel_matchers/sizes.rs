//! Which sizes are equal whatever the inputs' are. It follows an exporter's arithmetic on shapes, so that a matcher can tell
//! what a `Reshape` does, and that arithmetic can go. The names that a file gives its axes are not trusted.

use std::collections::HashMap;

use tensor::{DType, Tensor};

use crate::graph::{Graph, Node, resolve_axis};
use crate::statics::{BROADCASTING, SAME_SHAPE, Statics, among, shape_range};

/// A longer list of whole numbers is no shape.
const LONGEST: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Size {
    Fixed(i64),
    /// It is not negative, and equals any other with this number.
    Free(usize),
}

use Size::{Fixed, Free};

#[derive(Default)]
pub struct Sizes<'a> {
    shapes: HashMap<&'a str, Vec<Size>>,
    /// The elements of scalars and lists that hold sizes.
    lists: HashMap<&'a str, Vec<Size>>,
    /// By their two factors.
    products: HashMap<[Size; 2], Size>,
    count: usize,
}

impl<'a> Sizes<'a> {
    pub fn of(graph: &'a Graph, statics: &Statics) -> Self {
        let mut sizes = Self::default();
        for (name, weight) in &graph.weights {
            let is_list = weight.dtype.is_integer() && weight.shape.len() <= 1 && weight.len() <= LONGEST;
            sizes.lists.extend(is_list.then(|| (name.as_str(), weight.to_i64s().into_iter().map(Fixed).collect())));
        }
        graph
            .input_names()
            .chain(graph.weights.keys().map(String::as_str))
            .for_each(|name| sizes.note(name, None, statics));
        for node in &graph.nodes {
            let list = sizes.list_of(node, statics).filter(|list| list.len() <= LONGEST);
            sizes.lists.extend(list.map(|list| (node.output(0), list)));
            let mut shape = sizes.shape_of(node, statics);
            node.outputs.iter().for_each(|name| sizes.note(name, shape.take(), statics));
        }
        sizes
    }

    pub fn shape(&self, value: &str) -> Option<&[Size]> {
        self.shapes.get(value).map(Vec::as_slice)
    }

    pub fn list(&self, value: &str) -> Option<&[Size]> {
        self.lists.get(value).map(Vec::as_slice)
    }

    pub fn fixed(&self, value: &str) -> Option<Vec<i64>> {
        self.list(value)?.iter().map(|size| if let Fixed(size) = size { Some(*size) } else { None }).collect()
    }

    pub fn constant(&self, value: &str, statics: &Statics) -> Option<Tensor> {
        let (list, dtype) = Some((self.fixed(value)?, statics.dtype(value))).filter(|(_, dtype)| dtype.is_integer())?;
        let shape = if statics.rank(value).filter(|&rank| rank <= 1)? == 0 { Vec::new() } else { vec![list.len()] };
        (list.len() == shape.iter().product::<usize>()).then(|| Tensor::i64s(&shape, list).cast(dtype))
    }

    fn fresh(&mut self) -> Size {
        self.count += 1;
        Free(self.count)
    }

    /// Each size that is not known gets a number of its own.
    fn note(&mut self, value: &'a str, known: Option<Vec<Option<Size>>>, statics: &Statics) {
        let fixed = |axis: usize| statics.size(value, axis as i64).map(|size| Fixed(size as i64));
        if let Some(known) = known.or_else(|| Some((0..statics.rank(value)?).map(fixed).collect())) {
            let shape = known.into_iter().map(|size| size.unwrap_or_else(|| self.fresh())).collect();
            self.shapes.insert(value, shape);
        }
    }

    /// If it is known by now.
    pub fn product(&self, a: Size, b: Size) -> Option<Size> {
        match (a.min(b), a.max(b)) {
            (Fixed(a), Fixed(b)) => a.checked_mul(b).map(Fixed),
            (Fixed(1), other) => Some(other),
            (a, b) => self.products.get(&[a, b]).copied(),
        }
    }

    fn multiply(&mut self, a: Size, b: Size) -> Option<Size> {
        self.product(a, b).or_else(|| {
            let is_size = |size: Size| size >= Fixed(0);
            let product = (is_size(a) && is_size(b) && a.max(b) > Fixed(i64::MAX)).then(|| self.fresh())?;
            self.products.insert([a.min(b), a.max(b)], product);
            Some(product)
        })
    }

    fn list_of(&mut self, node: &Node, statics: &Statics) -> Option<Vec<Size>> {
        let list = |at: usize| self.lists.get(node.input(at)).cloned();
        let is_flat = statics.rank(node.output(0)).is_some_and(|rank| rank <= 1);
        let element = |list: &[Size], at: usize| list.get(if list.len() == 1 { 0 } else { at }).copied();
        match node.op.as_str() {
            "Shape" => {
                self.shape(node.input(0)).and_then(|shape| shape.get(shape_range(node, shape.len()))).map(Vec::from)
            }
            _ if !is_flat => None,
            "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => list(0),
            "Cast" => list(0).filter(|_| matches!(statics.dtype(node.output(0)), DType::I32 | DType::I64)),
            "Concat" => (0..node.inputs.len()).map(list).collect::<Option<Vec<_>>>().map(|lists| lists.concat()),
            "Gather" => {
                let all = list(0)?;
                self.fixed(node.input(1))?.into_iter().map(|at| Some(all[resolve_axis(at, all.len())?])).collect()
            }
            "Slice" => {
                let (all, is_plain) = (list(0)?, node.input(4).is_empty() || self.fixed(node.input(4))? == [1]);
                let bound = |at: usize| {
                    let (&bound, length) = (self.fixed(node.input(at))?.first()?, all.len() as i64);
                    Some(if bound < 0 { bound.saturating_add(length) } else { bound }.clamp(0, length) as usize)
                };
                all.get(bound(1)?..bound(2)?).filter(|_| is_plain).map(Vec::from)
            }
            "ConstantOfShape" => {
                let value = node.tensor("value").filter(|value| value.dtype.is_integer())?.item()?;
                let length =
                    usize::try_from(*self.fixed(node.input(0))?.first()?).ok().filter(|&length| length <= LONGEST)?;
                Some(vec![Fixed(value as i64); length])
            }
            "Add" | "Div" | "Equal" | "Mul" | "Where" => {
                let lists = (0..node.inputs.len()).map(list).collect::<Option<Vec<_>>>()?;
                let length = lists.iter().map(Vec::len).find(|&length| length != 1).unwrap_or(1);
                let elements = |at: usize| lists.iter().map(|list| element(list, at)).collect::<Option<Vec<_>>>();
                (0..length).map(|at| self.combine(&node.op, &elements(at)?)).collect()
            }
            _ => None,
        }
    }

    fn combine(&mut self, op: &str, sizes: &[Size]) -> Option<Size> {
        Some(match (op, sizes) {
            ("Mul", &[a, b]) => self.multiply(a, b)?,
            ("Add", &[Fixed(a), Fixed(b)]) => Fixed(a.checked_add(b)?),
            ("Div", &[Fixed(a), Fixed(b)]) => Fixed(a.checked_div(b)?),
            ("Add", &[a, b]) if a.min(b) >= Fixed(0) => self.fresh(),
            ("Equal", &[Fixed(a), Fixed(b)]) => Fixed((a == b).into()),
            ("Equal", &[a, b]) if a.min(b) < Fixed(0) => Fixed(0),
            ("Where", &[Fixed(condition), a, b]) => *[b, a].get(usize::from(condition != 0))?,
            _ => return None,
        })
    }

    fn shape_of(&mut self, node: &Node, statics: &Statics) -> Option<Vec<Option<Size>>> {
        let shape = |at: usize| self.shape(node.input(at));
        let known = |sizes: &[Size]| Vec::from_iter(sizes.iter().copied().map(Some));
        let with = |axis: i64, size: Option<Size>| {
            let mut own = known(shape(0)?);
            let axis = resolve_axis(axis, own.len())?;
            own[axis] = size;
            Some(own)
        };
        match node.op.as_str() {
            op if among(op, SAME_SHAPE) || op.ends_with("LayerNormalization") && !op.contains("Embed") => {
                shape(0).map(known)
            }
            op if among(op, BROADCASTING) => {
                Some(broadcast(&(0..node.inputs.len()).map(shape).collect::<Option<Vec<_>>>()?))
            }
            "Expand" => Some(broadcast(&[shape(0)?, self.list(node.input(1))?])),
            "Transpose" => node
                .ints("perm")?
                .iter()
                .map(|&axis| Some(Some(*shape(0)?.get(usize::try_from(axis).ok()?)?)))
                .collect(),
            "Concat" => {
                let axis = resolve_axis(node.int("axis")?, shape(0)?.len())?;
                let add = |sum: i64, at: usize| {
                    if let Fixed(size) = *shape(at)?.get(axis)? { sum.checked_add(size) } else { None }
                };
                with(axis as i64, (0..node.inputs.len()).try_fold(0, add).map(Fixed))
            }
            "Slice" => match self.fixed(node.input(3))?[..] {
                [axis] if shape(0)?.len() > 1 => with(axis, None),
                _ => None,
            },
            "Unsqueeze" => {
                let (mut own, [axis]) = (known(shape(0)?), statics.list(node, "axes", 1)?[..].try_into().ok()?);
                own.insert(resolve_axis(axis, own.len() + 1)?, Some(Fixed(1)));
                Some(own)
            }
            "Gather" => {
                let axis = resolve_axis(node.int("axis").unwrap_or(0), shape(0)?.len())?;
                Some(known(&[&shape(0)?[..axis], shape(1)?, &shape(0)?[axis + 1..]].concat()))
            }
            "ReduceMean" if node.int("keepdims") != Some(0) => match statics.list(node, "axes", 1)?[..] {
                [axis] => with(axis, Some(Fixed(1))),
                _ => None,
            },
            "com.microsoft.MatMulNBits" => with(-1, node.int("N").map(Fixed)),
            "MatMul" | "MatMulInteger" => {
                let ((a, [rows, _]), (b, [_, columns])) =
                    (shape(0)?.split_last_chunk()?, shape(1)?.split_last_chunk()?);
                Some([broadcast(&[a, b]), known(&[*rows, *columns])].concat())
            }
            "Reshape" if node.int("allowzero") != Some(1) => Some(reshaped(shape(0), self.list(node.input(1))?)),
            _ => None,
        }
    }
}

fn broadcast(shapes: &[&[Size]]) -> Vec<Option<Size>> {
    let size = |back: usize| {
        let mut sizes = Vec::from_iter(shapes.iter().filter_map(|shape| shape.iter().nth_back(back).copied()));
        sizes.retain(|&size| size != Fixed(1));
        sizes.sort_unstable();
        sizes.dedup();
        match sizes[..] {
            [] => Some(Fixed(1)),
            [only] | [only @ Fixed(_), ..] => Some(only),
            _ => None,
        }
    };
    (0..shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)).rev().map(size).collect()
}

/// A free size that happens to be 0 would copy the input's, but then there are no elements to get wrong.
fn reshaped(input: Option<&[Size]>, target: &[Size]) -> Vec<Option<Size>> {
    let stated = |(axis, &size): (usize, &Size)| match size {
        Fixed(0) => input?.get(axis).copied(),
        Fixed(..0) => None,
        _ => Some(size),
    };
    let mut shape = Vec::from_iter(target.iter().enumerate().map(stated));
    let left_over = || {
        let (mut free, mut fixed) = (Vec::new(), [1_i64; 2]);
        for &size in input? {
            if let Fixed(size) = size { fixed[0] = fixed[0].checked_mul(size)? } else { free.push(size) }
        }
        for (_, size) in target.iter().zip(&shape).filter(|(stated, _)| **stated != Fixed(-1)) {
            match (*size)? {
                Fixed(size) => fixed[1] = fixed[1].checked_mul(size)?,
                size => _ = free.swap_remove(free.iter().position(|&own| own == size)?),
            }
        }
        match (&free[..], fixed[0].checked_div(fixed[1]).filter(|_| fixed[0] % fixed[1] == 0)?) {
            ([], rest) => Some(Fixed(rest)),
            ([only], 1) => Some(*only),
            _ => None,
        }
    };
    if let Some((axis, size)) = target.iter().position(|&size| size == Fixed(-1)).zip(left_over()) {
        shape[axis] = Some(size);
    }
    shape
}
