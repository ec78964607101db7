fn layer(at: u32) -> f32 {
    let own = at / AREA % FILTERS;
    let first_plane = at / AREA / (FILTERS / GROUPS) * CHANNELS;
    var sum = bias(own);
    for (var k = 0u; k < CHANNELS * TAPS; k++) {
        let pixel = under(at % AREA, k % TAPS);
        if (is_inside(pixel)) {
            sum += weight(own * CHANNELS * TAPS + k) * image(((first_plane + k / TAPS) * HEIGHT + pixel.y) * WIDTH + pixel.x);
        }
    }
    return sum;
}
