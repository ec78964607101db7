// Buffers that several of wonnx's sessions bind: a decoder's weights, and its cache. wonnx labels a buffer with its value's
// name, so the first buffer with a shared name is bound in place of every later one.

const SHARED = "shared:";

/** Those of the model that is loading. @type {Map<string, GPUBuffer>} */
let loading = new Map();

/** @param {GPUBindGroupEntry} entry @returns {GPUBindGroupEntry} */
export function withSharedBuffer(entry) {
  const { buffer } = /** @type {GPUBufferBinding} */ (entry.resource);
  if (!buffer.label.startsWith(SHARED)) return entry;
  const first = loading.get(buffer.label) ?? buffer;
  loading.set(buffer.label, first);
  return { binding: entry.binding, resource: { buffer: first } };
}

/** Those of one model. It is made before that model's sessions. */
export class SharedBuffers {
  /** @type {Map<string, GPUBuffer>} */
  #byName = new Map();
  /** The bytes that were asked for. A copy moves whole words. @type {Map<string, number>} */
  #sizes = new Map();
  #device;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.#device = device;
    loading = this.#byName;
  }

  /** @param {string} label @param {number} bytes */
  create(label, bytes) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.#sizes.set(label, bytes);
    this.#byName.set(label, this.#device.createBuffer({ label, size: inWords(bytes), usage: STORAGE | COPY_SRC | COPY_DST }));
  }

  /** @param {string} name @param {Uint8Array} bytes */
  write(name, bytes) {
    const padded = new Uint8Array(inWords(bytes.length));
    padded.set(bytes);
    this.#device.queue.writeBuffer(this.#buffer(name), 0, padded);
  }

  /** @param {string} name @returns {Promise<Uint8Array>} */
  async read(name) {
    const bytes = this.#sizes.get(name) ?? 0;
    const copy = this.#device.createBuffer({ size: inWords(bytes), usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = this.#device.createCommandEncoder();
    encoder.copyBufferToBuffer(this.#buffer(name), 0, copy, 0, copy.size);
    this.#device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    const read = new Uint8Array(copy.getMappedRange().slice(0, bytes));
    copy.destroy();
    return read;
  }

  /** @param {string} name */
  #buffer(name) {
    return /** @type {GPUBuffer} */ (this.#byName.get(name));
  }
}

/** @param {number} bytes */
const inWords = (bytes) => 4 * Math.ceil(bytes / 4);
