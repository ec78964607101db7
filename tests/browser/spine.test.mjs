// From a model to a report, on both engines.

import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { assertClose, npzFile, readNpz } from "./npz.mjs";
import { serve, site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { filesOf, minilm, referenceOutputs, start } from "./workbench.mjs";

const app = site();
const MINILM = "Xenova/all-MiniLM-L6-v2";
const BRIEF = "warmup=1&iterations=2";

/** A server whose gpu.js has `patch` added, to make the real GPU fail inside the worker. */
async function withFaultyGpu(t, patch) {
  const intercept = (request, response) =>
    request.url === "/gpu.js" && !!response.writeHead(200, { "content-type": "text/javascript" }).end(readFileSync("public/gpu.js") + patch);
  const server = await serve({ intercept });
  t.after(server.close);
  return { url: server.url };
}

test("MiniLM, dropped, gives a full report on two threads with the defaults", async (t) => {
  // As users have it: a first visit to the published site, with its usual budgets, in a browser as it comes.
  const published = await start();
  t.after(published.close);
  const [workbench, path] = [await published.open("threads=2"), await minilm()];
  await workbench.drop([path]);
  await workbench.expect("ready");
  const report = await workbench.run();
  const { latency_ms: latency, samples_ms: samples, throughput, memory } = report;
  assert.deepEqual([report.schema, report.simulated, report.engine, report.device, report.threads], [1, false, "rten", "cpu", 2]);
  assert.deepEqual([report.fallback, report.environment.simd, report.check.status, samples.length], [null, true, "passed", 20]);
  const sorted = samples.toSorted((a, b) => a - b);
  assert.ok(Math.abs(latency.mean - samples.reduce((a, b) => a + b) / 20) < 1e-9);
  assert.ok(Math.abs(latency.p50 - (sorted[9] + sorted[10]) / 2) < 1e-9 && latency.p95 >= sorted[18]);
  assert.deepEqual([latency.min, latency.max, throughput.unit, throughput.items_per_run], [sorted[0], sorted[19], "tokens/s", 128]);
  assert.ok(Math.abs(throughput.value - 128_000 / latency.mean) < 1e-6);
  assert.deepEqual([report.file_bytes, memory.estimated_bytes], [statSync(path).size, Math.floor(statSync(path).size * 1.5)]);
  assert.ok(memory.measured_bytes > report.file_bytes);
  assert.ok(["read", "build", "load", "first_run"].every((phase) => report.phases_ms[phase] > 0));
  assert.equal(report.model.summary.parameters, 22_565_376);
  const colours = await workbench.page.$$eval("canvas", (canvases) =>
    canvases.map((canvas) => new Set(new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size),
  );
  assert.ok(colours.length === 3 && colours.every((count) => count > 10), `${colours}`);
  assert.deepEqual(workbench.crashes, []);
});

test("MiniLM runs from its pasted id, through the relay", async (t) => {
  const hub = await startHub({ [MINILM]: { files: { "onnx/model.onnx": await minilm() } } });
  const server = await serve({ hub: hub.url.replace(/\/$/, "") });
  t.after(() => Promise.all([hub.close(), server.close()]));
  const workbench = await app.open(`hub=/hub&${BRIEF}`, { url: server.url });
  await workbench.id("hub-id").fill(MINILM);
  await workbench.page.keyboard.press("Enter");
  await workbench.expect("ready");
  const report = await workbench.run();
  assert.deepEqual([report.model.hub.id, report.simulated, report.check.status], [MINILM, false, "passed"]);
  assert.ok(report.phases_ms.download > 0);
  await workbench.tab("model");
  assert.match(await workbench.id("optimum-command").textContent(), /^optimum-cli export onnx --model Xenova\/all-MiniLM-L6-v2 .*--optimize O1/);
});

test("MiniLM, picked, agrees on wonnx and rten, and again on other ids with a padded mask", async () => {
  const workbench = await app.open("warmup=1&iterations=1&dim.sequence_length=8");
  const tokens = (values) => ({ type: "i8", shape: [1, 8], values });
  const padded = { input_ids: tokens([101, 7592, 2088, 999, 102, 0, 0, 0]), attention_mask: tokens([1, 1, 1, 1, 1, 0, 0, 0]) };
  const seen = [];
  for (const file of [await minilm(), npzFile(padded)]) {
    await workbench.pick(file);
    for (const [device, engine] of [["cpu", "rten"], ["webgpu", "wonnx"]]) {
      await workbench.set("device", device);
      const report = await workbench.run();
      assert.deepEqual([report.engine, report.fallback, report.check.status], [engine, null, "passed"]);
      assert.equal(report.memory.gpu_bytes > 80e6, device === "webgpu");
      seen.push({ report, outputs: await workbench.outputs() });
    }
  }
  assertClose(seen[1].outputs, seen[0].outputs);
  assertClose(seen[3].outputs, seen[2].outputs);
  assert.throws(() => assertClose(seen[3].outputs, seen[1].outputs));
  assert.equal(seen[3].report.cache.state, "hit");
  assert.deepEqual(readNpz(await workbench.download("download-inputs")).attention_mask, padded.attention_mask);
});

test("bert and resnet give the reference outputs on both engines", async () => {
  for (const device of ["cpu", "webgpu"]) {
    for (const name of ["zoo/bert", "zoo/resnet"]) {
      const workbench = await app.reopen(`device=${device}&${BRIEF}`);
      const report = await workbench.measure(filesOf(name, { inputs: true }));
      assert.deepEqual([report.device, report.fallback], [device, null]);
      assert.equal(report.warnings.some((warning) => warning.kind === "software-adapter"), device === "webgpu" && report.environment.adapter.software);
      assert.equal(report.gpu_floor_ms > 0, device === "webgpu");
      assertClose(await workbench.outputs(), referenceOutputs(name));
    }
  }
});

test("with WebGPU off, device=webgpu ends on the CPU and says why", async (t) => {
  const plain = await start({ webgpu: false });
  t.after(plain.close);
  const workbench = await plain.open(`device=cuda&${BRIEF}`, { init: "delete Navigator.prototype.gpu" });
  const report = await workbench.measure(filesOf("zoo/bert"));
  assert.deepEqual([report.engine, report.device], ["rten", "cpu"]);
  assert.match(report.fallback, /no WebGPU/);
  assert.match(await workbench.id("fallback").textContent(), /no WebGPU/);
});

const editShaders = (edit) => `
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function ({ code }) { return createShaderModule.call(this, { code: ${edit} }); };`;
const GPU_FAULTS = [
  ["a shader that does not compile", editShaders(`code + " oops"`), /GPU reported an error/],
  ["a kernel that is silently wrong", editShaders(`code.replace("= exp(", "= abs(")`), /failed the output check/],
  [
    "a device that is lost during the timing",
    `let submits = 0;
     const { submit } = GPUQueue.prototype;
     GPUQueue.prototype.submit = function (work) { if (++submits === 12) device.destroy(); return submit.call(this, work); };`,
    /while it was timed.*lost/,
  ],
];
for (const [fault, patch, reason] of GPU_FAULTS) {
  test(`${fault} never gives a GPU time`, async (t) => {
    const workbench = await app.open("device=webgpu&dim.sequence_length=4", await withFaultyGpu(t, patch));
    const report = await workbench.measure(filesOf("zoo/bert"));
    assert.deepEqual([report.engine, report.check.status, report.samples_ms.length], ["rten", "passed", 20]);
    assert.match(report.fallback, reason);
  });
}

test("a page that is not isolated runs on one thread, and says so", async (t) => {
  const server = await serve({ isolated: false });
  t.after(server.close);
  const workbench = await app.open(`threads=2&${BRIEF}`, { url: server.url, serviceWorkers: "block" });
  const report = await workbench.measure(filesOf("zoo/bert"));
  assert.deepEqual([report.threads, report.environment.isolated], [1, false]);
  assert.match(await workbench.id("warnings").textContent(), /not cross-origin isolated.*one thread/);
});

test("panels fill in as samples arrive, Cancel stops the run, and the next one works", async () => {
  const workbench = await app.open("iterations=1000000");
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.id("run").click();
  await workbench.id("status").filter({ hasText: /Timing: [1-9]/ }).waitFor();
  assert.match(await workbench.id("tiles").textContent(), /\d tokens\/s/);
  await workbench.id("cancel").click();
  assert.equal(await workbench.state(), "ready");
  await workbench.set("iterations", 3);
  assert.equal((await workbench.run()).samples_ms.length, 3);
});

test("a sample runs in one click", async () => {
  const workbench = await app.open();
  await workbench.id("sample-resnet").click();
  assert.equal((await workbench.report()).throughput.unit, "images/s");
});

test("a decode step and edited axes change the inputs and the count", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(filesOf("zoo/llama"));
  for (const [name, value] of [["batch", 2], ["dim.sequence_length", 5]]) await workbench.set(name, value);
  assert.equal((await workbench.run()).throughput.items_per_run, 10);
  for (const [name, value] of [["dim.sequence_length", ""], ["phase", "decode"], ["context", 30]]) await workbench.set(name, value);
  assert.equal((await workbench.run()).throughput.items_per_run, 2);
  assert.deepEqual(readNpz(await workbench.download("download-inputs")).attention_mask.shape, [2, 31]);
});

test("a bad parameter is named, and nothing runs until it is put right", async () => {
  const workbench = await app.open("dtype=fp8&run=1");
  assert.equal(await workbench.state(), "error");
  assert.equal(await workbench.pick(filesOf("zoo/bert")), "error");
  assert.match(await workbench.error(), /parameter dtype cannot be "fp8"/);
  await workbench.set("dtype", "fp16");
  assert.equal((await workbench.run()).build.arithmetic, "stored as fp16, computed in fp32");
});

test("the last config is remembered only for a bare address, and without the cache's switches", async () => {
  const workbench = await app.open("optimize=O2&iterations=7&rebuild=1&ignore-cache=1");
  await workbench.goto();
  await workbench.page.waitForURL("**/?optimize=O2&iterations=7");
  await workbench.goto(BRIEF);
  assert.equal((await workbench.measure(filesOf("zoo/bert"))).config.optimize, "O1");
});

test("until stable goes on past the set runs, and a hidden tab is warned of", async () => {
  const workbench = await app.open("iterations=2&until-stable=2");
  await workbench.pick(filesOf("zoo/resnet"));
  await workbench.id("run").click();
  await workbench.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange", { bubbles: true })));
  const report = await workbench.report();
  assert.ok(report.samples_ms.length > 2);
  assert.ok(report.warnings.some((warning) => warning.kind === "hidden-tab"));
});
