// The Rust CPU engine beside bare ONNX Runtime Web, LiteRT.js and wllama, interleaved, on the full-size models.
// MODELS is a pattern of their names, and PEERS one of onnxruntime, peak, litert and wllama.

import { openLab } from "./support/lab.mjs";
import { raceLiteRt } from "./support/litert.mjs";
import { cpuCases } from "./support/models.mjs";
import { productAgainstPeak } from "./support/peak.mjs";
import { raceWllama } from "./support/wllama.mjs";

const SETTINGS = [
  { name: "1 thread", threads: 1, meanAtMost: 0.62 },
  { name: "2 threads", threads: 2, meanAtMost: 0.68 },
  { name: "1 thread, no relaxed SIMD", threads: 1, relaxedSimd: false },
  { name: "1 thread, stock kernels", threads: 1, kernels: "stock" },
];

async function race(engines, file, { threads, kernels, samples, settings }) {
  const ours = await engines.ours(file, "rten", threads, { kernels, settings });
  return engines.interleave([ours, await engines.bare(file, ours.plan, threads)], 7, samples);
}

async function raceOnnxRuntime({ site, zoo, target, figure }) {
  const all = cpuCases(zoo);
  for (const { name: setting, threads, relaxedSimd, kernels, meanAtMost } of SETTINGS) {
    const [lab, logs] = [await openLab(site, { relaxedSimd }), []];
    const say = (label, ratio, atMost) => (meanAtMost ? target(label, ratio, { atMost }) : figure(label, ratio.toFixed(2)));
    for (const { name, path, settings, samples = 3, atMost = 1, isInMean, isLarge } of all) {
      if (!new RegExp(process.env.MODELS ?? "").test(name) || (!meanAtMost && isLarge)) continue;
      const { ratio, ms } = await lab.use(path(), race, { threads, kernels, samples, settings });
      say(`${name}, ${setting}: ${ms.map((each) => each.toFixed(1)).join(" ÷ ")} ms`, ratio, atMost);
      if (isInMean) logs.push(Math.log(ratio));
    }
    const mean = Math.exp(logs.reduce((a, b) => a + b, 0) / logs.length);
    if (logs.length === all.filter((model) => model.isInMean).length) say(`fp32, geometric mean, ${setting}`, mean, meanAtMost);
    await lab.page.close();
    lab.close();
  }
}

export default async function (bench) {
  const isRaced = (peer) => new RegExp(process.env.PEERS ?? "").test(peer);
  const chosen = cpuCases(bench.zoo).filter(({ name }) => new RegExp(process.env.MODELS ?? "").test(name));
  const decoder = chosen.find(({ name }) => name === "smollm2-q4");
  if (isRaced("onnxruntime")) await raceOnnxRuntime(bench);
  if (isRaced("peak")) await productAgainstPeak(bench);
  if (isRaced("litert")) await raceLiteRt(bench, chosen.filter(({ isInMean }) => isInMean));
  if (isRaced("wllama") && decoder) await raceWllama(bench, decoder);
}
