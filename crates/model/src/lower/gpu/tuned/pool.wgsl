fn layer(at: u32) -> f32 {
    var total = 0.0;
    var count = 0u;
    for (var tap = 0u; tap < TAPS; tap++) {
        let pixel = under(at % AREA, tap);
        if (is_inside(pixel)) {
            let element = image((at / AREA * HEIGHT + pixel.y) * WIDTH + pixel.x);
            total = select(select(total + element, max(total, element), IS_MAX == 1u), element, count == 0u);
            count++;
        }
    }
    return select(total / f32(select(count, TAPS, COUNTS_PADDING == 1u)), total, IS_MAX == 1u);
}
