// Reduces each row TURNS times, where a turn may use the results of those before it. LANES invocations share a row, and
// each has at least one of its elements, so no reduction needs a neutral value.

var<workgroup> partial: array<f32, 64>;
var<private> reduced: array<f32, TURNS>;

fn run(workgroup: u32, lane: u32) {
    // Lanes past the last row repeat it, since every lane must reach the barriers.
    let own_row = workgroup * (64u / LANES) + lane / LANES;
    let row = min(own_row, ROWS - 1u);
    let start = row / STRIDE * LENGTH * STRIDE + row % STRIDE;
    let first = lane % LANES;
    for (var turn = 0u; turn < TURNS; turn++) {
        var total = term(turn, start + first * STRIDE);
        for (var column = first + LANES; column < LENGTH; column += LANES) {
            total = combine(turn, total, term(turn, start + column * STRIDE));
        }
        partial[lane] = total;
        workgroupBarrier();
        total = partial[lane - first];
        for (var other = 1u; other < LANES; other++) {
            total = combine(turn, total, partial[lane - first + other]);
        }
        reduced[turn] = finish(turn, total);
        workgroupBarrier();
    }
    if (own_row >= ROWS) {
        return;
    }
    if (STORES_ROWS == 1u) {
        for (var column = first; column < LENGTH; column += LANES) {
            store(start + column, 0.0);
        }
    } else if (first == 0u) {
        store(row, reduced[0]);
    }
}
