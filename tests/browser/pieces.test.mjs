// wonnx in pieces: several sessions, a split with the CPU, and quantised weights.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, referenceOutputs, renamed } from "./workbench.mjs";

const app = site();
const BRIEF = "warmup=1&iterations=3";

async function right(workbench, folder, report) {
  assert.deepEqual([report.engine, report.fallback, report.check.status], ["wonnx", null, "passed"]);
  assertClose(await workbench.outputs(), referenceOutputs(folder));
  return report;
}
const measure = async (workbench, folder) => right(workbench, folder, await workbench.measure(filesOf(folder, { inputs: true })));

test("a transformer of 24 layers stays on WebGPU: in one session, or on wonnx's own shaders in several", async () => {
  const workbench = await app.open(`device=webgpu&${BRIEF}`);
  assert.equal((await measure(workbench, "pieces/deep")).gpu_read_backs, 1);
  await workbench.set("kernels", "stock");
  const report = await right(workbench, "pieces/deep", await workbench.run());
  assert.match(report.build.passes.at(-1).note, /shaders in \d sessions/);
  assert.ok(report.gpu_read_backs > 1);
});

test("a split runs each model's odd node on the CPU, one model after another, and says where the time went", async () => {
  const workbench = await app.open(`device=split&${BRIEF}`);
  for (const [folder, op, engine] of [["top-k", "TopK", "rten"], ["boxes", "NonMaxSuppression", "onnxruntime"], ["loop", "Loop", "rten"]]) {
    const { device, split, latency_ms } = await measure(workbench, `pieces/${folder}`);
    assert.deepEqual([device, split.cpu_engine, split.reasons.map((reason) => reason.op)], ["split", engine, [op]]);
    assert.ok(split.gpu_ms > 0 && split.copies >= 3 && split.copied_bytes > 0 && split.on_cpu < split.nodes / 2, JSON.stringify(split));
    assert.ok(split.gpu_ms + split.cpu_ms + split.copies_ms <= latency_ms.mean + 1e-6, "the parts lie within the whole");
    assert.match(await workbench.id("split").textContent(), new RegExp(`On the GPU.*On the CPU.*${engine}.*Copies.*${op}`));
  }
  assert.equal((await right(workbench, "pieces/loop", await workbench.run())).cache.state, "hit");
  const whole = await measure(workbench, "zoo/bert");
  assert.deepEqual([whole.device, whole.split, await workbench.id("split").count()], ["webgpu", undefined, 0]);
});

test("a fallback offers the split, whose profile has each node on its own device", async () => {
  const workbench = await app.open(`device=webgpu&${BRIEF}`);
  assert.match((await workbench.measure(filesOf("pieces/top-k"))).fallback, /TopK.*device split/);
  await workbench.set("device", "split");
  await workbench.set("operators", true);
  const { operators } = await workbench.run();
  assert.deepEqual(operators.filter((row) => row.device === "cpu").map((row) => row.op), ["TopK"]);
  assert.ok(operators.some((row) => row.op === "MatMul" && row.device === "webgpu"));
});

test("weights in 8 or 4 bits stay so on the GPU, and are labelled where wonnx's own shaders need them widened", async () => {
  const workbench = await app.open(`device=webgpu&${BRIEF}`);
  await workbench.pick(filesOf("zoo/bert"));
  for (const [dtype, stored, kernels] of [["int8-weights", "int8", "tuned"], ["q4", "int4", "tuned"], ["q4", "int4", "stock"]]) {
    await workbench.set("dtype", dtype);
    await workbench.set("kernels", kernels);
    const { engine, check, build, warnings } = await workbench.run();
    assert.deepEqual([engine, check.status, build.stored, build.computed], ["wonnx", "passed", stored, "fp32"]);
    assert.equal(warnings.some(({ kind }) => kind === "widened"), kernels === "stock");
  }
});

test("a pipeline is split if any of its parts is, and its copies are of all their calls", async () => {
  const workbench = await app.open(`device=split&workload=pipeline&part.odd.calls=2&${BRIEF}`);
  const { device, split, latency_ms } = await workbench.measure([renamed("zoo/bert/model.onnx", "model.onnx"), renamed("pieces/top-k/model.onnx", "odd.onnx")]);
  assert.deepEqual([device, split.on_cpu, split.copies], ["split", 1, 6]);
  assert.ok(split.gpu_ms > 0 && split.gpu_ms <= latency_ms.mean, JSON.stringify([split, latency_ms]));
});
