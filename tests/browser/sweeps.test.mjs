import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const shared = site();

async function onCompareTab(query = "", folder = "zoo/bert") {
  const workbench = await shared.open(`device=cpu&threads=1&${query}`);
  await workbench.pick(filesOf(folder));
  await workbench.tab("compare");
  return workbench;
}

async function tick(workbench, ...ticks) {
  for (const name of ticks) await workbench.id(`tick-${name}`).check();
}

async function press(workbench, button, state = "done") {
  await workbench.id(button).click();
  await workbench.expect(state);
  return JSON.parse(await workbench.download("sweep-json"));
}

/** The rule of docs/comparing.md: the verdict of an interval, and its words in the page. */
function verdictOf([low, high]) {
  if (low > 1.03) return ["slower", "slower"];
  if (high < 1 / 1.03) return ["faster", "faster"];
  return low >= 1 / 1.03 && high <= 1.03 ? ["same", "the same"] : ["unclear", "no clear difference"];
}

test("a comparison gives a ratio with its interval, and the verdict that follows from that", async () => {
  const workbench = await onCompareTab("dim.sequence_length=32");
  await workbench.id("compare-changes").fill("batch=16");
  const { cells } = await press(workbench, "compare");
  const { ratio, interval, verdict, loads } = cells[1].against;
  assert.ok(interval[0] <= ratio && ratio <= interval[1] && loads >= 3);
  // That 16 times the work is called slower is for bench/times.mjs.
  const [expected, words] = verdictOf(interval);
  assert.equal(verdict, expected);
  assert.deepEqual(cells.map((cell) => cell.report.throughput.items_per_run), [32, 512]);
  assert.match(await workbench.id("verdict").textContent(), new RegExp(String.raw`B against A: ${words}.*B \(batch 16\) takes [\d.]+ × \(`));

  await workbench.id("compare-changes").fill("optimize=O4&dtype=int8");
  assert.equal((await press(workbench, "compare")).verdict, null);
  assert.match(await workbench.id("verdict").textContent(), /^No verdict: B failed.*O4 is O3 in fp16/);

  await workbench.id("compare-changes").fill("dtyp=int8");
  await workbench.id("compare").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /"dtyp" cannot be compared/);
});

test("a sweep survives failed cells, keeps few workers, and draws and exports its cells", async () => {
  const workbench = await onCompareTab("dim.sequence_length=32");
  let mostWorkers = 0;
  workbench.page.on("worker", () => (mostWorkers = Math.max(mostWorkers, workbench.page.workers().length)));
  await tick(workbench, "optimize-O4", "optimize-O1", "dtype-int8", "dtype-source");
  await workbench.id("sizes-batch").fill("1, 8");
  const { cells } = await press(workbench, "sweep");
  assert.deepEqual(cells.slice(0, 6).map((cell) => cell.state), Array(6).fill("measured"));
  for (const cell of cells.slice(6)) assert.match(cell.state.failed, /O4 is O3 in fp16/);
  assert.ok(cells[0].error < 1e-4 && cells[2].error > 1e-4 && cells[4].report.build.stored === "fp16");
  // The builder, two engines, the one that takes their place, and one whose end the browser has yet to report.
  assert.ok(mostWorkers <= 5, `${mostWorkers} workers`);
  const titles = await workbench.page.locator("canvas").evaluateAll((all) => all.map((canvas) => canvas.ariaLabel));
  assert.deepEqual(titles, ["Latency against batch", "Throughput against batch", "Latency against error", "Latency against file size"]);
  assert.equal((await workbench.download("sweep-csv")).toString().trim().split("\n").length, 9);
  assert.match((await workbench.download("sweep-markdown")).toString(), /\| O1, int8, batch 8 \| rten on the CPU/);
});

test("after a run, one button races every engine on that run's build and inputs", async () => {
  const workbench = await shared.open("device=cpu&threads=1&optimize=O2&iterations=2");
  await workbench.measure(filesOf("odd-files/scalar-input", { inputs: true }));
  await workbench.set("optimize", "none");
  const { cells } = await press(workbench, "race-engines");
  const engines = ["rten cpu", "onnxruntime cpu", "wonnx webgpu", "onnxruntime webgpu"];
  assert.deepEqual(cells.map(({ state, report }) => `${state} ${report.engine} ${report.device}`), engines.map((engine) => `measured ${engine}`));
  for (const { report } of cells) {
    assert.deepEqual([report.config.optimize, report.inputs.inputs[0].fill], ["O2", "brought"]);
    assert.ok(report.engine_download_bytes > 100_000 && report.phases_ms.start > 0);
  }
  assert.match(await workbench.id("verdict").textContent(), /^Lowest steady time here: .*software adapter.*LoadFirst runSteadyDownload/);
  assert.equal(await workbench.id("verdict").locator("tbody tr").count(), 4);
  await workbench.pick(filesOf("zoo/resnet"));
  await workbench.tab("benchmark");
  assert.equal(await workbench.id("race-engines").count(), 0);
});

test("cancelling a sweep keeps what was measured, and ends its workers", async () => {
  const workbench = await onCompareTab("dim.sequence_length=32");
  await workbench.id("sizes-batch").fill(Array.from({ length: 40 }, (_, at) => at + 1).join(" "));
  await workbench.id("sweep").click();
  await workbench.id("sweep-cells").getByText("baseline", { exact: true }).waitFor();
  const { cells } = await press(workbench, "cancel", "ready");
  assert.deepEqual([cells[0].state, cells.at(-1).state], ["measured", "cancelled"]);
  await Promise.all(workbench.page.workers().map((worker) => worker.waitForEvent("close")));
  assert.equal((await workbench.run()).check.status, "passed");
});

test("the search drops what is over the limit, and ends with a margin and the file", async () => {
  const workbench = await onCompareTab("dim.sequence_length=16");
  await tick(workbench, "optimize-O1", "optimize-O2", "dtype-source", "dtype-int8");
  await workbench.id("error-limit").fill("0.00001");
  const { cells, recommendation } = await press(workbench, "find-best");
  const best = cells[recommendation.cell];
  assert.ok(best.error <= 1e-5 && recommendation.margins.length > 0);
  assert.match(cells.at(-1).state.dropped, /over the limit of 0.00001/);
  assert.match(await workbench.id("verdict").textContent(), /^Ship O.*It takes [\d.]+ × .* the time of #\d/);
  const file = await workbench.download("download-best");
  assert.equal(file.length, best.report.build.file_bytes);
  await workbench.id("verdict").getByRole("button", { name: "Use these settings" }).click();
  assert.equal((await workbench.run()).cache.key, best.report.cache.key);
  assert.deepEqual(await workbench.download("download-model"), file);
});

test("a Hub repo's variant is measured against the loaded model's outputs", async (t) => {
  const bytes = (name) => readFileSync(fixture(`zoo/${name}/model.onnx`));
  const hub = await startHub({ "a/bert": { files: { "onnx/model.onnx": bytes("bert"), "onnx/model_quantized.onnx": bytes("bert-int8") } } });
  t.after(() => hub.close());
  const workbench = await shared.open({ model: "a/bert", hub: hub.url, device: "cpu", threads: 1 });
  await workbench.expect("ready");
  await workbench.tab("compare");
  await tick(workbench, "file-loaded", "file-model_quantized.onnx");
  const { cells } = await press(workbench, "sweep");
  assert.deepEqual(cells.map((cell) => [cell.state, cell.report.build.computed]), [["measured", "fp32"], ["measured", "int8"]]);
  assert.ok(cells[1].error > 1e-3 && cells[1].report.check.build_error.relative_error > 1e-3, `${cells[1].error}`);
});

test("each job runs from its link, and its JSON has the link and opens again", async () => {
  const jobs = {
    compare: [{ against: "dtype=int8" }, ["source", "int8"]],
    sweep: [{ "vary.dtype": "fp16,source", "vary.opset": "19" }, ["fp16", "source"]],
    best: [{ "error-limit": "0.001", "vary.dtype": "source,int8" }, ["source", "int8", "source", "int8"]],
  };
  for (const [job, [own, dtypes]] of Object.entries(jobs)) {
    const query = { job, ...own, device: "cpu", threads: "1", run: "1", "dim.sequence_length": "8" };
    const workbench = await shared.reopen(query);
    await workbench.pick(filesOf("zoo/bert"));
    const outcome = await workbench.report();
    assert.deepEqual([outcome.job, outcome.cells.map((cell) => cell.report.config.dtype)], [job, dtypes]);
    assert.deepEqual(Object.fromEntries(new URLSearchParams(outcome.query)), query);
    assert.ok(outcome.cells.every(({ file, report }) => file === "model.onnx" && report.check.status === "passed" && report.memory.measured_bytes > 0));
    if (job === "compare") assert.deepEqual([outcome.verdict, outcome.ratio], [outcome.cells[1].against.verdict, outcome.cells[1].against.ratio]);
    if (job === "best") {
      assert.deepEqual([outcome.winners, outcome.cells.map((cell) => cell.eligible)], [{ onnxruntime: 2, rust: 0 }, [true, false, true, false]]);
      assert.equal((await workbench.download("download-model")).length, outcome.cells[0].file_bytes);
    }
    const [table, saved] = [await workbench.id("sweep-cells").locator("table").first().textContent(), await shared.open()];
    await saved.pick({ name: "saved.json", mimeType: "", buffer: await workbench.download("download-report") });
    assert.deepEqual([await saved.report(), await saved.id("sweep-cells").locator("table").first().textContent()], [outcome, table]);
  }
});

test("Run starts the job that the link names, and a parameter that the job has no use for is refused", async () => {
  const idle = await shared.open("against=dtype%3Dint8");
  assert.match(await idle.error(), /parameter against .*needs job=compare/);

  const workbench = await onCompareTab("job=compare&dim.sequence_length=8");
  await workbench.id("run").click();
  await workbench.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange", { bubbles: true })));
  const { job, cells, warnings } = await workbench.report();
  assert.deepEqual([job, cells[1].config, warnings.map(({ kind }) => kind)], ["compare", cells[0].config, ["hidden-tab"]]);
  await workbench.page.getByText("The tab was hidden during the run").waitFor();
  await workbench.set("job", "benchmark");
  assert.equal((await workbench.run()).job, "benchmark");
});
