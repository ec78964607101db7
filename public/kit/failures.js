// Words what the workers answer when they fail: Rust's `Failure`, `EngineError` and `Crash`, as JSON.

/** @typedef {{op: string, node: string, reason: string}} Obstacle */

const USE_ONNX_RUNTIME = "Run this model on ONNX Runtime Web.";
const SERVE_THE_FILES =
  "Serve the package's workers folder from the page's own origin, with the page's Cross-Origin-Embedder-Policy. " +
  'Under Vite\'s dev server, add "onnx-workbench-engine" to optimizeDeps.exclude.';

/** @param {Obstacle} obstacle */
const named = ({ op, node, reason }) => `${op}${node && ` (node "${node}")`}: ${reason.replace(/\.$/, "")}`;

/** @param {Obstacle[]} obstacles */
export const unsupported = (obstacles) => `This engine cannot run ${obstacles.map(named).join("; nor ")}. ${USE_ONNX_RUNTIME}`;

/** By the variant's name. @type {Record<string, (fields: any) => string>} */
const WORDS = {
  Refused: ([text]) => text,
  Unsupported: ([, obstacle]) => unsupported([obstacle]),
  FailsOnInputs: ([, obstacle]) => `The model failed at ${named(obstacle)}. Check the inputs' sizes and values.`,
  TooLarge: ([, obstacle]) => `There is no room for ${named(obstacle)}. Give it smaller inputs.`,
  Load: (text) => `The engine could not load the model: ${text}. ${USE_ONNX_RUNTIME}`,
  Run: (text) => `The model failed: ${text}. Check the inputs' sizes and values.`,
  NotATensor: (name) => `"${name}" is not a tensor of numbers, and this engine takes and gives nothing else. ${USE_ONNX_RUNTIME}`,
  OutOfMemory: () => "The engine ran out of memory: all sessions share 4 GiB. Create them again, with fewer or smaller models.",
  NotLoaded: (cause) => `The engine could not be loaded (${cause}). ${SERVE_THE_FILES}`,
  Trapped: (cause) => `The engine crashed (${cause}). Create its sessions again, and if it crashes again, use ONNX Runtime Web for this model.`,
};

/** Throws an error of `link`'s again, with its cause and the next step. @param {Error & {failure?: any, crash?: any}} error @returns {never} */
export function rethrow(error) {
  const failure = error.failure ?? error.crash ?? {};
  const [kind, fields] = typeof failure === "string" ? [failure] : (Object.entries(failure)[0] ?? []);
  throw kind && kind in WORDS ? new Error(WORDS[kind](fields), { cause: error }) : error;
}
