// The pixel under one tap of the window at a position of the result. In the padding before the image, it wraps around.
fn under(position: u32, tap: u32) -> vec2<u32> {
    let corner = vec2(position % RESULT_WIDTH, position / RESULT_WIDTH) * STRIDE;
    return corner + vec2(tap % WINDOW_WIDTH, tap / WINDOW_WIDTH) * DILATION - PADDING;
}

fn is_inside(pixel: vec2<u32>) -> bool {
    return all(pixel < vec2(WIDTH, HEIGHT));
}
