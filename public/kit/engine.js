// The one worker, and its pool of threads, that all sessions share.

import { env, threadCount } from "./env.js";
import { rethrow } from "./failures.js";
import { engineFiles } from "./files.js";
import { link } from "./link.js";

/** @type {Engine | undefined} */
let shared;
/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();

/**
 * Runs `work` once all earlier work has ended. A run is several calls, and may need another session's tensors.
 * @template T @param {() => Promise<T>} work @returns {Promise<T>}
 */
export function inTurn(work) {
  const result = lastTurn.then(work);
  lastTurn = result.then(() => {}, () => {});
  return result;
}

export class Engine {
  #worker;
  #users = 0;

  /** The shared engine, which runs until each of its users has called `leave`. */
  static join() {
    shared ??= new Engine(threadCount());
    shared.#users += 1;
    return shared;
  }

  /** @param {number} threads */
  constructor(threads) {
    const { script, wasm } = engineFiles();
    this.#worker = link(wasm, script);
    env.wasm.numThreads = threads;
    this.started = this.call({ Start: { threads } });
    // Whoever loads a model waits for it, and hears of its failure then.
    this.started.catch(() => this.#retire());
  }

  /** @param {object} request @param {ArrayBuffer[]} [parts] */
  call(request, parts) {
    return this.#worker.call(request, parts).catch((error) => {
      if (error.crash) this.#retire();
      return rethrow(error);
    });
  }

  /** Only ending the worker gives its memory back. */
  leave() {
    this.#users -= 1;
    if (this.#users > 0) return;
    this.#retire();
    this.#worker.end();
  }

  #retire() {
    if (shared === this) shared = undefined;
  }
}
