// A user's Vite app that has installed the engine's package, and a site with stock libraries to hold it to. A page of either has
// Transformers.js as `library` and its runtime as `ort`.

import { execFileSync } from "node:child_process";
import { createReadStream, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { serve } from "../../cli/server.mjs";
import { build, createServer } from "../peers/node_modules/vite/dist/node/index.js";
import { contentType, siteWith } from "./users-site.mjs";

const ISOLATING = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };

const mainScript = (library, runtime) => `import * as library from "${library}";
  import * as ort from "${runtime}";
  Object.assign(library.env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  Object.assign(window, { library, ort });`;

/** A model's folder as Transformers.js asks for it: the paths of its files, by their addresses. `renamed` gives more under onnx/. */
export function modelFiles(id, folder, renamed = {}) {
  const own = readdirSync(folder).map((name) => [name.endsWith(".onnx") ? `onnx/${name}` : name, join(folder, name)]);
  const others = Object.entries(renamed).map(([name, path]) => [`onnx/${name}`, path]);
  return Object.fromEntries([...own, ...others].map(([name, path]) => [`/models/${id}/${name}`, path]));
}

/** Answers for `files`, and for the checkout's fixtures and packages. */
const serving = (files) => ({ url }, response) => {
  if (!files[url] && !/^\/(models|tests)\//.test(url)) return false;
  const path = files[url] ?? url.slice(1);
  if (existsSync(path)) createReadStream(path).pipe(response.writeHead(200, { "content-type": contentType(url) }));
  else response.writeHead(404).end();
  return true;
};

/** Writes the package with no model, and returns the tarball's path. */
export const packEngine = (site, folder) => join(folder, basename(String(execFileSync(process.execPath, ["scripts/pack-engine.mjs", site, folder])).trim()));

/** `installed` is a tarball or a folder. Each server that it returns takes `{isolated, files}`. */
export async function viteApp(root, installed, main = mainScript("onnx-workbench-engine/transformers", "onnx-workbench-engine"), buildOptions = {}) {
  mkdirSync(root, { recursive: true });
  writeFileSync(join(root, "package.json"), JSON.stringify({ private: true, type: "module" }));
  writeFileSync(join(root, "index.html"), '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/main.js"></script>');
  writeFileSync(join(root, "main.js"), main);
  execFileSync("npm", ["install", "--offline", "--install-links", "--no-audit", "--no-fund", "--cache", join(root, "npm-cache"), installed], { cwd: root });
  symlinkSync(resolve("tests/peers/node_modules/@huggingface"), join(root, "node_modules/@huggingface"));
  const config = { root, configFile: false, logLevel: "error", build: buildOptions };
  await build(config);
  return {
    built: ({ isolated = true, files = {} } = {}) => serve({ site: join(root, "dist"), isolated, intercept: serving(files) }),
    async dev({ isolated = true, files = {} } = {}) {
      const models = { name: "models", configureServer: ({ middlewares }) => void middlewares.use((request, response, next) => serving(files)(request, response) || next()) };
      const server = await createServer({ ...config, plugins: [models], server: { host: "127.0.0.1", port: 0, headers: isolated ? ISOLATING : {} } });
      await server.listen();
      return { url: server.resolvedUrls.local[0], close: () => server.close() };
    },
  };
}

export function stockSite({ isolated = true, files = {} } = {}) {
  const pages = { ...siteWith("transformers-4"), "/main.js": mainScript("/transformers.js", "/runtime.js") };
  pages["/"] += '<script type="module" src="/main.js"></script>';
  const intercept = (request, response) =>
    request.url in pages ? Boolean(response.writeHead(200, { "content-type": contentType(request.url) }).end(pages[request.url])) : serving(files)(request, response);
  return serve({ isolated, intercept });
}

/** A tab on that server, once its script has set `global`. */
export async function visit(browser, server, global = "library") {
  const page = await browser.newPage();
  const failed = new Promise((_, reject) => page.once("pageerror", reject));
  failed.catch(() => {});
  await page.goto(server.url, { timeout: 120_000 });
  await Promise.race([failed, page.waitForFunction((name) => name in window, global, { polling: 100, timeout: 120_000 })]);
  return page;
}
