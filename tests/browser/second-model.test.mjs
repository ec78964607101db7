// What belongs to one model goes with it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { npzFile, readNpz } from "./npz.mjs";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=1&warmup=1&iterations=2";
const [BERT, RESNET] = [filesOf("zoo/bert"), filesOf("zoo/resnet")];
const named = (folder) => ({ name: `${folder}.onnx`, mimeType: "", buffer: readFileSync(fixture(`zoo/${folder}/model.onnx`)) });
const ids = (count) => npzFile({ input_ids: { type: "i8", shape: [1, count], values: Array(count).fill(7) } });
const shapeOf = (report) => report.inputs.inputs[0].shape;

const config = { model_type: "bert", hidden_size: 64, num_hidden_layers: 1, num_attention_heads: 2, intermediate_size: 64 };
const hub = await startHub({ "acme/weights-only": { files: { "config.json": Buffer.from(JSON.stringify(config)) } } });
after(hub.close);

test("a search's winner and its download go with their model", async () => {
  const workbench = await app.open(`${BRIEF}&job=best&vary.optimize=O1&dim.sequence_length=8`);
  await workbench.measure(BERT);
  await workbench.id("download-best").waitFor();
  await workbench.pick(RESNET);
  for (const id of ["verdict", "sweep-cells", "download-best", "download-model", "download-report"]) assert.equal(await workbench.id(id).count(), 0, id);
  const { cells } = await workbench.run();
  assert.deepEqual([cells[0].report.throughput.unit, (await workbench.download("download-best")).length], ["images/s", cells[0].file_bytes]);
});

test("a link's sizes apply to the first model, and no model's to the next", async () => {
  const workbench = await app.open(`${BRIEF}&dim.sequence_length=512&modality=text&batch=2&module=embeddings&optimize=O2`);
  assert.deepEqual(shapeOf(await workbench.measure(BERT)), [2, 512]);
  const sound = await workbench.measure(filesOf("zoo/wav2vec2"));
  assert.deepEqual([shapeOf(sound), sound.inputs.modality, sound.modules, sound.config.optimize], [[1, 16_000], "audio", [], "O2"]);
  await workbench.set("modality", "text");
  assert.equal((await workbench.measure(RESNET)).throughput.unit, "images/s");
  assert.equal(new URL(workbench.page.url()).search, "?device=cpu&optimize=O2&warmup=1&iterations=2&threads=1");
});

test("after a reload, sizes go back to their own model and to no other", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(BERT);
  await workbench.set("dim.sequence_length", 9);
  await workbench.page.waitForURL(/sequence_length=9/);
  await workbench.page.reload();
  assert.deepEqual(shapeOf(await workbench.measure(BERT)), [1, 9]);
  await workbench.page.reload();
  await workbench.page.reload();
  assert.deepEqual(shapeOf(await workbench.measure(RESNET)), [1, 3, 224, 224]);
});

test("a simulation's axis does not block the next model", async () => {
  const workbench = await app.open(`${BRIEF}&model=acme/weights-only&hub=${hub.url}&dim.sequence_length=16`);
  assert.equal((await workbench.report()).throughput.items_per_run, 16);
  assert.deepEqual(shapeOf(await workbench.measure(RESNET)), [1, 3, 224, 224]);
});

test("a dismissed model that lacked its data takes no later file", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(BERT);
  assert.equal(await workbench.pick(fixture("zoo/convnext-dynamo/model.onnx")), "error");
  await workbench.page.getByText("Dismiss").click();
  assert.deepEqual(shapeOf(await workbench.measure(ids(5))), [1, 5]);
});

test("a past run or a saved report says that it is one, and the header names what Run uses", async () => {
  const workbench = await app.open(BRIEF);
  const past = await workbench.measure(named("bert"));
  const current = await workbench.measure(named("resnet"));
  const openers = [
    async () => {
      await workbench.tab("compare");
      await workbench.id("history-entry").filter({ hasText: "bert.onnx" }).getByText("Open").click();
    },
    () => workbench.pick({ name: "past.json", mimeType: "", buffer: Buffer.from(JSON.stringify(past)) }),
  ];
  for (const open of openers) {
    await open();
    assert.equal((await workbench.report()).created, past.created);
    assert.equal(await workbench.id("subject").textContent(), "resnet.onnx (showing a saved report of bert.onnx)");
    await workbench.tab("compare");
    assert.match(await workbench.id("saved").textContent(), /saved report of bert\.onnx.*Run and Compare use another model: resnet\.onnx/);
    await workbench.id("close-saved").click();
    assert.equal((await workbench.report()).created, current.created);
  }
  await openers[0]();
  assert.equal((await workbench.run()).model.name, "resnet.onnx");
  assert.deepEqual([await workbench.id("subject").textContent(), await workbench.id("saved").count()], ["resnet.onnx", 0]);
});

test("a profile's downloads keep its own inputs, and profiling everything is for that once", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(BERT);
  await workbench.pick(ids(5));
  await workbench.tab("modules");
  await workbench.id("profile-all").click();
  assert.ok((await workbench.report()).modules.length > 20);
  await workbench.pick(ids(9));
  const layer = workbench.id("module-table").locator('tr[data-path="encoder"]').getByRole("button", { name: "encoder", exact: true });
  await layer.click();
  const tokens = Object.values(readNpz(await workbench.download("download-module-inputs"))).map(({ shape }) => shape.filter((size) => size === 5 || size === 9)[0]);
  assert.deepEqual([...new Set(tokens.filter(Boolean))], [5]);
  await workbench.id("clear-modules").click();

  await workbench.id("profile-all").click();
  await workbench.report();
  const plain = await workbench.run();
  assert.deepEqual([plain.modules, plain.config.module, shapeOf(plain)], [[], null, [1, 9]]);
});

test("a field shows what the next job will use: sizes typed for the last model go, and a model that fails leaves the list", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick([named("bert"), named("gpt2"), { name: "cut-short.onnx", mimeType: "", buffer: named("bert").buffer.subarray(0, 9000) }]);
  const list = workbench.page.getByLabel("Model of the drop");
  const listed = () => list.evaluate((list) => list.selectedOptions[0].textContent);
  await workbench.tab("compare");
  await workbench.id("sizes-sequence_length").fill("8 16");
  await workbench.id("compare-changes").fill("dim.sequence_length=8");
  await list.selectOption({ label: "gpt2.onnx" });
  await workbench.expect("ready");
  assert.deepEqual([await listed(), await workbench.id("sizes-sequence_length").inputValue(), await workbench.id("compare-changes").inputValue()], ["gpt2.onnx", "", ""]);
  await list.selectOption({ label: "cut-short.onnx" });
  await workbench.expect("error");
  assert.deepEqual([await listed(), (await workbench.run()).model.name], ["gpt2.onnx", "gpt2.onnx"]);
});
