// Runs in the page: loads a model on one of our engines through the workers' own protocol, or on bare ONNX Runtime Web,
// so that a benchmark can time them turn and turn about.

import { link } from "../../public/kit/link.js";
import { decode } from "../../public/kit/tensors.js";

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

/** `file` at the default config, and the default inputs but for `settings`. Returns `{plan, time(samples), end()}`, and with `keepsFeeds` also `infer()`. */
export async function ours(file, engine, threads, { kernels, library, keepsFeeds, settings = {} } = {}) {
  const builder = link("builder");
  const plan = await bound(builder, file, settings, HINTS);
  const [{ id }] = await builder.call({ Build: { target: { module: null, export: {}, engine, kernels } } });
  const [, model] = await builder.call({ Take: [id, "EngineModel"] });
  const [, feeds] = await builder.call({ Take: [id, "EngineFeeds"] });
  builder.end();
  const runner = link(engine === "rten" ? "rten-threads" : engine);
  await runner.call({ Start: { threads, webgpu: engine === "wonnx", library } });
  const [{ slot }] = await runner.call({ Load: { webgpu: engine === "wonnx" } }, [model]);
  const kept = keepsFeeds && (await new Response(feeds).arrayBuffer());
  await runner.call({ Feed: { slot } }, [feeds]);
  const time = async (samples) => (await runner.call({ Run: { slot, samples } }))[0];
  const infer = async () => {
    const [, outputs] = await runner.call({ Infer: { slot } }, [kept.slice(0)]);
    return { feeds: Object.fromEntries(decode(kept)), outputs: Object.fromEntries(decode(outputs)) };
  };
  return { plan, time, infer, end: runner.end, runner, slot };
}

/** The same for our loop of `tokens` after `prompt`, on a decoder as Optimum exports it. A sample is the mean step after the first. */
export async function generation(file, engine, threads, prompt, tokens, library = undefined) {
  const { plan, runner, slot, end } = await ours(file, engine, threads, { library, settings: { dims: { sequence_length: 8 } } });
  const inputs = Object.entries({ input_ids: "Ids", attention_mask: "Mask", position_ids: "Positions" }).map(([name, supply]) => ({ name, dtype: "i64", rank: 2, supply }));
  const cache = ({ name, dtype, shape }) => ({ input: name, output: name.replace("past_key_values", "present"), dtype, empty: shape.with(2, 0), is_constant: false });
  const decoder = { part: 0, result: "logits", inputs, caches: plan.inputs.filter(({ name }) => name.startsWith("past")).map(cache) };
  const unused = Object.fromEntries(["start", "languages", "ends", "suppressed", "suppressed_first"].map((name) => [name, []]));
  await runner.call({ SetUpWorkload: { slots: [slot], spec: { Generation: { decoder, prompt, most_tokens: tokens, ...unused } } } });
  const generate = async () => (await runner.call({ RunWorkload: { slot, keeps_logits: false, records: 0 } }))[0];
  const time = async () => {
    const { steps_ms } = await generate();
    return [steps_ms.slice(1).reduce((sum, ms) => sum + ms) / (tokens - 1)];
  };
  return { time, generate, end };
}

/** The same in Transformers.js, on the model at /models/smol. */
export async function transformersJs(threads, prompt, tokens) {
  const { call, end } = started("/bench/support/bare-transformers.js");
  return { time: () => call({ threads, prompt, tokens }), end };
}

/** The same in wllama, on the GGUF file at `path`. Its `prompt` is text. */
export async function wllama(path, threads, prompt, tokens) {
  const { call, end } = started("/bench/support/bare-wllama.js");
  const generate = () => call({ path, threads, prompt, tokens });
  return { time: async () => [(await generate()).ms], generate, end };
}

function started(script, type = "module") {
  const worker = new Worker(script, { type });
  const call = (message) =>
    new Promise((resolve, reject) => {
      worker.onerror = ({ message = "It could not be loaded." }) => reject(new Error(`${script}: ${message}`));
      worker.onmessage = ({ data }) => resolve(data);
      worker.postMessage(message);
    });
  return { call, end: () => worker.terminate() };
}

/** ONNX Runtime Web with its own defaults, on inputs of `plan`'s shapes. `data` is the model's external data, and `script` another build's. */
export async function bare(file, plan, threads, provider = "wasm", data = undefined, script = undefined) {
  const { call, end } = started("/bench/support/bare-ort.js");
  await call({ file, data, inputs: plan.inputs, threads, provider, script });
  return { time: async (samples) => (await call({ samples })).times, weigh: async () => (await call({ samples: 3 })).bytes, end };
}

/** LiteRT.js with its own defaults, on the .tflite file at `path`. It has the `outputs` that it made of `feeds`. */
export async function liteRt(path, threads, feeds) {
  const { call, end } = started("/bench/support/bare-litert.js", "classic");
  return { ...(await call({ path, threads, feeds })), time: (samples) => call({ samples }), end };
}

/** The largest difference, as a share of the largest of `theirs`. */
export function relativeDifference(ours, theirs) {
  if (ours.length !== theirs.length) return Infinity;
  const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest(ours.map((value, at) => value - theirs[at])) / largest(theirs);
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
