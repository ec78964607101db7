// The user's files, as the core's `Disk` looks at them. What cannot be read is not there.

import { readFileSync, readdirSync, statSync } from "node:fs";
import { resolve, sep } from "node:path";
import { gzipSync } from "node:zlib";

/** How protobuf writes the key "location" of a tensor's external data, and the tag of its value. */
const LOCATION = Buffer.from("\x0a\x08location\x12");

/** @template T @param {() => T} look */
function orNothing(look) {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** Links to files are followed, since the Hub's own cache is made of them. @param {string} folder @param {boolean} deep @returns {Generator<string>} */
function* filesIn(folder, deep) {
  for (const entry of orNothing(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
    const path = `${folder}/${entry.name}`;
    if (entry.name.startsWith(".")) continue;
    if (entry.isFile() || (entry.isSymbolicLink() && orNothing(() => statSync(path).isFile()))) yield entry.name;
    else if (deep && entry.isDirectory()) for (const inner of filesIn(path, deep)) yield `${entry.name}/${inner}`;
  }
}

export const disk = {
  /** @param {string} path */
  find(path) {
    const found = orNothing(() => statSync(path));
    return JSON.stringify(found ? { path: resolve(path).replaceAll(sep, "/"), isFolder: found.isDirectory(), bytes: found.size } : null);
  },

  /** @param {string} folder @param {boolean} deep @param {number} most */
  list(folder, deep, most) {
    const paths = [];
    for (const path of filesIn(folder || "/", deep)) if (paths.push(path) >= most) break;
    return paths;
  },

  /** @param {string} path */
  text: (path) => orNothing(() => new TextDecoder().decode(readFileSync(path))),

  /** @param {string} path */
  gzipBytes: (path) => orNothing(() => gzipSync(readFileSync(path)).length) ?? 0,

  /** This only says which files may be served. The page reads the model itself. @param {string} model */
  dataOf(model) {
    const bytes = orNothing(() => readFileSync(model)) ?? Buffer.of();
    /** @type {Set<string>} */
    const locations = new Set();
    for (let at = bytes.indexOf(LOCATION); at >= 0; at = bytes.indexOf(LOCATION, at)) {
      at += LOCATION.length;
      const length = bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * bytes[at++];
      locations.add(bytes.toString("utf8", at, at + length));
    }
    return [...locations];
  },
};
