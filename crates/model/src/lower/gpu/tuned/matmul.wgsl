// The factors of a MatMul. A stack of one matrix is broadcast.

fn left(matrix: u32, row: u32, k: u32) -> f32 {
    return left_element((matrix % LEFT_MATRICES * ROWS + row) * DEPTH + k);
}

fn put(matrix: u32, row: u32, column: u32, sum: f32) {
    store((matrix * ROWS + row) * COLUMNS + column, sum);
}
