// One invocation's share of a product with one row, where each column's codes lie together. It takes eight codes at a
// time, which have one scale and one zero.

const LIES_BY_COLUMN = true;
const MASK = (1u << BITS) - 1u;
// With its highest bit flipped, a signed code is an unsigned one that is so much larger.
const FLIP = IS_SIGNED << (BITS - 1u);

fn four_codes(bits: u32) -> vec4<f32> {
    return vec4<f32>(((vec4(bits) >> (vec4(0u, 1u, 2u, 3u) * BITS)) & vec4(MASK)) ^ vec4(FLIP));
}

fn eight_terms(low: vec4<f32>, high: vec4<f32>, k: u32, column: u32) -> f32 {
    let first = (column * DEPTH + k) / 4u * BITS / 8u;
    let early = word(first);
    var late = early >> 16u;
    if (BITS == 8u) {
        late = word(first + 1u);
    }
    let centre = zero(k, column) + f32(FLIP);
    return scale(k, column) * (dot(low, four_codes(early) - centre) + dot(high, four_codes(late) - centre));
}

fn four_factors(matrix: u32, k: u32) -> vec4<f32> {
    return vec4(left(matrix, 0u, k), left(matrix, 0u, k + 1u), left(matrix, 0u, k + 2u), left(matrix, 0u, k + 3u));
}

fn share(matrix: u32, at: vec4<u32>, first: u32) -> vec4<f32> {
    var sums = vec4<f32>();
    for (var k = first * 8u; k < DEPTH; k += 64u) {
        let low = four_factors(matrix, k);
        let high = four_factors(matrix, k + 4u);
        sums += vec4(eight_terms(low, high, k, at.x), eight_terms(low, high, k, at.y), eight_terms(low, high, k, at.z), eight_terms(low, high, k, at.w));
    }
    return sums;
}
