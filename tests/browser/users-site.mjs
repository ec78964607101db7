// A user's own site, on which a snippet runs beside the files that they downloaded.

import { readFileSync } from "node:fs";
import { serve } from "../../scripts/server.mjs";

const TRANSFORMERS = "/tests/peers/node_modules/@huggingface/transformers";
const ITS_RUNTIME = "/tests/peers/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify";
const IMPORTS = { "onnxruntime-web/wasm": "/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs", "@huggingface/transformers": "/transformers.js" };
const PAGES = {
  "/": `<!doctype html><script type="importmap">${JSON.stringify({ imports: IMPORTS })}</script>`,
  // It would fetch its runtime from a CDN.
  "/transformers.js": `export * from "${TRANSFORMERS}/dist/transformers.js";
    import { env } from "${TRANSFORMERS}/dist/transformers.js";
    env.backends.onnx.wasm.wasmPaths = { mjs: "${ITS_RUNTIME}.mjs", wasm: "${ITS_RUNTIME}.wasm" };`,
};
const TYPES = { "": "text/html", js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };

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
