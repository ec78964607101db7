// Bringing examples: each kind, as people save it, and what becomes of the bad ones.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { readNpz } from "./npz.mjs";
import { site } from "./site.mjs";
import { fixture } from "./workbench.mjs";

const browser = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const example = (path) => fixture(`examples/${path}`);
const file = (name, content) => ({ name, mimeType: "", buffer: Buffer.from(content) });
const copy = (path, name = path.split("/").at(-1)) => file(name, readFileSync(path));
const BERT = [fixture("zoo/bert/model.onnx"), example("wordpiece/tokenizer.json")];
const CLASSIFIER = [example("classifier/model.onnx"), example("classifier/config.json"), example("images/vit/preprocessor_config.json")];

const timedInputs = async (workbench) => readNpz(await workbench.download("download-inputs"));
const differences = (got, expected) => got.values.map((value, at) => Math.abs(value - expected.values[at]));

test("the page says what a text model was timed and judged on", async () => {
  const workbench = await browser.open(`${BRIEF}&dtype=int8`);
  await workbench.measure(BERT);
  assert.match(await workbench.id("ran-on").textContent(), /timed on synthetic inputs, judged on 40 built-in sentences/);
  assert.equal(await workbench.page.locator("[name=image-mean]").count(), 0);

  await workbench.set("judge", "timed");
  await workbench.run();
  assert.match(await workbench.id("agreement").textContent(), /synthetic/);
});

test("typed lines are timed and judged, stay text, and are in no link, report or history", async () => {
  const workbench = await browser.open(`${BRIEF}&dtype=int8`);
  await workbench.pick(BERT);
  await workbench.id("typed-examples").fill("zebra <b>one</b>\n\nzebra\nzebra and a far longer line than the others");
  const report = await workbench.run();
  assert.deepEqual([report.quality.examples, report.timed_on], [3, "text"]);
  assert.match(await workbench.id("review").textContent(), /typed\.txt, line 1zebra <b>one<\/b>/);
  assert.doesNotMatch(JSON.stringify(report) + workbench.page.url(), /zebra|typed\.txt/);

  await workbench.page.reload();
  await workbench.pick(file("report.json", JSON.stringify(report)));
  assert.match(await workbench.id("review").textContent(), /3 texts.*in no report/);
});

test("a table gives texts and labels, a bad row is named and left out, and a column can be chosen", async () => {
  const workbench = await browser.open(BRIEF);
  await workbench.pick(BERT);
  assert.equal(await workbench.pick(file("rows.csv", "\ufeffnr;words;gloss;label\r\n1;a cat;un chat;pet\r\n2;;le rien;pet\r\n3;A Cat;un chat;pet\r\n4;tax law;droit fiscal;work\r\n")), "error");
  assert.match(await workbench.error(), /rows\.csv has no column.*nr, words, gloss, label/);
  await workbench.set("text-column", "Words");
  await workbench.id("examples-found").waitFor();
  assert.match(await workbench.id("examples").textContent(), /3 texts, 3 with a label.*Left out: rows\.csv, line 3: It has no text/);
  const { quality } = await workbench.run();
  assert.deepEqual([quality.examples, quality.left_out, quality.accuracy.labelled, quality.accuracy.source], [3, 1, 3, 2 / 3]);
});

test("examples and companions may come before the model or after it, and do not follow to another model", async () => {
  const workbench = await browser.open(BRIEF);
  assert.equal(await workbench.pick(file("lines.txt", "one\ntwo")), "error");
  assert.match(await workbench.error(), /lines\.txt is kept/);
  assert.equal(await workbench.pick(BERT[0]), "error");
  assert.match(await workbench.error(), /needs the model's tokenizer\.json/);
  assert.equal((await workbench.measure(copy(BERT[1], "tokenizer (1).json"))).quality.examples, 2);

  assert.equal(await workbench.pick(example("images/scene.png")), "error");
  assert.match(await workbench.error(), /scene\.png is an image, and no input/);
  assert.equal((await workbench.run()).quality.examples, 2);
  assert.equal((await workbench.measure(CLASSIFIER)).quality.real, false);
  await workbench.page.goBack();
  assert.match(await workbench.id("examples").textContent(), /lines\.txt/);
});

test("images give the pixels that Python gets, however they were saved", async () => {
  const [workbench, expected] = [await browser.open(BRIEF), readNpz(readFileSync(example("images/expected.npz")))];
  await workbench.pick(CLASSIFIER);
  for (const name of ["scene.png", "rotated.jpg", "grey.png", "palette.gif", "lossless.webp", "alpha.png"]) {
    assert.equal((await workbench.measure(example(`images/${name}`))).quality.is_guessed, false);
    const levels = Math.max(...differences((await timedInputs(workbench)).pixel_values, expected[name])) * 127.5;
    assert.ok(levels <= 2.01, `${name} is off by ${levels} of 255`);
  }
});

test("a guessed recipe is marked, a usual one can be chosen, and a bad image is named and left out", async () => {
  const workbench = await browser.open(BRIEF);
  const whole = readFileSync(example("images/scene.png"));
  await workbench.pick(CLASSIFIER[0]);
  const { quality } = await workbench.measure([file("a.png", "not an image"), file("b.png", whole), file("c.jpg", "")]);
  assert.deepEqual([quality.examples, quality.left_out, quality.is_guessed], [1, 2, true]);
  assert.match(await workbench.id("left-out").textContent(), /a\.png: This browser cannot decode it.*c\.jpg/);
  assert.match(await workbench.id("review").textContent(), /\(a guess\)/);

  await workbench.page.getByRole("button", { name: "BGR, 0 to 255" }).click();
  assert.equal((await workbench.run()).quality.is_guessed, false);
  assert.equal((await timedInputs(workbench)).pixel_values.values[0], 114);
  assert.equal(await workbench.pick(file("a.png", "not an image")), "error");
  await workbench.page.getByRole("button", { name: "Remove" }).click();
  assert.deepEqual((await workbench.run()).warnings.filter(({ kind }) => kind === "idle-settings").length, 1);
});

test("pasted images and added folders join the examples", async () => {
  const workbench = await browser.open(BRIEF);
  await workbench.pick(CLASSIFIER);
  await workbench.id("add-folder").setInputFiles(example("colours"));
  await workbench.settled();
  for (const expected of [/^7 images, 6 with/, /^8 images/]) {
    await workbench.page.evaluate((bytes) => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([Uint8Array.from(bytes)], "image.png"));
      document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }, [...readFileSync(example("images/scene.png"))]);
    await workbench.id("examples-found").filter({ hasText: expected }).waitFor();
  }
});

test("a sound gives Whisper's features at any rate and with any channels, and can be played", async () => {
  const [workbench, { whisper }] = [await browser.open(BRIEF), readNpz(readFileSync(example("sounds/expected.npz")))];
  await workbench.pick([fixture("zoo/whisper-encoder/model.onnx"), example("sounds/whisper/preprocessor_config.json")]);
  for (const [name, most] of [["mono-16k.wav", 1e-3], ["stereo-44k.wav", 0.01]]) {
    const { quality } = await workbench.measure([copy(example(`sounds/${name}`)), file("noise.mp3", "no sound")]);
    assert.deepEqual([quality.data, quality.examples, quality.left_out], ["sound", 1, 1]);
    const each = differences((await timedInputs(workbench)).input_features, whisper);
    assert.ok(each.reduce((a, b) => a + b) / each.length < most, name);
    await workbench.page.waitForFunction(() => Math.abs(document.querySelector("audio").duration - 0.6) < 0.01);
  }
});

test("too many examples are refused, and judging can be cancelled and run again", async () => {
  const workbench = await browser.open(`${BRIEF}&dtype=int8`);
  const lines = (count) => file("lines.txt", "the night train leaves at nine, or a little later\n".repeat(count));
  await workbench.pick(BERT);
  assert.equal(await workbench.pick(lines(5001)), "error");
  assert.match(await workbench.error(), /The most is 5,000 examples/);
  await workbench.pick(lines(5000));
  await workbench.id("run").click();
  await workbench.id("status").filter({ hasText: /Judging: \d+ of 5000/ }).waitFor();
  await workbench.id("cancel").click();
  await workbench.expect("ready");
  assert.equal((await workbench.measure(lines(20))).quality.examples, 20);
  await workbench.page.getByRole("button", { name: "Better" }).click();
  assert.match(await workbench.id("review").textContent(), /9 to 16 of 20/);
});
