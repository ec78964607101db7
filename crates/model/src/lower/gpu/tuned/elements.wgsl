// Each invocation computes EACH elements, so that neighbouring invocations have neighbouring ones.

fn run(workgroup: u32, lane: u32) {
    let end = min((workgroup + 1u) * 64u * EACH, LENGTH);
    for (var at = workgroup * 64u * EACH + lane; at < end; at += 64u) {
        store(at, layer(at));
    }
}
