// Files that appear whole or not at all.

import { randomBytes } from "node:crypto";
import { mkdir, realpath, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { reason, refusal } from "./core.mjs";

/** @typedef {string | AsyncIterable<Uint8Array>} Content */

/** A file under a name of its own, beside the one that it may become. */
export class Draft {
  #path;
  #draft;
  /** @type {string | undefined} The outermost folder that was made for it. */
  #made;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
    this.#draft = `${path}.${randomBytes(6).toString("hex")}.part`;
  }

  /** @param {Content} content */
  async write(content) {
    this.#made = await mkdir(dirname(resolve(this.#path)), { recursive: true });
    await writeFile(this.#draft, content);
  }

  keep() {
    return rename(this.#draft, this.#path);
  }

  /** The folders that were made for it go too, if they are empty. */
  async discard() {
    await rm(this.#draft, { force: true }).catch(() => {});
    for (let folder = dirname(resolve(this.#path)); this.#made && folder.startsWith(this.#made); folder = dirname(folder)) {
      await rmdir(folder).catch(() => {});
    }
  }

  /** Refuses a path that cannot be written. Renaming would replace a device such as /dev/null. */
  async rehearse() {
    try {
      const found = await stat(this.#path).catch(() => null);
      if (found?.isFile() === false) throw new Error(found.isDirectory() ? "it is a folder, and only a path that ends in / names one" : "it is not a plain file");
      await this.write("");
    } catch (error) {
      throw refusal(`${this.#path} cannot be written (${reason(error)}). Choose another path.`);
    } finally {
      await this.discard();
    }
  }
}

/** What `--save` names: one file, or a folder whose other files stay as they are. */
export class Drafts {
  #path;
  /** @type {Draft[]} */
  #drafts = [];
  /** @type {string | undefined} Why the disk did not take one of them. */
  error;
  #outputs;

  /** @param {string} path @param {string[]} outputs The command's other files. */
  constructor(path, outputs) {
    this.#path = path;
    this.#outputs = outputs;
  }

  /** @param {string} within Empty for a lone file. @param {Content} content */
  async write(within, content) {
    if (isAbsolute(within) || within.split(/[/\\]/).includes("..")) throw new Error("that path leaves the folder");
    const path = join(this.#path, within);
    const draft = new Draft(path);
    this.#drafts.push(draft);
    try {
      if (await firstRepeated([...this.#outputs, path])) throw new Error(`--output names its ${within} too`);
      await draft.write(content);
    } catch (error) {
      this.error ??= reason(error);
      throw error;
    }
  }

  async keep() {
    await Promise.all(this.#drafts.map((draft) => draft.keep().catch((error) => (this.error ??= reason(error)))));
  }

  /** The last first, so that a folder is empty by the turn of the draft that made it. */
  async discard() {
    for (const draft of this.#drafts.toReversed()) await draft.discard();
  }

  rehearse() {
    return new Draft(/[/\\]$/.test(this.#path) ? join(this.#path, "model.onnx") : this.#path).rehearse();
  }
}

/** @param {string} path @param {Content} content */
export async function writeWhole(path, content) {
  const draft = new Draft(path);
  try {
    await draft.write(content);
    await draft.keep();
  } finally {
    await draft.discard();
  }
}

/** The first of `paths` that is the same file as an earlier one, however they are written. @param {string[]} paths */
export async function firstRepeated(paths) {
  const place = async (/** @type {string} */ path) => join(await realpath(dirname(resolve(path))).catch(() => dirname(resolve(path))), basename(path));
  const ignoresCase = ["darwin", "win32"].includes(process.platform);
  const places = (await Promise.all(paths.map(place))).map((path) => (ignoresCase ? path.toLowerCase() : path));
  return paths.find((_, at) => places.indexOf(places[at]) < at);
}
