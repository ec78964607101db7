// Predictions from config.json alone and from the name alone, each against the real model measured before and after it.

import { startHub } from "../tests/browser/stand-in-hub.mjs";
import { fixture } from "../tests/browser/workbench.mjs";

const MODELS = [
  ["all-MiniLM-L6-v2", ["minilm"], 15],
  ["distilgpt2", ["distilgpt2"], 4],
  ["resnet-50", ["resnet50"], 8],
  ["dinov2-small", ["dinov2"], 5],
  ["whisper-tiny", ["whisper", "encoder_model.onnx"], 3],
];

export default async ({ site, zoo, target, figure }) => {
  const repo = ([name], index) => [`nameless/${index}`, { files: { "config.json": fixture(`configs/${name}.json`) } }];
  const hub = await startHub(Object.fromEntries(MODELS.map(repo)));
  const predict = async (query) => (await site.open({ device: "cpu", ...query })).report();
  try {
    for (const [index, [name, path, iterations]] of MODELS.entries()) {
      const real = await site.open({ device: "cpu", warmup: 2, iterations, "ignore-cache": 1 });
      const before = await real.measure([zoo(...path)]);
      const byConfig = await predict({ model: `nameless/${index}`, hub: hub.url });
      // The benchmark's browser cannot reach the Hub, so this knows only the name.
      const byName = await predict({ model: name });
      const after = await real.run();
      await site.closeTabs();
      if (byConfig.simulation.basis !== "config" || byName.simulation.basis !== "name") throw new Error(`${name} had other clues`);

      const measured = (before.latency_ms.mean + after.latency_ms.mean) / 2;
      const [low, high] = byName.latency_range_ms;
      const ms = (...values) => values.map((value) => value.toFixed(0)).join(", ");
      figure(`${name}: measured before and after, ms`, ms(before.latency_ms.mean, after.latency_ms.mean));
      figure(`${name}: from its name, ms (low, predicted, high)`, ms(low, byName.latency_ms.mean, high));
      target(`${name}: predicted from config.json ÷ measured`, byConfig.latency_ms.mean / measured, { atLeast: 0.75, atMost: 1.25 });
      target(`${name}: seconds to predict`, byConfig.simulation.elapsed_ms / 1000, { atMost: 5 });
      target(`${name}: place of the measured time in the name's range`, (measured - low) / (high - low), { atLeast: 0, atMost: 1 });
    }
  } finally {
    hub.close();
  }
};
