// Profiling modules on real workers, and the tab that shows them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose, readNpz } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const browser = site();
const HEAVY = fixture("modules/heavy-layer.onnx");
const LAYERS = ["layers.0", "layers.1", "layers.2", "layers.3"];
const QUICK = { device: "cpu", threads: 1, warmup: 1, iterations: 3 };

const paths = (report) => report.modules.map((module) => module.path);
const states = (report) => [...new Set(report.modules.map((module) => module.cache.state))];
const row = (bench, path) => bench.id("module-table").locator(`tr[data-path=${JSON.stringify(path)}]`);
const shownPaths = (bench) => bench.id("module-table").locator("tbody tr").evaluateAll((rows) => rows.map((tr) => tr.dataset.path));

function assertAllPassed(report) {
  for (const { path, error, check, latency_ms } of report.modules) {
    assert.deepEqual([path, error, check.status], [path, null, "passed"]);
    assert.ok(latency_ms.p50 > 0, path);
  }
}

test("BERT's layers run on wonnx, beside the floor of an empty run", async () => {
  const bench = await browser.open({ device: "webgpu", warmup: 0, iterations: 1, module: "encoder.layer.*" });
  const report = await bench.measure(filesOf("zoo/bert", { inputs: true }));
  assert.deepEqual([report.engine, report.fallback, report.modules.length], ["wonnx", null, 3]);
  assertAllPassed(report);
  assert.ok(report.gpu_floor_ms > 0);
  await bench.tab("modules");
  assert.match(await bench.id("gpu-floor").textContent(), /empty submit and read-back takes \d/);
});

test("a module that fails shows its reason, and the others go on", async () => {
  const bench = await browser.open({ ...QUICK, module: "*" });
  const report = await bench.measure(fixture("modules/sequence-between.onnx"));
  const outcomes = report.modules.map(({ path, latency_ms }) => [path, latency_ms.p50 > 0]);
  assert.deepEqual(outcomes, [["first", true], ["split", false], ["join", false], ["last", true]]);
  await bench.tab("modules");
  assert.match(await row(bench, "join").textContent(), /crosses its boundary and is not a tensor/);
  assert.match(await bench.id("module-sums").textContent(), /leave out 2 nodes/);
});

test("when a module takes its worker down, the others go on in a new one", async () => {
  const crashOnThirdLoad = () => {
    const post = Worker.prototype.postMessage;
    let loads = 0;
    Worker.prototype.postMessage = function (message, ...rest) {
      if (JSON.stringify(message).includes("Load") && ++loads === 3) this.onerror(new ErrorEvent("error", { message: "trapped" }));
      else post.call(this, message, ...rest);
    };
  };
  const bench = await browser.open({ ...QUICK, module: "layers.*" }, { init: crashOnThirdLoad });
  const report = await bench.measure(HEAVY);
  const [crashed] = report.modules.splice(1, 1);
  assert.match(crashed.error, /crashed \(trapped\)/);
  assertAllPassed(report);
  assert.deepEqual(states(report), ["miss"]);
});

test("a reduced-precision build shows where accuracy is lost", async () => {
  const bench = await browser.open({ ...QUICK, dtype: "int8", module: "layers.0.up, layers.0.act" });
  const [product, activation] = (await bench.measure(HEAVY)).modules.map(({ check }) => check.build_error.relative_error);
  assert.ok(product > 1e-4 && activation === 0, `${product}, ${activation}`);
  await bench.tab("modules");
  assert.match(await bench.id("module-table").locator("thead").textContent(), /Build error/);
});

test("a profile can be cancelled, and run again", async () => {
  const bench = await browser.open({ ...QUICK, iterations: 200, module: "**" });
  await bench.pick(HEAVY);
  await bench.id("run").click();
  await bench.page.getByText(/^Level 1 of 2: timing \d+ of 200/).waitFor({ timeout: 120_000 });
  await bench.id("cancel").click();
  await bench.expect("ready");
  await bench.set("iterations", 2);
  assert.equal((await bench.run()).modules.length, 20);
});

test("the tab selects, profiles, sorts, zooms and exports", async () => {
  const bench = await browser.open(QUICK);
  await bench.pick(HEAVY);
  await bench.tab("modules");
  await row(bench, "layers.1.up").getByRole("button", { name: "up" }).click();
  await bench.id("choose-alike").click();
  await bench.id("profile-chosen").click();
  assert.deepEqual(paths(await bench.report()), LAYERS.map((layer) => `${layer}.up`));

  await bench.id("profile-all").click();
  const report = await bench.report();
  assertAllPassed(report);
  const sums = await bench.id("module-sums").locator("tbody td:nth-child(2)").allTextContents();
  assert.deepEqual(sums, ["4", "16"]);

  const icicle = bench.id("icicle");
  const { width } = await icicle.boundingBox();
  await icicle.dblclick({ position: { x: 2, y: 36 } });
  assert.equal(await bench.id("chosen-modules").textContent(), "layers.0");
  await icicle.hover({ position: { x: width - 4, y: 36 } });
  assert.match(await bench.id("module-tip").textContent(), /^layers\.0\np50: /);

  await bench.id("module-search").fill("matmul");
  await bench.page.getByRole("button", { name: "FLOPs", exact: true }).click();
  assert.deepEqual((await shownPaths(bench)).slice(0, 3), ["layers.2", "layers.2.up", "layers.2.down"]);
  await bench.id("by-operator").click();
  assert.match(await bench.id("operator-table").textContent(), /MatMul8 of 8/);

  const csv = (await bench.download("download-modules-csv")).toString();
  assert.ok(csv.includes(`\nlayers.0,,1,${report.modules[0].latency_ms.p50},`), csv);
  const speedscope = JSON.parse(await bench.download("download-speedscope"));
  assert.deepEqual([speedscope.shared.frames.length, speedscope.profiles[0].endValue], [21, report.modules[0].whole_p50_ms]);

  const saved = await browser.open();
  await saved.pick({ name: "saved.json", mimeType: "application/json", buffer: Buffer.from(JSON.stringify(report)) });
  await saved.tab("modules");
  assert.equal((await shownPaths(saved)).length, 21);
  assert.ok(await saved.id("profile-all").isDisabled());
});

test("a downloaded module runs alone, and hands the next one its input", async () => {
  const bench = await browser.open({ ...QUICK, module: "layers.1" });
  await bench.pick(HEAVY);
  await bench.tab("modules");
  const file = async (name, id) => ({ name, mimeType: "application/octet-stream", buffer: await bench.download(id) });
  const files = [await file("layer.onnx", "download-module"), await file("inputs.npz", "download-module-inputs")];
  await row(bench, "layers.2").getByRole("button", { name: "layers.2", exact: true }).click();
  const next = readNpz(await bench.download("download-module-inputs"));

  const alone = await browser.open({ ...QUICK, optimize: "none" });
  await alone.measure(files);
  assertClose(await alone.outputs(), next, 1e-6);
});
