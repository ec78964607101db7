// One model in the engine's worker, and what that worker holds of its inputs and outputs.
//
// An output may be *held*: left in the worker, for the next run to take over. That run uses it up. So that it can still be
// read or fed afterwards, a held value remembers the run that made it, and is made again by repeating the runs that led to it.

import { converted, typeOf } from "./elements.js";
import { decode, encode } from "./tensors.js";

/** @typedef {import("./tensors.js").Type} Type */
/** @typedef {Pick<Value, "dims" | "data">} Made */

/**
 * A tensor's contents, which never change.
 * @typedef {object} Value
 * @property {Type} type
 * @property {readonly number[]} dims
 * @property {import("./tensors.js").Elements} [data] Absent while it is held.
 * @property {Run} [run] While it is held, the run that made it.
 * @property {{model: LoadedModel, output: string}} [maker] Of an output.
 * @property {boolean} [wasFed]
 */

/**
 * @typedef {object} Run
 * @property {Map<string, Value>} feeds Those that are held all come from one run.
 * @property {string[]} fetches
 * @property {Value[]} held
 * @property {number} historyBytes What is remembered for the runs up to it.
 */

/** Beyond this, outputs are copied out once, so that the runs before them can be forgotten. */
const MOST_HISTORY_BYTES = 64 << 20;
/** About what remembering a value takes, beside its data. */
const VALUE_BYTES = 256;

/** @param {Iterable<[string, Value]>} feeds None is held. */
export const encodeValues = (feeds) => encode([...feeds].map(([name, value]) => [name, value.type, /** @type {import("./tensors.js").Tensor} */ (value)]));

/** @param {Value} value */
const outputOf = (value) => value.maker?.output ?? "";

/** The run whose held outputs were fed. @param {Map<string, Value>} feeds */
const runBefore = (feeds) => [...feeds.values()].find((value) => value.run)?.run;

export class LoadedModel {
  #engine;
  #slot;
  #outputTypes;
  /** Those that could be held, each with whether it is. One is `undefined` until the app has shown how it uses it. @type {Map<string, boolean | undefined>} */
  #holds;
  #alwaysHeld;
  /** What each input is known to have in the worker. @type {Map<string, Value>} */
  #inputs = new Map();
  /** The last run's outputs, which are still in the worker. @type {Set<Value>} */
  #outputs = new Set();
  #isUnloaded = false;

  /**
   * @param {import("./engine.js").Engine} engine @param {import("./lowering.js").Lowered} lowered
   * @param {Map<string, Type | undefined>} outputTypes As declared.
   * @param {string[]} holdable Outputs that may be held. @param {string[]} alwaysHeld Those of them that the app asked to have held.
   */
  static async load(engine, { file, options, isRandom }, outputTypes, holdable = [], alwaysHeld = []) {
    await engine.started;
    const [{ slot }] = await engine.call({ Load: options }, [file]);
    // Repeating a random model's run would give other values.
    return new LoadedModel(engine, slot, outputTypes, isRandom ? [] : holdable, alwaysHeld);
  }

  /** @param {import("./engine.js").Engine} engine @param {number} slot @param {Map<string, Type | undefined>} outputTypes @param {string[]} holdable @param {string[]} alwaysHeld */
  constructor(engine, slot, outputTypes, holdable, alwaysHeld) {
    this.#engine = engine;
    this.#slot = slot;
    this.#outputTypes = outputTypes;
    this.#alwaysHeld = new Set(alwaysHeld);
    this.#holds = new Map(holdable.map((name) => [name, this.#alwaysHeld.has(name) || undefined]));
  }

  /** The app does more with that output than feed it to the next run. @param {string} output */
  stopHolding(output) {
    if (this.#holds.has(output) && !this.#alwaysHeld.has(output)) this.#holds.set(output, false);
  }

  /** @param {Map<string, Value>} feeds @param {string[]} fetches @returns {Promise<Value[]>} One for each of `fetches`. */
  async run(feeds, fetches) {
    const fed = [...feeds.values()];
    // An output can be moved to one input only.
    for (const [at, value] of fed.entries()) if (!this.#outputs.has(value) || fed.indexOf(value) < at) await value.maker?.model.download(value);
    const returned = fed.filter((value) => this.#outputs.has(value));
    const leftOut = [...this.#outputs].filter((value) => !returned.includes(value));
    await this.#read(leftOut);
    this.#learn(returned, leftOut);

    const newBytes = [...feeds].reduce((sum, [name, value]) => sum + VALUE_BYTES + (this.#inputs.get(name) === value ? 0 : (value.data?.byteLength ?? 0)), 0);
    const before = runBefore(feeds);
    // The first run's inputs do not count. They may be a whole cache, and copying would only put another in its place.
    const historyBytes = before ? before.historyBytes + newBytes : 0;
    const holding = historyBytes > MOST_HISTORY_BYTES ? [] : fetches.filter((name) => this.#holds.get(name));
    /** @type {Run} */
    const run = { feeds, fetches, held: [], historyBytes };
    const read = await this.#execute(run, fetches.filter((name) => !holding.includes(name)), holding);
    const values = fetches.map((output) => this.#valueOf(output, read, run));
    run.held = values.filter((value) => value.run);
    this.#outputs = new Set(values);
    return values;
  }

  /** Gives a value of this model's its data, if it is held. @param {Value} value */
  async download(value) {
    const { run } = value;
    if (!run) return;
    if (this.#isUnloaded) throw new Error(`"${outputOf(value)}" was in a session that has been released. Call getData() on it before release().`);
    if (!this.#outputs.has(value)) await this.#repeat(run);
    // A cache is many tensors, and the others are wanted next.
    await this.#read(run.held);
  }

  async unload() {
    try {
      await this.#read([...this.#outputs]);
      await this.#engine.call({ Unload: { slot: this.#slot } });
    } finally {
      this.#isUnloaded = true;
      this.#inputs.clear();
      this.#outputs.clear();
    }
  }

  /** An output is held once it has come back untouched, unless it is ever passed over while others come back. @param {Value[]} returned @param {Value[]} leftOut */
  #learn(returned, leftOut) {
    const caches = returned.map(outputOf).filter((output) => this.#holds.has(output));
    for (const output of caches) this.#holds.set(output, this.#holds.get(output) ?? true);
    if (caches.length) for (const value of leftOut) this.stopHolding(outputOf(value));
  }

  /** Puts that run's held outputs back in the worker. @param {Run} last */
  async #repeat(last) {
    await this.#read([...this.#outputs]);
    // An app that goes back once will do so again, and copying costs less than repeating.
    for (const output of this.#holds.keys()) this.stopHolding(output);
    const runs = [];
    for (let run = /** @type {Run | undefined} */ (last); run; run = runBefore(run.feeds)) runs.push(run);
    for (const run of runs.reverse()) {
      await this.#execute(run, [], []);
      this.#outputs = new Set(run.held);
    }
  }

  /** @param {Run} run @param {string[]} outputs Those to copy out. @param {string[]} holding Those whose sizes alone are wanted. */
  async #execute({ feeds, fetches }, outputs, holding) {
    /** @type {Map<Value, string>} */
    const carried = new Map();
    /** @type {[string, Value][]} */
    const sent = [];
    for (const [name, value] of feeds) {
      if (this.#inputs.get(name) === value) continue;
      if (value.run) carried.set(value, name);
      else sent.push([name, value]);
    }
    const slot = this.#slot;
    const carry = [...carried].map(([value, input]) => [outputOf(value), input]);
    // If it fails, nothing is known of what the worker has.
    this.#inputs = new Map();
    this.#outputs = new Set();
    const [, , [, made], [shapes]] = await Promise.all([
      this.#engine.call({ Feed: { slot } }, [encodeValues(sent)]),
      this.#engine.call({ Run: { slot, samples: 1, fetches, carry } }),
      this.#engine.call({ Read: { slot, outputs } }),
      this.#engine.call({ Shapes: { slot, outputs: holding } }),
    ]);
    this.#inputs = new Map([...feeds].filter(([, value]) => !carried.has(value)));
    return new Map(/** @type {[string, Made][]} */ ([...decode(made), ...holding.map((name, at) => [name, { dims: shapes[at] }])]));
  }

  /** @param {string} output @param {Map<string, Made>} read @param {Run} run @returns {Value} */
  #valueOf(output, read, run) {
    const maker = { model: this, output };
    const { dims, data } = /** @type {Made} */ (read.get(output));
    const type = this.#outputTypes.get(output) ?? typeOf(data) ?? "float32";
    return data ? { type, dims, data: converted(type, data), maker } : { type, dims, run, maker };
  }

  /** Copies out those that are held. @param {Value[]} values Outputs of the last run. */
  async #read(values) {
    const held = new Map(values.filter((value) => value.run).map((value) => [outputOf(value), value]));
    if (!held.size) return;
    const [, made] = await this.#engine.call({ Read: { slot: this.#slot, outputs: [...held.keys()] } });
    for (const [output, { data }] of decode(made)) {
      const value = /** @type {Value} */ (held.get(output));
      value.data = converted(value.type, data);
      value.run = undefined;
    }
  }
}
