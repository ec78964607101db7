// Loads the model in this folder on the engine that it was timed on, in a worker.

import { engineFiles, fetched, installed } from "./files.js";
import { link } from "./link.js";
import { TYPES, decode, encode } from "./tensors.js";

/** @typedef {import("./tensors.js").Tensor} Tensor */
/** @typedef {{name: string, type: import("./tensors.js").Type}} Port */
/** @typedef {Port & {dims: number[], fill: number}} Input With the sizes that were timed, and a value that suits it. */

/**
 * @typedef {object} Model
 * @property {string} name
 * @property {Input[]} inputs
 * @property {Port[]} outputs
 * @property {number} threads Those that it runs on.
 * @property {{ms: number, threads: number}} timed Its median in ONNX Workbench.
 * @property {(feeds: Record<string, Tensor>) => Promise<Record<string, Tensor>>} run Takes a tensor for each input.
 * @property {() => void} release Ends its worker, and frees its memory.
 */

/** @param {URL} url */
const ownFile = (url) => fetched(installed(url), "Serve the whole folder.");

/** @param {Input} input @param {Tensor | undefined} tensor @param {boolean} isFixed */
function checked({ name, type, dims }, tensor, isFixed) {
  const [Elements] = TYPES[type];
  if (!(tensor?.data instanceof Elements && Array.isArray(tensor.dims))) throw new TypeError(`Give "${name}" as {dims, data}, with its data in a ${Elements.name}.`);
  const isSize = (/** @type {number} */ size) => Number.isInteger(size) && size >= 0;
  if (!tensor.dims.every(isSize) || tensor.dims.reduce((count, size) => count * size, 1) !== tensor.data.length) {
    throw new RangeError(`"${name}" has ${tensor.data.length} elements, which do not fill [${tensor.dims}].`);
  }
  if (isFixed && `${tensor.dims}` !== `${dims}`) throw new RangeError(`This build takes "${name}" only as [${dims}]. Time it at [${tensor.dims}], and download that.`);
  return tensor;
}

/** The engine holds whole numbers and truth values in 32 bits. @param {Port | undefined} port @param {Tensor} tensor @returns {Tensor} */
function asDeclared(port, { dims, data }) {
  if (!(data instanceof Int32Array)) return { dims, data };
  return { dims, data: port?.type === "int64" ? BigInt64Array.from(data, BigInt) : port?.type === "bool" ? Uint8Array.from(data) : data };
}

/**
 * @param {{threads?: number}} [options] By default those that were timed, if there are so many cores. A page that is not
 * cross-origin isolated has one.
 * @returns {Promise<Model>}
 */
export async function load(options = {}) {
  /** @type {Pick<Model, "name" | "inputs" | "outputs" | "timed"> & {load: object, isFixed: boolean}} */
  const { load, isFixed, ...described } = await (await ownFile(new URL("./model.json", import.meta.url))).json();
  const { inputs, outputs, timed } = described;
  const threads = crossOriginIsolated ? (options.threads ?? Math.min(timed.threads, navigator.hardwareConcurrency)) : 1;
  if (!Number.isInteger(threads) || threads < 1) throw new RangeError("Give threads as a whole number, from 1 up.");

  const { script, wasm } = engineFiles();
  const engine = link(wasm, script);
  try {
    const [file] = await Promise.all([ownFile(new URL("./model.bin", import.meta.url)).then((response) => response.arrayBuffer()), engine.call({ Start: { threads } })]);
    const [{ slot }] = await engine.call({ Load: load }, [file]);
    /** @type {Model["run"]} */
    const run = async (feeds) => {
      const given = encode(inputs.map((input) => [input.name, input.type, checked(input, feeds[input.name], isFixed)]));
      const [, made] = await engine.call({ Infer: { slot } }, [given]);
      return Object.fromEntries(decode(made).map(([name, tensor]) => [name, asDeclared(outputs.find((port) => port.name === name), tensor)]));
    };
    return { ...described, threads, run, release: engine.end };
  } catch (error) {
    engine.end();
    throw error;
  }
}
