// Adds to Trunk's output what a published site needs: ONNX Runtime, notices, a policy, and the service worker's list.

import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { notices } from "./notices.mjs";

const site = process.argv[2];

const ORT_FILES = [
  "ort.wasm.min.mjs",
  "ort.webgpu.min.mjs",
  ...["mjs", "wasm", "asyncify.mjs", "asyncify.wasm"].map((ending) => `ort-wasm-simd-threaded.${ending}`),
];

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
    // A model may be at any address, and the Hub's CDN hosts change.
    "connect-src 'self' blob: https: http://127.0.0.1:* http://localhost:*",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return html.replace("<title>", `<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}" />\n<title>`);
}

mkdirSync(join(site, "ort"), { recursive: true });
for (const name of ORT_FILES) copyFileSync(join("node_modules/onnxruntime-web/dist", name), join(site, "ort", name));
writeFileSync(join(site, "notices.txt"), notices());
writeFileSync(join(site, "index.html"), withPolicy(readFileSync(join(site, "index.html"), "utf8")));

const files = readdirSync(site, { recursive: true, encoding: "utf8" }).filter((file) => statSync(join(site, file)).isFile()).sort();
const version = files.reduce((hash, file) => hash.update(readFileSync(join(site, file))), createHash("sha256")).digest("hex");
writeFileSync(join(site, "site-files.js"), `self.SITE = ${JSON.stringify({ version, files })};\n`);
