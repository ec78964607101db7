// The Rust CPU engine beside LiteRT.js, on the fp32 networks in LiteRT's own format.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { HOME } from "../../tests/browser/workbench.mjs";
import { openLab } from "./lab.mjs";

/** Rounding in another order stays well under this. */
const MOST_DIFFERENCE = 1e-4;

/** The model at the sizes of `inputs`, which is kept beside the zoo. */
function tflite(name, source, inputs) {
  const path = join(HOME, `${name}-${inputs[0].shape.join("x")}.tflite`);
  const sizes = inputs.map(({ name, shape }) => `${name}:${shape}`);
  if (!existsSync(path)) execFileSync(join(HOME, "py-litert/bin/python"), ["bench/support/make_tflite.py", source, path, ...sizes], { stdio: "pipe", maxBuffer: Infinity });
  return path;
}

async function race(engines, file, { threads, samples }) {
  const ours = await engines.ours(file, "rten", threads, { keepsFeeds: true });
  const { feeds, outputs } = await ours.infer();
  const theirs = await engines.liteRt("/model.tflite", threads, feeds);
  const difference = Math.max(...Object.entries(outputs).map(([name, { data }]) => engines.relativeDifference(data, theirs.outputs[name])));
  return { ...(await engines.interleave([ours, theirs], 7, samples, { warmups: samples + 1 })), difference, isFullyDelegated: theirs.isFullyDelegated };
}

export async function raceLiteRt({ site, target, figure }, cases) {
  // A worker has no import map.
  const library = readFileSync("bench/peers/node_modules/@litertjs/core/dist/index.js", "utf8");
  const files = { "/litert.js": library.replace('"@litertjs/wasm-utils"', '"/bench/peers/node_modules/@litertjs/wasm-utils/dist/index.js"') };
  const lab = await openLab(site, { files });
  for (const { name, path, samples = 3 } of cases) {
    const { inputs } = await lab.use(path(), (engines, file) => engines.planned(file, {}, []));
    files["/model.tflite"] = readFileSync(tflite(name, path(), inputs));
    const runs = [];
    for (const threads of [1, 2]) {
      const run = await lab.use(path(), race, { threads, samples });
      target(`${name} ÷ LiteRT.js, ${threads} thread${threads > 1 ? "s" : ""}: ${run.ms.map((each) => each.toFixed(1)).join(" ÷ ")} ms`, run.ratio, { atMost: 1 });
      runs.push(run);
    }
    target(`  ${name}: relative difference of the outputs`, Math.max(...runs.map(({ difference }) => difference)), { atMost: MOST_DIFFERENCE });
    // XNNPACK has no Gather, so MiniLM's embeddings are looked up outside it.
    figure(`  ${name}: LiteRT.js gives all of it to XNNPACK`, runs.every(({ isFullyDelegated }) => isFullyDelegated) ? "yes" : "no");
  }
  await lab.page.close();
  lab.close();
}
