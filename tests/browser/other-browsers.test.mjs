// The main path in Firefox and WebKit, and WebGPU on a second implementation, which has shader-f16.

import assert from "node:assert/strict";
import { test } from "node:test";
import { firefox, firefoxOnLavapipe, outcomesIn, webkit } from "./other-browsers.mjs";
import { fixture } from "./workbench.mjs";

const BERT = fixture("zoo/bert/model.onnx");
const needing = (browser, name) => ({ skip: !browser && `${name} is not installed`, timeout: 300_000 });
const ran = ({ error, engine, device, fallback, check }) => error ?? [engine, device, fallback, check.status];

for (const [name, browser, agent] of [["Firefox", firefox, /Firefox/], ["WebKit", webkit, /Version.*Safari/]]) {
  test(`${name} runs the main path on the CPU, on both runtimes`, needing(browser, name), async (t) => {
    const jobs = ["rust", "onnxruntime"].map((runtime) => [`device=cpu&threads=2&warmup=1&iterations=8&operators=1&runtime=${runtime}`, BERT]);
    const reports = await outcomesIn(browser, jobs, t.signal);
    assert.deepEqual(reports.map(ran), [["rten", "cpu", null, "passed"], ["onnxruntime", "cpu", null, "passed"]]);
    for (const { threads, cache, warnings, environment, operators } of reports) {
      assert.ok(operators.some(({ op, ms }) => op === "MatMul" && ms > 0));
      assert.deepEqual([threads, cache.state, warnings.some(({ kind }) => kind === "not-cached")], [2, "miss", false]);
      assert.match(environment.browser, agent);
    }
  });
}

test("Firefox on lavapipe runs fp16, q4f16, a profile and a sweep on WebGPU", needing(firefoxOnLavapipe, "Firefox with lavapipe"), async (t) => {
  const jobs = [
    ["runtime=onnxruntime&dtype=fp16", BERT],
    ["runtime=onnxruntime", fixture("engines/llama-q4f16.onnx")],
    ["", fixture("zoo/gpt2/model.onnx")],
    ["module=encoder.layer.*", BERT],
    ["job=sweep&vary.runtime=rust,onnxruntime", BERT],
  ].map(([query, path]) => [`device=webgpu&warmup=1&iterations=2&dim.sequence_length=8&${query}`, path]);
  const [half, packed, decoder, profile, sweep] = await outcomesIn(firefoxOnLavapipe, jobs, t.signal);
  const [onWonnx, onOnnxRuntime] = ["wonnx", "onnxruntime"].map((engine) => [engine, "webgpu", null, "passed"]);
  assert.deepEqual([half, packed, decoder, profile].map(ran), [onOnnxRuntime, onOnnxRuntime, onWonnx, onWonnx]);
  assert.ok(half.environment.adapter.shader_f16 && half.environment.adapter.software);
  assert.deepEqual([half.build.arithmetic, packed.build.arithmetic], ["fp16", "stored as int4, computed in fp16"]);
  assert.deepEqual([packed.gpu_read_backs, decoder.gpu_read_backs, decoder.model.summary.outputs.length], [7, 1, 5]);
  assert.deepEqual(profile.modules.map(({ check, latency_ms }) => [check.status, latency_ms.p50 > 0]), Array(3).fill(["passed", true]));
  assert.deepEqual(sweep.cells.map(({ state, report }) => [state, ...ran(report)]), [["measured", ...onWonnx], ["measured", ...onOnnxRuntime]]);
});
