// Replaces the page that Trunk wrote with two wasm files: the empty screen, and src/deferred.rs's part.
// Every name keeps Trunk's hash, since the parts of two versions would corrupt each other's memory.

import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const site = process.argv[2];
const WHOLE = "target/wasm32-unknown-unknown/page/onnx-workbench.wasm";
const PARTS = "target/page-parts";

const page = readdirSync(site).find((name) => /^onnx-workbench-\w+\.js$/.test(name))?.slice(0, -".js".length);
if (!page) throw new Error(`Trunk wrote no page into ${site}`);

/** @type {(command: string, ...words: string[]) => unknown} */
const run = (command, ...words) => execFileSync(command, words, { stdio: ["ignore", "ignore", "inherit"] });

/** @type {(from: string, to: string, before: string, after: string) => void} */
function copyReplacing(from, to, before, after) {
  const text = readFileSync(from, "utf8");
  if (!text.includes(before)) throw new Error(`${from} does not hold ${before}`);
  writeFileSync(to, text.replaceAll(before, after));
}

rmSync(PARTS, { recursive: true, force: true });
run("wasm-split-cli", WHOLE, PARTS, "--out-name", page);
run("wasm-bindgen", join(PARTS, `${page}.wasm`), "--out-dir", site, "--target", "web", "--keep-lld-exports", "--no-demangle", "--no-typescript", "--remove-name-section");
copyFileSync(join(PARTS, "split_deferred.wasm"), join(site, `${page}-deferred.wasm`));
copyReplacing(join(PARTS, "__wasm_split.js"), join(site, `${page}-loader.js`), "./split_deferred.wasm", `./${page}-deferred.wasm`);
copyReplacing(join(site, `${page}.js`), join(site, `${page}.js`), 'from "./__wasm_split.js"', `from "./${page}-loader.js"`);
