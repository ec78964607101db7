// Finds the WebGPU adapter, and watches what an engine does with it. Engines open their own device and report none of
// its errors, so the browser's methods are wrapped inside the engine's worker.

import { useOwnShaders } from "./shaders.js";

/** @type {GPURequestAdapterOptions} */
const PREFERENCE = { powerPreference: "high-performance" };

/** @type {string | undefined} */
let error;
/** @type {GPUDevice | undefined} */
let device;
let liveBytes = 0;
/** @type {GPUBuffer[]} */
const untaken = [];

/** @param {string} message */
function fail(message) {
  // Later errors only follow from the first.
  error ??= message.trim().split("\n").slice(0, 2).join(" ");
}

/** @returns {Promise<string>} JSON: `{Ok: adapter}`, or `{Err: reason}`. */
export async function describeAdapter() {
  if (!navigator.gpu) return JSON.stringify({ Err: "this browser has no WebGPU" });
  const adapter = await navigator.gpu.requestAdapter(PREFERENCE).catch(() => null);
  if (!adapter) return JSON.stringify({ Err: "this browser offers no WebGPU adapter" });
  const { vendor, architecture, description, isFallbackAdapter } = adapter.info;
  const name = [vendor, architecture, description].filter(Boolean).join(" ") || "unnamed";
  const software = Boolean(isFallbackAdapter) || /swiftshader|llvmpipe|lavapipe|basic render|\bwarp\b/i.test(name);
  return JSON.stringify({ Ok: { name, software, shader_f16: adapter.features.has("shader-f16") } });
}

/** @returns {Promise<number | undefined>} The median time of an empty submit and read-back. Firefox polls every 100 ms. */
export async function submitFloor() {
  const probe = await (await navigator.gpu.requestAdapter(PREFERENCE))?.requestDevice();
  if (!probe) return undefined;
  const buffer = probe.createBuffer({ size: 4, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const times = [];
  while (times.length < 5) {
    const start = performance.now();
    probe.queue.writeBuffer(buffer, 0, new Uint32Array(1));
    probe.queue.submit([]);
    await buffer.mapAsync(GPUMapMode.READ);
    times.push(performance.now() - start);
    buffer.unmap();
  }
  probe.destroy();
  return times.sort((a, b) => a - b)[2];
}

/**
 * Records the errors and the buffers of every device opened from here on, on the adapter that was described.
 * @param {(size: number) => number} [slack] Extra bytes for each storage buffer.
 */
export function watch(slack = () => 0) {
  const { requestAdapter } = GPU.prototype;
  GPU.prototype.requestAdapter = function () {
    return requestAdapter.call(this, PREFERENCE);
  };

  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (/** @type {GPUDeviceDescriptor=} */ descriptor) {
    const opened = await requestDevice.call(this, descriptor);
    opened.addEventListener("uncapturederror", (event) => fail(`the GPU reported an error: ${event.error.message}`));
    opened.lost.then((loss) => fail(`the GPU device was lost: ${loss.message || loss.reason}`));
    device = opened;
    return opened;
  };

  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (/** @type {GPUBufferDescriptor} */ descriptor) {
    if (!(descriptor.usage & GPUBufferUsage.STORAGE)) return createBuffer.call(this, descriptor);
    const limit = Math.min(this.limits.maxStorageBufferBindingSize, this.limits.maxBufferSize);
    if (descriptor.size > limit) {
      fail(`a tensor of ${descriptor.size} bytes is over this adapter's maxStorageBufferBindingSize limit of ${limit}`);
    }
    const buffer = createBuffer.call(this, { ...descriptor, size: descriptor.size + slack(descriptor.size) });
    liveBytes += buffer.size;
    return buffer;
  };

  const { destroy } = GPUBuffer.prototype;
  GPUBuffer.prototype.destroy = function () {
    if (this.usage & GPUBufferUsage.STORAGE) liveBytes -= this.size;
    return destroy.call(this);
  };
}

/** Opens one device with the adapter's real limits, which every wonnx session then gets. */
export async function prepareForWonnx() {
  // wonnx's shaders have no bounds guard, and round their thread count up. WebGPU would clamp the stray writes onto
  // a tensor's last element, so each buffer ends in room for them.
  watch((size) => 4096 + 16 * Math.ceil(size / 2 ** 18));
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) throw new Error("workers in this browser get no WebGPU adapter");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const requiredFeatures = /** @type {GPUFeatureName[]} */ (["timestamp-query", "shader-f16"]).filter((name) => adapter.features.has(name));
  const shared = await adapter.requestDevice({ requiredFeatures, requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
  GPUAdapter.prototype.requestDevice = async () => shared;
  useOwnShaders(shared);
  shared.createBuffer = (descriptor) => {
    const buffer = GPUDevice.prototype.createBuffer.call(shared, descriptor);
    untaken.push(buffer);
    return buffer;
  };
}

export const openDevice = () => device;

/** @returns {GPUBuffer[]} Those that wonnx has made since the last call. */
export const takeBuffers = () => untaken.splice(0);

/** @param {GPUBuffer[]} buffers */
export const destroyBuffers = (buffers) => buffers.forEach((buffer) => buffer.destroy());

/** Waits until the GPU has dealt with everything sent so far, so that its errors have arrived. */
export async function settle() {
  device?.pushErrorScope("validation");
  await device?.popErrorScope();
  await device?.queue.onSubmittedWorkDone();
}

/** @returns {string | undefined} */
export const firstError = () => error;

/** @returns {number} Bytes of storage buffers. */
export const bufferBytes = () => liveBytes;
