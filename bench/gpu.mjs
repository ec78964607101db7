// Full-size models on wonnx, and wonnx beside ONNX Runtime Web on the same adapter.

import { openLab } from "./support/lab.mjs";

/** Small sizes, so that a software adapter finishes. */
const MUST_RUN = {
  minilm: "dim.sequence_length=8",
  resnet50: "dim.height=64&dim.width=64",
  dinov2: "dim.height=56&dim.width=56",
  distilgpt2: "dim.sequence_length=4",
};
const AT_MOST = { resnet18: 1, mobilenetv2: 1, minilm: 2 };

/** A run on a software adapter takes seconds, so a round is one run of each. */
async function race(engines, file) {
  const ours = await engines.ours(file, "wonnx", 1);
  return engines.interleave([ours, await engines.bare(file, ours.plan, 1, "webgpu")], 5, 1, { warmups: 1 });
}

export default async function ({ site, zoo, target, figure }) {
  let right = 0;
  let adapter;
  for (const [name, sizes] of Object.entries(MUST_RUN)) {
    const workbench = await site.open(`device=webgpu&warmup=1&iterations=1&ignore-cache=1&${sizes}`, { onDisk: true });
    const { engine, fallback, check, latency_ms: latency, environment } = await workbench.measure(zoo(name));
    figure(`${name}, ${sizes}`, fallback ?? `${engine}, ${latency.p50.toFixed(0)} ms, check ${check.status}`);
    right += engine === "wonnx" && check.status === "passed";
    adapter = environment.adapter ?? adapter;
    await workbench.page.context().close();
  }
  figure("Adapter", adapter ? `${adapter.name}${adapter.software ? " (software: these are not a GPU's times)" : ""}` : "none");
  target("Models that ran on wonnx and passed the check", right, { atLeast: Object.keys(MUST_RUN).length });

  const lab = await openLab(site);
  try {
    for (const [name, atMost] of Object.entries(AT_MOST)) {
      const { ratio, ms } = await lab.use(zoo(name), race);
      target(`${name}: wonnx ÷ ORT WebGPU (${ms.map(Math.round).join(" and ")} ms)`, ratio, { atMost });
    }
  } finally {
    lab.close();
  }
}
