// Checks what an app gives `run` against what the model declares.

import { isType } from "./elements.js";
import { checkDims, elementsOf, valueOf } from "./tensor.js";

/** @typedef {import("./loaded-model.js").Value} Value */
/** @typedef {{name: string, isTensor: true, type: string, shape: readonly (number | string)[]}} ValueMetadata A free axis has its name. */
/** @typedef {{type: string, dims: readonly number[], data: unknown}} Feed A `Tensor` of this package's, or of ONNX Runtime's. */

/** These mean "to the end" in a `Slice`, and still do when the engine has cut them to 32 bits. */
const OPEN_ENDS = [2n ** 63n - 1n, -(2n ** 63n)];

/** @param {string} name @param {Value} value */
function checkRange(name, { type, data = new Int32Array() }) {
  if (!["int64", "uint64", "uint32"].includes(type)) return;
  for (const element of data) {
    if ((element < 2 ** 31 && element >= -(2 ** 31)) || OPEN_ENDS.includes(BigInt(element))) continue;
    throw new RangeError(`"${name}" holds ${element}, and this engine has whole numbers of 32 bits. Run this model on ONNX Runtime Web.`);
  }
}

/** @param {ValueMetadata} input @param {Feed} tensor */
function checkDeclared({ name, type, shape }, tensor) {
  if (tensor.type !== type) throw new TypeError(`The model takes "${name}" as ${type}, and was given ${tensor.type}.`);
  const fits = shape.length === tensor.dims.length && shape.every((size, axis) => typeof size === "string" || size === tensor.dims[axis]);
  // As in ONNX Runtime, an empty shape may be an unknown one.
  if (shape.length && !fits) throw new RangeError(`The model takes "${name}" as [${shape.map((size) => size || "?")}], and was given [${tensor.dims}].`);
}

/** The app may write to its tensor as soon as `run` returns, so the value has a copy. @param {ValueMetadata} input @param {Feed | undefined} tensor @returns {Value} */
function valueFor(input, tensor) {
  const { name } = input;
  if (!tensor) throw new TypeError(`The input "${name}" is missing. Give a tensor for each of the session's inputNames.`);
  if (!isType(tensor.type) || !Array.isArray(tensor.dims)) throw new TypeError(`Give "${name}" as a Tensor of numbers.`);
  checkDeclared(input, tensor);
  const untouched = valueOf(tensor);
  if (untouched && `${untouched.dims}` === `${tensor.dims}`) return Object.assign(untouched, { wasFed: true });
  const value = { type: tensor.type, dims: [...tensor.dims], data: elementsOf(tensor.type, tensor.data).slice() };
  checkDims(value.dims, value.data.length, `"${name}"`);
  checkRange(name, value);
  return value;
}

/** @param {readonly ValueMetadata[]} inputs @param {Record<string, Feed>} feeds */
export function valuesOf(inputs, feeds) {
  if (typeof feeds !== "object" || !feeds) throw new TypeError("Give run an object with a tensor for each of the session's inputNames.");
  const names = inputs.map(({ name }) => name);
  const unknown = Object.keys(feeds).find((name) => !names.includes(name));
  if (unknown !== undefined) throw new RangeError(`The model has no input "${unknown}". Its inputs are ${names.join(", ")}.`);
  return new Map(inputs.map((input) => [input.name, valueFor(input, feeds[input.name])]));
}
