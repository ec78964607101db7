// Whether the parts of a model add up to the whole, and what a profile costs.

import { timedRun } from "./support/lab.mjs";

const sum = (values) => values.reduce((total, value) => total + value, 0);

export default async function ({ site, zoo, target, figure }) {
  const run = (model, query) => timedRun(site, zoo(model), query);

  async function partition(label, model, module, count) {
    const { modules } = (await run(model, { module })).report;
    if (modules.length !== count || modules.some((part) => part.latency_ms.p50 === null)) {
      throw new Error(`${model} should have ${count} timed parts: ${JSON.stringify(modules.map(({ path, error }) => [path, error]))}`);
    }
    const [parts, whole] = [sum(modules.map((part) => part.latency_ms.p50)), modules[0].whole_p50_ms];
    figure(`${label}, and the whole`, `${parts.toFixed(1)} ms, ${whole.toFixed(1)} ms`);
    target(`${label} ÷ the whole`, parts / whole, { atLeast: 0.9, atMost: 1.1 });
  }

  await partition("MiniLM's embeddings and 6 layers", "minilm", "embeddings,encoder.layer.*", 7);
  const resnet = "resnet.embedder,resnet.encoder.stages.*.layers.*,resnet.pooler,classifier";
  await partition("ResNet-50's stem, 16 bottlenecks and head", "resnet50", resnet, 19);

  const heavy = await (await site.open("device=cpu&threads=1&module=layers.*")).measure("tests/fixtures/modules/heavy-layer.onnx");
  const times = heavy.modules.map((layer) => layer.latency_ms.p50);
  target("A layer with four times the work ÷ the slowest other", times[2] / Math.max(...times.toSpliced(2, 1)), { atLeast: 2 });

  const [whole, layers] = [[], []];
  for (let turn = 0; turn < 2; turn++) {
    whole.push((await run("minilm", {})).seconds);
    layers.push((await run("minilm", { module: "encoder.layer.*" })).seconds);
  }
  figure("Profiling MiniLM's 6 layers, and one benchmark", `${(sum(layers) / 2).toFixed(1)} s, ${(sum(whole) / 2).toFixed(1)} s`);
  target("Profiling MiniLM's 6 layers ÷ one benchmark", sum(layers) / sum(whole), { atMost: 3 });
}
