// The arrays that hold each type, and the way back from the four types that the engine computes in.

import { TYPES } from "./tensors.js";

/** @typedef {import("./tensors.js").Type} Type */
/** @typedef {import("./tensors.js").Elements} Elements */

/** Where the browser has one, ONNX Runtime Web holds float16 in it. Elsewhere a Uint16Array holds the bits. @type {any} */
const Float16 = Reflect.get(globalThis, "Float16Array");

/** @param {Type} type @returns {any} */
export const arrayOf = (type) => (type === "float16" && Float16 ? Float16 : TYPES[type][0]);

/** @param {unknown} type @returns {type is Type} */
export const isType = (type) => typeof type === "string" && Object.hasOwn(TYPES, type);

/** @param {unknown} data @returns {Type | undefined} */
export const typeOf = (data) => Object.keys(TYPES).filter(isType).find((type) => data instanceof arrayOf(type));

/** Rounds to the nearest float16, and a tie to the even one. @param {number} value */
export function float16Bits(value) {
  if (Number.isNaN(value)) return 0x7e00;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const size = Math.abs(value);
  if (size >= 65520) return sign | 0x7c00;
  const exponent = Math.max(-14, Math.floor(Math.log2(size)));
  const steps = size / 2 ** (exponent - 10);
  const rounded = steps % 1 === 0.5 ? 2 * Math.round(steps / 2) : Math.round(steps);
  return sign | (1024 * (exponent + 14) + rounded);
}

/** @param {Type} type @param {ArrayLike<any>} values @returns {Elements} `values` itself, if it is of that type. */
export function converted(type, values) {
  const Elements = arrayOf(type);
  if (values instanceof Elements) return /** @type {Elements} */ (values);
  if (type === "int64" || type === "uint64") return Elements.from(values, BigInt);
  if (type === "bool") return Elements.from(values, Boolean);
  return type === "float16" && !Float16 ? Elements.from(values, float16Bits) : Elements.from(values);
}
