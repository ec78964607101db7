// Runs in an engine's worker, before the engine: counts what it asks of the GPU, and tells the channel "gpu-count" when asked.

const WARP = 32;
const NOTHING = { dispatches: 0, warps: 0, invocations: 0, bytes: 0, readBacks: 0 };

let count = { ...NOTHING };
/** Each module's and pipeline's invocations in a workgroup, and each bind group's bytes. */
const sizes = new WeakMap();
let workgroup;
const bound = [];

/** Calls `then(result, ...arguments)` after each call of that method. */
function after(type, name, then) {
  const method = type.prototype[name];
  type.prototype[name] = function (...given) {
    const result = method.apply(this, given);
    then(result, ...given);
    return result;
  };
}

/** A size is a number, or the name of a constant. */
function workgroupOf(code, constants = {}) {
  const sizeOf = (word) => parseInt(word) || constants[word] || parseInt(code.match(new RegExp(`${word}[^=;]*=\\s*(\\d+)`))[1]);
  return code.match(/@workgroup_size\(([^)]*)\)/)[1].split(",").reduce((size, word) => size * sizeOf(word.trim()), 1);
}

after(GPUDevice, "createShaderModule", (module, { code }) => sizes.set(module, code));
for (const name of ["createComputePipeline", "createComputePipelineAsync"]) {
  after(GPUDevice, name, (made, { compute }) => {
    const note = (pipeline) => sizes.set(pipeline, workgroupOf(sizes.get(compute.module), compute.constants));
    return made instanceof Promise ? made.then(note) : note(made);
  });
}
after(GPUDevice, "createBindGroup", (group, { entries }) => {
  const storage = [...entries].map(({ resource }) => resource).filter(({ buffer }) => buffer.usage & GPUBufferUsage.STORAGE);
  sizes.set(group, storage.reduce((sum, { buffer, size }) => sum + (size ?? buffer.size), 0));
});
after(GPUComputePassEncoder, "setPipeline", (_, pipeline) => (workgroup = sizes.get(pipeline)));
after(GPUComputePassEncoder, "setBindGroup", (_, at, group) => (bound[at] = sizes.get(group)));
after(GPUComputePassEncoder, "dispatchWorkgroups", (_, x, y = 1, z = 1) => {
  count.dispatches++;
  count.warps += x * y * z * Math.ceil(workgroup / WARP);
  count.invocations += x * y * z * workgroup;
  count.bytes += bound.splice(0).reduce((sum, bytes) => sum + bytes, 0);
});
after(GPUBuffer, "mapAsync", (_, mode) => (count.readBacks += mode === GPUMapMode.READ));

const channel = new BroadcastChannel("gpu-count");
channel.onmessage = () => {
  // The page and the builder load this too.
  if (!count.dispatches) return;
  channel.postMessage({ ...count, lanes: count.invocations / (WARP * count.warps) });
  count = { ...NOTHING };
};
