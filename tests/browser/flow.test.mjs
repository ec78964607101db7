// Using the page in a row: mistakes, corrections, Back, the keyboard and a narrow screen.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=1&warmup=1&iterations=2";
const focused = (workbench) => workbench.page.evaluate(() => document.activeElement.textContent);

test("a wrong file is named and leaves the run going, and a model takes its place", async () => {
  const workbench = await app.open(`${BRIEF}&iterations=1000000`);
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.id("run").click();
  await workbench.id("status").filter({ hasText: /Timing: [1-9]/ }).waitFor();
  for (const [name, words] of [["paper.pdf", /paper\.pdf: This is a PDF.*job went on/], ["bad.npz", /bad\.npz.*job went on/]]) {
    await workbench.id("files").setInputFiles({ name, mimeType: "", buffer: Buffer.from("%PDF-1.7") });
    await workbench.id("remarks").filter({ hasText: words }).waitFor();
    assert.equal(await workbench.state(), "running");
  }
  assert.equal(await workbench.pick(filesOf("zoo/resnet")), "ready");
  await workbench.set("iterations", 2);
  assert.equal((await workbench.run()).throughput.unit, "images/s");
});

test("an error goes when its cause is corrected, and prefill needs no clearing of the context", async () => {
  const workbench = await app.open(`${BRIEF}&dim.sequence_length=600`);
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /room for 512/);
  assert.equal(await workbench.id("try-onnxruntime").count(), 0);
  await workbench.set("dim.sequence_length", 8);
  assert.deepEqual([await workbench.state(), await workbench.id("error").count()], ["ready", 0]);

  await workbench.pick(filesOf("zoo/llama"));
  for (const [name, value] of [["phase", "decode"], ["context", 30], ["phase", "prefill"], ["until-stable", "off"]]) await workbench.set(name, value);
  assert.equal((await workbench.run()).throughput.items_per_run, 128);
});

test("a sample runs once, and Back and Forward go through the models and the empty page", async () => {
  const workbench = await app.open(BRIEF);
  const { page } = workbench;
  await workbench.id("sample-bert").click();
  const sample = await workbench.report();
  assert.equal(await workbench.pick(filesOf("zoo/resnet")), "ready");
  await page.goBack();
  assert.deepEqual([await workbench.id("subject").textContent(), (await workbench.report()).created], ["tiny-bert.onnx", sample.created]);
  await page.goBack();
  await page.getByText("Drop an .onnx model").waitFor();
  await page.goForward();
  await page.goForward();
  assert.equal((await workbench.run()).throughput.unit, "images/s");
  await page.getByText("Tiny samples").click();
  await workbench.id("sample-llama").click();
  assert.equal((await workbench.report()).model.name, "tiny-llama.onnx");
});

test("a sample that cannot be downloaded is an error, and is not simulated", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.page.route("**/samples/**", (route) => route.abort());
  await workbench.id("sample-bert").click();
  await workbench.expect("error");
  assert.equal(await workbench.id("simulate").count(), 0);
});

test("the keyboard opens the picker from both of its other buttons, and keeps its place through a job", async () => {
  const workbench = await app.open(BRIEF);
  const { page } = workbench;
  const choose = async (name, files) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), page.getByRole("button", { name }).press("Enter")]);
    await chooser.setFiles(files);
    return workbench.settled();
  };
  assert.equal(await choose("Choose files…", fixture("zoo/convnext-dynamo/model.onnx")), "error");
  assert.equal(await choose("Add data files…", fixture("zoo/convnext-dynamo/model.onnx.data")), "ready");
  await workbench.pick(filesOf("zoo/bert"));
  await workbench.id("run").press("Enter");
  await workbench.expect("done");
  assert.equal(await focused(workbench), "Run");
  await workbench.tab("compare");
  await workbench.id("compare").press("Enter");
  await workbench.expect("done");
  await page.waitForFunction(() => document.activeElement.dataset.testid === "compare");
});

test("at 380 px the result is just under Run, and no error covers the button", async () => {
  const workbench = await app.open(BRIEF, { viewport: { width: 380, height: 800 } });
  await workbench.measure(filesOf("zoo/bert"));
  const [run, tiles] = [await workbench.id("run").boundingBox(), await workbench.id("tiles").boundingBox()];
  assert.ok(run.y > 0 && tiles.y > run.y && tiles.y < 400, `${run.y}, ${tiles.y}`);
  await workbench.set("dim.sequence_length", 600);
  await workbench.id("run").click();
  await workbench.expect("error");
  await workbench.id("run").click({ trial: true, timeout: 5000 });
});

test("ONNX Runtime's refusal comes without its C++, and a custom operator is not sent to it", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(filesOf("odd-files/unknown-operator"));
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.deepEqual([/custom operator/.test(await workbench.error()), await workbench.id("try-onnxruntime").count()], [true, 0]);

  const unknown = Buffer.from(readFileSync(fixture("contrib/inverse.onnx"), "latin1").replaceAll("Inverse", "Reverse"), "latin1");
  await workbench.pick({ name: "new.onnx", mimeType: "", buffer: unknown });
  await workbench.set("runtime", "onnxruntime");
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /^onnxruntime failed: (?!.*\.cc).*Reverse.* is not a registered/);
});

test("where no size can help, the model runs all the same, or the advice is one that can", async () => {
  const workbench = await app.open(`${BRIEF}&run=1`);
  await workbench.pick(fixture("engines/ragged-blocks.onnx"));
  assert.equal((await workbench.report()).check.status, "passed");
  assert.equal(await workbench.pick(fixture("engines/gives-a-sequence.onnx")), "error");
  assert.match(await workbench.error(), /cannot hand over "y".*Export the model with plain tensors/);
});
