// ONNX Runtime as the workbench runs it at its default settings, beside the same runtime bare, for each `ort`.

import { readFileSync } from "node:fs";
import { PACKAGES, runOnUsersSite, siteWith } from "../tests/browser/users-site.mjs";
import { start } from "../tests/browser/workbench.mjs";
import { CPU_MODELS, median, openLab } from "./support/lab.mjs";

/** One worker's luck lasts as long as it does, and may follow from the order of loading, so that alternates. */
const LOADS = 6;
const SECONDS_PER_LOAD = 3;
const VISITS = 3;
/** As in crates/contract/src/settings/ort.rs. */
const SCRIPTS = { default: "ort.min.mjs", "transformers-4": "ort.webgpu.min.mjs", "transformers-3": "ort.min.mjs", "transformers-2": "ort.min.js" };
const libraryOf = (ort) => SCRIPTS[ort] && { folder: `ort/${ort}/`, script: SCRIPTS[ort] };
const geometricMean = (ratios) => ratios.reduce((a, b) => a * b) ** (1 / ratios.length);

/** Given the inputs' `plan`, the bare runtime is loaded first. */
async function race(engines, file, { seconds, plan, library, script }) {
  const threads = Math.min(4, navigator.hardwareConcurrency);
  const loadBare = (plan) => engines.bare(file, plan, threads, "wasm", undefined, script);
  const early = plan && (await loadBare(plan));
  const ours = await engines.ours(file, "onnxruntime", threads, { library });
  const bare = early ?? (await loadBare(ours.plan));
  // As the page does, while the browser optimises the engine.
  for (const end = performance.now() + 5000; performance.now() < end; ) for (const engine of [bare, ours]) await engine.time(2);
  const ms = (await ours.time(2))[1];
  const samples = Math.ceil(40 / ms);
  const rounds = Math.max(5, Math.round((500 * seconds) / (samples * ms))) | 1;
  return { ...(await engines.interleave([ours, bare], rounds, samples, { warmups: 1 })), plan: ours.plan };
}

async function raceTokens(engines, file, { library, isOursFirst }) {
  const threads = Math.min(4, navigator.hardwareConcurrency);
  const prompt = Array.from({ length: 32 }, (_, at) => 1000 + at);
  const theirs = await engines.transformersJs(threads, prompt, 32);
  if (!isOursFirst) await theirs.time();
  return engines.interleave([theirs, await engines.generation(file, "onnxruntime", threads, prompt, 32, library)], 9, 1);
}

/** A page of its own that loads the model, and runs it once. Its files are fetched before its clock starts. */
const firstVisit = (runtime, wasm) => `const fetched = async (path) => new Uint8Array(await (await fetch(path)).arrayBuffer());
  const [model, wasmBinary] = [await fetched("/model.onnx"), await fetched("${runtime}${wasm}")];
  const start = performance.now();
  const ort = await import("/runtime.js");
  Object.assign(ort.env.wasm, { wasmBinary, numThreads: Math.min(4, navigator.hardwareConcurrency) });
  const session = await ort.InferenceSession.create(model);
  const ids = (value) => new ort.Tensor("int64", new BigInt64Array(128).fill(value), [1, 128]);
  await session.run({ input_ids: ids(1n), attention_mask: ids(1n), token_type_ids: ids(0n) });
  export default performance.now() - start;`;

export default async function ({ site, zoo, target, figure }) {
  const smol = (name, file = name) => [`/models/smol/${name}`, readFileSync(zoo("smollm2", file))];
  const cases = {};
  for (const [ort, { runtime, script }] of Object.entries(PACKAGES)) {
    for (const [name, file] of CPU_MODELS.filter(([name]) => ort === "auto" || name.startsWith("minilm"))) {
      cases[`${name} on ${ort}`] = async (label) => {
        const runs = [];
        while (runs.length < LOADS) {
          // A new tab each time: from the third worker on one JSEP build, Chromium spends half a minute on optimising its start-up.
          const lab = await openLab(site);
          const plan = runs.length % 2 ? runs[0].plan : undefined;
          runs.push(await lab.use(zoo(name, file), race, { seconds: SECONDS_PER_LOAD, plan, library: libraryOf(ort), script: runtime + script }));
          lab.close();
          await site.closeTabs();
        }
        target(`${label}: ours ÷ bare`, geometricMean(runs.map(({ ratio }) => ratio)), { atLeast: 0.97, atMost: 1.03 });
        figure("  in each load", runs.map(({ ratio }) => ratio.toFixed(2)).join(", "));
      };
    }
  }
  cases["SmolLM2's tokens"] = async (label) => {
    const { "/transformers.js": library } = siteWith("transformers-4");
    const files = { "/transformers.js": library, ...Object.fromEntries([smol("onnx/model.onnx", "model.onnx"), smol("config.json"), smol("generation_config.json")]) };
    const lab = await openLab(site, { files });
    const runs = [];
    for (const isOursFirst of [true, false]) runs.push(await lab.use(zoo("smollm2"), raceTokens, { library: libraryOf("transformers-4"), isOursFirst }));
    target(`${label} per second: ours ÷ Transformers.js 4's`, geometricMean(runs.map(({ ratio }) => ratio)), { atLeast: 0.97 });
    figure("  in each load: its rate, ours", runs.map(({ ms }) => ms.map((step) => (1000 / step).toFixed(1)).join(", ")).join("; "));
    lab.close();
  };
  for (const ort of ["auto", "transformers-4"]) {
    cases[`first answer on ${ort}`] = async (label) => {
      const visits = [];
      while (visits.length < VISITS) {
        const workbench = await site.open({ device: "cpu", runtime: "onnxruntime", ort, warmup: 1, iterations: 2 });
        const { first_answer_ms, environment } = await workbench.measure(zoo("minilm-int8"));
        await site.closeTabs();
        const fresh = await start();
        const context = (await fresh.open()).page.context();
        const model = { "/model.onnx": readFileSync(zoo("minilm-int8")) };
        visits.push([first_answer_ms.return_visit, await runOnUsersSite(context, model, firstVisit(PACKAGES[ort].runtime, environment.ort.file), ort)]);
        await fresh.close();
      }
      const [ours, theirs] = [0, 1].map((side) => median(visits.map((visit) => visit[side])));
      figure(`${label}: load and first run, ours ÷ a new browser's`, `${(ours / theirs).toFixed(2)} (${ours.toFixed(0)} ms, ${theirs.toFixed(0)} ms)`);
    };
  }
  for (const [label, measure] of Object.entries(cases)) {
    if (new RegExp(process.env.MODELS ?? "").test(label)) await measure(label).finally(() => site.closeTabs());
  }
}
