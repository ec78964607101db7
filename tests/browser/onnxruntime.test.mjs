// ONNX Runtime Web as a runtime that the user chooses.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { serve, site } from "./site.mjs";
import { filesOf, fixture, referenceOutputs } from "./workbench.mjs";

const app = site();
const BRIEF = "runtime=onnxruntime&warmup=1&iterations=2";

test("it runs the same builds and check, on wasm and on WebGPU", async () => {
  const cases = [["cpu", "zoo/whisper-decoder-merged"], ["cpu", "zoo/convnext-dynamo"], ["cpu", "odd-files/scalar-input"], ["webgpu", "zoo/bert"]];
  for (const [device, name] of cases) {
    const workbench = await app.reopen(`${BRIEF}&device=${device}&optimize=O2&threads=2`);
    const report = await workbench.measure(filesOf(name, { inputs: true }));
    assert.deepEqual([report.engine, report.device, report.fallback, report.check.status], ["onnxruntime", device, null, "passed"], name);
    assert.ok(report.memory.wasm_bytes > 1e6 && report.memory.gpu_bytes > 0 === (device === "webgpu"));
    assertClose(await workbench.outputs(), referenceOutputs(name));
  }
});

test("fp16 is computed in fp16 only where the adapter has it", async () => {
  const workbench = await app.open(`${BRIEF}&device=webgpu&dtype=fp16`);
  const report = await workbench.measure(filesOf("zoo/bert", { inputs: true }));
  const expected = report.environment.adapter.shader_f16 ? ["webgpu", "fp16"] : ["cpu", "fp32"];
  assert.deepEqual([report.device, report.build.computed, report.check.status], [...expected, "passed"]);
});

test("a q4f16 model needs shader-f16 too, though most of its bytes are 4-bit", async () => {
  const report = await (await app.open(`${BRIEF}&device=webgpu&dim.sequence_length=8`)).measure(fixture("engines/llama-q4f16.onnx"));
  const expected = report.environment.adapter.shader_f16 ? ["webgpu", "fp16", false] : ["cpu", "fp32", true];
  assert.deepEqual([report.device, report.build.computed, /shader-f16/.test(report.fallback), report.check.status], [...expected, "passed"]);
});

test("it has its whole optimizer unless engine-optimize says otherwise, and the build is the same", async () => {
  const workbench = await app.open(`${BRIEF}&device=cpu`);
  const whole = await workbench.measure(filesOf("zoo/bert-int8"));
  await workbench.set("engine-optimize", "match");
  const matched = await workbench.run();
  assert.deepEqual([whole.engine_optimize, matched.engine_optimize, matched.cache], ["all", "basic", { ...whole.cache, state: "hit" }]);
  assert.match(await workbench.id("ran-on").textContent(), /O1, engine's optimizer basic/);
});

test("it is fetched only when it is chosen or needed", async (t) => {
  const requests = [];
  const server = await serve({ intercept: (request) => !requests.push(request.url) });
  t.after(server.close);
  const workbench = await app.open("device=cpu&iterations=2&reference=rten", { url: server.url });
  await workbench.measure(filesOf("zoo/bert"));
  assert.deepEqual(requests.filter((path) => path.startsWith("/ort/")), []);
  const report = await workbench.measure(fixture("contrib/inverse.onnx"));
  assert.deepEqual([report.engine, report.check.status], ["onnxruntime", "passed"]);
  assert.match(report.fallback, /com\.microsoft\.Inverse/);
  assert.ok(requests.some((path) => path.startsWith("/ort/")));
});

test("its modules are profiled too", async () => {
  const workbench = await app.open(`${BRIEF}&device=cpu&module=encoder.layer.*`);
  const report = await workbench.measure(filesOf("zoo/bert", { inputs: true }));
  assert.deepEqual(report.modules.map((module) => module.latency_ms.p50 > 0 && module.path), [0, 1, 2].map((layer) => `encoder.layer.${layer}`));
});
