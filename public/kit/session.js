// ONNX Runtime Web's `InferenceSession`.

import { isType } from "./elements.js";
import { Engine, inTurn } from "./engine.js";
import { valuesOf } from "./feeds.js";
import { LoadedModel, encodeValues } from "./loaded-model.js";
import { lower, lowerFor } from "./lowering.js";
import { blobOf, externalFiles } from "./model-files.js";
import { Tensor, tensorOf } from "./tensor.js";

/** @typedef {import("./loaded-model.js").Value} Value */
/** @typedef {import("./lowering.js").Port} Port */
/** @typedef {import("./feeds.js").ValueMetadata} ValueMetadata */
/** @typedef {"cpu" | "worker" | "gpu-buffer"} Location The last two both leave an output in the engine's worker. */

/**
 * @typedef {object} KnownOptions
 * @property {readonly import("./model-files.js").ExternalData[]} [externalData]
 * @property {readonly (string | {name: string})[]} [executionProviders] If there are any, one must be "wasm" or "cpu".
 * @property {Location | Record<string, Location>} [preferredOutputLocation]
 */
/** @typedef {KnownOptions & Record<string, unknown>} SessionOptions ONNX Runtime's other options have no effect. */

/** For a model that is lowered at its inputs' sizes, how many of those stay loaded. */
const MOST_SIZES = 4;

/** What exporters call the outputs of a key-value cache. */
const CACHE_OUTPUT = /^present/;

/** @param {Port} port @returns {ValueMetadata} */
function metadataOf({ name, dtype, shape }) {
  const type = dtype.replace(/^f(?=\d\d$)/, "float").replace(/^i(?=\d)/, "int").replace(/^u(?=\d)/, "uint").replace("bf16", "float32");
  return { name, isTensor: true, type, shape: (shape ?? []).map((size) => size ?? "") };
}

/** @param {SessionOptions["executionProviders"]} providers */
function checkProviders(providers = []) {
  const names = providers.map((provider) => (typeof provider === "string" ? provider : provider.name));
  if (!names.length || names.includes("wasm") || names.includes("cpu")) return;
  throw new Error(`This engine runs on the CPU, and executionProviders has only ${names.join(", ")}. Add "wasm", or leave the option out.`);
}

export class InferenceSession {
  /** @type {readonly string[]} */
  inputNames;
  /** @type {readonly string[]} */
  outputNames;
  /** @type {readonly ValueMetadata[]} */
  inputMetadata;
  /** @type {readonly ValueMetadata[]} */
  outputMetadata;
  #engine;
  #outputTypes;
  /** The inputs whose values choose a branch, which lowering at known sizes fixes too. */
  #switches;
  /** Only where the model is lowered for each set of sizes. @type {import("./lowering.js").Source | undefined} */
  #source;
  /** By those sizes, with the latest last. One for any sizes is under "". @type {Map<string, LoadedModel>} */
  #models = new Map();
  /** @type {Promise<void> | undefined} */
  #released;

  /** @private @param {Engine} engine @param {Port[]} inputs @param {Port[]} outputs */
  constructor(engine, inputs, outputs) {
    this.#engine = engine;
    this.inputMetadata = inputs.map(metadataOf);
    this.outputMetadata = outputs.map(metadataOf);
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.#outputTypes = new Map(this.outputMetadata.map(({ name, type }) => [name, isType(type) ? type : undefined]));
    this.#switches = inputs.filter((input) => input.switch).map(({ name }) => name);
  }

  /**
   * `create(model, options)`, or `create(buffer, byteOffset, byteLength, options)`.
   * @param {import("./model-files.js").FileSource} model A standard ONNX file.
   * @param {SessionOptions | number} [options] @param {number} [byteLength] @param {SessionOptions} [laterOptions]
   * @returns {Promise<InferenceSession>}
   */
  static async create(model, options, byteLength, laterOptions) {
    if (typeof options === "number") return InferenceSession.create(new Uint8Array(/** @type {ArrayBuffer} */ (model), options, byteLength), laterOptions);
    const { executionProviders, externalData = [], preferredOutputLocation } = options ?? {};
    checkProviders(executionProviders);
    const locationOf = (/** @type {string} */ name) => (typeof preferredOutputLocation === "string" ? preferredOutputLocation : preferredOutputLocation?.[name]);
    const mayBeHeld = (/** @type {string} */ name) => (locationOf(name) ? locationOf(name) !== "cpu" : CACHE_OUTPUT.test(name));
    // It starts while the model is fetched and lowered.
    const engine = Engine.join();
    try {
      const [file, externalFile] = await Promise.all([blobOf(model, "the model"), externalFiles(externalData)]);
      const { inputs, outputs, lowered } = await lower({ file, externalFile });
      const session = new InferenceSession(engine, inputs, outputs);
      const holdable = session.outputNames.filter(mayBeHeld);
      if (lowered) session.#models.set("", await LoadedModel.load(engine, lowered, session.#outputTypes, holdable, holdable.filter(locationOf)));
      else session.#source = { file, externalFile };
      return session;
    } catch (error) {
      engine.leave();
      throw error;
    }
  }

  /**
   * @param {Record<string, import("./feeds.js").Feed>} feeds
   * @param {readonly string[] | Record<string, unknown>} [fetches] The outputs to compute. As an object, it may give a tensor to write each into.
   * @returns {Promise<Record<string, Tensor>>}
   */
  async run(feeds, fetches) {
    if (this.#released) throw new Error("This session was released. Create another.");
    /** @type {Map<string, Value>} */
    let values;
    /** @type {Value[]} */
    let made;
    const names = this.#fetched(fetches);
    try {
      values = valuesOf(this.inputMetadata, feeds);
      made = await inTurn(async () => (await this.#modelFor(values)).run(values, names));
    } catch (error) {
      // Transformers.js reads the inputs' data to report a failure, and would report only that it cannot.
      for (const feed of Object.values(feeds ?? {})) if (feed instanceof Tensor) await feed.getData().catch(() => {});
      throw error;
    }
    const outputs = Object.fromEntries(names.map((name, at) => [name, tensorOf(made[at])]));
    for (const name of names) {
      const target = /** @type {Record<string, any> | undefined} */ (fetches)?.[name];
      if (target?.dims) outputs[name] = await writeInto(target, outputs[name], name);
    }
    return outputs;
  }

  /** Lets the runs that have been started end first. */
  release() {
    this.#released ??= inTurn(async () => {
      // An engine that has crashed has nothing to unload.
      for (const model of this.#models.values()) await model.unload().catch(() => {});
      this.#models.clear();
      this.#source = undefined;
      this.#engine.leave();
    });
    return this.#released;
  }

  /** @param {readonly string[] | Record<string, unknown> | undefined} fetches */
  #fetched(fetches) {
    if (!Array.isArray(fetches)) {
      // An object that names no output is ONNX Runtime's options for the run.
      const named = this.outputNames.filter((name) => Object.hasOwn(fetches ?? {}, name));
      return [...new Set(named.length ? named : this.outputNames)];
    }
    const unknown = fetches.find((name) => !this.outputNames.includes(name));
    if (unknown === undefined && fetches.length) return [...new Set(fetches)];
    throw new RangeError(`${fetches.length ? `The model has no output "${unknown}"` : "No output was asked for"}. Its outputs are ${this.outputNames.join(", ")}.`);
  }

  /** @param {Map<string, Value>} values */
  async #modelFor(values) {
    if (!this.#source) return /** @type {LoadedModel} */ (this.#models.get(""));
    for (const value of values.values()) await value.maker?.model.download(value);
    const key = [...values].map(([name, { dims, data }]) => `${dims}:${this.#switches.includes(name) ? data : ""}`).join(" ");
    const model = this.#models.get(key) ?? (await LoadedModel.load(this.#engine, await lowerFor(this.#source, encodeValues(values)), this.#outputTypes));
    this.#models.delete(key);
    this.#models.set(key, model);
    for (const [oldKey, old] of [...this.#models].slice(0, -MOST_SIZES)) {
      this.#models.delete(oldKey);
      await old.unload();
    }
    return model;
  }
}

/** @param {Tensor} target @param {Tensor} output @param {string} name */
async function writeInto(target, output, name) {
  if (target.type !== output.type || `${target.dims}` !== `${output.dims}`) {
    throw new RangeError(`"${name}" is ${output.type} [${output.dims}], and the tensor given for it is ${target.type} [${target.dims}]. Give null in its place.`);
  }
  target.data.set(/** @type {any} */ (await output.getData()));
  return target;
}
