// One invocation's share of a product with one row: every eighth term of four columns.

const LIES_BY_COLUMN = false;

fn share(matrix: u32, at: vec4<u32>, first: u32) -> vec4<f32> {
    var sums = vec4<f32>();
    for (var k = first; k < DEPTH; k += 8u) {
        let weights = vec4(right(matrix, k, at.x), right(matrix, k, at.y), right(matrix, k, at.z), right(matrix, k, at.w));
        sums += left(matrix, 0u, k) * weights;
    }
    return sums;
}
