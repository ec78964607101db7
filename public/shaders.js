// Gives wonnx's stand-in nodes our own shaders. Lowering puts each shader in its node's name, which wonnx passes on as a label.

const MARK = "\0";

/** @typedef {{code: string, workgroups: [number, number]}} Shader */

/** @param {string} [label] @returns {{shader: Shader, name: string} | undefined} */
function read(label) {
  if (!label?.startsWith(MARK)) return undefined;
  const end = label.indexOf(MARK, 1);
  return { shader: JSON.parse(label.slice(1, end)), name: label.slice(end + 1) };
}

/** @param {GPUDevice} device */
export function useOwnShaders(device) {
  /** @type {WeakMap<GPUComputePipeline, [number, number]>} */
  const sizes = new WeakMap();
  const { createShaderModule, createComputePipeline, createBindGroup } = GPUDevice.prototype;
  device.createShaderModule = (descriptor) => {
    const own = read(descriptor.label);
    return createShaderModule.call(device, own ? { label: own.name, code: own.shader.code } : descriptor);
  };
  device.createComputePipeline = (descriptor) => {
    const own = read(descriptor.label);
    const pipeline = createComputePipeline.call(device, own ? { ...descriptor, label: own.name } : descriptor);
    if (own) sizes.set(pipeline, own.shader.workgroups);
    return pipeline;
  };
  device.createBindGroup = (descriptor) => createBindGroup.call(device, { ...descriptor, label: read(descriptor.label)?.name ?? descriptor.label });

  /** That of the last pipeline to be set, since wonnx dispatches straight after that. @type {[number, number] | undefined} */
  let size;
  const pass = GPUComputePassEncoder.prototype;
  const { setPipeline, dispatchWorkgroups } = pass;
  pass.setPipeline = function (pipeline) {
    size = sizes.get(pipeline);
    return setPipeline.call(this, pipeline);
  };
  pass.dispatchWorkgroups = function (x, y, z) {
    return size ? dispatchWorkgroups.call(this, ...size) : dispatchWorkgroups.call(this, x, y, z);
  };
}
