// The glue between the Rust timing loop and ONNX Runtime Web, which is loaded from ort/ on first use.

import { bufferBytes, firstError, settle, watch } from "./gpu.js";

/** @typedef {typeof import("onnxruntime-web")} Ort */
/** @typedef {import("onnxruntime-web").InferenceSession} InferenceSession */
/** @typedef {import("onnxruntime-web").Tensor} Tensor */

/** ONNX's type codes. @type {[number, Tensor["type"], new (buffer: ArrayBuffer) => any][]} */
const TYPES = [
  [1, "float32", Float32Array],
  [2, "uint8", Uint8Array],
  [3, "int8", Int8Array],
  [4, "uint16", Uint16Array],
  [5, "int16", Int16Array],
  [6, "int32", Int32Array],
  [7, "int64", BigInt64Array],
  [9, "bool", Uint8Array],
  [10, "float16", Uint16Array],
  [11, "float64", Float64Array],
  [12, "uint32", Uint32Array],
  [13, "uint64", BigUint64Array],
];

let threads = 1;
/** @type {Promise<Ort> | undefined} */
let runtime;
/** @type {WebAssembly.Memory | undefined} */
let memory;

/** A tensor as it crosses to and from Rust. */
export class Named {
  /** @param {string} name @param {number} code @param {readonly number[]} shape @param {Uint8Array} bytes */
  constructor(name, code, shape, bytes) {
    this.name = name;
    this.code = code;
    this.shape = shape;
    this.bytes = bytes;
  }
}

/** @param {number} count */
export function setThreads(count) {
  threads = count;
}

/** @param {boolean} webgpu @returns {Promise<Ort>} */
async function load(webgpu) {
  if (webgpu) watch();
  // ONNX Runtime does not expose its memory, but makes it with this constructor.
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct: (Memory, [descriptor]) => (memory = new Memory(descriptor)),
  });
  const path = `./ort/ort.${webgpu ? "webgpu" : "wasm"}.min.mjs`;
  /** @type {Ort} */
  const ort = await import(path).catch(() => {
    throw new Error("its files could not be loaded from ort/. Build the site with ./dev build, and check the network");
  });
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";
  return ort;
}

class Session {
  /** @param {InferenceSession} session @param {Record<string, Tensor>} feeds */
  constructor(session, feeds) {
    this.session = session;
    this.feeds = feeds;
    /** @type {Readonly<Record<string, Tensor>>} */
    this.results = {};
  }

  async run() {
    this.results = await this.session.run(this.feeds);
    const error = firstError();
    if (error) throw new Error(error);
  }

  outputs() {
    return Object.entries(this.results).map(([name, { type, dims, data }]) => {
      const code = TYPES.find(([, known]) => known === type)?.[0] ?? 0;
      const bytes = ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : undefined;
      return new Named(name, code, dims, bytes ?? new Uint8Array());
    });
  }

  release() {
    this.session.release();
  }
}

/**
 * @param {Uint8Array} view The model, in wasm memory that may move once this function waits.
 * @param {Named[]} feeds
 * @param {boolean} webgpu
 * @param {"disabled" | "basic" | "extended" | "all"} graphOptimizationLevel
 */
export async function open(view, feeds, webgpu, graphOptimizationLevel) {
  const model = view.slice();
  const ort = await (runtime ??= load(webgpu));
  const executionProviders = [webgpu ? "webgpu" : "wasm"];
  const session = await ort.InferenceSession.create(model, { executionProviders, graphOptimizationLevel });
  await settle();
  const tensors = feeds.map(({ name, code, shape, bytes }) => {
    const known = TYPES.find(([type]) => type === code);
    if (!known) throw new Error(`input "${name}" has a type that it cannot be fed`);
    return [name, new ort.Tensor(known[1], new known[2](bytes.slice().buffer), shape)];
  });
  return new Session(session, Object.fromEntries(tensors));
}

/** @returns {Float64Array} Bytes of wasm memory, and of GPU buffers. */
export const memoryBytes = () => Float64Array.of(memory?.buffer.byteLength ?? 0, bufferBytes());
