// Starts one of the wasm workers, and hands it the page's messages one at a time.
// The page names this worker `<role> <channel>`; crashes are reported on that broadcast channel.

/** @type {Record<string, [module: string, entry: string]>} */
const ROLES = {
  single: ["./workbench-worker.js", "handle"],
  threads: ["./threads/workbench-worker.js", "handle"],
  wonnx: ["./wonnx-worker.js", "handle"],
  onnxruntime: ["./workbench-worker.js", "handleOnnxRuntime"],
};

const [role, channel] = self.name.split(" ");
const [path, entry] = ROLES[role];

/** @param {unknown} cause */
const crash = (cause) => new BroadcastChannel(channel).postMessage(String(cause));
self.addEventListener("error", (event) => {
  // Left to reach the page by itself, the bare trap would overtake Rust's account of its cause.
  event.preventDefault();
  crash(event.message);
});
self.addEventListener("unhandledrejection", (event) => crash(event.reason));

const ready = import(path).then(async (module) => {
  await module.default();
  module.reportCrashesTo(channel);
  return module;
});

/** @type {Promise<unknown>} */
let previous = ready;
self.addEventListener("message", (event) => {
  previous = previous.then(async () => (await ready)[entry](event.data));
});
