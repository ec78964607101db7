// rten beside bare ONNX Runtime Web, interleaved, on the full-size models.

import { CPU_MODELS, openLab } from "./support/lab.mjs";

async function race(engines, file, { threads, samples }) {
  const ours = await engines.ours(file, "rten", threads);
  return engines.interleave([ours, await engines.bare(file, ours.plan, threads)], 7, samples);
}

export default async function ({ site, zoo, target, figure }) {
  for (const [threads, relaxedSimd, atMost] of [[1, true, 0.8], [2, true, 1], [1, false]]) {
    const [lab, logs, setting] = [await openLab(site, { relaxedSimd }), [], `${threads} thread(s)${relaxedSimd ? "" : ", no relaxed SIMD"}`];
    for (const [name, file] of CPU_MODELS) {
      const { ratio, ms } = await lab.use(zoo(name, file), race, { threads, samples: name === "whisper" ? 1 : 3 });
      figure(`${name}, ${setting}: rten ÷ ORT`, `${ratio.toFixed(2)}  (${ms.map(Math.round).join(" and ")} ms)`);
      if (!name.endsWith("int8")) logs.push(Math.log(ratio));
    }
    const [label, mean] = [`rten ÷ ORT wasm, fp32, geometric mean, ${setting}`, Math.exp(logs.reduce((a, b) => a + b) / logs.length)];
    if (atMost) target(label, mean, { atMost });
    else figure(label, mean.toFixed(2));
    await lab.page.close();
    lab.close();
  }
}
