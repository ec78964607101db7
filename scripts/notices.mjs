// The licences of everything that the site ships.

import { execFileSync } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";

/** @typedef {{name: string, version: string, license?: string, repository?: string, authors?: string[], folder: string}} Dependency */

/** @param {string} manifest @returns {Dependency[]} */
function crates(manifest) {
  const command = ["metadata", "--format-version=1", "--all-features", "--filter-platform=wasm32-unknown-unknown", `--manifest-path=${manifest}`];
  /** @type {{packages: (Dependency & {source: string | null, manifest_path: string})[]}} */
  const { packages } = JSON.parse(execFileSync("cargo", command, { encoding: "utf8", maxBuffer: 1e8 }));
  return packages.filter((crate) => crate.source).map((crate) => ({ ...crate, folder: dirname(crate.manifest_path) }));
}

/** @param {string} installedAs @returns {Dependency} */
function nodePackage(installedAs) {
  const folder = join("node_modules", installedAs);
  const { name, version, license, repository, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  return { name, version, license, repository: repository.url, authors: [author], folder };
}

/** @param {string} folder */
function licenceTexts(folder) {
  const files = readdirSync(folder, { withFileTypes: true }).filter((file) => file.isFile() && /^(licen[cs]e|copying|notice|thirdparty)/i.test(file.name));
  return files.map((file) => readFileSync(join(folder, file.name), "utf8").trim());
}

/** @param {string[]} nodePackages */
export function notices(nodePackages) {
  const dependencies = [...crates("Cargo.toml"), ...crates("crates/wonnx-worker/Cargo.toml"), ...nodePackages.map(nodePackage)];
  /** Many crates ship the very same text. @type {Map<string, Set<string>>} */
  const users = new Map();
  for (const { name, version, license, repository, authors = [], folder } of dependencies) {
    const texts = licenceTexts(folder);
    const stated = `${license}. Copyright its authors${authors.map((author) => `, ${author}`).join("")}. See ${repository}`;
    for (const text of texts.length ? texts : [stated]) users.set(text, (users.get(text) ?? new Set()).add(`${name} ${version}`));
  }
  const sections = [...users].map(([text, names]) => `${[...names].join(", ")}\n\n${text}`);
  const own = `ONNX Workbench and the Rust standard library are each under MIT OR Apache-2.0.\n\n${licenceTexts(".").join("\n\n")}`;
  return [own, ...sections].join(`\n\n${"=".repeat(80)}\n`);
}
