// The glue between the Rust timing loop and ONNX Runtime Web, which is loaded from ort/ on first use.

import { bufferBytes, firstError, settle, watch } from "./gpu.js";
import { listen, plain } from "./ort-errors.js";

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
const STRING = 8;

/** @type {Ort} */
let ort;
/** @type {WebAssembly.Memory | undefined} */
let memory;
/** @type {string | undefined} */
let fetchedWasm;
/** While a profile is printed, its lines. @type {string[] | undefined} */
let printed;

/** A model of one `Identity`, from the float `x` to `y`. */
const SMALLEST_MODEL = Uint8Array.of(
  8, 8, 58, 40, 10, 16, 10, 1, 120, 18, 1, 121, 34, 8, 73, 100, 101, 110, 116, 105, 116, 121,
  90, 9, 10, 1, 120, 18, 4, 10, 2, 8, 1, 98, 9, 10, 1, 121, 18, 4, 10, 2, 8, 1, 66, 2, 16, 13,
);

/**
 * Loads the runtime, once. The table of builds is in crates/contract/src/settings/ort.rs.
 * @param {number} threads @param {boolean} webgpu @param {string} folder @param {string} script
 */
export async function start(threads, webgpu, folder = "ort/", script = `ort.${webgpu ? "webgpu" : "wasm"}.min.mjs`) {
  if (ort) return;
  if (webgpu) watch();
  // ONNX Runtime does not expose its memory, but makes it with this constructor.
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct: (Memory, [descriptor]) => (memory = new Memory(descriptor)),
  });
  // An old build without threads exports its memory instead.
  const { instantiateStreaming } = WebAssembly;
  WebAssembly.instantiateStreaming = async (source, imports) => {
    const made = await instantiateStreaming(source, imports);
    memory ??= Object.values(made.instance.exports).find((value) => value instanceof WebAssembly.Memory);
    return made;
  };
  // Its profiler can only print, and it binds the function that it prints with when it is loaded.
  const { log } = console;
  console.log = (...items) => (printed ? printed.push(String(items[0])) : log(...items));
  listen();
  const { fetch } = self;
  self.fetch = (address, options) => {
    fetchedWasm = /[^/]+\.wasm$/.exec(String(address))?.[0] ?? fetchedWasm;
    return fetch(address, options);
  };
  const { href } = new URL(folder, import.meta.url);
  const library = await import(href + script).catch(() => {
    throw new Error("its files could not be downloaded from this site");
  });
  // An old release is a classic script, which leaves itself on the global object.
  ort = library.env ? library : Reflect.get(self, "ort");
  ort.env.wasm.wasmPaths = href;
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";
  // It fetches and compiles its wasm with its first session, which so need not wait for the model to be built.
  // That one is never released, since the GPU device would be destroyed with the last session.
  await ort.InferenceSession.create(SMALLEST_MODEL, { executionProviders: [webgpu ? "webgpu" : "wasm"] }).catch(plainly);
}

export const wasmFile = () => fetchedWasm;

/** A tensor that was left on the GPU holds a buffer until it is disposed of. @param {Tensor | undefined} tensor */
const free = (tensor) => tensor?.dispose?.();

/** @param {unknown} error @returns {never} */
function plainly(error) {
  throw plain(error, memory);
}

class Session {
  /** @param {InferenceSession} session @param {boolean} leavesOutputsOnGpu @param {boolean} timesShaders */
  constructor(session, leavesOutputsOnGpu, timesShaders) {
    this.session = session;
    this.timesShaders = timesShaders;
    /** JSEP's, as lines of a profile. The native provider prints its own. @type {string[]} */
    this.shaderEvents = [];
    this.leavesOutputsOnGpu = leavesOutputsOnGpu;
    this.fetches = session.outputNames;
    /** @type {Record<string, Tensor>} */
    this.feeds = Object.create(null);
    /** @type {Record<string, Tensor>} */
    this.results = {};
  }

  inputNames() {
    return this.session.inputNames;
  }

  outputNames() {
    return this.session.outputNames;
  }

  /** An old release cannot tell, and then it counts as one. @param {string} output */
  isTensor(output) {
    return this.session.outputMetadata?.find(({ name }) => name === output)?.isTensor ?? true;
  }

  /**
   * @param {string} input @param {number} code @param {number[]} shape @param {Uint8Array<ArrayBuffer>} bytes
   * @returns {boolean} Whether it takes that type.
   */
  feed(input, code, shape, bytes) {
    const known = TYPES.find(([type]) => type === code);
    if (known) this.setInput(input, new ort.Tensor(known[1], new known[2](bytes.buffer), shape));
    return Boolean(known);
  }

  /** @param {string} input @param {number[]} shape @param {string[]} strings */
  feedStrings(input, shape, strings) {
    this.setInput(input, new ort.Tensor("string", strings, shape));
  }

  /** @param {string} input @param {Tensor} tensor */
  setInput(input, tensor) {
    free(this.feeds[input]);
    this.feeds[input] = tensor;
  }

  /** @param {string[]} outputs */
  fetch(outputs) {
    this.fetches = outputs;
  }

  async run() {
    if (this.leavesOutputsOnGpu) Object.values(this.results).forEach(free);
    if (this.timesShaders) ort.env.webgpu.profiling = { mode: "default", ondata: (shader) => this.noteShader(shader) };
    this.results = await this.session.run(this.feeds, this.fetches).catch(plainly);
    if (this.timesShaders) await settle().then(() => (ort.env.webgpu.profiling = { mode: "off" }));
    // With nothing to read back, the run returns before the GPU has done its work.
    if (this.leavesOutputsOnGpu) await settle();
    const error = firstError();
    if (error) throw new Error(error);
  }

  /** @param {import("onnxruntime-web").Env.WebGpuProfilingData} shader In nanoseconds. */
  noteShader({ kernelName, kernelType, programName, startTime, endTime }) {
    const name = [kernelName, kernelType, programName].join("&");
    this.shaderEvents.push(JSON.stringify({ cat: "Api", name, ts: startTime / 1000, dur: (endTime - startTime) / 1000, args: {} }));
  }

  /** @param {string} output @param {string} input @returns {boolean} Whether the last run gave that output. */
  carry(output, input) {
    if (!Object.hasOwn(this.results, output)) return false;
    this.setInput(input, this.results[output]);
    return delete this.results[output];
  }

  outputs() {
    return Object.keys(this.results);
  }

  /** @param {string} output */
  async read(output) {
    if (!Object.hasOwn(this.results, output)) return undefined;
    const tensor = this.results[output];
    const data = (await tensor.getData?.()) ?? tensor.data;
    if (!ArrayBuffer.isView(data)) return { code: STRING, shape: tensor.dims, strings: data };
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    return { code: TYPES.find(([, type]) => type === tensor.type)?.[0] ?? 0, shape: tensor.dims, bytes };
  }

  /** @returns {string[]} */
  endProfile() {
    const lines = (printed = /** @type {string[]} */ ([]));
    this.session.endProfiling();
    printed = undefined;
    return [...lines, ...this.shaderEvents];
  }

  release() {
    [...Object.values(this.feeds), ...Object.values(this.results)].forEach(free);
    if (this.session.release) this.session.release();
    else Reflect.get(this.session, "handler").dispose();
  }
}

/**
 * @param {Uint8Array} model
 * @param {Uint8Array | undefined} data Its external data, which it looks for at `path`.
 * @param {string} path
 * @param {boolean} webgpu
 * @param {"disabled" | "basic" | "extended" | "all"} graphOptimizationLevel
 * @param {string[]} resident Outputs to leave on the GPU.
 * @param {boolean} enableProfiling
 */
export async function open(model, data, path, webgpu, graphOptimizationLevel, resident, enableProfiling) {
  /** @type {import("onnxruntime-web").InferenceSession.SessionOptions} */
  const options = { executionProviders: [webgpu ? "webgpu" : "wasm"], graphOptimizationLevel, enableProfiling };
  if (data) options.externalData = [{ path, data }];
  const leavesOutputsOnGpu = webgpu && resident.length > 0;
  if (leavesOutputsOnGpu) options.preferredOutputLocation = Object.fromEntries(resident.map((name) => [name, "gpu-buffer"]));
  const session = await ort.InferenceSession.create(model, options).catch(plainly);
  await settle();
  return new Session(session, leavesOutputsOnGpu, webgpu && enableProfiling);
}

/** @returns {Float64Array} Bytes of wasm memory, and of GPU buffers. */
export const memoryBytes = () => Float64Array.of(memory?.buffer.byteLength ?? 0, bufferBytes());
