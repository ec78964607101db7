// What a person does after a first result: it stays, and Run measures what the page shows.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { npzFile } from "./npz.mjs";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { filesOf, fixture, renamed } from "./workbench.mjs";

const app = site();
const BERT = fixture("zoo/bert/model.onnx");
const CLASSIFIER = fixture("examples/classifier/model.onnx");
const TOKENIZER = fixture("examples/wordpiece/tokenizer.json");
const hub = await startHub({
  "acme/bert": { files: { "onnx/model.onnx": BERT, "onnx/model_int8.onnx": fixture("zoo/bert-int8/model.onnx") } },
  "acme/resnet": { files: { "onnx/model.onnx": fixture("zoo/resnet/model.onnx") } },
  "acme/unknown": { files: { "weights.bin": Buffer.from("none") } },
});
after(hub.close);
const BRIEF = `device=cpu&threads=1&warmup=1&iterations=2&hub=${hub.url}`;
const onShow = async (workbench) => JSON.parse(await workbench.download("download-report"));

test("a result outlasts Load, a tokenizer and a change of settings, and says what has changed", async () => {
  const workbench = await app.open(`${BRIEF}&model=acme/bert&dim.sequence_length=8`);
  await workbench.expect("ready");
  const { created } = await workbench.run();
  await workbench.id("hub-load").click();
  await workbench.expect("ready");
  assert.deepEqual([(await onShow(workbench)).created, await workbench.id("outdated").count()], [created, 0]);
  await workbench.pick(TOKENIZER);
  await workbench.set("dtype", "int8");
  assert.match(await workbench.id("outdated").textContent(), /dtype, the model's tokenizer/);
  assert.equal((await onShow(workbench)).created, created);
  await workbench.run();
  assert.equal(await workbench.id("outdated").count(), 0);
});

test("Run loads a pasted id, sizes stay for another file of the repo, and a model waits for its data", async () => {
  const workbench = await app.open(`${BRIEF}&model=acme/bert`);
  await workbench.expect("ready");
  await workbench.set("dim.sequence_length", 9);
  await workbench.id("hub-file").selectOption("onnx/model_int8.onnx");
  const variant = await workbench.expect("ready").then(() => workbench.run());
  assert.deepEqual([variant.model.hub.file, variant.inputs.inputs[0].shape], ["onnx/model_int8.onnx", [1, 9]]);
  await workbench.id("hub-id").fill("acme/resnet");
  assert.equal((await workbench.run()).model.hub.id, "acme/resnet");
  const [model, data] = filesOf("zoo/convnext-dynamo").sort();
  await workbench.pick(model);
  await workbench.id("run").click();
  assert.deepEqual([await workbench.settled(), /model\.onnx\.data/.test(await workbench.error())], ["error", true]);
  assert.deepEqual([(await workbench.measure(data)).model.hub, await workbench.id("hub-id").inputValue()], [null, ""]);
});

test("a cancelled sweep is the outcome: on show, in the download and in the history", async () => {
  const workbench = await app.open(`${BRIEF}&job=sweep&vary.optimize=O1,O2&dim.sequence_length=8`);
  const first = await workbench.measure(BERT);
  await workbench.id("sizes-batch").fill(Array.from({ length: 30 }, (_, at) => at + 1).join(" "));
  await workbench.id("sweep").click();
  await workbench.id("sweep-cells").getByText(/^([2-9]|\d\d) of 60 cells/).waitFor();
  await workbench.id("cancel").click();
  await workbench.id("history-entry").getByText("stopped after").waitFor();
  const partial = await onShow(workbench);
  assert.deepEqual([first.partial, partial.partial, partial.cells.length, partial.cells[1].eligible], [false, true, 60, true]);
  await workbench.page.reload();
  await workbench.tab("compare");
  await workbench.id("history-entry").nth(1).waitFor();
});

test("modules and operators both stay, a kept layer is not blamed again, and times show at 380 px", async () => {
  const workbench = await app.open(`${BRIEF}&dtype=int8&dim.sequence_length=8`, { viewport: { width: 380, height: 800 } });
  await workbench.pick(BERT);
  await workbench.tab("modules");
  await workbench.id("profile-all").click();
  await workbench.report();
  await workbench.tab("graph");
  await workbench.id("profile-operators").click();
  const both = await workbench.report();
  assert.ok(both.modules.length > 0 && both.operators.length > 0);
  const time = await workbench.id("operators").locator("tbody tr").first().getByText(/ [µm]?s$/).first().boundingBox();
  assert.ok(time.x + time.width <= 380, JSON.stringify(time));
  await workbench.graph();
  for (const name of ["attention_mask", "last_hidden_state"]) {
    await workbench.id("graph-search").fill(name);
    await workbench.id("graph-search").press("Enter");
    await workbench.id("graph-details").getByText(name).first().waitFor();
  }
  const blamed = both.divergence.steepest_rise.keep;
  await workbench.set("keep", blamed);
  await workbench.set("operators", true);
  assert.notEqual((await workbench.run()).divergence.steepest_rise?.keep, blamed);
  assert.match(await workbench.id("keep-effect").textContent(), /took the build's error from [\d.e-]+ to/);
});

test("a precision that needs examples does not stop a sample after a reload, and the keyboard skips to the report", async () => {
  const workbench = await app.open(`${BRIEF}&dtype=int8-static`);
  await workbench.drop([CLASSIFIER, fixture("examples/colours")]);
  await workbench.run();
  await workbench.page.reload();
  await workbench.id("sample-resnet").click();
  assert.equal((await workbench.report()).config.dtype, "source");
  await workbench.id("run").focus();
  for (const key of ["Tab", "Tab", "Enter"]) await workbench.page.keyboard.press(key);
  assert.equal(await workbench.page.evaluate(() => document.activeElement.dataset.testid), "download-report");
});

test("one click simulates what was just typed, and a decimal comma is a number", async () => {
  const workbench = await app.open(`${BRIEF}&model=acme/unknown&dim.sequence_length=4`);
  await workbench.expect("ready");
  await workbench.page.getByLabel("Parameters").pressSequentially("1M");
  const button = await workbench.page.getByRole("button", { name: "Simulate", exact: true }).boundingBox();
  await workbench.page.mouse.click(button.x + 10, button.y + 10, { delay: 100 });
  assert.equal((await workbench.report()).simulated, true);
  await workbench.pick(BERT);
  await workbench.tab("compare");
  await workbench.id("min-agreement").pressSequentially("0,5");
  await workbench.page.waitForURL(/min-agreement=0\.5/);
});

test("two pictures of one name are two examples, and a list of records is read", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(CLASSIFIER);
  for (const path of ["red/red-1.png", "blue/blue-1.png", "red/red-1.png"]) {
    await workbench.id("add-examples").setInputFiles(renamed(`examples/colours/${path}`, "photo.png"));
    await workbench.expect("ready");
  }
  assert.equal((await workbench.run()).quality.examples, 2);
  await workbench.pick([BERT, TOKENIZER]);
  const records = JSON.stringify([{ text: "the night train" }, { text: "a small station" }, { text: "nine" }], null, 2);
  assert.equal((await workbench.measure({ name: "records.json", mimeType: "", buffer: Buffer.from(records) })).quality.examples, 3);
});

test("a picture is upright in every format that can carry an orientation", async () => {
  const workbench = await app.open(`${BRIEF}&image-fit=stretch&image-scale=1&image-mean=0&image-std=1`);
  await workbench.pick(fixture("jobs/pixels.onnx"));
  const pixels = (name) => workbench.measure(fixture(`jobs/turned/${name}`)).then(async () => (await workbench.outputs()).same.values);
  const upright = await pixels("1.png");
  for (const name of ["6.png", "6.jpg", "6.webp", "7.jpg", "7.webp"]) {
    assert.ok((await pixels(name)).every((value, at) => Math.abs(value - upright[at]) < 4), name);
  }
});

test("a long sound is refused as a stream, and one inference takes its start", async () => {
  const wav = Buffer.concat([readFileSync(fixture("examples/sounds/mono-16k.wav")).subarray(0, 44), Buffer.alloc(32_000 * 601, 1)]);
  wav.writeUInt32LE(wav.length - 8, 4);
  wav.writeUInt32LE(wav.length - 44, 40);
  const workbench = await app.open(`${BRIEF}&job=stream`);
  await workbench.pick([renamed("workloads/detector/model.onnx", "model.onnx"), { name: "long.wav", mimeType: "audio/wav", buffer: wav }]);
  assert.match(await workbench.error(), /long\.wav: A stream may last 10 minutes/);
  await workbench.set("workload", "inference");
  assert.equal((await workbench.run()).quality.examples, 1);
});

test("the layers in a Scan are calibrated", async () => {
  const example = (seed) => {
    const values = Array.from({ length: 144 }, (_, at) => Math.sin(37 * at + 11 * seed));
    return { ...npzFile({ x: { type: "f4", shape: [1, 4, 6, 6], values } }), name: `${seed}.npz` };
  };
  const workbench = await app.open(`${BRIEF}&dtype=int8-static&task=tensor&runtime=onnxruntime`);
  const { build, quality } = await workbench.measure([renamed("jobs/scan.onnx", "scan.onnx"), ...[0, 1, 2, 3, 4, 5, 6, 7].map(example)]);
  assert.ok(build.computed === "int8" && quality.agreement > 0.995 && quality.agreement < 1, `${build.computed} ${quality.agreement}`);
});
