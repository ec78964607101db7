// Gives wonnx's stand-in nodes our own shaders. Lowering puts each shader in its node's name, which wonnx passes on as a label.

import { withSharedBuffer } from "./shared-buffers.js";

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
  const { createShaderModule, createComputePipeline, createBindGroup } = GPUDevice.prototype;
  /** By their code, since a model's layers repeat. @type {Map<string, GPUComputePipeline>} */
  const compiled = new Map();
  /** What each pipeline that wonnx was given stands for. @type {WeakMap<object, {pipeline: GPUComputePipeline, workgroups: [number, number]}>} */
  const standIns = new WeakMap();

  device.createShaderModule = (descriptor) => (read(descriptor.label) ? Object() : createShaderModule.call(device, descriptor));
  device.createComputePipeline = (descriptor) => {
    const own = read(descriptor.label);
    if (!own) return createComputePipeline.call(device, descriptor);
    const { code, workgroups } = own.shader;
    const pipeline = compiled.get(code) ?? createComputePipeline.call(device, { layout: "auto", compute: { module: createShaderModule.call(device, { code }), entryPoint: "main" } });
    compiled.set(code, pipeline);
    const standIn = Object({ label: own.name, getBindGroupLayout: pipeline.getBindGroupLayout.bind(pipeline) });
    standIns.set(standIn, { pipeline, workgroups });
    return standIn;
  };
  device.createBindGroup = ({ label, layout, entries }) =>
    createBindGroup.call(device, { label: read(label)?.name ?? label, layout, entries: [...entries].map(withSharedBuffer) });

  /** That of the last pipeline to be set, since wonnx dispatches straight after that. @type {[number, number] | undefined} */
  let size;
  const pass = GPUComputePassEncoder.prototype;
  const { setPipeline, dispatchWorkgroups } = pass;
  pass.setPipeline = function (given) {
    const own = standIns.get(given);
    size = own?.workgroups;
    return setPipeline.call(this, own?.pipeline ?? given);
  };
  pass.dispatchWorkgroups = function (x, y, z) {
    return size ? dispatchWorkgroups.call(this, ...size) : dispatchWorkgroups.call(this, x, y, z);
  };
}
