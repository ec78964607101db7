// The entry of every shader. One axis of a dispatch holds only 65,535 workgroups.

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let workgroup = id.y * GRID_WIDTH + id.x;
    if (workgroup < WORKGROUPS) {
        run(workgroup, lane);
    }
}
