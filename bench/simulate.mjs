// Predictions from the config files alone and from the name alone, each against the real model measured before and after it.

import { existsSync, readFileSync } from "node:fs";
import { startHub } from "../tests/browser/stand-in-hub.mjs";
import { fixture } from "../tests/browser/workbench.mjs";
import { median } from "./support/lab.mjs";

/** One slow spell can spoil a whole prediction, or the measurement beside it. */
const TURNS = 3;
/** It gives the picture's size, to the prediction and to the real model alike. */
const PREPROCESSOR = "preprocessor_config.json";
const MODELS = [
  ["all-MiniLM-L6-v2", ["minilm"], 15],
  ["distilgpt2", ["distilgpt2"], 4],
  ["resnet-50", ["resnet50"], 8],
  ["dinov2-small", ["dinov2"], 5],
  ["whisper-tiny", ["whisper", "encoder_model.onnx"], 2],
];

export default async ({ site, zoo, target, figure }) => {
  const preprocessors = (folder) => [zoo(folder, PREPROCESSOR)].filter(existsSync);
  const repo = ([name, [folder]], index) => {
    const others = preprocessors(folder).map((path) => [PREPROCESSOR, readFileSync(path)]);
    return [`nameless/${index}`, { files: { "config.json": fixture(`configs/${name}.json`), ...Object.fromEntries(others) } }];
  };
  const hub = await startHub(Object.fromEntries(MODELS.map(repo)));
  const predict = async (query) => (await site.open({ device: "cpu", ...query })).report();
  try {
    for (const [index, [name, path, iterations]] of MODELS.entries()) {
      const real = await site.open({ device: "cpu", warmup: "auto", iterations, "ignore-cache": 1 });
      const measured = [(await real.measure([zoo(...path), ...preprocessors(path[0])])).latency_ms.p50];
      const [ratios, seconds] = [[], []];
      while (ratios.length < TURNS) {
        const { latency_ms: predicted, simulation } = await predict({ model: `nameless/${index}`, hub: hub.url });
        if (simulation.basis !== "config") throw new Error(`${name} had other clues than its config`);
        measured.push((await real.run()).latency_ms.p50);
        ratios.push((2 * predicted.mean) / (measured.at(-2) + measured.at(-1)));
        seconds.push(simulation.elapsed_ms / 1000);
      }
      // The benchmark's browser cannot reach the Hub, so this knows only the name.
      const byName = await predict({ model: name });
      await site.closeTabs();
      if (byName.simulation.basis !== "name") throw new Error(`${name} had other clues than its name`);

      const [low, high] = byName.latency_range_ms;
      const ms = (...values) => values.map((value) => value.toFixed(0)).join(", ");
      figure(`${name}: measured between the predictions, ms`, ms(...measured));
      figure(`${name}: each prediction from config.json ÷ measured`, ratios.map((ratio) => ratio.toFixed(2)).join(", "));
      figure(`${name}: from its name, ms (low, predicted, high)`, ms(low, byName.latency_ms.mean, high));
      target(`${name}: the furthest of them`, ratios.toSorted((a, b) => Math.abs(a - 1) - Math.abs(b - 1)).at(-1), { atLeast: 0.8, atMost: 1.2 });
      target(`${name}: seconds to predict`, Math.max(...seconds), { atMost: 5 });
      target(`${name}: place of the measured time in the name's range`, (median(measured) - low) / (high - low), { atLeast: 0, atMost: 1 });
    }
  } finally {
    hub.close();
  }
};
