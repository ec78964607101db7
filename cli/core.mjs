// crates/command, which `./dev build` compiles to core/, and the values that it takes and gives.

import { readFile } from "node:fs/promises";
import { disk } from "./disk.mjs";

/** @typedef {{stdout: string, stderr: string, files: [string, string][], saves: boolean, code: number}} Printed */
/** @typedef {{done: {outcome: string}} | {refused: [string, null]} | {failed: [string, null]}} JobResult */
/** @typedef {{from: string | null, result: JobResult, partial?: string, write_error?: string}} Answer */
/** @typedef {{kind: "step" | "progress" | "remark" | "partial", text: string}} ProgressMessage */
/** @typedef {{key: string, json: string, bytes: number, lastUsed: number}} Stored */
/** @typedef {{is_for_a_person: boolean, query: string, relayed: string[]}} JobRequest */
/** @typedef {{request: JobRequest, files: string[], ort_files: Record<string, string>, hub: string, hub_credentials: string | null, is_tokens_hub: boolean, remarks: string[]}} ResolvedFiles */
/**
 * @typedef {object} Plan
 * @property {"run" | "serve" | "report" | "list-cache" | "clear-cache"} action
 * @property {string[]} models
 * @property {string[]} outputs
 * @property {string | null} save
 * @property {string | null} cacheDir
 * @property {string | null} browser
 * @property {string[]} browserArgs
 * @property {boolean} headed
 * @property {string[]} webdrivers
 * @property {object[]} capabilities
 * @property {string | null} siteUrl
 * @property {number | null} port
 * @property {number | null} timeout In seconds.
 * @property {boolean} quiet
 */
/**
 * @typedef {object} Core
 * @property {() => string} plan
 * @property {(files: typeof disk) => string} resolveFiles
 * @property {(answers: string) => string} conclude
 * @property {(folder: string, stored: string, now: number) => string} listCache
 */
/**
 * @type {{
 *   initSync: (from: {module: Uint8Array}) => void,
 *   Core: new (args: string[], hub: string | undefined, stdout: boolean, stderr: boolean) => Core,
 *   evictions: (stored: string) => string[],
 *   visible: (text: string) => string,
 * }}
 */
const wasm = await import(new URL("core/command.js", import.meta.url).href);
wasm.initSync({ module: await readFile(new URL("core/command_bg.wasm", import.meta.url)) });

export const { visible } = wasm;

/** @param {Stored[]} stored */
export const evictions = (stored) => wasm.evictions(JSON.stringify(stored));

/** Ends the command, with all that it has to say. */
export class Halt extends Error {
  /** @param {Partial<Printed>} printed */
  constructor(printed) {
    super(printed.stderr);
    this.printed = printed;
  }
}

/** @param {string} message @param {2 | 3} code */
export const refusal = (message, code = 2) => new Halt({ stderr: `Error: ${visible(message)}\n`, code });

/** @param {unknown} error @returns {string} */
export const reason = (error) => (error instanceof Error ? (error.cause ? reason(error.cause) : error.message || String(Reflect.get(error, "code"))) : String(error));

/** @template T @param {() => T} call The core throws the JSON of what to print. */
function halting(call) {
  try {
    return call();
  } catch (error) {
    throw typeof error === "string" ? new Halt(JSON.parse(error)) : error;
  }
}

export class Invocation {
  #core;

  /** @param {string[]} args */
  constructor(args) {
    const [stdout, stderr] = [process.stdout, process.stderr].map((stream) => Boolean(stream.isTTY && stream.hasColors()));
    this.#core = halting(() => new wasm.Core(args, process.env.HF_ENDPOINT, stdout, stderr));
    /** @type {Plan} */
    this.plan = JSON.parse(this.#core.plan());
  }

  /** @returns {ResolvedFiles} */
  resolveFiles() {
    return JSON.parse(halting(() => this.#core.resolveFiles(disk)));
  }

  /** @param {Answer[]} answers @returns {Printed} */
  conclude(answers) {
    return JSON.parse(this.#core.conclude(JSON.stringify(answers)));
  }

  /** @param {string} folder @param {Stored[]} stored @returns {Printed} */
  listCache(folder, stored) {
    return JSON.parse(this.#core.listCache(folder, JSON.stringify(stored), Date.now()));
  }
}
