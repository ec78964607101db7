//! Reductions, alone or with the arithmetic around them, which makes a norm or a softmax one dispatch.

use super::shader::{Shader, WORKGROUP};

/// A lane has at least so many elements of its row, where it shares that with others.
const FEWEST_EACH: usize = 8;
/// From this many rows whose elements lie apart, a lane for each row reads memory in order and still fills a GPU.
const MANY_ROWS: usize = 4096;

/// What it makes of an element `x`, of two such terms `a` and `b`, and of their `total`.
fn formulas(op: &str) -> [&'static str; 3] {
    match op {
        "ReduceMax" => ["x", "max(a, b)", "total"],
        "ReduceMin" => ["x", "min(a, b)", "total"],
        "ReduceProd" => ["x", "a * b", "total"],
        "ReduceMean" => ["x", "a + b", "total / f32(LENGTH)"],
        "ReduceL1" => ["abs(x)", "a + b", "total"],
        "ReduceL2" => ["x * x", "a + b", "sqrt(total)"],
        "ReduceSumSquare" => ["x * x", "a + b", "total"],
        "ReduceLogSum" => ["x", "a + b", "log(total)"],
        "ReduceLogSumExp" => ["exp(x)", "a + b", "log(total)"],
        _ => ["x", "a + b", "total"],
    }
}

/// It stores one element for each row.
pub fn reduction(shader: &mut Shader, at: usize) -> usize {
    let workgroups = reduce(shader, &[at], false);
    shader.store(Some(at));
    workgroups
}

/// It stores whole rows. The last of `reductions` comes first.
pub fn with_reductions(shader: &mut Shader, reductions: &[usize]) -> usize {
    let workgroups = reduce(shader, &Vec::from_iter(reductions.iter().rev().copied()), true);
    shader.store(None);
    workgroups
}

fn reduce(shader: &mut Shader, reductions: &[usize], stores_rows: bool) -> usize {
    let mut cases = [const { String::new() }; 3];
    for (turn, &at) in reductions.iter().enumerate() {
        let step = &shader.steps[at];
        let [term, combined, result] = formulas(&step.node.op);
        let term = shader.statements(|body| format!("let x = {}; return {term};", body.read(&step.inputs[0], "at")));
        for (case, statements) in
            cases.iter_mut().zip([term, format!("return {combined};"), format!("return {result};")])
        {
            *case += &format!("if (turn == {turn}u) {{ {statements} }}\n");
        }
        shader.given.insert(at, format!("reduced[{turn}]"));
    }
    let heads = ["term(turn: u32, at: u32)", "combine(turn: u32, a: f32, b: f32)", "finish(turn: u32, total: f32)"];
    for (head, cases) in heads.iter().zip(cases) {
        shader.include(&format!("fn {head} -> f32 {{ {cases} return 0.0; }}"));
    }
    let first = &shader.steps[reductions[0]];
    let (rows, length) = (first.len(), first.inputs[0].shape[1]);
    let stride = first.inputs[0].shape.get(2).copied().unwrap_or(1);
    let most_lanes = if stride > 1 && rows >= MANY_ROWS { 1 } else { WORKGROUP };
    let lanes = 1 << (length / FEWEST_EACH).clamp(1, most_lanes).ilog2();
    shader.constants(&[
        ("ROWS", rows),
        ("LENGTH", length),
        ("STRIDE", stride),
        ("LANES", lanes),
        ("TURNS", reductions.len()),
        ("STORES_ROWS", stores_rows.into()),
    ]);
    shader.include(include_str!("rows.wgsl"));
    rows.div_ceil(WORKGROUP / lanes)
}
