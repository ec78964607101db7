// A product in tiles. The workgroup's invocations lie DOWN by ACROSS, and each sums four rows by four columns.
// They load a slice of both factors into workgroup memory together, and then each reads it from there.

// A deeper slice takes more workgroup memory, and SwiftShader compiles a shader in time that grows with that.
const SLICE = 8u;
const TILES_DOWN = (ROWS + 4u * DOWN - 1u) / (4u * DOWN);
const TILES_ACROSS = (COLUMNS + 4u * ACROSS - 1u) / (4u * ACROSS);

var<workgroup> lefts: array<vec4<number>, SLICE * DOWN>;
var<workgroup> rights: array<vec4<number>, SLICE * ACROSS>;

// Past the last row or column these repeat it, and those sums are never stored.
fn four_rows(matrix: u32, first: u32, k: u32) -> vec4<f32> {
    if (k >= DEPTH) {
        return vec4<f32>();
    }
    let rows = min(first + vec4(0u, 1u, 2u, 3u), vec4(ROWS - 1u));
    return vec4(left(matrix, rows.x, k), left(matrix, rows.y, k), left(matrix, rows.z, k), left(matrix, rows.w, k));
}

fn four_columns(matrix: u32, k: u32, first: u32) -> vec4<f32> {
    if (k >= DEPTH) {
        return vec4<f32>();
    }
    let at = min(first + vec4(0u, 1u, 2u, 3u), vec4(COLUMNS - 1u));
    return vec4(right(matrix, k, at.x), right(matrix, k, at.y), right(matrix, k, at.z), right(matrix, k, at.w));
}

fn run(workgroup: u32, lane: u32) {
    let matrix = workgroup / (TILES_DOWN * TILES_ACROSS);
    let first_row = workgroup / TILES_ACROSS % TILES_DOWN * 4u * DOWN;
    let first_column = workgroup % TILES_ACROSS * 4u * ACROSS;
    let down = lane / ACROSS;
    let across = lane % ACROSS;
    var sum0 = vec4<number>();
    var sum1 = vec4<number>();
    var sum2 = vec4<number>();
    var sum3 = vec4<number>();
    var sums = array<vec4<f32>, 4>();
    for (var start = 0u; start < DEPTH; start += SLICE) {
        // Neighbouring invocations load neighbouring elements.
        for (var at = lane; at < SLICE * DOWN; at += 64u) {
            lefts[at] = vec4<number>(four_rows(matrix, first_row + at / SLICE * 4u, start + at % SLICE));
        }
        for (var at = lane; at < SLICE * ACROSS; at += 64u) {
            rights[at] = vec4<number>(four_columns(matrix, start + at / ACROSS, first_column + at % ACROSS * 4u));
        }
        workgroupBarrier();
        for (var k = 0u; k < SLICE; k++) {
            let rows = lefts[down * SLICE + k];
            let columns = rights[k * ACROSS + across];
            sum0 += rows.x * columns;
            sum1 += rows.y * columns;
            sum2 += rows.z * columns;
            sum3 += rows.w * columns;
        }
        workgroupBarrier();
        // A long sum in fp16 would lose its small terms, so each slice's is added up in fp32.
        if (IS_HALF == 1u) {
            sums = array(sums[0] + vec4<f32>(sum0), sums[1] + vec4<f32>(sum1), sums[2] + vec4<f32>(sum2), sums[3] + vec4<f32>(sum3));
            sum0 = vec4<number>();
            sum1 = sum0;
            sum2 = sum0;
            sum3 = sum0;
        }
    }
    if (IS_HALF == 0u) {
        sums = array(vec4<f32>(sum0), vec4<f32>(sum1), vec4<f32>(sum2), vec4<f32>(sum3));
    }
    for (var at = 0u; at < 16u; at++) {
        let row = first_row + down * 4u + at / 4u;
        let column = first_column + across * 4u + at % 4u;
        if (row < ROWS && column < COLUMNS) {
            put(matrix, row, column, sums[at / 4u][at % 4u]);
        }
    }
}
