// Gathers a model and its external data, from the forms in which ONNX Runtime Web takes them.

import { fetched } from "./files.js";

/** @typedef {string | URL | Blob | ArrayBufferLike | Uint8Array} FileSource An address, or the contents. */
/** @typedef {string | {path: string, data: FileSource}} ExternalData A string is both the path in the model and the address. */

/** @param {string | URL} address @param {string} advice */
async function download(address, advice) {
  const response = await fetched(address, advice);
  // A single-page app's server answers any unknown address with its page.
  if (response.headers.get("content-type")?.startsWith("text/html")) throw new Error(`${response.url} answered with a web page. ${advice}`);
  return response.blob();
}

/** @param {FileSource} source @param {string} what @returns {Promise<Blob>} */
export async function blobOf(source, what) {
  if (typeof source === "string" || source instanceof URL) return download(source, `Check the address of ${what}.`);
  if (source instanceof Blob) return source;
  const isBuffer = /ArrayBuffer]$/.test(Object.prototype.toString.call(source));
  if (!isBuffer && !(source instanceof Uint8Array)) throw new TypeError(`Give ${what} as an address, an ArrayBuffer, a Uint8Array or a Blob.`);
  const bytes = source instanceof Uint8Array ? source : new Uint8Array(source);
  // A blob cannot be made of shared memory.
  return new Blob([/** @type {BlobPart} */ (bytes.buffer instanceof ArrayBuffer ? bytes : bytes.slice())]);
}

/** @param {string} path */
const plain = (path) => path.replace(/^(\.\/)+/, "");

/** @param {readonly ExternalData[]} given @returns {Promise<(location: string) => Blob>} Finds a file by what the model calls it. */
export async function externalFiles(given) {
  const read = async (/** @type {ExternalData} */ entry) => {
    const { path, data } = typeof entry === "string" ? { path: entry, data: entry } : entry;
    if (typeof path !== "string") throw new TypeError("Give each entry of externalData as {path, data}.");
    return /** @type {const} */ ([plain(path), await blobOf(data, `the external data "${path}"`)]);
  };
  const files = new Map(await Promise.all(given.map(read)));
  return (location) => {
    const file = files.get(plain(location));
    if (file) return file;
    const others = files.size ? `, and was given only "${[...files.keys()].join('", "')}"` : "";
    throw new Error(`The model keeps weights in "${location}"${others}. Give that file in the session's options, as externalData: [{ path: "${location}", data }].`);
  };
}
