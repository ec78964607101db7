// The page's cache, in a folder. Files are renamed into place and the page verifies each, so invocations need no lock.

import { open, readFile, readdir, rm, stat, utimes } from "node:fs/promises";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { evictions } from "./core.mjs";
import { writeWhole } from "./files.mjs";

/** The folder may be anyone's, so no other file in it is touched. */
const OURS = /^([0-9a-f]{64})\.(bin|json)(\.[0-9a-f]+\.part)?$/;

export class Cache {
  #hasGrown = false;

  /** @param {string | null} folder */
  constructor(folder) {
    this.folder = resolve(folder ?? join(envPaths("onnx-workbench", { suffix: "" }).cache, "entries"));
  }

  /** @param {string} name */
  #path(name) {
    if (!OURS.test(name)) throw new Error("that is no key");
    return join(this.folder, name);
  }

  /** It stays readable if another invocation replaces it. @param {string} key */
  async open(key) {
    const [entry, now] = [this.#path(`${key}.json`), new Date()];
    // One that was cut short is a miss, and is written again.
    JSON.parse(await readFile(entry, "utf8"));
    // A cache that cannot be written can still be read.
    await utimes(entry, now, now).catch(() => {});
    return open(this.#path(`${key}.bin`));
  }

  /** @param {string} key @param {string} entry @param {AsyncIterable<Uint8Array>} data */
  async put(key, entry, data) {
    this.#hasGrown = true;
    await writeWhole(this.#path(`${key}.bin`), data);
    await writeWhole(this.#path(`${key}.json`), entry);
  }

  async #names() {
    return (await readdir(this.folder).catch(() => [])).filter((name) => OURS.test(name));
  }

  async list() {
    /** @type {Map<string, import("./core.mjs").Stored>} */
    const all = new Map();
    for (const name of await this.#names()) {
      const [key, path] = [name.split(".")[0], this.#path(name)];
      const [stored, file] = [all.get(key) ?? { key, json: "", bytes: 0, lastUsed: 0 }, await stat(path).catch(() => null)];
      if (name.endsWith(".json")) stored.json = await readFile(path, "utf8").catch(() => "");
      else stored.bytes += file?.size ?? 0;
      all.set(key, { ...stored, lastUsed: Math.max(stored.lastUsed, file?.mtimeMs ?? 0) });
    }
    return [...all.values()];
  }

  /** @param {(key: string) => boolean} isDoomed */
  async clear(isDoomed = () => true) {
    const doomed = (await this.#names()).filter((name) => isDoomed(name.split(".")[0]));
    await Promise.all(doomed.map((name) => rm(this.#path(name), { force: true })));
  }

  async trim() {
    const keys = new Set(this.#hasGrown ? evictions(await this.list()) : []);
    if (keys.size) await this.clear((key) => keys.has(key));
  }
}
