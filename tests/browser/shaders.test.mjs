// Our own shaders for wonnx, on seeded random shapes and on both software adapters: a missing barrier may show on only one.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertClose, readNpz } from "./npz.mjs";
import { firefoxOnLavapipe, outcomesIn } from "./other-browsers.mjs";
import { site } from "./site.mjs";
import { filesOf, fixture, scratch } from "./workbench.mjs";

const app = site();
const BRIEF = "device=webgpu&warmup=1&iterations=1";
const KERNELS = ["product", "convolution", "pool", "rows", "chain", "packed", "grouped"];
const ran = ({ error, engine, kernels, fallback, check }) => error ?? [engine, kernels, fallback, check.status];

function models(t) {
  const folder = scratch(t);
  execFileSync(process.env.PYTHON, ["-B", fixture("make_shaders.py"), folder]);
  return (kernel, file) => join(folder, kernel, file);
}

test("on SwiftShader, each gives ONNX Runtime's outputs", async (t) => {
  const [path, workbench] = [models(t), await app.open(BRIEF)];
  for (const kernel of KERNELS) {
    const report = await workbench.measure([path(kernel, "model.onnx"), path(kernel, "inputs.npz")]);
    assert.deepEqual(ran(report), ["wonnx", "tuned", null, "passed"], kernel);
    assertClose(await workbench.outputs(), readNpz(readFileSync(path(kernel, "outputs.npz"))), 2e-5);
  }
});

test("on lavapipe, each passes the output check, in fp32 and in fp16", { skip: !firefoxOnLavapipe && "Firefox with lavapipe is not installed", timeout: 300_000 }, async (t) => {
  const path = models(t);
  const jobs = (kernels) => kernels.map((kernel) => [BRIEF, path(kernel, "model.onnx")]);
  const inFp16 = jobs(KERNELS.slice(0, 5).map((kernel) => `${kernel}-fp16`));
  // Made-up lengths would lie outside the attention's past.
  const inFp32 = jobs(KERNELS.slice(0, 6));
  const reports = await outcomesIn(firefoxOnLavapipe, [...inFp32, ...inFp16], t.signal);
  const expected = (jobs, arithmetic) => jobs.map(() => ["wonnx", "tuned", null, "passed", arithmetic]);
  assert.deepEqual(reports.map((report) => [ran(report), report.build?.computed].flat()), [...expected(inFp32, "fp32"), ...expected(inFp16, "fp16")]);
});

test("wonnx alone is right too, and needs far more shaders", async () => {
  const workbench = await app.open(`${BRIEF}&dim.sequence_length=8`);
  const shaders = ({ build }) => parseInt(build.passes.find(({ name }) => name === "Lower for wonnx").note);
  const tuned = await workbench.measure(filesOf("zoo/bert"));
  await workbench.set("kernels", "stock");
  const stock = await workbench.run();
  assert.deepEqual([ran(stock), stock.cache.state], [["wonnx", "stock", null, "passed"], "miss"]);
  assert.ok(shaders(stock) > 3 * shaders(tuned), `${shaders(stock)}, ${shaders(tuned)}`);
  for (const folder of ["zoo/mobilenetv2-opset13", "operators/elementwise", "operators/movement"]) {
    assert.deepEqual(ran(await workbench.measure(filesOf(folder, { inputs: true }))), ["wonnx", "stock", null, "passed"], folder);
  }
});
