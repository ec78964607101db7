// Transformers.js's pipelines on the engine's package in a Vite app, beside stock Transformers.js, turn and turn about.
/* global library */

import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { chromium } from "playwright-core";
import { modelFiles, packEngine, stockSite, visit, viteApp } from "../tests/browser/vite-app.mjs";
import { launchOptions } from "../tests/browser/workbench.mjs";
import { interleave } from "./support/engines.js";
import { peer } from "./support/models.mjs";

const SENTENCE = "The committee met on Tuesday to discuss how the new railway would change the towns along the river, and who should pay for it.";
const TOKENS = 32;

/** `call` is the pipeline's arguments. A round takes `samples` of them on each side. */
const CASES = [
  { name: "int8 MiniLM, one sentence", task: "feature-extraction", id: "minilm", call: [SENTENCE, { pooling: "mean", normalize: true }], warmups: 100, rounds: 15, samples: 10, atMost: 0.8 },
  {
    name: `4-bit SmolLM2, ${TOKENS} tokens`,
    task: "text-generation",
    id: "smollm2",
    options: { dtype: "q4" },
    call: [SENTENCE, { min_new_tokens: TOKENS, max_new_tokens: TOKENS, do_sample: false }],
    warmups: 1,
    rounds: 3,
    samples: 1,
    atMost: 0.25,
  },
];

/** With `threads` left out, each side has its default. */
async function side(browser, server, { task, id, options, call }, threads) {
  const page = await visit(browser, server);
  const loaded = await page.evaluate(async ({ task, id, options, threads }) => {
    const { wasm } = library.env.backends.onnx;
    if (threads) wasm.numThreads = threads;
    const start = performance.now();
    window.pipe = await library.pipeline(task, id, options);
    return { loadMs: performance.now() - start, threads: wasm.numThreads };
  }, { task, id, options, threads });
  const time = (samples) =>
    page.evaluate(async ({ call, samples }) => {
      const times = [];
      while (times.length < samples) {
        const start = performance.now();
        await window.pipe(...call);
        times.push(performance.now() - start);
      }
      return times;
    }, { call, samples });
  return { ...loaded, time, end: () => page.close() };
}

export default async function ({ zoo, target, figure }) {
  const files = { ...modelFiles("minilm", zoo("minilm", "")), ...modelFiles("smollm2", zoo("smollm2", ""), { "model_q4.onnx": peer("q4", zoo("smollm2"), "smollm2-q4") }) };
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const app = await viteApp(join(folder, "app"), packEngine("dist", folder));
  const servers = [await app.built({ files }), await stockSite({ files })];
  const browser = await chromium.launch(launchOptions());
  async function race(model, threads) {
    const sides = [await side(browser, servers[0], model, threads), await side(browser, servers[1], model, threads)];
    return { sides, ...(await interleave(sides, model.rounds, model.samples, model)) };
  }
  const both = (values) => values.map((value) => Number(value.toPrecision(3))).join(", ");
  try {
    for (const model of CASES.filter(({ name }) => new RegExp(process.env.MODELS ?? "").test(name))) {
      const { sides, ratio, ms } = await race(model);
      target(`${model.name}: ours ÷ stock, each at its defaults`, ratio, model);
      figure("  ms: ours, stock", both(ms));
      figure("  threads", both(sides.map(({ threads }) => threads)));
      figure("  ms to load the pipeline", both(sides.map(({ loadMs }) => loadMs)));
      if (sides[0].threads === sides[1].threads) continue;
      const even = await race(model, sides[0].threads);
      figure(`  ours ÷ stock, both on ${sides[0].threads} threads`, `${even.ratio.toFixed(2)} (${both(even.ms)} ms)`);
    }
    const assets = join(folder, "app/dist/assets");
    for (const [label, pattern] of [["engine", /^relaxed-/], ["builder", /^builder-/], ["stock runtime's wasm", /^ort-wasm.*\.wasm$/]]) {
      const bytes = readdirSync(assets).filter((name) => pattern.test(name)).reduce((sum, name) => sum + gzipSync(readFileSync(join(assets, name))).length, 0);
      figure(`The ${label}, gzipped`, `${Math.round(bytes / 1000)} KB`);
    }
  } finally {
    await browser.close();
    for (const server of servers) server.close();
    rmSync(folder, { recursive: true });
  }
}
