// A label says what is so, and nothing is left out without a word.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { npzFile } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=1&warmup=1&iterations=2";
const ids = (count) => ({ type: "i8", shape: [1, count], values: Array(count).fill(7) });

test("a build's loss is beside its check, a large one is warned of, and a winner shows its warnings", async () => {
  const workbench = await app.open(`${BRIEF}&dtype=int8`);
  const { check, warnings } = await workbench.measure(fixture("engines/lossy-in-int8.onnx"));
  assert.equal(await workbench.id("download-model").getAttribute("download"), "lossy-in-int8.O1-int8.onnx");
  assert.ok(check.status === "passed" && check.build_error.relative_error > 0.5 && warnings.some(({ kind }) => kind === "large-build-error"));
  assert.match(await workbench.page.locator(".tile.lossy").textContent(), /passed.*engine error .*, build error [\d.]+/);
  await workbench.goto(`${BRIEF}&job=best&vary.dtype=int8&error-limit=100`);
  await workbench.measure(fixture("engines/lossy-in-int8.onnx"));
  assert.match(await workbench.id("verdict").textContent(), /outputs are off from the source's/);
});

test("the Inputs panel follows an .npz as it comes and goes, an extra array is a note, and a bad one is named at once", async () => {
  const workbench = await app.open(BRIEF);
  const length = () => workbench.page.locator('[name="dim.sequence_length"]').getAttribute("placeholder");
  await workbench.measure(filesOf("zoo/bert"));
  assert.equal(await workbench.pick(npzFile({ input_ids: ids(5), labels: ids(1) })), "ready");
  assert.equal(await length(), "5");
  assert.match(await workbench.id("remarks").textContent(), /were not used: labels/);
  assert.ok((await workbench.run()).warnings.some(({ kind }) => kind === "unused-arrays"));
  await workbench.page.getByRole("button", { name: "Remove" }).click();
  assert.equal(await length(), "128");
  assert.equal(await workbench.pick({ name: "bad.npz", mimeType: "", buffer: Buffer.from("not an archive") }), "error");
  assert.match(await workbench.error(), /^bad\.npz: The \.npz cannot be used/);
  await workbench.page.getByRole("button", { name: "Remove" }).click();
  assert.equal(await workbench.state(), "ready");
});

test("a file or a parameter that was not used is named, and the run goes on", async () => {
  const workbench = await app.open(`${BRIEF}&batch_size=8&num_threads=1&run=1`);
  const files = [["bert.onnx", readFileSync(fixture("zoo/bert/model.onnx"))], ["x.pkl", Buffer.from("\x80")]];
  assert.equal(await workbench.pick(files.map(([name, buffer]) => ({ name, mimeType: "", buffer }))), "done");
  assert.match(await workbench.id("remarks").textContent(), /batch_size .*mean batch\?.*num_threads .*mean threads\?.*Not used: x\.pkl/);
  await workbench.set("dim.sequence_length", 0);
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /1 × 0, which leaves no work/);
});

test("a cancelled search counts only what it finished, and gives no advice on the limit", async () => {
  const workbench = await app.open(`${BRIEF}&job=best&batch=8`);
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.id("run").click();
  await workbench.id("sweep-cells").getByText(/^[1-7] of 8 cells/).waitFor();
  await workbench.id("cancel").click();
  await workbench.id("sweep-cells").getByText(/^\d of 8 cells, .*, cancelled$/).waitFor();
  const { cells } = JSON.parse(await workbench.download("sweep-json"));
  assert.match(await workbench.id("sweep-cells").textContent(), new RegExp(`^${cells.filter(({ state }) => state !== "cancelled").length} of 8`));
  assert.equal(await workbench.id("verdict").count(), 0);
});
