// Where the package's own files are. Each address is written out in full, so that a bundler finds the file and copies it.

/** A module whose one function is `(drop (i8x16.relaxed_swizzle (local.get 0) (local.get 0)))`. */
const RELAXED_SIMD_PROBE = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 123, 0, 3, 2, 1, 0, 10, 12, 1, 10, 0, 32, 0, 32, 0, 253, 128, 2, 26, 11);

/** Vite's dev server runs a copy of this code from a folder of its own, and leaves the other files where npm put them. @param {URL} url */
export const installed = (url) => url.href.replace("/node_modules/.vite/deps/", "/node_modules/onnx-workbench-engine/");

/** @typedef {{script: string, wasm: string}} WorkerFiles */

/** @param {URL} script @param {URL} wasm @returns {WorkerFiles} */
const workerFiles = (script, wasm) => ({ script: installed(script), wasm: installed(wasm) });

export const engineFiles = () =>
  WebAssembly.validate(RELAXED_SIMD_PROBE)
    ? workerFiles(new URL("./workers/relaxed.js", import.meta.url), new URL("./workers/relaxed.wasm", import.meta.url))
    : workerFiles(new URL("./workers/threads.js", import.meta.url), new URL("./workers/threads.wasm", import.meta.url));

export const builderFiles = () => workerFiles(new URL("./workers/builder.js", import.meta.url), new URL("./workers/builder.wasm", import.meta.url));

/** @param {string | URL} address @param {string} advice */
export async function fetched(address, advice) {
  const response = await fetch(address).catch((error) => {
    throw new Error(`${address} could not be fetched (${error.message}). ${advice}`);
  });
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}. ${advice}`);
  return response;
}
