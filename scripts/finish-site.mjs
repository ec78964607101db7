// Adds to Trunk's output what a published site needs.

import { copyFile, mkdir } from "node:fs/promises";
import { join } from "node:path";

const site = process.argv[2];

const ORT_FILES = [
  "ort.wasm.min.mjs",
  "ort.webgpu.min.mjs",
  ...["mjs", "wasm", "asyncify.mjs", "asyncify.wasm"].map((ending) => `ort-wasm-simd-threaded.${ending}`),
];

await mkdir(join(site, "ort"), { recursive: true });
for (const name of ORT_FILES) await copyFile(join("node_modules/onnxruntime-web/dist", name), join(site, "ort", name));
