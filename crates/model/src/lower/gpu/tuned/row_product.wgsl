// A product with one row, which reads each weight once. A workgroup has 32 columns in eight sets of four, and eight
// invocations share the depth of each set.

const TILES = (COLUMNS + 31u) / 32u;

var<workgroup> partial: array<vec4<f32>, 64>;

fn run(workgroup: u32, lane: u32) {
    let matrix = workgroup / TILES;
    let first_column = workgroup % TILES * 32u;
    // Neighbouring invocations read neighbouring weights.
    let own = select(vec2(lane % 8u, lane / 8u), vec2(lane / 8u, lane % 8u), LIES_BY_COLUMN);
    let columns = min(first_column + own.x * 4u + vec4(0u, 1u, 2u, 3u), vec4(COLUMNS - 1u));
    partial[own.y * 8u + own.x] = share(matrix, columns, own.y);
    workgroupBarrier();
    if (lane < 32u && first_column + lane < COLUMNS) {
        var sum = 0.0;
        for (var other = 0u; other < 8u; other++) {
            sum += partial[other * 8u + lane / 4u][lane % 4u];
        }
        put(matrix, 0u, first_column + lane, sum);
    }
}
