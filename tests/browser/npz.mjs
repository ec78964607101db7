// .npz files, read and written without the product's own code.

import assert from "node:assert/strict";
import { unzipSync, zipSync } from "fflate";

const ARRAYS = { f4: Float32Array, f8: Float64Array, i4: Int32Array, i8: BigInt64Array, i1: Int8Array, u1: Uint8Array, b1: Uint8Array };

/** `{name: {type, shape, values}}`, where a type is a NumPy code such as `f4`. */
export function readNpz(bytes) {
  const read = ([path, npy]) => {
    const end = 10 + npy[8] + 256 * npy[9];
    const header = Buffer.from(npy.subarray(10, end)).toString();
    const type = header.match(/'descr': *'.(\w+)'/)[1];
    const shape = (header.match(/'shape': *\((.*?)\)/)[1].match(/\d+/g) ?? []).map(Number);
    return [path.replace(/\.npy$/, ""), { type, shape, values: Array.from(new ARRAYS[type](npy.slice(end).buffer), Number) }];
  };
  return Object.fromEntries(Object.entries(unzipSync(new Uint8Array(bytes))).map(read));
}

/** A file for `Workbench.pick`. */
export function npzFile(arrays) {
  const write = ([name, { type, shape, values }]) => {
    const header = `{'descr': '<${type}', 'fortran_order': False, 'shape': (${shape.map((size) => `${size},`).join("")})}`.padEnd(117) + "\n";
    const data = ARRAYS[type].from(values, type === "i8" ? BigInt : Number);
    return [`${name}.npy`, Buffer.concat([Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}`, "latin1"), Buffer.from(data.buffer)])];
  };
  return { name: "inputs.npz", mimeType: "application/zip", buffer: Buffer.from(zipSync(Object.fromEntries(Object.entries(arrays).map(write)))) };
}

/** Each output's largest error must be within `tolerance` of its largest value. Returns the worst such share. */
export function assertClose(got, expected, tolerance = 1e-3) {
  assert.deepEqual(Object.keys(got).sort(), Object.keys(expected).sort());
  const shares = Object.entries(expected).map(([name, { type, shape, values }]) => {
    assert.deepEqual([got[name].type, got[name].shape], [type, shape], name);
    const largest = values.reduce((max, value) => (Number.isFinite(value) ? Math.max(max, Math.abs(value)) : max), 0);
    const error = values.reduce((max, value, at) => (value === got[name].values[at] ? max : Math.max(max, Math.abs(value - got[name].values[at]))), 0);
    assert.ok(error <= tolerance * largest, `${name} is off by ${error}, and its largest value is ${largest}`);
    return error && error / largest;
  });
  return Math.max(...shares);
}
