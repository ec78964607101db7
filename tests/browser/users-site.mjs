// A user's own site, on which a snippet runs beside the files that they downloaded.

import { readFileSync } from "node:fs";
import { serve } from "../../cli/server.mjs";

const TRANSFORMERS = "/tests/peers/node_modules/@huggingface/transformers";
const ITS_RUNTIME = "/tests/peers/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify";
const OUR_RUNTIME = "/node_modules/onnxruntime-web/dist";
const pageWith = (imports) =>
  `<!doctype html><script type="importmap">${JSON.stringify({ imports: { "@huggingface/transformers": "/transformers.js", ...imports } })}</script>`;
// It would fetch its runtime from a CDN.
const transformersOn = (bundle, runtime) => `export * from "${TRANSFORMERS}/dist/${bundle}";
  import { env } from "${TRANSFORMERS}/dist/${bundle}";
  env.backends.onnx.wasm.wasmPaths = { mjs: "${runtime}.mjs", wasm: "${runtime}.wasm" };`;
const PAGES = {
  "/": pageWith({ "onnxruntime-web/wasm": `${OUR_RUNTIME}/ort.wasm.min.mjs` }),
  "/transformers.js": transformersOn("transformers.js", ITS_RUNTIME),
};
const TYPES = { "": "text/html", js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };

/** Files for `runOnUsersSite`, with which Transformers.js uses the very build of ONNX Runtime that the workbench does. */
export const ON_OUR_RUNTIME = {
  "/": pageWith({ "onnxruntime-web/webgpu": `${OUR_RUNTIME}/ort.wasm.min.mjs`, "onnxruntime-common": `${OUR_RUNTIME}/ort.wasm.min.mjs` }),
  "/transformers.js": transformersOn("transformers.web.js", `${OUR_RUNTIME}/ort-wasm-simd-threaded`),
};

/** Runs `code` as a module, and returns its default export. `files` are by their paths on the site. */
export async function runOnUsersSite(context, files, code) {
  const all = { ...PAGES, ...files, "/main.js": code };
  const intercept = ({ url }, response) => {
    const path = decodeURIComponent(url);
    const body = path.includes("/node_modules/") ? readFileSync(path.slice(1)) : all[path];
    return response.writeHead(body ? 200 : 404, { "content-type": TYPES[path.split(/[./]/).at(-1)] ?? "application/octet-stream" }).end(body);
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
