// Makes the site's kit folder an npm package: its workers, its types, its package.json, and the list of its files.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const ENTRIES = { ".": "index", "./transformers": "transformers", "./register": "register", "./model": "model" };

const ENGINE = { parts: ["serve", "pool"], main: "isPoolThread() ? joinPool(__wbg_init, wbg_rayon_start_worker) : serve(__wbg_init, handleRten, reportCrashesTo);" };
const BUILDER = { parts: ["serve", "no-fallback"], main: "serve(__wbg_init, handleBuilder, reportCrashesTo);" };

/** By their names in the package. `from` is what wasm-bindgen wrote for the site. */
const WORKERS = {
  relaxed: { from: "relaxed/workbench-worker", ...ENGINE },
  threads: { from: "threads/workbench-worker", ...ENGINE },
  builder: { from: "workbench-worker", ...BUILDER },
};

/**
 * One script that imports nothing, since a bundler copies it under another name, and without the files beside it.
 * @param {string} glue @param {{parts: string[], main: string}} worker
 */
function workerScript(glue, { parts, main }) {
  const own = parts.map((part) => readFileSync(`scripts/kit-workers/${part}.js`, "utf8")).join("\n");
  const standalone = glue.replace(/^import \{(.*)\} from .*\n/gm, (line, /** @type {string} */ names) => {
    const missing = names.split(",").find((name) => !new RegExp(`^export [a-z ]+ ${name.trim()}\\b`, "m").test(own));
    if (missing) throw new Error(`The worker's glue has "${line.trim()}", so scripts/kit-workers must export${missing}.`);
    return "";
  });
  return `${standalone}\n${own}\n${main}\n`;
}

function manifest() {
  const { version, license } = JSON.parse(readFileSync("package.json", "utf8"));
  const entries = Object.entries(ENTRIES).map(([path, name]) => [path, { types: `./${name}.d.ts`, default: `./${name}.js` }]);
  return {
    name: "onnx-workbench-engine",
    version,
    description: "ONNX Workbench's CPU engine for browsers, behind ONNX Runtime Web's interface",
    private: true,
    license,
    type: "module",
    types: "./index.d.ts",
    exports: Object.fromEntries(entries),
    peerDependencies: { "@huggingface/transformers": "^4" },
    peerDependenciesMeta: { "@huggingface/transformers": { optional: true } },
  };
}

/** @param {string} site */
export function finishKit(site) {
  const kit = join(site, "kit");
  mkdirSync(join(kit, "workers"), { recursive: true });
  for (const [name, worker] of Object.entries(WORKERS)) {
    writeFileSync(join(kit, `workers/${name}.js`), workerScript(readFileSync(join(site, `${worker.from}.js`), "utf8"), worker));
  }
  writeFileSync(join(kit, "package.json"), `${JSON.stringify(manifest(), null, 2)}\n`);
  const declaring = "--allowJs --declaration --emitDeclarationOnly --noCheck --target es2022 --module esnext --moduleResolution bundler --outDir".split(" ");
  const entries = Object.values(ENTRIES).map((name) => `public/kit/${name}.js`);
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...entries, ...declaring, kit], { stdio: "inherit" });
  // TypeScript leaves out what comes from a package that only the app has.
  writeFileSync(join(kit, "transformers.d.ts"), 'export * from "@huggingface/transformers";\n');

  const own = readdirSync(kit, { recursive: true, encoding: "utf8" }).filter((file) => file !== "files.json" && statSync(join(kit, file)).isFile());
  const places = [
    ...own.sort().map((file) => [file, `kit/${file}`]),
    ...Object.entries(WORKERS).map(([name, { from }]) => [`workers/${name}.wasm`, `${from}_bg.wasm`]),
    ["notices.txt", "notices.txt"],
  ];
  writeFileSync(join(kit, "files.json"), JSON.stringify(Object.fromEntries(places)));
}
