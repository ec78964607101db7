// The settings that ONNX Runtime Web keeps in its `env`.

/**
 * Only `wasm.numThreads` has an effect. The rest may be set, so that code for ONNX Runtime Web runs as it is.
 * @type {{wasm: {numThreads?: number, [other: string]: unknown}, webgpu: Record<string, unknown>, versions: Record<string, string>, [other: string]: unknown}}
 */
export const env = { wasm: {}, webgpu: {}, versions: {} };

const MOST_DEFAULT_THREADS = 4;

export function threadCount() {
  const asked = env.wasm.numThreads ?? 0;
  if (!Number.isInteger(asked) || asked < 0) throw new RangeError(`env.wasm.numThreads is ${asked}. Give it a whole number, or 0 for the default.`);
  if (crossOriginIsolated) return asked || Math.min(MOST_DEFAULT_THREADS, navigator.hardwareConcurrency);
  if (asked > 1) console.warn(`env.wasm.numThreads is ${asked}, but this page is not cross-origin isolated, so the engine has one thread.`);
  return 1;
}
