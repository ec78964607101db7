// Each operator's time, where it ran, and where an error starts: on every engine, with planted faults.

import assert from "node:assert/strict";
import { test } from "node:test";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const browser = site();
const QUICK = { device: "cpu", threads: 1, iterations: 5, operators: 1 };
const planted = (name) => fixture(`modules/${name}.onnx`);
const sum = (rows, field) => rows.reduce((total, row) => total + (row[field] ?? 0), 0);

for (const [device, runtime, engine] of [["cpu", "rust", "rten"], ["cpu", "onnxruntime", "onnxruntime"], ["webgpu", "rust", "wonnx"], ["webgpu", "onnxruntime", "onnxruntime"]]) {
  test(`${engine} on ${device} times the nodes of a graph that names none, counts all their work, and lists them by time`, async () => {
    const bench = await browser.open({ ...QUICK, device, runtime, iterations: 3 });
    const report = await bench.measure(planted("heavy-node"));
    assert.deepEqual([report.engine, report.device, report.divergence], [engine, device, undefined]);
    const [heavy] = report.operators.toSorted((a, b) => b.flops - a.flops);
    assert.deepEqual([heavy.name, heavy.sources[0], heavy.device, heavy.shapes], ["/layers.2/dense/MatMul", heavy.name, device, "2048×64, 64×384 → 2048×384"]);
    assert.ok(heavy.flops >= 2 * 2048 * 64 * 384 && heavy.ms > 0 && report.operator_profile.peaks.gflops > 0);
    assert.equal(sum(report.operators, "flops"), report.work.flops);
    await bench.tab("graph");
    // That the heavy node is the slowest is for bench/times.mjs.
    const [slowest] = report.operators.toSorted((a, b) => b.ms - a.ms);
    assert.match(await bench.id("findings").textContent(), new RegExp(`takes the most time.*slowest single kernel is ${slowest.name}`));
    assert.equal(await bench.id("operators").locator("tbody th").first().textContent(), slowest.name);
    await bench.id("roofline").waitFor();
  });
}

test("ONNX Runtime's nameless fusions lead back to the user's nodes, from a cached build too", async () => {
  // It fuses a sum with its norm only where it knows the shapes.
  const bench = await browser.open({ ...QUICK, runtime: "onnxruntime", "fix-axes": 1 });
  await bench.measure(filesOf("zoo/bert-int8"));
  const { operators, cache } = await bench.run();
  const of = (op) => operators.filter((row) => row.op === op);
  assert.equal(cache.state, "hit");
  assert.deepEqual(of("Gelu").map((row) => row.module), [0, 1, 2].map((layer) => `encoder.layer.${layer}.intermediate.intermediate_act_fn`));
  assert.deepEqual(of("SkipLayerNormalization")[4].sources, ["/encoder/layer.1/output/Add", "/encoder/layer.1/output/LayerNorm/LayerNormalization"]);
  assert.ok(of("DynamicQuantizeMatMul").every((row) => row.sources.length === 6 && row.sources.at(-1) === row.name.replace("MatMul_quant", "Add")));
  const named = operators.flatMap((row) => row.sources);
  assert.equal(new Set(named).size, named.length);
});

test("a plain run on WebGPU counts the nodes left on the CPU, and the profile tells work from shape arithmetic", async () => {
  const bench = await browser.open({ device: "webgpu", runtime: "onnxruntime", warmup: 0, iterations: 1, "dim.sequence_length": 8 });
  const plain = await bench.measure(filesOf("zoo/bert-int8"));
  assert.ok(plain.operators === undefined && plain.warnings.some(({ kind }) => kind === "work-on-cpu"));
  assert.match(await bench.id("placement").textContent(), new RegExp(`^${plain.placement.on_cpu} of ${plain.placement.nodes} nodes ran on the CPU`));

  await bench.id("next-operators").click();
  const { operators, placement } = await bench.report();
  assert.deepEqual(placement, plain.placement);
  const onCpu = (role) => new Set(operators.filter((row) => row.device === "cpu" && row.role === role).map((row) => row.op));
  assert.ok(onCpu("work").has("MatMulInteger") && onCpu("shape").has("Concat") && !onCpu("work").has("Concat") && placement.copies > 0);
  assert.match(await bench.id("findings").textContent(), /do real work on the CPU, above all \w+: they take .* copies at least/);
  await bench.id("operators-on-cpu").click();
  assert.doesNotMatch(await bench.id("operators").locator("tbody").textContent(), /GPU/);
});

test("on ONNX Runtime an fp16 file's overflowing node is found", async () => {
  const bench = await browser.open({ ...QUICK, runtime: "onnxruntime" });
  const { divergence, warnings } = await bench.measure(planted("overflow-fp16"));
  assert.deepEqual([divergence.first_overflow.node, divergence.first_overflow.figure > 65504], ["/layers.2/dense/MatMul", true]);
  assert.ok(warnings.some(({ kind }) => kind === "fp16-overflow"));
});

test("one click keeps the module where a build's error starts", async () => {
  const bench = await browser.open({ ...QUICK, runtime: "onnxruntime", dtype: "bf16" });
  assert.equal((await bench.measure(planted("overflow"))).divergence.first_departure.node, "/layers.0/dense/MatMul");
  await bench.tab("graph");
  await bench.id("error-chart").waitFor();
  await bench.id("error-starts").locator("li", { hasText: "first output to depart" }).getByTestId("keep-module").click();
  assert.match(bench.page.url(), /keep=layers\.0\.dense/);
  assert.equal((await bench.run()).divergence.first_departure.node, "/layers.1/dense/MatMul");
});

test("on wonnx the error of a build's rounded weights is found", async () => {
  const bench = await browser.open({ ...QUICK, device: "webgpu", iterations: 1, dtype: "bf16", keep: "layers.0" });
  const { engine, divergence } = await bench.measure(planted("overflow"));
  assert.deepEqual([engine, divergence.against, divergence.first_departure.node], ["wonnx", "source", "/layers.1/dense/MatMul"]);
});

test("a failed check offers to find the node where the engine goes wrong", async () => {
  const bench = await browser.open({ device: "cpu", runtime: "onnxruntime", threads: 1, iterations: 3 });
  // This ONNX Runtime's Tanh is a Sinh.
  await bench.page.context().route("**/onnxruntime.js", async (route) => {
    const response = await route.fetch();
    const spoil = `if (self.name.startsWith("onnxruntime")) model.set([83, 105], Array.from(model).findLastIndex((_, at) => String.fromCharCode(...model.subarray(at - 2, at + 4)) === "\\"\\x04Tanh"));`;
    await route.fulfill({ response, body: (await response.text()).replace(/(export async function open\(.*\{)/, `$1${spoil}`) });
  });
  assert.equal((await bench.measure(planted("heavy-layer"))).check.status, "failed");
  await bench.id("locate-error").click();
  const { divergence } = await bench.report();
  assert.deepEqual([divergence.against, divergence.first_departure.node], ["reference", "/layers.3/act/Tanh"]);
  assert.match(await bench.id("error-starts").textContent(), /depart from the reference is that of \/layers\.3\/act\/Tanh/);
  assert.equal(await bench.id("keep-module").count(), 0);
});

test("two engines stand side by side, the exports hold every kernel, and a reload keeps the tables", async () => {
  const bench = await browser.open(QUICK);
  await bench.measure(planted("heavy-layer"));
  await bench.set("runtime", "onnxruntime");
  const report = await bench.run();
  await bench.tab("graph");
  assert.match(await bench.id("pair-with").textContent(), /^rten on the CPU/);
  await bench.id("pair-level").selectOption("2");
  await bench.page.getByLabel("Add up repeats").uncheck();
  const modules = await bench.id("side-by-side").locator("tbody th").allTextContents();
  assert.deepEqual(modules.toSorted(), ["All", "layers.0", "layers.1", "layers.2", "layers.3"]);

  assert.equal((await bench.download("download-operators-csv")).toString().trim().split("\n").length, 1 + report.operators.length);
  const slices = JSON.parse(await bench.download("download-trace")).traceEvents.filter((event) => event.args?.node);
  assert.ok(Math.abs(sum(slices, "dur") / 1000 - report.operator_profile.sum_ms) < 1e-3 && slices.length === report.operators.length);

  const saved = { name: "report.json", mimeType: "application/json", buffer: await bench.download("download-report") };
  await bench.goto();
  await bench.pick(saved);
  await bench.tab("graph");
  await bench.id("operators").waitFor();
  assert.equal(await bench.id("operators").locator("tbody tr").count(), report.operators.length);
  assert.equal(await bench.id("graph").count(), 0);
});

test("the Graph tab profiles one inference of a model that is set to generate", async () => {
  const bench = await browser.open({ ...QUICK, job: "generate" });
  await bench.pick(filesOf("workloads/chat"));
  await bench.tab("graph");
  await bench.id("profile-operators").click();
  assert.ok((await bench.report()).operators.length > 10);
});
