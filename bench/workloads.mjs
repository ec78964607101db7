// Generation beside Transformers.js and Python, and a real transcription and stream.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ON_OUR_RUNTIME, runOnUsersSite } from "../tests/browser/users-site.mjs";
import { median } from "./support/lab.mjs";

const PROMPT = "Explain in a few sentences why the sky is blue.";
const SPOKEN = "The quick brown fox jumps over the lazy dog.";
const TOKENS = 48;
const ROUNDS = 3;

const python = (...args) => JSON.parse(execFileSync(process.env.PYTHON, ["bench/support/workloads.py", ...args], { encoding: "utf8" }));

/** Its median rate after the first token, once it is warm. It runs in the page. */
async function transformersJs(prompt, tokens) {
  const { AutoModelForCausalLM, AutoTokenizer, env } = await import("@huggingface/transformers");
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  // Its default would leave one of two cores idle.
  env.backends.onnx.wasm.numThreads = 2;
  const [tokenizer, model] = [await AutoTokenizer.from_pretrained("smol"), await AutoModelForCausalLM.from_pretrained("smol", { dtype: "fp32", device: "wasm" })];
  const chat_template = await (await fetch("/models/smol/chat_template.jinja")).text();
  const inputs = tokenizer.apply_chat_template([{ role: "user", content: prompt }], { chat_template, add_generation_prompt: true, return_dict: true });
  const rates = [];
  for (let run = 0; run < 5; run++) {
    const times = [];
    await model.generate({ ...inputs, max_new_tokens: tokens, do_sample: false, streamer: { put: () => times.push(performance.now()), end() {} } });
    rates.push((1000 * (times.length - 2)) / (times.at(-1) - times[1]));
  }
  return rates.slice(2).sort((a, b) => a - b)[1];
}

export default async function ({ site, zoo, target, figure }) {
  const filesOf = (model) => readdirSync(zoo(model, "")).filter((name) => !name.endsWith(".txt")).map((name) => zoo(model, name));
  const run = async (query, files, read = (_, report) => report) => {
    const workbench = await site.open({ device: "cpu", threads: 2, "ignore-cache": 1, ...query });
    const found = await read(workbench, await workbench.measure(files));
    await workbench.page.context().close();
    return found;
  };
  const chat = { job: "generate", prompt: PROMPT, "max-new-tokens": TOKENS, iterations: 3 };
  const served = filesOf("smollm2").map((path) => [`/models/smol/${path.split("/").at(-1).replace("model.onnx", "onnx/model.onnx")}`, readFileSync(path)]);
  const [right, rounds] = [python("tokens", zoo("smollm2", ""), PROMPT, TOKENS), []];
  while (rounds.length < ROUNDS) {
    const ours = await run({ ...chat, runtime: "onnxruntime" }, filesOf("smollm2"));
    const context = (await site.open()).page.context();
    const code = `export default await (${transformersJs})(${JSON.stringify(PROMPT)}, ${TOKENS})`;
    rounds.push({ ours, theirs: await runOnUsersSite(context, { ...ON_OUR_RUNTIME, ...Object.fromEntries(served) }, code) });
    await context.close();
  }
  figure("SmolLM2-135M on ONNX Runtime, tokens/s: ours, Transformers.js's", rounds.map(({ ours, theirs }) => `${ours.generation.tokens_per_second.toFixed(1)}, ${theirs.toFixed(1)}`).join("; "));
  target("  ours ÷ its", median(rounds.map(({ ours, theirs }) => ours.generation.tokens_per_second / theirs)), { atLeast: 0.97 });

  for (const short of [rounds[0].ours, await run(chat, filesOf("smollm2"))]) {
    const { engine, config, generation, check } = short;
    assert.deepEqual([generation.token_ids, check.status], [right, "passed"]);
    figure(`On ${engine}, with Python's tokens: first token ms, tokens/s`, `${Math.round(generation.first_token_ms)}, ${generation.tokens_per_second.toFixed(1)}`);
    // With no config it knows no token that ends a text.
    const endless = filesOf("smollm2").filter((path) => !/\/(generation_)?config\.json$/.test(path));
    const long = await run({ ...chat, runtime: config.runtime, "max-new-tokens": 512, warmup: 1, iterations: 1 }, endless);
    assert.equal(long.generation.token_ids.length, 512);
    const growth = (read) => read(long) - read(short);
    const cache = growth((report) => report.generation.cache_bytes);
    // A step holds the cache that it is fed, and the one that it makes.
    target(`  memory's growth to 512 tokens ÷ the cache's (${(cache / 1e6).toFixed(1)} MB)`, growth((report) => report.memory.measured_bytes) / cache, { atMost: 3 });
  }

  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const [sound, silero] = python("spoken", folder, zoo("piper"), SPOKEN);
  const probabilities = python("probabilities", silero, sound);
  for (const runtime of ["rust", "onnxruntime"]) {
    const heard = await run({ job: "generate", runtime, iterations: 3 }, [...filesOf("whisper"), sound]);
    figure(`Whisper-tiny on ${heard.engine}, ${heard.check.status}: real-time factor, text`, `${heard.real_time_factor.toFixed(2)},${heard.generation.text}`);
    const [report, { output }] = await run({ job: "stream", runtime }, [silero, sound], async (workbench, report) => [report, await workbench.outputs()]);
    figure(`Silero on ${report.engine}: real-time factor, p99 ms, missed`, `${report.real_time_factor.toFixed(4)}, ${report.stream.p99_ms.toFixed(2)}, ${report.stream.missed}`);
    assert.equal(output.values.length, probabilities.length);
    target("  its largest difference from Python's probabilities", Math.max(...probabilities.map((right, at) => Math.abs(right - output.values[at]))), { atMost: 1e-4 });
  }
  rmSync(folder, { recursive: true });
}
