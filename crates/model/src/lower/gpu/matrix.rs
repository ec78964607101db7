//! Matrix products. For wonnx's own shaders, most become 1 × 1 convolutions.
//!
//! wonnx's own `MatMul` is wrong at many sizes and runs one invocation to a workgroup. Its `Conv` takes any size and
//! runs 256. With the right matrix as the image and the left one as the kernel, neither needs transposing.

use super::arithmetic::{at_rank, broadcast};
use super::program::{MAX_WORKGROUPS, Program, Value, op};
use super::refusal::Refusal;
use super::site::{Rule, Site};
use crate::lower::window::Window;

/// From this many rows, padding them to reach the vectorised shader pays for the two copies.
const ROWS_WORTH_PADDING: usize = 16;

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name {
        "MatMul" => matmul,
        "Gemm" => gemm,
        "Einsum" => einsum,
        _ => return None,
    })
}

impl Program {
    /// Both have two axes or more, and those before the last two broadcast.
    pub fn matmul(&self, a: &Value, b: &Value) -> Value {
        let (a_stack, a_matrix) = a.shape.split_at(a.shape.len() - 2);
        let (b_stack, b_matrix) = b.shape.split_at(b.shape.len() - 2);
        let rows = a_matrix[0];
        let depth = a_matrix[1];
        let columns = b_matrix[1];
        let stack = broadcast(&[a_stack, b_stack]);
        let count: usize = stack.iter().product();
        let product = if b.len() == depth * columns {
            self.rows_times_matrix(&a.view(&[count * rows, depth]), &b.view(b_matrix))
        } else if a.len() == rows * depth && self.is_tuned {
            self.stacks_in_tiles(&a.view(&[1, rows, depth]), &b.view(&[count, depth, columns]))
        } else if a.len() == rows * depth {
            self.pointwise(&b.view(&[count, depth, columns]), &a.view(a_matrix), 1)
        } else {
            let a = self.expand(a, &[&stack, a_matrix].concat()).view(&[count, rows, depth]);
            self.stack_times_stack(&a, &self.expand(b, &[&stack, b_matrix].concat()).view(&[count, depth, columns]))
        };
        product.view(&[stack.as_slice(), &[rows, columns]].concat())
    }

    /// For our own shader, which takes any sizes. A stack of one matrix is broadcast.
    fn stacks_in_tiles(&self, a: &Value, b: &Value) -> Value {
        self.dispatch_by(16, op("MatMul"), &[a, b], &[a.shape[0].max(b.shape[0]), a.shape[1], b.shape[2]])
    }

    /// A grouped convolution has no vectorised shader, so here wonnx's `MatMul` is used at the sizes it gets right.
    fn stack_times_stack(&self, a: &Value, b: &Value) -> Value {
        if self.is_tuned {
            return self.stacks_in_tiles(a, b);
        }
        let count = a.shape[0];
        let rows = a.shape[1];
        let depth = a.shape[2];
        let columns = b.shape[2];
        let is_exact = |invocations: usize| invocations.is_multiple_of(invocations.div_ceil(MAX_WORKGROUPS));
        let in_fours = [rows, depth, columns].iter().all(|size| size.is_multiple_of(4));
        if in_fours && count <= MAX_WORKGROUPS && is_exact(rows / 4 * (columns / 4)) {
            return self.dispatch_by(16, op("MatMul"), &[a, b], &[count, rows, columns]);
        }
        self.pointwise(&b.view(&[1, count * depth, columns]), &a.view(&[count * rows, depth]), count)
    }

    fn rows_times_matrix(&self, a: &Value, b: &Value) -> Value {
        let rows = a.shape[0];
        let depth = a.shape[1];
        let columns = b.shape[1];
        if self.is_tuned {
            return self.stacks_in_tiles(&a.view(&[1, rows, depth]), &b.view(&[1, depth, columns]));
        }
        let padded =
            if depth.is_multiple_of(16) && rows >= ROWS_WORTH_PADDING { rows.next_multiple_of(4) } else { rows };
        let a = self.join(&[a.clone(), Value::table(&[padded - rows, depth], |_| 0.0)]).view(&[padded, depth]);
        let product = self.pointwise(&b.view(&[1, depth, columns]), &a, 1).view(&[padded, columns]);
        if padded == rows { product } else { self.slice(&product, 0, 0..rows) }
    }

    /// `image` is batch, channel and position; `kernel` is output channel and input channel.
    fn pointwise(&self, image: &Value, kernel: &Value, groups: usize) -> Value {
        let batch = image.shape[0];
        let channels = image.shape[1];
        let positions = image.shape[2];
        let image = image.view(&[batch, channels, 1, positions]);
        let kernel = kernel.view(&[kernel.shape[0], kernel.shape[1], 1, 1]);
        self.conv(&image, &kernel, None, &[Window::POINT; 2], groups, &[1, positions])
    }
}

fn matmul(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let a = at.input(0)?;
    let b = at.input(1)?;
    let b = if b.shape.len() < 2 { b.view(&[b.len(), 1]) } else { b };
    Ok(p.matmul(&a.view(&at_rank(&a.shape, 2)), &b))
}

fn gemm(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let matrix = |index: usize, flag: &str| match at.input(index)? {
        x if x.shape.len() != 2 => Err(Refusal::NotAMatrix(index)),
        x => Ok(if at.flag(flag) { p.transpose(&x, &[1, 0]) } else { x }),
    };
    let product = p.scale(&p.matmul(&matrix(0, "transA")?, &matrix(1, "transB")?), at.float("alpha", 1.0));
    Ok(at.optional(2).map_or(product.clone(), |bias| p.add(&product, &p.scale(&bias, at.float("beta", 1.0)))))
}

/// An operand of an `Einsum`, with a label for each axis.
struct Labelled(Value, Vec<char>);

impl Labelled {
    /// With the axes of each group joined into one. Axes in no group are summed.
    fn grouped(&self, p: &Program, groups: &[&[char]]) -> Value {
        let Self(x, labels) = self;
        let axes = |group: &[char]| -> Vec<usize> {
            group.iter().filter_map(|label| labels.iter().position(|other| other == label)).collect()
        };
        let kept = axes(&groups.concat());
        let summed: Vec<usize> = (0..labels.len()).filter(|axis| !kept.contains(axis)).collect();
        let mut x = p.transpose(x, &[kept.as_slice(), &summed].concat());
        if !summed.is_empty() {
            x = p.reduce("ReduceSum", &x, kept.len()..labels.len());
        }
        let size = |group: &&[char]| axes(group).iter().map(|&axis| self.0.shape[axis]).product();
        x.view(&groups.iter().map(size).collect::<Vec<usize>>())
    }

    fn size(&self, label: char) -> Option<usize> {
        self.1.iter().position(|&other| other == label).map(|axis| self.0.shape[axis])
    }

    /// The product of two operands, summed over the labels that are not `needed` later.
    fn times(&self, p: &Program, other: &Self, needed: &[char]) -> Result<Self, Refusal> {
        let those = |of: &Self, test: &dyn Fn(&char) -> bool| of.1.iter().copied().filter(test).collect::<Vec<char>>();
        let stack = those(self, &|label| other.1.contains(label) && needed.contains(label));
        let depth = those(self, &|label| other.1.contains(label) && !needed.contains(label));
        let rows = those(self, &|label| !other.1.contains(label) && needed.contains(label));
        let columns = those(other, &|label| !self.1.contains(label) && needed.contains(label));
        if stack.iter().chain(&depth).any(|&label| self.size(label) != other.size(label)) {
            return Err(Refusal::BeyondShaders("it broadcasts one operand over another"));
        }
        let product =
            p.matmul(&self.grouped(p, &[&stack, &rows, &depth]), &other.grouped(p, &[&stack, &depth, &columns]));
        let labels = [stack, rows, columns].concat();
        let shape: Vec<usize> = labels.iter().filter_map(|&label| self.size(label).or(other.size(label))).collect();
        Ok(Self(product.view(&shape), labels))
    }
}

/// The labels of a term, with digits for the axes under its ellipsis, counted from the last.
fn labels_of(term: &str, rank: usize) -> Result<Vec<char>, Refusal> {
    let hidden = (rank + 3).saturating_sub(term.len()).min(10);
    let digits: String = ('0'..='9').take(hidden).collect::<Vec<_>>().into_iter().rev().collect();
    let labels: Vec<char> = term.replace("...", &digits).chars().collect();
    let repeats = labels.iter().enumerate().any(|(at, label)| labels[..at].contains(label));
    if repeats || labels.len() != rank { Err(Refusal::NoForm(format!("the term \"{term}\""))) } else { Ok(labels) }
}

fn einsum(p: &Program, at: &Site) -> Result<Value, Refusal> {
    let equation = at.node.text("equation").unwrap_or_default().replace(' ', "");
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let label = |(term, x): (&str, Value)| labels_of(term, x.shape.len()).map(|labels| Labelled(x, labels));
    let mut operands = terms.split(',').zip(at.inputs()?).map(label).collect::<Result<Vec<_>, _>>()?;
    let implicit = || {
        let once = ('A'..='z').filter(|&letter| terms.matches(letter).count() == 1);
        "...".chars().chain(once).collect::<String>()
    };
    let result = labels_of(&result.map_or_else(implicit, String::from), at.output.shape.len())?;
    operands.reverse();
    let mut product = operands.pop().ok_or(Refusal::Malformed("it has no inputs"))?;
    while let Some(next) = operands.pop() {
        let needed: Vec<char> = operands.iter().flat_map(|later| &later.1).chain(&result).copied().collect();
        product = product.times(p, &next, &needed)?;
    }
    Ok(product.grouped(p, &[&result]))
}
