//! The two products of an attention and the softmax between them, for a few queries at a time.

use std::array::from_fn;

use rayon::prelude::*;
use rten_tensor::Tensor;

use super::{Attention, Form, Heads};
use crate::curves::exponentiate;
use crate::lanes::*;
use crate::tiles::{Floats, PANEL, Panels, Rows};

/// From so many queries on, packing the keys and the values pays.
const FEWEST_IN_TILES: usize = 6;
/// The queries whose scores are held at once.
const BLOCK: usize = 30;
/// So many features of a value are summed at once.
const SPAN: usize = 32;

pub(super) struct Scores<'a> {
    spec: &'a Attention,
    queries: Heads<'a>,
    keys: Heads<'a>,
    values: Heads<'a>,
    bias: Option<Heads<'a>>,
    batch: usize,
    heads: usize,
}

impl<'a> Scores<'a> {
    /// `None` where the shapes do not fit together.
    pub fn new(
        spec: &'a Attention,
        queries: Heads<'a>,
        keys: Heads<'a>,
        values: Heads<'a>,
        bias: Option<Heads<'a>>,
    ) -> Option<Self> {
        let all = || [&queries, &keys, &values].into_iter().chain(&bias);
        let batch = all().map(|own| own.sizes[0]).find(|&size| size != 1).unwrap_or(1);
        let heads = all().map(|own| own.sizes[1]).max()?;
        let ([.., length, depth], total) = (queries.sizes, keys.sizes[2]);
        let is_shared = |own: &Heads| heads.checked_rem(own.sizes[1]) == Some(0) && own.sizes[2] == total;
        let covers = |bias: &Heads| match bias.sizes[3] {
            columns if columns > total && spec.mask.is_some_and(|mask| mask.is_cut) => true,
            columns => columns == total || columns == 1,
        };
        let fits = queries.spreads_to([batch, heads, length])
            && [&keys, &values].into_iter().all(|own| is_shared(own) && [1, batch].contains(&own.sizes[0]))
            && keys.sizes[3] == depth
            && bias.as_ref().is_none_or(|bias| bias.spreads_to([batch, heads, length]) && covers(bias))
            && (!spec.is_causal || length <= total);
        fits.then_some(Self { spec, queries, keys, values, bias, batch, heads })
    }

    pub fn result(&self) -> Tensor<f32> {
        let Self { batch, heads, .. } = *self;
        let (length, width) = (self.queries.sizes[2], self.values.sizes[3]);
        let mut by_head = vec![0.0; batch * heads * length * width];
        if !by_head.is_empty() && self.keys.sizes[2] > 0 && self.keys.sizes[3] > 0 {
            let sharing = if self.keys.sizes[1] == self.values.sizes[1] { heads / self.keys.sizes[1] } else { 1 };
            let together = if length < FEWEST_IN_TILES { 1 } else { sharing };
            by_head.par_chunks_mut(together * length * width).enumerate().for_each(|(at, made)| {
                let (batch, head) = (at * together / heads, at * together % heads);
                if length < FEWEST_IN_TILES {
                    self.one_by_one(batch, head, made)
                } else {
                    self.in_tiles(batch, head, made)
                }
            });
        }
        let shape = match self.spec.result {
            Form::ByHead => return Tensor::from_data(&[batch, heads, length, width], by_head),
            Form::ByToken => vec![batch, length, heads, width],
            Form::Flat(_) => vec![batch, length, heads * width],
        };
        if length == 1 {
            return Tensor::from_data(shape.as_slice(), by_head);
        }
        let mut by_token = vec![0.0; by_head.len()];
        for (at, row) in by_token.chunks_exact_mut(width.max(1)).enumerate() {
            let (text, token, head) = (at / heads / length, at / heads % length, at % heads);
            let own = &by_head[((text * heads + head) * length + token) * width..][..width];
            map_in_place(row, |at, _| load_at(own, at));
        }
        Tensor::from_data(shape.as_slice(), by_token)
    }

    /// That of `side` which this head of the queries uses.
    fn shared(&self, side: &Heads, head: usize) -> usize {
        head / (self.heads / side.sizes[1])
    }

    /// Turns one query's scaled scores into its weights, but for a factor, which it returns.
    fn weigh(&self, batch: usize, head: usize, query: usize, scores: &mut [f32]) -> f32 {
        match self.bias.as_ref().map(|bias| bias.row(batch, head, query)) {
            Some(&[bias]) => map_in_place(scores, |_, score| f32x4_add(score, f32x4_splat(bias))),
            Some(bias) => map_in_place(scores, |at, score| f32x4_add(score, load_at(bias, at))),
            None => {}
        }
        let later = if self.spec.is_causal { self.queries.sizes[2] - 1 - query } else { 0 };
        let (seen, hidden) = scores.split_at_mut(scores.len() - later);
        hidden.fill(0.0);
        let sum = exponentiate(seen);
        if sum.is_nan() && self.spec.zeroes_nan {
            seen.fill(0.0);
            return 0.0;
        }
        sum.recip()
    }

    /// For one head, straight from the keys and the values as they lie.
    fn one_by_one(&self, batch: usize, head: usize, made: &mut [f32]) {
        let Self { queries, keys, values, .. } = self;
        let (of_keys, of_values) = (self.shared(keys, head), self.shared(values, head));
        let mut scores = vec![0.0; keys.sizes[2]];
        for (query, made) in made.chunks_exact_mut(values.sizes[3]).enumerate() {
            let own = queries.row(batch, head, query);
            for (token, score) in scores.iter_mut().enumerate() {
                *score = dot(own, keys.row(batch, of_keys, token)) * self.spec.scale;
            }
            let factor = self.weigh(batch, head, query, &mut scores);
            map_in_place(&mut scores, |_, weight| f32x4_mul(weight, f32x4_splat(factor)));
            let (spans, rest) = made.as_chunks_mut::<SPAN>();
            for (at, made) in spans.iter_mut().enumerate() {
                let mut sums = [f32x4_splat(0.0); SPAN / 4];
                for (token, &weight) in scores.iter().enumerate() {
                    let value = values.row(batch, of_values, token).as_chunks::<SPAN>().0[at].as_chunks::<4>().0;
                    sums = from_fn(|at| multiply_add(f32x4_splat(weight), load(value[at]), sums[at]));
                }
                *made = bytemuck::cast(sums.map(store::<[f32; 4]>));
            }
            for (token, &weight) in scores.iter().enumerate().filter(|_| !values.sizes[3].is_multiple_of(SPAN)) {
                let value = &values.row(batch, of_values, token)[spans.len() * SPAN..];
                map_in_place(rest, |at, sum| multiply_add(f32x4_splat(weight), load_at(value, at), sum));
            }
        }
    }

    /// For the heads from `first` on, which share their keys and values.
    fn in_tiles(&self, batch: usize, first: usize, made: &mut [f32]) {
        let Self { queries, keys, values, .. } = self;
        let (of_keys, of_values) = (self.shared(keys, first), self.shared(values, first));
        let ([.., length, depth], [.., total, width]) = (queries.sizes, values.sizes);
        let key = |token: usize, k: usize| {
            keys.floats[keys.start(batch, of_keys, token.min(total - 1)) + k] * self.spec.scale
        };
        let keys = Panels::<Floats>::new(depth, total, |k, first| from_fn(|at| key(first + at, k)));
        let values = Panels::<Floats>::new(total, width, |token, first| {
            let row = values.row(batch, of_values, token);
            bytemuck::cast([first, first + 4].map(|at| store::<[f32; 4]>(load_at(row, at))))
        });
        let [scores_room, room] = [total, width].map(|columns| columns.next_multiple_of(PANEL));
        let scratch = || (vec![0.0; BLOCK * scores_room], vec![0.0; BLOCK * room]);
        made.par_chunks_mut(BLOCK * width).enumerate().with_min_len(4).for_each_init(
            scratch,
            |(scores, mixed), (block, made)| {
                let places = (block * BLOCK..).take(made.len() / width).map(|at| (first + at / length, at % length));
                let starts = Vec::from_iter(places.clone().map(|(head, query)| queries.start(batch, head, query)));
                let rows =
                    Rows { words: bytemuck::cast_slice(&queries.floats), starts: &starts, runs: &[0], run: depth };
                keys.multiply_block(rows, 0..keys.count(), &[], bytemuck::cast_slice_mut(scores));
                let weighed = places.zip(scores.chunks_exact_mut(scores_room));
                let factors = Vec::from_iter(
                    weighed.map(|((head, query), scores)| self.weigh(batch, head, query, &mut scores[..total])),
                );
                let starts = Vec::from_iter((0..starts.len()).map(|row| row * scores_room));
                let rows = Rows { words: bytemuck::cast_slice(scores), starts: &starts, runs: &[0], run: total };
                values.multiply_block(rows, 0..values.count(), &[], bytemuck::cast_slice_mut(mixed));
                for ((made, mixed), factor) in made.chunks_exact_mut(width).zip(mixed.chunks_exact(room)).zip(factors) {
                    map_in_place(made, |at, _| f32x4_mul(load_at(mixed, at), f32x4_splat(factor)));
                }
            },
        );
    }
}

#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [f32x4_splat(0.0); 4];
    for (a, b) in a.iter().zip(b) {
        sums = from_fn(|at| multiply_add(load(a.as_chunks::<4>().0[at]), load(b.as_chunks::<4>().0[at]), sums[at]));
    }
    let [first, second, third, fourth]: [f32; 4] =
        store(f32x4_add(f32x4_add(sums[0], sums[1]), f32x4_add(sums[2], sums[3])));
    a_rest.iter().zip(b_rest).fold((first + second) + (third + fourth), |sum, (a, b)| sum + a * b)
}
