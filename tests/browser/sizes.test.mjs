// Default sizes from the files beside a model, and guesses marked as guesses.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { fixture } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=1&warmup=1&iterations=2";
const model = readFileSync(fixture("zoo/resnet/model.onnx"));
const PREPROCESSOR = '{"do_center_crop": true, "crop_size": {"height": 48, "width": 40}, "size": {"shortest_edge": 56}}';
const file = (name, content) => ({ name, mimeType: "", buffer: Buffer.from(content) });
const sides = (report) => report.inputs.inputs[0].shape.slice(2);

test("a config file gives the sizes, and without one they are marked as guesses until the user sets them", async () => {
  const workbench = await app.open(BRIEF);
  const stated = await workbench.measure([file("model.onnx", model), file("preprocessor_config.json", `\uFEFF${PREPROCESSOR}\r\n`)]);
  assert.deepEqual([sides(stated), stated.inputs.axes.at(-1).source], [[48, 40], "preprocessor_config.json"]);
  assert.deepEqual([await workbench.id("guessed-sizes").count(), await workbench.id("remarks").count()], [0, 0]);

  assert.deepEqual(sides(await workbench.measure(file("model.onnx", model))), [224, 224]);
  assert.match(await workbench.id("guessed-sizes").textContent(), /height 224, width 224/);
  await workbench.set("dim.height", 32);
  await workbench.set("dim.width", 32);
  assert.ok(!(await workbench.run()).warnings.some(({ kind }) => kind === "guessed-sizes"));
});

test("a repo's config files give the sizes, also when the Hub is gone", async (t) => {
  const hub = await startHub({ "acme/net": { files: { "onnx/model.onnx": model, "preprocessor_config.json": Buffer.from(PREPROCESSOR) } } });
  t.after(hub.close);
  const query = `${BRIEF}&hub=${hub.url}&model=acme/net&run=1`;
  const workbench = await app.open(query);
  assert.deepEqual(sides(await workbench.report()), [48, 40]);
  Object.assign(hub.faults, { apiStatus: 429, fileStatus: 429 });
  assert.deepEqual(sides(await (await workbench.goto(query)).report()), [48, 40]);
});
