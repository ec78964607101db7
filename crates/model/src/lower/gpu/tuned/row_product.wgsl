// A product with one row, which reads each weight once. A workgroup has 32 columns: eight invocations take four
// each, and eight such sets share the depth.

const TILES = (COLUMNS + 31u) / 32u;

var<workgroup> partial: array<vec4<f32>, 64>;

fn run(workgroup: u32, lane: u32) {
    let matrix = workgroup / TILES;
    let first_column = workgroup % TILES * 32u;
    let at = min(first_column + lane % 8u * 4u + vec4(0u, 1u, 2u, 3u), vec4(COLUMNS - 1u));
    var sums = vec4<f32>();
    for (var k = lane / 8u; k < DEPTH; k += 8u) {
        let weights = vec4(right(matrix, k, at.x), right(matrix, k, at.y), right(matrix, k, at.z), right(matrix, k, at.w));
        sums += left(matrix, 0u, k) * weights;
    }
    partial[lane] = sums;
    workgroupBarrier();
    if (lane < 32u && first_column + lane < COLUMNS) {
        var sum = 0.0;
        for (var share = 0u; share < 8u; share++) {
            sum += partial[share * 8u + lane / 4u][lane % 4u];
        }
        put(matrix, 0u, first_column + lane, sum);
    }
}
