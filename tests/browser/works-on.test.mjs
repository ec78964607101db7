// The table of where a build works, on files that each build really refuses or gets wrong; and the time to the first answer.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { BRIEF as FLAGS, Shell, absolute } from "./command.mjs";
import { serve, site } from "./site.mjs";
import { filesOf, fixture, minilm } from "./workbench.mjs";

const app = site();
const BRIEF = { device: "cpu", threads: 1, warmup: 1, iterations: 2 };
const byPlace = ({ works_on }) => Object.fromEntries(works_on.map((row) => [`${row.ort} ${row.device}`, row]));
const notRight = ({ works_on }) => works_on.filter(({ status }) => status !== "right").map(({ ort, device, status }) => `${ort} ${device} ${status}`);

test("the button makes the table, and a row's own button fixes its refusal", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.measure(filesOf("field/opset-23", { inputs: true }));
  await workbench.id("check-works-on").click();
  const report = await workbench.report();
  assert.deepEqual(notRight(report), ["3 cpu", "3 webgpu", "2 cpu", "2 webgpu"].map((place) => `transformers-${place} refused`));
  assert.ok(report.works_on.length === 10 && report.works_on.every(({ status, p50_ms }) => (status === "right") === (p50_ms !== null)));
  assert.match(byPlace(report)["transformers-3 cpu"].reason, /too new for it\. It loads opsets up to 22/);
  assert.match(await workbench.id("works-on").textContent(), /WebGPU \(software\).*say nothing about a GPU/);
  await workbench.id("works-on-fix").filter({ hasText: "Set ort to transformers-2" }).click();
  assert.deepEqual(notRight(await workbench.report()), ["transformers-2 webgpu refused"]);
});

test("a wrong row names the first node that departs", async () => {
  const workbench = await app.open({ ...BRIEF, "must-work-on": "default,transformers-4:webgpu" });
  const report = await workbench.measure(filesOf("field/per-tensor-codes", { inputs: true }));
  const { node, fix, p50_ms } = byPlace(report)["default webgpu"];
  assert.deepEqual([notRight(report), node, fix, p50_ms], [["default webgpu wrong"], "/wide (DequantizeLinear)", ["device", "cpu"], null]);
  assert.match(await workbench.id("works-on").getByTestId("gate").textContent(), /^Failed: onnxruntime-web on WebGPU: wrong/);
});

for (const [name, query, ort, reason, fix] of [
  ["zoo/bert", { dtype: "q4" }, "transformers-2", /no 4-bit product/, ["dtype", "int8"]],
  ["zoo/bert", { dtype: "bf16" }, "transformers-4", /built without float64, bf16/, ["dtype", "fp16"]],
  ["field/zipmap", {}, "transformers-4", /no operator/, null],
  ["field/wrong-branch", {}, "transformers-3", /declares a shape that it finds wrong/, ["ort", "transformers-3"]],
]) {
  test(`${ort} refuses ${name} in ${query.dtype ?? "its own type"}, and the table says why`, async () => {
    const workbench = await app.open({ ...BRIEF, ...query, "must-work-on": `${ort}:cpu` });
    const { works_on: [row, ...others] } = await workbench.measure(filesOf(name, { inputs: true }));
    assert.deepEqual([row.status, row.fix, others], ["refused", fix, []], row.reason);
    assert.match(row.reason, reason);
  });
}

test("the command gates on it, and saves nothing that failed", async (t) => {
  const shell = new Shell(t);
  const perf = ["perf", absolute("field/opset-23/model.onnx"), ...FLAGS, "--must-work-on", "transformers-2", "--save", "built.onnx"];
  const { stdout } = await shell.run(perf, { code: 1 });
  assert.match(stdout, /Works on\n[^]*Failed: Transformers\.js 2 on the CPU: refused\..* Set ort to transformers-2\./);
  assert.equal(existsSync(shell.path("built.onnx")), false);
  assert.match((await shell.run([...perf, "--ort", "transformers-2"])).stdout, /Passed: The outputs are right with Transformers\.js 2 on the CPU/);
});

test("the first answer is timed on every engine, and its load leaves out a slow download of the engine", async (t) => {
  const DELAY_MS = 4000;
  let isSlow = false;
  const slowly = (request, response) => {
    if (!isSlow || !request.url.endsWith(".wasm")) return false;
    return setTimeout(() => response.writeHead(307, { location: `${request.url}?now` }).end(), DELAY_MS);
  };
  // The site as users get it, since the tests' copy times no first answer.
  const server = await serve({ site: "dist", intercept: slowly });
  t.after(server.close);
  const files = [fixture("zoo/bert/model.onnx"), fixture("examples/wordpiece/tokenizer.json")];
  for (const place of [{ ort: "transformers-2", threads: 2 }, { device: "webgpu" }, { threads: 2 }]) {
    const workbench = await app.open({ ...BRIEF, ...place, network: 8, judge: "timed", reference: "rten", "dim.sequence_length": 8 }, { url: server.url, serviceWorkers: "block" });
    await workbench.pick(files);
    isSlow = "ort" in place;
    const { first_answer_ms: times, first_download: sizes, engine_download_bytes, build, phases_ms, warnings } = await workbench.run();
    assert.ok(times, JSON.stringify(warnings));
    assert.deepEqual([sizes.engine_bytes, sizes.model_bytes, sizes.tokenizer_bytes > 0], [engine_download_bytes, build.gzip_bytes, true]);
    assert.ok(Math.abs(times.download - (sizes.engine_bytes + sizes.model_bytes + sizes.tokenizer_bytes) / 1000) < 1e-6);
    assert.ok(times.load > 0 && times.first_run > 0 && times.return_visit === times.load + times.first_run);
    assert.ok(!isSlow || (phases_ms.start > DELAY_MS && times.load < phases_ms.start - DELAY_MS / 2), JSON.stringify([times, phases_ms]));
    assert.match(await workbench.id("first-answer").textContent(), /on a first visit, .* on a return.*download \(computed\).*at 8 Mbit\/s/);
    isSlow = false;
  }
});

test("a quantised BERT, which looks up three tables, is right on JSEP's WebGPU", async () => {
  const workbench = await app.open({ ...BRIEF, dtype: "int8-weights", "dim.sequence_length": 4, judge: "timed", "must-work-on": "default:webgpu" });
  const report = await workbench.measure([await minilm()]);
  assert.deepEqual([report.works_on.length, notRight(report)], [1, []]);
});
