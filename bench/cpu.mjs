// rten beside bare ONNX Runtime Web, interleaved, on the full-size models.

import { CPU_MODELS, openLab } from "./support/lab.mjs";

async function race(engines, file, { engine, threads, rounds, samples }) {
  const ours = await engines.ours(file, engine, threads);
  return engines.interleave([ours, await engines.bare(file, ours.plan, threads)], rounds, samples);
}

export default async function ({ site, zoo, target, figure }) {
  const lab = await openLab(site);
  for (const [threads, atMost] of [[1, 0.8], [2, 1]]) {
    const logs = [];
    for (const [name, file] of CPU_MODELS) {
      const { ratio, ms } = await lab.use(zoo(name, file), race, { engine: "rten", threads, rounds: 7, samples: name === "whisper" ? 1 : 3 });
      figure(`${name}, ${threads} thread(s): rten ÷ ORT`, `${ratio.toFixed(2)}  (${ms.map(Math.round).join(" and ")} ms)`);
      if (!name.endsWith("int8")) logs.push(Math.log(ratio));
    }
    target(`rten ÷ ORT wasm, fp32, geometric mean, ${threads} thread(s)`, Math.exp(logs.reduce((a, b) => a + b) / logs.length), { atMost });
  }
  const { ratio } = await lab.use(zoo("mobilenetv2"), race, { engine: "onnxruntime", threads: 1, rounds: 61, samples: 3 });
  target("Our timing loop ÷ a bare loop, both on ORT", ratio, { atMost: 1.01 });
  lab.close();
}
