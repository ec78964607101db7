// Where the CPU engine's time goes on one thread, by Chromium's sampling profiler. It has no target: it explains those of
// `cpu`. OTHERS lists so many of the functions that are in the two kinds called other.

import { openLab } from "./support/lab.mjs";
import { cpuCases } from "./support/models.mjs";

const SAMPLED_MS = 3000;
/** By the name of the function that a sample falls in. The first match counts. */
const KINDS = [
  ["our tiles", /kernels\S*::tiles::tile::/],
  ["our other kernels", /kernels\S*::/],
  ["4-bit product", /block_quant/],
  ["rten's products", /rten_gemm/],
  ["elementwise", /_elementwise/],
  ["other", /./],
];

async function load(engines, file, settings) {
  window.engine = await engines.ours(file, "rten", 1, { settings: settings ?? {} });
  return engines.median(await window.engine.time(5));
}

/** The number of samples in each wasm function. */
function samplesByFunction(trace) {
  const [names, counts] = [new Map(), new Map()];
  for (const { pid, id, args } of trace.traceEvents.filter((event) => event.name === "ProfileChunk")) {
    const { nodes = [], samples = [] } = args.data.cpuProfile ?? {};
    for (const node of nodes.filter((node) => node.callFrame.url?.endsWith(".wasm"))) names.set(`${pid} ${id} ${node.id}`, node.callFrame.functionName);
    for (const name of samples.map((node) => names.get(`${pid} ${id} ${node}`)).filter(Boolean)) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return counts;
}

export default async function ({ site, zoo, figure }) {
  const lab = await openLab(site);
  const browser = lab.page.context().browser();
  for (const { name, path, settings } of cpuCases(zoo).filter(({ name }) => new RegExp(process.env.MODELS ?? "").test(name))) {
    const ms = await lab.use(path(), load, settings);
    await browser.startTracing(lab.page, { categories: ["disabled-by-default-v8.cpu_profiler"] });
    await lab.page.evaluate((runs) => window.engine.time(runs), Math.ceil(SAMPLED_MS / ms));
    const counts = [...samplesByFunction(JSON.parse(await browser.stopTracing()))];
    await lab.page.evaluate(() => window.engine.end());
    const sum = (entries) => entries.reduce((total, [, count]) => total + count, 0);
    const kindOf = (name) => KINDS.find(([, pattern]) => pattern.test(name))[0];
    const share = ([kind]) => `${kind} ${Math.round((100 * sum(counts.filter(([name]) => kindOf(name) === kind))) / sum(counts))}%`;
    figure(`${name}, ${Math.round(ms)} ms`, KINDS.map(share).filter((words) => !words.endsWith(" 0%")).join(", "));
    const others = counts.filter(([name]) => kindOf(name).includes("other")).sort(([, a], [, b]) => b - a);
    for (const [name, count] of others.slice(0, process.env.OTHERS ?? 0)) figure(`  ${((100 * count) / sum(counts)).toFixed(1)}%`, name);
  }
  lab.close();
}
