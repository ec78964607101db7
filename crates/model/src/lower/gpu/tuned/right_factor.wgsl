fn right(matrix: u32, k: u32, column: u32) -> f32 {
    return right_element((matrix % RIGHT_MATRICES * DEPTH + k) * COLUMNS + column);
}
