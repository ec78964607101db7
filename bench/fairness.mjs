// ONNX Runtime as the workbench runs it at its default settings, beside the same runtime bare.

import { CPU_MODELS, openLab } from "./support/lab.mjs";

/** One worker's luck lasts as long as it does, and may follow from the order of loading, so that alternates. */
const LOADS = 6;
const SECONDS_PER_LOAD = 3;

/** Given the inputs' `plan`, the bare runtime is loaded first. */
async function race(engines, file, { seconds, plan }) {
  const threads = Math.min(4, navigator.hardwareConcurrency);
  const early = plan && (await engines.bare(file, plan, threads));
  const ours = await engines.ours(file, "onnxruntime", threads);
  const bare = early ?? (await engines.bare(file, ours.plan, threads));
  await bare.time(2);
  const ms = (await ours.time(2))[1];
  const samples = Math.ceil(40 / ms);
  const rounds = Math.max(5, Math.round((500 * seconds) / (samples * ms))) | 1;
  return { ...(await engines.interleave([ours, bare], rounds, samples, { warmups: 1 })), plan: ours.plan };
}

export default async function ({ site, zoo, target, figure }) {
  const lab = await openLab(site);
  for (const [name, file] of CPU_MODELS) {
    const ratios = [];
    while (ratios.length < LOADS) {
      const load = (plan) => lab.use(zoo(name, file), race, { seconds: SECONDS_PER_LOAD, plan });
      const { ratio, plan } = await load();
      ratios.push(ratio, (await load(plan)).ratio);
    }
    target(`${name}: ours ÷ bare`, ratios.reduce((a, b) => a * b) ** (1 / LOADS), { atLeast: 0.97, atMost: 1.03 });
    figure("  in each load", ratios.map((ratio) => ratio.toFixed(2)).join(", "));
  }
  lab.close();
}
