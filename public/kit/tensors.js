// Tensors as the engine's worker sends and takes them: a count, then for each its name, type, sizes and bytes.

/** @typedef {keyof typeof TYPES} Type */
/** @typedef {Float32Array | Float64Array | Uint8Array | Int8Array | Uint16Array | Int16Array | Uint32Array | Int32Array | BigUint64Array | BigInt64Array} Elements */
/** @typedef {{dims: readonly number[], data: Elements}} Tensor */

/** Each type's array, and its number in ONNX. */
export const TYPES = /** @type {const} */ ({
  float32: [Float32Array, 1],
  uint8: [Uint8Array, 2],
  int8: [Int8Array, 3],
  uint16: [Uint16Array, 4],
  int16: [Int16Array, 5],
  int32: [Int32Array, 6],
  int64: [BigInt64Array, 7],
  bool: [Uint8Array, 9],
  float16: [Uint16Array, 10],
  float64: [Float64Array, 11],
  uint32: [Uint32Array, 12],
  uint64: [BigUint64Array, 13],
});

/** Seven bits to a byte, the lowest first. @param {number} number @returns {number[]} */
const counted = (number) => (number < 128 ? [number] : [128 + (number % 128), ...counted(Math.floor(number / 128))]);

/** @param {[name: string, type: Type, tensor: Tensor][]} tensors @returns {ArrayBuffer} */
export function encode(tensors) {
  /** @type {ArrayLike<number>[]} */
  const chunks = [counted(tensors.length)];
  for (const [name, type, { dims, data }] of tensors) {
    const text = new TextEncoder().encode(name);
    chunks.push(counted(text.length), text, [TYPES[type][1], dims.length, ...dims, data.byteLength].flatMap(counted));
    chunks.push(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  }
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  chunks.reduce((start, chunk) => (whole.set(chunk, start), start + chunk.length), 0);
  return whole.buffer;
}

/** @param {ArrayBuffer} buffer @returns {[name: string, tensor: Tensor][]} */
export function decode(buffer) {
  const bytes = new Uint8Array(buffer);
  let at = 0;
  /** @returns {number} */
  const count = () => (bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * count());
  const take = (length = count()) => buffer.slice(at, (at += length));
  return Array.from({ length: count() }, () => {
    const [name, code] = [new TextDecoder().decode(take()), count()];
    const [Elements] = Object.values(TYPES).find(([, own]) => own === code) ?? TYPES.uint8;
    return [name, { dims: Array.from({ length: count() }, count), data: new Elements(take()) }];
  });
}
