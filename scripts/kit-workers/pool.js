// The threads of the package's engine. Each is another worker on the engine's own script, so a bundler has one file to copy.

const THREAD_NAME = "thread";

/** Firefox collects a worker that nothing refers to. @type {Worker[]} */
const threads = [];

export const isPoolThread = () => self.name === THREAD_NAME;

/**
 * Called by wasm-bindgen-rayon.
 * @param {WebAssembly.Module} module @param {WebAssembly.Memory} memory @param {{numThreads(): number, receiver(): number, build(): void}} pool
 */
export async function startWorkers(module, memory, pool) {
  const started = () =>
    new Promise((resolve, reject) => {
      const thread = new Worker(self.location.href, { type: "module", name: THREAD_NAME });
      threads.push(thread);
      thread.onmessage = ({ data }) => {
        // From here on its errors are crashes, which the engine's worker reports.
        thread.onerror = null;
        resolve(data);
      };
      thread.onerror = () => reject(new Error(`A thread could not be started from ${self.location.href}.`));
      thread.postMessage({ module, memory, receiver: pool.receiver() });
    });
  await Promise.all(Array.from({ length: pool.numThreads() }, started));
  pool.build();
}

/** @param {(options: object) => Promise<unknown>} instantiate @param {(receiver: number) => void} work It never returns. */
export function joinPool(instantiate, work) {
  self.onmessage = async ({ data: { module, memory, receiver } }) => {
    await instantiate({ module_or_path: module, memory });
    self.postMessage("ready");
    work(receiver);
  };
}
