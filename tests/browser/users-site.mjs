// A user's own site, on which a snippet runs beside the files that they downloaded.

import { readFileSync } from "node:fs";
import { serve } from "../../cli/server.mjs";

const PEERS = "/tests/peers/node_modules";
const NEWEST = "/node_modules/onnxruntime-web/dist/";
const ASYNCIFY = `${PEERS}/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify`;

/**
 * What each `ort` stands for, as npm installs it: the folder of its ONNX Runtime, the script that its import gives, and
 * its Transformers.js with the `wasmPaths` that keep that off a CDN.
 */
export const PACKAGES = {
  auto: { runtime: NEWEST, script: "ort.wasm.bundle.min.mjs" },
  default: { runtime: NEWEST, script: "ort.bundle.min.mjs" },
  "transformers-4": {
    runtime: `${PEERS}/onnxruntime-web/dist/`,
    script: "ort.webgpu.bundle.min.mjs",
    library: `${PEERS}/@huggingface/transformers/dist/`,
    wasmPaths: { mjs: `${ASYNCIFY}.mjs`, wasm: `${ASYNCIFY}.wasm` },
  },
  "transformers-3": { runtime: `${PEERS}/transformers-3/node_modules/onnxruntime-web/dist/`, script: "ort.bundle.min.mjs", library: `${PEERS}/transformers-3/dist/` },
  "transformers-2": { runtime: `${PEERS}/@xenova/transformers/node_modules/onnxruntime-web/dist/`, script: "ort.min.js", library: `${PEERS}/@xenova/transformers/dist/` },
};
const ENTRIES = { auto: "onnxruntime-web/wasm", "transformers-4": "onnxruntime-web/webgpu" };
const TYPES = { "": "text/html", js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };

export const contentType = (path) => TYPES[path.split(/[./]/).at(-1)] ?? "application/octet-stream";

/** The page and the modules of a site that has installed that `ort`'s packages, under the only names that they go by. */
export function siteWith(ort) {
  const { runtime, script } = PACKAGES[ort];
  const { library, wasmPaths = library } = PACKAGES[ort].library ? PACKAGES[ort] : PACKAGES["transformers-4"];
  const imports = { [ENTRIES[ort] ?? "onnxruntime-web"]: "/runtime.js", [`@${ort === "transformers-2" ? "xenova" : "huggingface"}/transformers`]: "/transformers.js" };
  return {
    "/": `<!doctype html><script type="importmap">${JSON.stringify({ imports })}</script>`,
    "/runtime.js": script.endsWith(".mjs")
      ? `export * from "${runtime}${script}";`
      : `import "${runtime}${script}"; export const { env, InferenceSession, Tensor } = self.ort; env.wasm.wasmPaths = "${runtime}";`,
    "/transformers.js": `export * from "${library}transformers.js";
      import { env } from "${library}transformers.js";
      env.backends.onnx.wasm.wasmPaths = ${JSON.stringify(wasmPaths)};`,
  };
}

/** Runs `code` as a module, and returns its default export. `files` are by their paths on the site. */
export async function runOnUsersSite(context, files, code, ort = "auto") {
  const all = { ...siteWith(ort), ...files, "/main.js": code };
  const intercept = ({ url }, response) => {
    const path = decodeURIComponent(url);
    const body = path.includes("/node_modules/") ? readFileSync(path.slice(1)) : all[path];
    return response.writeHead(body ? 200 : 404, { "content-type": contentType(path) }).end(body);
  };
  const [server, page] = [await serve({ intercept }), await context.newPage()];
  try {
    await page.goto(server.url);
    return await page.evaluate('import("/main.js").then((module) => module.default)');
  } finally {
    await page.close();
    server.close();
  }
}
