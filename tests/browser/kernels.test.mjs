// Our own kernels in each build of the CPU engine, against slow and obvious versions on seeded random shapes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertClose, readNpz } from "./npz.mjs";
import { serve, site } from "./site.mjs";
import { filesOf, fixture, minilm, scratch } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const tuning = (report) => report.build.passes.find((pass) => pass.name === "Use our own kernels")?.note;

const KERNELS = [
  ["float_product", "60 products", 1e-5],
  ["int8_product", "60 int8 products", 0],
  ["depthwise", "60 depthwise convolutions", 1e-5],
  ["dense", "60 convolutions", 1e-5],
  ["winograd", "60 Winograd convolutions", 5e-5],
  ["int8_convolution", "60 int8 convolutions", 0],
  ["attention", "60 attentions", 1e-5],
];

/** Each is reached by serving another engine, or none, in the place of the relaxed one. */
const BUILDS = [
  ["with relaxed SIMD", { relaxed_simd: true, threads: 2 }, (url) => url],
  ["with plain SIMD", { relaxed_simd: false, threads: 2 }, (url) => url.replace(/^\/relaxed\//, "/threads/")],
  ["without threads", { relaxed_simd: false, threads: 1 }, (url) => url.replace(/^\/relaxed\//, "/absent/")],
];

for (const [name, expected, reroute] of BUILDS) {
  test(`${name}, each kernel gives what the obvious version does, and those in 8 bits to the bit`, async (t) => {
    const [folder, server] = [scratch(t), await serve({ intercept: (request) => void (request.url = reroute(request.url)) })];
    t.after(server.close);
    execFileSync(process.env.PYTHON, ["-B", fixture("make_kernels.py"), folder]);
    const workbench = await app.open(`${BRIEF}&threads=2`, { url: server.url });
    for (const [kernel, words, tolerance] of KERNELS) {
      const report = await workbench.measure(["model.onnx", "inputs.npz"].map((file) => join(folder, kernel, file)));
      assert.deepEqual([report.fallback, report.kernels, tuning(report), report.check.status], [null, "tuned", words, "passed"]);
      assert.deepEqual({ relaxed_simd: report.environment.relaxed_simd, threads: report.threads }, expected);
      assertClose(await workbench.outputs(), readNpz(readFileSync(join(folder, kernel, "outputs.npz"))), tolerance);
    }
  });
}

test("the report says which kernels ran, and the two builds are cached apart", async () => {
  const workbench = await app.open(`${BRIEF}&dim.sequence_length=16`);
  const said = async ({ kernels, cache, check, warnings }) =>
    [kernels, cache.state, check.status, /tuned kernels/.test(await workbench.id("ran-on").textContent()), warnings.some(({ kind }) => kind === "idle-kernels")].join(" ");
  const tuned = await workbench.measure(await minilm("onnx/model_quantized.onnx"));
  assert.deepEqual([await said(tuned), tuning(tuned)], ["tuned miss passed true false", "6 attentions, 36 int8 products"]);
  await workbench.set("kernels", "stock");
  assert.equal(await said(await workbench.run()), "stock miss passed false false");
  await workbench.set("runtime", "onnxruntime");
  assert.equal(await said(await workbench.run()), " miss passed false true");
  await workbench.set("runtime", "rust");
  await workbench.set("kernels", "tuned");
  assert.equal(await said(await workbench.run()), "tuned hit passed true false");
  assert.equal(await said(await workbench.measure(filesOf("operators/elementwise", { inputs: true }))), "stock miss passed false false");
});

test("the two can be compared, and a profile leads from one of ours back to its nodes", async () => {
  const workbench = await app.open(`${BRIEF}&operators=1`);
  const { operators } = await workbench.measure(filesOf("zoo/mobilenetv2-opset13"));
  const depthwise = operators.filter((row) => /conv_dw/.test(row.name) && row.op === "Conv");
  assert.ok(depthwise.length > 1 && depthwise.every((row) => row.flops > 0 && row.sources.some((name) => /Clip/.test(name))), JSON.stringify(depthwise));

  await workbench.goto("device=cpu&job=compare&against=kernels%3Dstock");
  const { cells } = await workbench.measure(filesOf("zoo/mobilenetv2-opset13"));
  assert.deepEqual(cells.map((cell) => [cell.state, cell.report.kernels]), [["measured", "tuned"], ["measured", "stock"]]);
});
