// Times the model on made-up inputs of the sizes that the workbench timed. Put your own data in their place.

import { converted } from "./elements.js";
import { load } from "./model.js";

const [WARM_UPS, RUNS] = [5, 20];

/** @param {string} line */
const say = (line) => document.querySelector("pre")?.append(`${line}\n`);

/** @param {import("./model.js").Input} input @returns {import("./model.js").Tensor} */
function madeUp({ type, dims, fill }) {
  const length = dims.reduce((count, size) => count * size, 1);
  return { dims, data: converted(type, new Array(length).fill(fill)) };
}

try {
  const model = await load();
  say(`${model.name} is loaded, on ${model.threads} thread(s).`);
  if (!crossOriginIsolated) say("This page is not cross-origin isolated, so it has only one: see README.md.");
  const feeds = Object.fromEntries(model.inputs.map((input) => [input.name, madeUp(input)]));
  for (const [name, { dims, data }] of Object.entries(await model.run(feeds))) say(`${name} [${dims.join(", ")}]: ${data.slice(0, 4).join(", ")} …`);

  const times = [];
  while (times.length < WARM_UPS + RUNS) {
    const start = performance.now();
    await model.run(feeds);
    times.push(performance.now() - start);
  }
  const median = times.slice(WARM_UPS).sort((a, b) => a - b)[RUNS / 2];
  say(`A run takes ${median.toFixed(2)} ms here. It took ${model.timed.ms.toFixed(2)} ms in ONNX Workbench, on ${model.timed.threads} thread(s).`);
  model.release();
} catch (error) {
  say(`${error}`);
}
