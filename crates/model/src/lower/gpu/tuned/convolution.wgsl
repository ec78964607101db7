// The factors of a convolution. Each group of each image is one product, with a row for each filter.

fn left(matrix: u32, row: u32, k: u32) -> f32 {
    return weight((matrix % GROUPS * ROWS + row) * DEPTH + k);
}

fn right(matrix: u32, k: u32, column: u32) -> f32 {
    let plane = matrix * CHANNELS + k / TAPS;
    if (IS_POINTWISE == 1u) {
        return image(plane * COLUMNS + column);
    }
    let pixel = under(column, k % TAPS);
    if (!is_inside(pixel)) {
        return 0.0;
    }
    return image((plane * HEIGHT + pixel.y) * WIDTH + pixel.x);
}

fn put(matrix: u32, row: u32, column: u32, sum: f32) {
    store((matrix * ROWS + row) * COLUMNS + column, sum + bias(matrix % GROUPS * ROWS + row));
}
