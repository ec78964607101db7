// What ONNX Runtime Web throws, as words that a user can act on. Its releases differ in where they put the cause.

/** A place in its C++ source, with the signature of the function there. */
const SOURCE_PLACE = /\S+\.(?:cc|cpp|h):\d+ (?:[^()]*?::[^()]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[[^\]]*\])? )?/g;
/** What old releases throw, after they have printed the cause. */
const BARE = /^Can't create a session$|^failed to call OrtRun\(\)\. error code/;
/** A C++ exception holds the address of its message among its first words. */
const EXCEPTION_WORDS = 16;
const LONGEST_MESSAGE = 2000;

/** The last line with words that it printed as an error. */
let complaint = "";

/** Before it is loaded, since it binds the function that it prints with. */
export function listen() {
  for (const level of /** @type {const} */ (["warn", "error"])) {
    const print = console[level];
    console[level] = (...items) => {
      if (/\w/.test(String(items[0]))) complaint = String(items[0]).trim();
      print(...items);
    };
  }
}

/** Some releases throw only the address of a C++ exception. @param {number} address @param {WebAssembly.Memory} memory */
function messageAt(address, { buffer }) {
  const textAt = (/** @type {number} */ start) => /^[ -~\n]*(?=\0)/.exec(String.fromCharCode(...new Uint8Array(buffer).subarray(start, start + LONGEST_MESSAGE)))?.[0] ?? "";
  const words = new Uint32Array(buffer).subarray(address >>> 2, (address >>> 2) + EXCEPTION_WORDS);
  return Array.from(words, textAt).reduce((longest, text) => (text.length > longest.length ? text : longest), "");
}

/** @param {unknown} error @param {WebAssembly.Memory | undefined} memory */
export function plain(error, memory) {
  const thrown = error instanceof Error ? error.message : String(error);
  const held = typeof error === "number" && memory && (messageAt(error, memory) || "it threw an exception with no message");
  const message = held || (BARE.test(thrown) && complaint) || thrown;
  return new Error(message.replace(/^.*ERROR_MESSAGE: /, "").replace(SOURCE_PLACE, ""));
}
