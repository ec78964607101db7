// Past runs and saved reports.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import jsQR from "jsqr";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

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
    const workbench = await app.reopen();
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

async function pixelsOf(png) {
  const image = await createImageBitmap(new Blob([Uint8Array.from(png)]));
  const [{ width, height }, canvas] = [image, new OffscreenCanvas(image.width, image.height).getContext("2d")];
  canvas.drawImage(image, 0, 0);
  return { pixels: [...canvas.getImageData(0, 0, width, height).data], width, height };
}

test("Copy link reproduces the config, as its QR code does, and a chart saves as a PNG", async () => {
  const workbench = await app.open(BRIEF, { permissions: ["clipboard-read", "clipboard-write"] });
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.page.getByText("Quarter size").click();
  await workbench.set("dim.sequence_length", 9);
  const { config } = await workbench.run();
  const [download] = await Promise.all([workbench.page.waitForEvent("download"), workbench.page.getByText("PNG").first().click()]);
  assert.equal(readFileSync(await download.path()).subarray(1, 4).toString(), "PNG");
  await workbench.page.getByText("Copy link").click();
  const link = await workbench.page.evaluate(() => navigator.clipboard.readText());
  const { pixels, width, height } = await workbench.page.evaluate(pixelsOf, [...(await workbench.id("qr").getByRole("img").screenshot())]);
  assert.equal(jsQR(Uint8ClampedArray.from(pixels), width, height).data, link);
  assert.match(await workbench.id("qr").textContent(), /a phone will not find this page/);
  const other = await app.open(new URL(link).search);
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

  assert.deepEqual(await workbench.page.evaluate(() => Object.keys(localStorage).filter((key) => key.includes(".run."))), []);
  await workbench.goto();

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

const savedAt = (minute, changes = {}) => ({ ...JSON.parse(readFileSync(SAVED, "utf8")), created: `2026-01-01T00:${String(minute).padStart(2, "0")}:00.000Z`, ...changes });
const asFile = (outcome, name = `${outcome.created}.json`) => ({ name, mimeType: "", buffer: Buffer.from(JSON.stringify(outcome)) });
const rows = (workbench) => workbench.id("history-entry");
const names = (workbench) => rows(workbench).getByRole("textbox").evaluateAll((fields) => fields.map((field) => field.value));

async function name(workbench, row, text) {
  await rows(workbench).nth(row).getByRole("textbox").fill(text);
  await workbench.page.keyboard.press("Enter");
}

async function reloaded(workbench) {
  await workbench.goto(BRIEF);
  await workbench.tab("compare");
  return workbench;
}

test("a name stays with its run, and a double click deletes one, which Undo brings back", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.measure(filesOf("zoo/bert"));
  await workbench.run();
  await workbench.tab("compare");
  await name(workbench, 1, "first");
  await name(workbench, 0, "second");
  assert.equal(JSON.parse(await workbench.download("download-report")).name, "second");
  await workbench.run();
  assert.deepEqual(await names(workbench), ["", "second", "first"]);
  await rows(workbench).first().getByText("Delete").dblclick();
  await rows(workbench).first().getByText("Delete").dblclick();
  assert.deepEqual(await names(workbench), ["first"]);
  await workbench.id("history-deleted").filter({ hasText: "second" }).getByText("Undo").click();
  assert.deepEqual([await names(workbench), await names(await reloaded(workbench))], Array(2).fill(["second", "first"]));
});

test("reports dropped together are all imported, a bad one is named, and an older copy erases no name", async () => {
  const workbench = await app.open();
  await workbench.pick([asFile(savedAt(1)), asFile({ a: 1 }, "notes.json"), asFile(savedAt(2)), asFile(savedAt(3))]);
  assert.match(await workbench.id("remarks").textContent(), /notes\.json: This JSON is not a report.*3 files joined/);
  await workbench.tab("compare");
  await name(workbench, 2, "kept");
  await (await reloaded(workbench)).pick(asFile(savedAt(1, { name: null })));
  assert.equal((await workbench.report()).name, "kept");
  assert.deepEqual(await names(await reloaded(workbench)), [savedAt(3).name ?? "", savedAt(2).name ?? "", "kept"]);
});

test("the history holds more than local storage could, lists it by pages, and exports it all", async () => {
  const workbench = await app.open();
  const samples = Array(20_000).fill(1.2345678);
  await workbench.pick(Array.from({ length: 30 }, (_, minute) => asFile(savedAt(minute, { samples_ms: minute < 29 ? samples : [1] }))));
  assert.equal(await rows(await reloaded(workbench)).count(), 25);
  assert.equal((await workbench.download("export-csv")).toString().trim().split("\n").length, 31);
  await workbench.page.getByText("Show more").click();
  await rows(workbench).nth(29).waitFor();
  assert.ok(await workbench.page.getByText("Show more").isHidden());
});

test("a run that the browser would not store says so beside its result, and a migration that fails loses nothing", async () => {
  const full = () => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  };
  const roomy = await app.open();
  const old = { "onnx-workbench.run.v1.a": JSON.stringify(savedAt(1)), "onnx-workbench.run.v1.b": "{ cut off" };
  await roomy.page.evaluate((old) => Object.assign(localStorage, old), old);
  const workbench = await app.open(BRIEF, { context: roomy.page.context(), init: full });
  await workbench.measure(filesOf("zoo/bert"));
  assert.match(await workbench.id("not-kept").textContent(), /not kept.*quota is full.*Download it/);
  await workbench.tab("compare");
  assert.equal(await rows(workbench).count(), 2);
  const left = () => roomy.page.evaluate(() => Object.keys(localStorage).filter((key) => key.includes(".run.")).sort());
  assert.deepEqual(await left(), Object.keys(old));
  assert.deepEqual([await rows(await reloaded(roomy)).count(), await left()], [1, ["onnx-workbench.run.v1.b"]]);
});

test("a second tab sees new runs, and two models of one name are told apart", async () => {
  const workbench = await app.open(BRIEF);
  const other = await app.open("", { context: workbench.page.context() });
  await other.tab("compare");
  const reports = [await workbench.measure(filesOf("zoo/bert")), await workbench.measure(filesOf("zoo/resnet"))].reverse();
  const labels = reports.map(({ model }) => `model.onnx (${model.hash.slice(0, 8)})`);
  await rows(other).nth(1).waitFor();
  const lines = await rows(other).locator(".run").allTextContents();
  assert.ok(lines.every((line, at) => line.startsWith(`${labels[at]} · rten on the CPU`)) && lines[1].endsWith("sequence_length 128"), `${lines}`);
  await rows(other).first().getByText("Delete").click();
  await workbench.tab("compare");
  await rows(workbench).nth(1).waitFor({ state: "detached" });

  await workbench.tab("cache");
  await workbench.page.locator(".card", { hasText: labels[0] }).getByText("Delete all of this model").click();
  await workbench.id("cache-entry").nth(1).waitFor({ state: "detached" });
  assert.equal(await workbench.id("cache-entry").getAttribute("data-key"), reports[1].cache.key);
});

test("a comparison is kept across a reload, with its name", async () => {
  const workbench = await app.open(`${BRIEF}&job=compare&against=batch%3D2&dim.sequence_length=8`);
  const outcome = await workbench.measure(filesOf("zoo/bert"));
  await name(workbench, 0, "twice the batch");
  assert.match(await rows(await reloaded(workbench)).textContent(), /batch 2: .* × \(/);
  await rows(workbench).getByText("Open").click();
  assert.deepEqual(await workbench.report(), { ...outcome, name: "twice the batch" });
  assert.match(await workbench.id("verdict").textContent(), /B against A/);
});
