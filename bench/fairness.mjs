// ONNX Runtime as the workbench runs it at its default settings, beside the same runtime bare.

import { CPU_MODELS, openLab } from "./support/lab.mjs";

/** One worker's luck lasts as long as it does. */
const LOADS = 5;
const SECONDS_PER_LOAD = 4;

async function race(engines, file, seconds) {
  const threads = Math.min(4, navigator.hardwareConcurrency);
  const ours = await engines.ours(file, "onnxruntime", threads);
  const bare = await engines.bare(file, ours.plan, threads);
  await bare.time(2);
  const ms = (await ours.time(2))[1];
  const samples = Math.ceil(40 / ms);
  return (await engines.interleave([ours, bare], Math.max(5, Math.round((500 * seconds) / (samples * ms))) | 1, samples, { warmups: 1 })).ratio;
}

export default async function ({ site, zoo, target, figure }) {
  const lab = await openLab(site);
  for (const [name, file] of CPU_MODELS) {
    const ratios = [];
    while (ratios.length < LOADS) ratios.push(await lab.use(zoo(name, file), race, SECONDS_PER_LOAD));
    target(`${name}: ours ÷ bare`, ratios.reduce((a, b) => a * b) ** (1 / LOADS), { atLeast: 0.97, atMost: 1.03 });
    figure("  in each load", ratios.map((ratio) => ratio.toFixed(2)).join(", "));
  }
  lab.close();
}
