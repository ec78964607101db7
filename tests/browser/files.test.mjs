// Files as users bring them.

import assert from "node:assert/strict";
import { cpSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { assertClose, npzFile } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, fixture, referenceOutputs, renamed, scratch } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const CONVNEXT = "zoo/convnext-dynamo";

test("a file that is no model gets its own message, and the last results stay", async (t) => {
  const workbench = await app.open(BRIEF);
  await workbench.measure(filesOf("zoo/bert"));
  const tiles = await workbench.id("tiles").textContent();
  const huge = join(scratch(t), "huge.onnx");
  writeFileSync(huge, Buffer.from([8, 7]));
  truncateSync(huge, 2 ** 32);
  const cases = [
    [filesOf("odd-files/lfs-pointer"), /LFS pointer.*90\.4 MB.*git lfs pull/],
    [filesOf("odd-files/web-page"), /web page.*raw download/],
    [filesOf("odd-files/empty"), /empty/],
    [filesOf("odd-files/cut-off"), /incomplete/],
    [filesOf("odd-files/data-outside-folder"), /\.\.\/w\.bin/],
    [{ name: "model.gguf", mimeType: "", buffer: Buffer.from("GGUF\x03\0\0\0") }, /GGUF file/],
    [{ name: "notes.json", mimeType: "", buffer: Buffer.from('{"a": 1}') }, /not a report/],
    [huge, /limit on file size/],
  ];
  for (const [files, message] of cases) {
    assert.equal(await workbench.pick(files), "error");
    assert.match(await workbench.error(), message);
    assert.equal(await workbench.id("tiles").textContent(), tiles);
  }
  assert.equal((await workbench.run()).throughput.unit, "tokens/s");
  await workbench.tab("cache");
  await workbench.id("cache-entry").waitFor();
  assert.equal(await workbench.id("cache-entry").count(), 1);
});

test("a chain of 20,000 nodes runs whole, on one thread and in the pool", async () => {
  for (const threads of [1, 2]) {
    const workbench = await app.reopen(`${BRIEF}&threads=${threads}`);
    assert.equal((await workbench.measure(filesOf("long-chain", { inputs: true }))).check.status, "passed");
    const outputs = await workbench.outputs();
    assert.deepEqual([Object.keys(outputs), outputs.y.values], [["y"], [1, 2, -3, 0.5].map((x) => x * 20_001)]);
  }
});

test("external data comes in one drop, in a folder, or afterwards, in any letter case", async (t) => {
  const workbench = await app.open(BRIEF);
  const expectConvnext = async () => {
    await workbench.expect("ready");
    assert.equal((await workbench.run()).file_bytes, 107_315 + 125_344);
    assertClose(await workbench.outputs(), referenceOutputs(CONVNEXT));
  };
  await workbench.drop(filesOf(CONVNEXT, { inputs: true }));
  await expectConvnext();

  const folder = scratch(t);
  cpSync(fixture(CONVNEXT), join(folder, "my model (2)/onnx"), { recursive: true });
  writeFileSync(join(folder, "config.json"), "{}");
  await workbench.drop([folder]);
  await expectConvnext();

  assert.equal(await workbench.pick([renamed(`${CONVNEXT}/model.onnx`, "Mein Modell.ONNX"), renamed(`${CONVNEXT}/inputs.npz`, "X.NPZ")]), "error");
  assert.match(await workbench.error(), /model\.onnx\.data/);
  await workbench.pick(renamed(`${CONVNEXT}/model.onnx.data`, "MODEL.ONNX.DATA"));
  await expectConvnext();
});

test("a model that no engine runs can be inspected, and a run names the operator", async () => {
  const workbench = await app.open("device=webgpu");
  assert.equal(await workbench.pick(filesOf("odd-files/unknown-operator")), "ready");
  await workbench.tab("model");
  assert.match(await workbench.id("model-summary").textContent(), /rten \(CPU\) is blocked by:.*Sparkle.*wonnx \(WebGPU\) is blocked by:.*Sparkle/);
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /com\.example\.Sparkle \(node "head"\)/);
});

test("a scalar's value can be set, and a wrong .npz says what is wrong", async () => {
  const workbench = await app.open(`${BRIEF}&value.x=2`);
  await workbench.pick(filesOf("odd-files/scalar-input"));
  await workbench.page.getByText("Shape and values of each input").click();
  await workbench.set("value.sr", 21);
  await workbench.run();
  assert.deepEqual((await workbench.outputs()).y.values, [42, 42, 42, 42]);
  await workbench.pick(npzFile({ rate: { type: "f8", shape: [], values: [1] } }));
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /"rate".*x, sr/);
});

test("names stay text in the page and in exports", async () => {
  const workbench = await app.open(BRIEF);
  const name = "=1+1,<img src=x>|.onnx";
  await workbench.measure(renamed("odd-files/markup-names/model.onnx", name));
  for (const tab of ["modules", "model", "cache", "compare"]) {
    await workbench.tab(tab);
    assert.equal(await workbench.page.locator("main img, [onmouseover]").count(), 0);
  }
  assert.ok((await workbench.download("export-csv")).toString().includes(`"'${name}"`));
  assert.ok((await workbench.download("export-markdown")).toString().includes(String.raw`=1+1,\<img src=x\>\|.onnx`));
});

test("a worker that runs out of memory is explained, and the next run works", async () => {
  // Each input and inner value is under the limit on one tensor, but together they pass 4 GiB.
  const workbench = await app.open(`${BRIEF}&value.x=1&dim.x:2=9500&dim.x:3=9500`);
  await workbench.pick(filesOf("odd-files/minus-one-axes"));
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /ran out of memory/);
  for (const axis of ["dim.x:2", "dim.x:3"]) await workbench.set(axis, 8);
  assert.equal((await workbench.run()).check.status, "passed");
});
