// ONNX Runtime Web's `Tensor`. An output keeps its `Value` until the app takes its data, and so is known to be unchanged.

import { arrayOf, converted, isType, typeOf } from "./elements.js";
import { inTurn } from "./engine.js";
import { TYPES } from "./tensors.js";

/** @typedef {import("./tensors.js").Type} Type */
/** @typedef {import("./tensors.js").Elements} Elements */
/** @typedef {import("./loaded-model.js").Value} Value */

/** Neither is there once it is disposed of. @type {WeakMap<object, {data?: Elements, value?: Value}>} */
const contents = new WeakMap();

/** @param {readonly number[]} dims */
const sizeOf = (dims) => dims.reduce((count, size) => count * size, 1);

/** @param {readonly number[]} dims @param {number} length @param {string} what */
export function checkDims(dims, length, what) {
  if (!Array.isArray(dims) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) throw new TypeError(`Give the dims of ${what} as an array of whole numbers.`);
  if (sizeOf(dims) !== length) throw new RangeError(`There are ${length} elements in ${what}, which do not fill [${dims}].`);
}

/** @param {Type} type @param {any} data @returns {Elements} */
export function elementsOf(type, data) {
  if (data instanceof arrayOf(type)) return data;
  if (Array.isArray(data) || (type === "uint8" && data instanceof Uint8ClampedArray)) return converted(type, data);
  if (type === "float16" && data instanceof Uint16Array) return new (arrayOf(type))(data.buffer, data.byteOffset, data.length);
  throw new TypeError(`Give the data of a ${type} tensor as a ${arrayOf(type).name}, or as an array.`);
}

/** @param {any} data */
function inferredType(data) {
  if (Array.isArray(data) && ["boolean", "string"].includes(typeof data[0])) return typeof data[0] === "boolean" ? "bool" : "string";
  const type = data instanceof Uint8ClampedArray ? "uint8" : typeOf(data);
  if (!type) throw new TypeError('Give the type of this tensor, as in new Tensor("float32", data, dims).');
  return type;
}

/** @param {Tensor} tensor @returns {Elements} */
function takeData(tensor) {
  const { data, value } = contents.get(tensor) ?? {};
  if (data) return data;
  if (!value) throw new Error("This tensor was disposed of. Read it, or run on it, before calling dispose().");
  if (!value.data) {
    throw new Error(
      `"${value.maker?.output}" stays in the engine's worker, so that the next run need not copy it. Read it with await tensor.getData(), ` +
        'or create the session with preferredOutputLocation: "cpu".',
    );
  }
  // The app may write to it, and a run that was given the value may have to be repeated.
  const own = value.wasFed ? value.data.slice() : value.data;
  contents.set(tensor, { data: own });
  return own;
}

/** An app that does not wait for an output's data needs it copied out by every run. @param {Tensor} tensor */
function takeDataAtOnce(tensor) {
  const maker = valueOf(tensor)?.maker;
  maker?.model.stopHolding(maker.output);
  return takeData(tensor);
}

export class Tensor {
  /** @type {Type} */
  type;
  /** @type {readonly number[]} */
  dims;
  /** @type {number} */
  size;
  /** @readonly @type {Elements} */
  data = /** @type {any} */ (undefined);

  /**
   * `new Tensor(type, data, dims)`, or `new Tensor(data, dims)`. Without `dims` it has one axis.
   * @param {Type | Elements | Uint8ClampedArray | readonly boolean[]} first
   * @param {ArrayLike<number | bigint | boolean>} [second] @param {readonly number[]} [third]
   */
  constructor(first, second, third) {
    const [type, given, dims] = typeof first === "string" ? [first, second, third] : [inferredType(first), first, second];
    if (!isType(type)) throw new TypeError(`This engine has no tensors of type "${type}". Use one of ${Object.keys(TYPES).join(", ")}.`);
    const data = elementsOf(type, given);
    this.type = type;
    this.dims = /** @type {readonly number[]} */ (dims ?? [data.length]);
    this.size = data.length;
    checkDims(this.dims, data.length, "this tensor");
    contents.set(this, { data });
    // A property of its own, so that it goes along when the tensor is posted to another thread.
    Object.defineProperty(this, "data", { get: () => takeDataAtOnce(this) });
  }

  /** @returns {"cpu" | "worker" | "none"} */
  get location() {
    const { data, value } = contents.get(this) ?? {};
    if (data || value?.data) return "cpu";
    return value ? "worker" : "none";
  }

  /** The data, wherever it is. */
  async getData() {
    const value = valueOf(this);
    if (value && !value.data) await inTurn(async () => value.maker?.model.download(value));
    return takeData(this);
  }

  /** A tensor on the same data. @param {readonly number[]} dims */
  reshape(dims) {
    return new Tensor(this.type, this.data, dims);
  }

  dispose() {
    contents.set(this, {});
  }
}

/** That of an output whose data the app has not taken. @param {object} tensor */
export const valueOf = (tensor) => contents.get(tensor)?.value;

/** @param {Value} value */
export function tensorOf(value) {
  const tensor = Object.assign(new Tensor(value.type, []), { dims: [...value.dims], size: sizeOf(value.dims) });
  contents.set(tensor, { value });
  return tensor;
}
