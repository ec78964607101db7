// Past runs and saved reports.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { filesOf, fixture, site } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const SAVED = fixture("reports/schema-1.json");

/** Every field of `saved` must be in `opened`, which may have gained others. */
function assertHolds(opened, saved, path = "report") {
  if (saved === null || typeof saved !== "object") return assert.equal(opened, saved, path);
  for (const [key, value] of Object.entries(saved)) assertHolds(opened?.[key], value, `${path}.${key}`);
}

test("a saved report of schema 1 opens in full, also as Windows saves it", async () => {
  const text = readFileSync(SAVED, "utf8");
  for (const variant of [text, `\ufeff${text.replaceAll("\n", "\r\n")}`]) {
    const workbench = await app.open();
    await workbench.pick({ name: "Saved.JSON", mimeType: "", buffer: Buffer.from(variant) });
    assertHolds(await workbench.report(), JSON.parse(text));
    assert.equal(await workbench.page.locator("canvas").count(), 3);
    await workbench.tab("modules");
    await workbench.page.getByText("layer.2").first().waitFor();
    await workbench.tab("model");
    assert.match(await workbench.id("passes").textContent(), /Lower for rten/);
  }
});

test("runs persist, and can be named, compared, exported and deleted", async () => {
  const workbench = await app.open(BRIEF);
  const own = await workbench.measure(filesOf("zoo/bert"));
  const foreign = JSON.parse(readFileSync(SAVED, "utf8"));
  foreign.environment.cores = own.environment.cores + 1;
  await workbench.pick({ name: "other.json", mimeType: "", buffer: Buffer.from(JSON.stringify(foreign)) });
  await workbench.tab("compare");
  const entries = workbench.id("history-entry");
  await entries.first().getByRole("textbox").fill("before lunch");
  await workbench.page.keyboard.press("Enter");

  await workbench.goto();
  await workbench.tab("compare");
  assert.equal(await entries.first().getByRole("textbox").inputValue(), "before lunch");
  for (const box of await entries.getByRole("checkbox").all()) await box.check();
  assert.match(await workbench.id("not-interleaved").textContent(), /not interleaved.*different machines/);
  const csv = (await workbench.download("export-csv")).toString();
  assert.ok(csv.trim().split("\n").length === 3 && csv.includes("before lunch") && csv.includes(String(own.latency_ms.p50)));
  await entries.last().getByText("Delete").click();
  await workbench.goto();
  await workbench.tab("compare");
  assert.equal(await entries.count(), 1);
  await entries.getByText("Open").click();
  assert.equal((await workbench.report()).name, "before lunch");
});

test("Copy link reproduces the config, and a chart saves as a PNG", async () => {
  const workbench = await app.open(BRIEF, { permissions: ["clipboard-read", "clipboard-write"] });
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.page.getByText("Smallest").click();
  await workbench.set("dim.sequence_length", 9);
  const { config } = await workbench.run();
  const [download] = await Promise.all([workbench.page.waitForEvent("download"), workbench.page.getByText("PNG").first().click()]);
  assert.equal(readFileSync(await download.path()).subarray(1, 4).toString(), "PNG");
  await workbench.page.getByText("Copy link").click();
  const other = await app.open(new URL(await workbench.page.evaluate(() => navigator.clipboard.readText())).search);
  assert.deepEqual((await other.measure(filesOf("zoo/bert"))).config, { ...config, dtype: "int8", dims: { sequence_length: 9 } });
});

test("a failed check is above every tab", async () => {
  const report = JSON.parse(readFileSync(SAVED, "utf8"));
  report.check = { status: "failed", reason: "Output y is off." };
  const workbench = await app.open();
  await workbench.pick({ name: "failed.json", mimeType: "", buffer: Buffer.from(JSON.stringify(report)) });
  await workbench.tab("cache");
  assert.match(await workbench.id("check-failed").textContent(), /outputs are wrong.*Output y is off/);
});

test("all that release 0cb6851 stored opens whole, and its cached builds are never misread", async () => {
  const { localStorage: items, cache, comparison } = JSON.parse(readFileSync(fixture("stored/0cb6851.json")));
  const workbench = await app.open(BRIEF);
  await workbench.page.evaluate(async ({ items, cache }) => {
    Object.assign(localStorage, items);
    const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("onnx-workbench-cache", { create: true });
    for (const [name, base64] of Object.entries(cache)) {
      const file = await (await folder.getFileHandle(name, { create: true })).createWritable();
      await file.write(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)));
      await file.close();
    }
  }, { items, cache });
  await workbench.goto();
  await workbench.page.waitForURL(`**/?${JSON.parse(items["onnx-workbench.config.v1"])}`);

  const runs = Object.keys(items).filter((key) => key.includes(".run.v1.")).sort().reverse().map((key) => JSON.parse(items[key]));
  assert.deepEqual(runs.map((run) => [run.name, run.simulated, run.modules.length]), [["before lunch", false, 0], [null, false, 4], [null, false, 0], [null, true, 0]]);
  for (const [at, run] of runs.entries()) {
    await workbench.tab("compare");
    await workbench.id("history-entry").nth(at).getByText("Open").click();
    assertHolds(await workbench.report(), run);
  }
  await workbench.pick({ name: "sweep.json", mimeType: "", buffer: Buffer.from(JSON.stringify(comparison)) });
  const { cells, ratio } = await workbench.report();
  assertHolds(cells.map((cell) => cell.report), comparison.cells.map((cell) => cell.report));
  assert.equal(ratio, comparison.cells[1].against.ratio);

  await workbench.tab("cache");
  await workbench.id("cache-entry").first().waitFor();
  assert.deepEqual([await workbench.id("cache-entry").count(), await workbench.page.getByLabel("Cap").inputValue()], [Object.keys(cache).length / 2, "500000000"]);
  const report = await workbench.measure(fixture("modules/sequence-between.onnx"));
  assert.deepEqual([report.model.hash, report.cache.state, report.check.status], [runs[0].model.hash, "miss", "passed"]);
});
