// Adds to Trunk's output what a published site needs: ONNX Runtime, notices, a policy, the engines' sizes, the engine's package, and the service worker's list.

import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { finishKit } from "./kit.mjs";
import { notices } from "./notices.mjs";

const site = process.argv[2];

const PLAIN = ["ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm"];
const ASYNCIFY = ["ort.webgpu.min.mjs", "ort-wasm-simd-threaded.asyncify.mjs", "ort-wasm-simd-threaded.asyncify.wasm"];
const JSEP = ["ort.min.mjs", "ort-wasm-simd-threaded.jsep.mjs", "ort-wasm-simd-threaded.jsep.wasm"];

/** Each build of ONNX Runtime: its package, its folder on the site, the files that a page loads, and any that one without threads does. */
const ORT_BUILDS = {
  "onnxruntime-cpu": { from: "onnxruntime-web", folder: "ort", files: ["ort.wasm.min.mjs", ...PLAIN], others: [] },
  "onnxruntime-webgpu": { from: "onnxruntime-web", folder: "ort", files: ASYNCIFY, others: [] },
  "default": { from: "onnxruntime-web", folder: "ort/default", files: JSEP, others: [] },
  "transformers-4": { from: "ort-transformers-4", folder: "ort/transformers-4", files: ASYNCIFY, others: [] },
  "transformers-3": { from: "ort-transformers-3", folder: "ort/transformers-3", files: JSEP, others: [] },
  "transformers-2": { from: "ort-transformers-2", folder: "ort/transformers-2", files: ["ort.min.js", "ort-wasm-simd-threaded.wasm"], others: ["ort-wasm-simd.wasm"] },
};

/** What a page needs of each engine, on each device. */
const ENGINE_FILES = {
  "rten-cpu": ["relaxed/workbench-worker.js", "relaxed/workbench-worker_bg.wasm"],
  "wonnx-webgpu": ["wonnx-worker.js", "wonnx-worker_bg.wasm"],
  ...Object.fromEntries(Object.entries(ORT_BUILDS).map(([name, { folder, files }]) => [name, files.map((file) => join(folder, file))])),
};

/** @param {string} html */
function withDownloads(html) {
  const gzipped = (/** @type {string[]} */ files) => files.reduce((bytes, file) => bytes + gzipSync(readFileSync(join(site, file))).length, 0);
  const tags = Object.entries(ENGINE_FILES).map(([name, files]) => `<meta name="download-${name}" content="${gzipped(files)}" />\n`);
  return html.replace("<title>", `${tags.join("")}<title>`);
}

/** @param {string} html */
function withPolicy(html) {
  const inline = [...html.matchAll(/<script[^>]*>(.+?)<\/script>/gs)];
  const hashes = inline.map(([, code]) => `'sha256-${createHash("sha256").update(code).digest("base64")}'`);
  const policy = [
    "default-src 'none'",
    `script-src 'self' 'wasm-unsafe-eval' ${hashes.join(" ")}`,
    "worker-src 'self' blob:",
    "style-src 'self'",
    // Charts place their tips with style attributes.
    "style-src-attr 'unsafe-inline'",
    "img-src 'self' data: blob:",
    "media-src blob:",
    // A model may be at any address, and the Hub's CDN hosts change.
    "connect-src 'self' blob: https: http://127.0.0.1:* http://localhost:*",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return html.replace("<title>", `<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}" />\n<title>`);
}

for (const { from, folder, files, others } of Object.values(ORT_BUILDS)) {
  mkdirSync(join(site, folder), { recursive: true });
  for (const file of [...files, ...others]) copyFileSync(join("node_modules", from, "dist", file), join(site, folder, file));
}
writeFileSync(join(site, "notices.txt"), notices(Object.values(ORT_BUILDS).map(({ from }) => from)));
writeFileSync(join(site, "index.html"), withDownloads(withPolicy(readFileSync(join(site, "index.html"), "utf8"))));

const listed = () => readdirSync(site, { recursive: true, encoding: "utf8" }).filter((file) => statSync(join(site, file)).isFile()).sort();

finishKit(site);

const files = listed();
const version = files.reduce((hash, file) => hash.update(readFileSync(join(site, file))), createHash("sha256")).digest("hex");
writeFileSync(join(site, "site-files.js"), `self.SITE = ${JSON.stringify({ version, files })};\n`);
