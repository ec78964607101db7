// Agreement in each task's terms, on each engine, and in the search for the best build.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { HOME, fixture, minilm, scratch } from "./workbench.mjs";

const browser = site();
const BRIEF = "warmup=1&iterations=2";
const example = (path) => fixture(`examples/${path}`);
const TOKENIZER = example("wordpiece/tokenizer.json");

async function onColours(query, files) {
  const workbench = await browser.open(`${BRIEF}&${query}`);
  await workbench.pick(files.map(example));
  await workbench.drop([example("colours")]);
  return [workbench, await workbench.run()];
}

test("a classifier names what it sees, and folders' names give both accuracies", async () => {
  const [workbench, { quality }] = await onColours("device=cpu&dtype=fp16&image-fit=stretch", ["classifier/model.onnx", "classifier/config.json"]);
  assert.deepEqual([quality.task, quality.agreement, quality.accuracy.source, quality.accuracy.build], ["classification", 1, 1, 1]);
  assert.ok(quality.interval[0] < 0.7 && quality.largest_probability_change < 0.01);
  assert.match(await workbench.id("agreement").textContent(), /same top class on 6 images; 95%: 0\.610 to 1/);
  assert.match(await workbench.id("example").filter({ hasText: "blue-1.png" }).getByRole("group", { name: "Build" }).locator("p").first().textContent(), /% blue$/);
});

test("a segmenter's masks are drawn on the image", async () => {
  const [workbench, { quality }] = await onColours("device=cpu&dtype=fp16&image-fit=stretch", ["segmenter/model.onnx"]);
  assert.ok(quality.task === "segmentation" && quality.agreement > 0.99, JSON.stringify(quality));
  assert.equal(await workbench.page.locator(".answer .area").count(), 12);
});

test("a detector whose scores were zeroed agrees in nothing, and is not recommended", async () => {
  const [workbench, { cells, recommendation }] = await onColours("device=cpu&job=best&vary.dtype=source&vary.runtime=rust", ["detector/model.onnx", "detector/zeroed.onnx"]);
  assert.deepEqual(cells.map(({ file, eligible, quality }) => [file, eligible, quality.task, quality.agreement]), [["model.onnx", true, "detection", 1], ["zeroed.onnx", false, "detection", 0]]);
  assert.deepEqual([recommendation.cell, cells[1].quality.boxes], [0, { matched: 0, lost: cells[0].quality.boxes.matched, gained: 0 }]);
  await workbench.id("reviewed-cell").selectOption("1");
  const red = workbench.id("example").filter({ hasText: "red-1.png" });
  assert.match(await red.textContent(), /red \(lost\).*Nothing found/);
  assert.equal(await red.locator(".box path").getAttribute("d"), "M0 16H16V32H0z");

  await workbench.pick(example("images/blank.png"));
  const onBlank = await workbench.run();
  assert.deepEqual(onBlank.cells.map(({ eligible, quality }) => [eligible, quality.agreement]), [[true, null], [false, null]]);
  assert.match(await workbench.id("review").textContent(), /The source finds nothing/);
});

test("every engine gives the same agreement, whether or not its build has fixed sizes", async () => {
  const found = [];
  for (const query of ["device=cpu", "device=cpu&runtime=onnxruntime", "device=cpu&fix-axes=1&batch=2", "device=webgpu&dim.sequence_length=32"]) {
    const workbench = await browser.reopen(`${BRIEF}&dtype=bf16&${query}`);
    const { quality, fallback, check } = await workbench.measure([fixture("zoo/bert/model.onnx"), TOKENIZER]);
    assert.deepEqual([fallback, check.status, quality.real, quality.examples], [null, "passed", true, 40], query);
    found.push(1 - quality.agreement);
  }
  assert.ok(found.every((loss) => loss > 0 && loss < 1e-3), found.join());
});

test("a Hub model brings its tokenizer, and keeps it for when the Hub is gone", async (t) => {
  const files = { "onnx/model.onnx": fixture("zoo/bert/model.onnx"), "onnx/model_int8.onnx": fixture("zoo/bert-int8/model.onnx"), "tokenizer.json": TOKENIZER };
  const hub = await startHub({ "org/bert": { files } });
  t.after(hub.close);
  const query = `${BRIEF}&device=cpu&hub=${hub.url}&model=org/bert&run=1`;
  const workbench = await browser.open(`${query}&job=compare&against=file%3Donnx/model_int8.onnx`);
  const { quality } = (await workbench.report()).cells[1];
  assert.ok(quality.real && quality.agreement > 0.99 && quality.agreement < 1, JSON.stringify(quality));
  Object.assign(hub.faults, { apiStatus: 503, fileStatus: 503 });
  await workbench.goto(query);
  assert.equal((await workbench.report()).quality.data, "built-in");
});

test("MiniLM's agreement at int8 is what Python computes from the downloaded build", async (t) => {
  const [workbench, model, folder] = [await browser.open(`${BRIEF}&device=cpu&dtype=int8`), await minilm(), scratch(t)];
  const tokenizer = await minilm("tokenizer.json");
  const { quality } = await workbench.measure([model, tokenizer]);
  writeFileSync(join(folder, "build.onnx"), await workbench.download("download-model"));
  const python = process.env.PYTHON ?? join(HOME, "py-check/bin/python");
  const files = [model, join(folder, "build.onnx"), tokenizer, "crates/evaluator/src/text/sentences.txt"];
  const expected = Number(execFileSync(python, ["tests/browser/mean_cosine.py", ...files]));
  assert.ok(Math.abs(quality.agreement - expected) < 0.002 && expected < 0.9999, `${quality.agreement} against ${expected}`);
});
