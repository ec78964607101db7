// Starts one of the wasm workers, and hands it the page's messages one at a time.
// The page names this worker `<role> <channel>`; crashes are reported on that broadcast channel. A third word, `cold`,
// has it start as on a first visit.

/** A module whose one function is `(drop (i8x16.relaxed_swizzle (local.get 0) (local.get 0)))`. */
const RELAXED_SIMD_PROBE = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 123, 0, 3, 2, 1, 0, 10, 12, 1, 10, 0, 32, 0, 32, 0, 253, 128, 2, 26, 11);

/** @type {Record<string, [module: string, entry: string]>} */
const ROLES = {
  "builder": ["./workbench-worker.js", "handleBuilder"],
  "evaluator": ["./evaluator.js", "handle"],
  "diagram": ["./diagram.js", "handle"],
  "converter": ["./converter.js", "handle"],
  "rten": ["./workbench-worker.js", "handleRten"],
  "rten-threads": [`./${WebAssembly.validate(RELAXED_SIMD_PROBE) ? "relaxed" : "threads"}/workbench-worker.js`, "handleRten"],
  "wonnx": ["./wonnx-worker.js", "handle"],
  "onnxruntime": ["./workbench-worker.js", "handleOnnxRuntime"],
};

const [role, channel, cold] = self.name.split(" ");
const [path, entry] = ROLES[role];

/** As the JSON of Rust's `Crash`. @param {"Trapped" | "NotLoaded"} kind @param {unknown} cause */
const crash = (kind, cause) => new BroadcastChannel(channel).postMessage(JSON.stringify({ [kind]: String(cause) }));
self.addEventListener("error", (event) => {
  // Left to reach the page by itself, the bare trap would overtake Rust's account of its cause.
  event.preventDefault();
  crash("Trapped", event.message);
});
self.addEventListener("unhandledrejection", (event) => crash("Trapped", event.reason));

const ready = import(path)
  .then(async (module) => {
    const coldStart = cold ? await import("./cold-start.js") : undefined;
    // For ONNX Runtime this module is only glue, which a user's page does not have.
    if (role !== "onnxruntime") coldStart?.begin();
    await module.default();
    if (role === "onnxruntime") coldStart?.begin();
    module.reportCrashesTo(channel);
    return module;
  })
  .catch((error) => crash("NotLoaded", error.message));

/** @type {Promise<unknown>} */
let previous = ready;
self.addEventListener("message", (event) => {
  previous = previous.then(async () => (await ready)?.[entry](event.data));
});
