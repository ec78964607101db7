// Runs in the page: loads a model on one of our engines through the workers' own protocol, or on bare ONNX Runtime Web,
// so that a benchmark can time them turn and turn about.

import { link } from "../../public/kit/link.js";

/** Pictures are 224 × 224, as DINOv2's preprocessor has them. Its file alone would get 518. */
const HINTS = [{ key: "crop_size", numbers: [224], source: "preprocessor_config.json" }];

async function bound(builder, file, settings, hints) {
  await builder.call({ Parse: null }, [file]);
  await builder.call({ Open: null });
  return (await builder.call({ Bind: { settings, hints } }))[0].plan;
}

/** The inputs that the page would make for `file`, with these `hints` of its config files too. */
export function planned(file, settings, hints) {
  const builder = link("builder");
  return bound(builder, file, settings, [...HINTS, ...hints]).finally(builder.end);
}

/** `file` at the default config, and the default inputs but for `settings`. Returns `{plan, time(samples), end()}`. */
export async function ours(file, engine, threads, { kernels, settings = {} } = {}) {
  const builder = link("builder");
  const plan = await bound(builder, file, settings, HINTS);
  const [{ id }] = await builder.call({ Build: { target: { module: null, export: {}, engine, kernels } } });
  const [, model] = await builder.call({ Take: [id, "EngineModel"] });
  const [, feeds] = await builder.call({ Take: [id, "EngineFeeds"] });
  builder.end();
  const runner = link(engine === "rten" ? "rten-threads" : engine);
  await runner.call({ Start: { threads, webgpu: engine === "wonnx" } });
  const [{ slot }] = await runner.call({ Load: { webgpu: engine === "wonnx" } }, [model]);
  await runner.call({ Feed: { slot } }, [feeds]);
  const time = async (samples) => (await runner.call({ Run: { slot, samples } }))[0];
  return { plan, time, end: runner.end };
}

/** ONNX Runtime Web with its own defaults, on inputs of `plan`'s shapes. `data` is the model's external data. */
export async function bare(file, plan, threads, provider = "wasm", data = undefined) {
  const worker = new Worker("/bench/support/bare-ort.js", { type: "module" });
  const call = (message) =>
    new Promise((resolve) => {
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage(message);
    });
  await call({ file, data, inputs: plan.inputs, threads, provider });
  return { time: async (samples) => (await call({ samples })).times, weigh: async () => (await call({ samples: 3 })).bytes, end: () => worker.terminate() };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** The median over `rounds` pairs of blocks of the first engine's time ÷ the second's, and each one's median time. */
export async function interleave(engines, rounds, samples, { warmups = 4 } = {}) {
  const times = [[], []];
  for (const engine of engines) await engine.time(warmups);
  for (let round = 0; round < rounds; round++) {
    for (const at of round % 2 ? [1, 0] : [0, 1]) {
      // An idle pool spins for a moment, and would slow the other engine.
      await new Promise((resolve) => setTimeout(resolve, 30));
      times[at].push(median(await engines[at].time(samples)));
    }
  }
  for (const engine of engines) engine.end();
  return { ratio: median(times[0].map((ms, round) => ms / times[1][round])), ms: times.map(median) };
}
