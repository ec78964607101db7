//! Follows an attention's queries, keys or values back through what only moves, scales or rotates them.

use kernels::attention::Form;

use super::context::MatchContext;
use super::sizes::Size::{self, Fixed};
use crate::graph::{Node, resolve_axis};

/// A value by batch, head, token and feature, and the nodes that have been passed on the way to it.
#[derive(Clone)]
pub struct Side<'a> {
    pub value: &'a str,
    pub scale: f32,
    pub nodes: Vec<&'a Node>,
}

/// The maker of `value`, if it is a `Transpose` by that order.
pub fn transposing<'a>(value: &str, order: [i64; 4], context: &MatchContext<'a>) -> Option<&'a Node> {
    context.index.made_by(value, "Transpose").filter(|node| node.ints("perm") == Some(&order))
}

fn either_way(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    [(node.input(0), node.input(1)), (node.input(1), node.input(0))].into_iter()
}

impl<'a> Side<'a> {
    pub fn new(value: &'a str) -> Self {
        Self { value, scale: 1.0, nodes: Vec::new() }
    }

    pub fn pass(&mut self, nodes: &[&'a Node], to: &'a str) {
        self.nodes.extend(nodes);
        self.value = to;
    }

    /// Past each product with one number, which goes into its scale.
    pub fn pass_scales(&mut self, context: &MatchContext<'a>) {
        while let Some(node) = context.index.producer(self.value).filter(|node| !context.is_taken(node)) {
            let factor = |(own, other): (&'a str, &str)| Some((own, context.number(other)?));
            let found = match node.op.as_str() {
                "Mul" => either_way(node).find_map(factor),
                "Div" => factor((node.input(0), node.input(1))).map(|(own, divisor)| (own, 1.0 / divisor)),
                _ => None,
            };
            let Some((own, factor)) = found.filter(|(_, factor)| factor.is_normal()) else { return };
            self.scale *= factor;
            self.pass(&[node], own);
        }
    }

    /// Past the repetition of each head for those of the queries that share it.
    pub fn pass_repetition(&mut self, context: &MatchContext<'a>) -> Option<()> {
        let joining = context.index.made_by(self.value, "Reshape")?;
        let repeating = context.index.made_by(joining.input(0), "Expand")?;
        let parting = context.index.made_by(repeating.input(0), "Unsqueeze")?;
        let shape = |value: &str| context.sizes.shape(value);
        let &[batch, groups, Fixed(1), tokens, depth] = shape(parting.output(0))? else { return None };
        let times = *shape(repeating.output(0))?.get(2)?;
        let fits = shape(parting.input(0))? == [batch, groups, tokens, depth]
            && shape(repeating.output(0))? == [batch, groups, times, tokens, depth]
            && shape(self.value)? == [batch, context.sizes.product(groups, times)?, tokens, depth];
        fits.then(|| self.pass(&[joining, repeating, parting], parting.input(0)))
    }

    /// The `Concat` of a past and the new tokens that makes it, if one does.
    pub fn appending(&self, context: &MatchContext<'a>) -> Option<&'a Node> {
        let along_tokens = |node: &&Node| node.int("axis").and_then(|axis| resolve_axis(axis, 4)) == Some(2);
        let is_of_four = context.sizes.shape(self.value).is_some_and(|shape| shape.len() == 4);
        let node =
            context.index.made_by(self.value, "Concat").filter(along_tokens).filter(|node| !context.is_taken(node))?;
        (node.inputs.len() == 2 && is_of_four).then_some(node)
    }

    /// Past `x * cos + rotate_half(x) * sin`, as Transformers has it. Returns the cosines and the sines.
    pub fn pass_rotation(&mut self, context: &MatchContext<'a>) -> Option<[&'a str; 2]> {
        let made_by = |value: &str, op: &str| context.index.made_by(value, op);
        let sum = made_by(self.value, "Add")?;
        let mut terms = either_way(sum).filter_map(|(one, other)| made_by(one, "Mul").zip(made_by(other, "Mul")));
        let (nodes, x, angles) = terms.find_map(|(straight, crossed)| {
            either_way(crossed).find_map(|(swapped, sin)| {
                let joining = made_by(swapped, "Concat")
                    .filter(|own| own.inputs.len() == 2 && matches!(own.int("axis"), Some(-1 | 3)))?;
                let negating = made_by(joining.input(0), "Neg")?;
                let (high, low) = made_by(negating.input(0), "Slice").zip(made_by(joining.input(1), "Slice"))?;
                let (x, cos) = either_way(straight).find(|(x, _)| *x == low.input(0) && *x == high.input(0))?;
                let &[_, _, _, Fixed(depth)] = context.sizes.shape(x)? else { return None };
                let is_wide = |own: &str| {
                    context.sizes.shape(own).is_some_and(|own| own.len() <= 4 && own.last() != Some(&Fixed(1)))
                };
                let are_halves = features(low, depth, context)? == (0, depth / 2)
                    && features(high, depth, context)? == (depth / 2, depth);
                let fits = are_halves && depth % 2 == 0 && is_wide(cos) && is_wide(sin);
                fits.then_some(([sum, straight, crossed, joining, negating, high, low], x, [cos, sin]))
            })
        })?;
        self.pass(&nodes, x);
        Some(angles)
    }

    /// Past the split of a token's features into heads. `is_by_token` says that the transposition is passed already.
    pub fn pass_split(&mut self, is_by_token: bool, context: &MatchContext<'a>) -> Form {
        if !is_by_token {
            let Some(turning) = transposing(self.value, [0, 2, 1, 3], context) else { return Form::ByHead };
            self.pass(&[turning], turning.input(0));
        }
        let flat = context.index.made_by(self.value, "Reshape").and_then(|parting| {
            match (context.sizes.shape(parting.input(0))?, context.sizes.shape(self.value)?) {
                (&[batch, tokens, _], &[b, t, Fixed(heads @ 1..), _]) if (batch, tokens) == (b, t) => {
                    Some((parting, heads))
                }
                _ => None,
            }
        });
        let Some((parting, heads)) = flat else { return Form::ByToken };
        self.pass(&[parting], parting.input(0));
        Form::Flat(heads as usize)
    }

    /// Its batch and its tokens, in that form.
    pub fn rows(&self, form: Form, context: &MatchContext) -> Option<[Size; 2]> {
        let shape = context.sizes.shape(self.value)?;
        Some([*shape.first()?, *shape.get(if form == Form::ByHead { 2 } else { 1 })?])
    }
}

/// The start and the end of a `Slice` of the last of four axes, which has so many.
fn features(slice: &Node, depth: i64, context: &MatchContext) -> Option<(i64, i64)> {
    let one = |at: usize| <[i64; 1]>::try_from(context.sizes.fixed(slice.input(at))?).ok().map(|[only]| only);
    let is_plain = matches!(one(3)?, -1 | 3) && (slice.input(4).is_empty() || one(4)? == 1);
    is_plain.then_some((one(1)?, one(2)?.min(depth)))
}
