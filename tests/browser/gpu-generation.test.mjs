// Generation on wonnx, with a cache of fixed capacity that stays on the GPU.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { firefoxOnLavapipe, outcomesIn } from "./other-browsers.mjs";
import { site } from "./site.mjs";
import { fixture } from "./workbench.mjs";

const app = site();
const folder = (name) => readdirSync(fixture(name)).map((file) => fixture(`${name}/${file}`));
const right = (name) => JSON.parse(readFileSync(fixture(`workloads/${name}.json`), "utf8"));
const GENERATE = { device: "webgpu", warmup: 1, iterations: 2, job: "generate", "max-new-tokens": 12 };
const ran = ({ error, engine, fallback, check }) => error ?? [engine, fallback, check.reason ?? check.status];
const ON_WONNX = ["wonnx", null, "passed"];

test("it makes Transformers' tokens, and judges a 4-bit build in the same page", async () => {
  const { prompt, token_ids } = right("chat");
  const workbench = await app.open({ ...GENERATE, prompt });
  const report = await workbench.measure(folder("workloads/chat"));
  assert.deepEqual([ran(report), report.generation.token_ids, report.gpu_read_backs], [ON_WONNX, token_ids, 12]);
  const { cache_slots, cache_bytes, prompt_tokens } = report.generation;
  // Two layers, keys and values, one head of 16 floats.
  assert.deepEqual([cache_slots >= prompt_tokens + 11, cache_bytes], [true, cache_slots * 2 * 2 * 16 * 4]);
  assert.match(await workbench.id("tiles").textContent(), new RegExp(`room for ${cache_slots} tokens`));
  await workbench.set("dtype", "q4");
  const packed = await workbench.run();
  assert.deepEqual([ran(packed), packed.generation.source_text], [ON_WONNX, right("chat").text]);
});

test("it runs GroupQueryAttention, with lengths from the mask or with a bias", async () => {
  const workbench = await app.open(GENERATE);
  const report = await workbench.measure(folder("workloads/grouped"));
  assert.deepEqual([ran(report), report.generation.token_ids], [ON_WONNX, right("grouped").token_ids]);
  await workbench.goto({ ...GENERATE, optimize: "O2", "dim.sequence_length": 5 });
  assert.deepEqual(ran(await workbench.measure(folder("checkpoints/llama"))), ON_WONNX);
});

test("a long prompt is taken in several steps, and each step can be profiled", async () => {
  const workbench = await app.open({ ...GENERATE, "dim.sequence_length": 150, "max-new-tokens": 3, operators: 1 });
  const report = await workbench.measure(fixture("zoo/llama/model.onnx"));
  assert.deepEqual([ran(report), report.generation.prompt_tokens], [ON_WONNX, 150]);
  assert.deepEqual(report.steps.map((step) => [step.name, step.report.engine]), [["prefill", "wonnx"], ["decode", "wonnx"]]);
});

test("a decoder that a fixed cache would change runs on the CPU, and the report says why", async () => {
  const workbench = await app.open();
  const cases = [["checkpoints/gemma3", {}, /sliding window/], ["workloads/t5", {}, /follows an encoder/], ["workloads/chat", { kernels: "stock" }, /kernels=stock/]];
  for (const [name, query, reason] of cases) {
    await workbench.goto({ ...GENERATE, ...query });
    const { engine, check, fallback } = await workbench.measure(folder(name));
    assert.deepEqual([engine, check.status], ["rten", "passed"], name);
    assert.match(fallback, reason);
  }
});

test("on lavapipe, it computes in fp16, and holds an fp16 cache as that", { skip: !firefoxOnLavapipe && "Firefox with lavapipe is not installed", timeout: 300_000 }, async (t) => {
  const query = new URLSearchParams({ ...GENERATE, "max-new-tokens": 4, "dim.sequence_length": 5 });
  const jobs = [[`${query}&dtype=fp16`, fixture("zoo/llama/model.onnx")], [`${query}`, fixture("engines/llama-q4f16.onnx")]];
  const reports = await outcomesIn(firefoxOnLavapipe, jobs, t.signal);
  assert.deepEqual(reports.map((report) => [...ran(report), report.build.computed]), jobs.map(() => [...ON_WONNX, "fp16"]));
  const { generation, inputs } = reports[1];
  const elements = inputs.inputs.filter(({ name }) => name.startsWith("past")).reduce((sum, { shape }) => sum + shape[1] * shape[3], 0);
  assert.equal(generation.cache_bytes, 2 * elements * generation.cache_slots);
});
