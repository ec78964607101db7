// The quantised builds, the decision, and taking its winner away.

import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { unzipSync } from "fflate";
import { site } from "./site.mjs";
import { runOnUsersSite } from "./users-site.mjs";
import { filesOf, fixture, minilm } from "./workbench.mjs";

const browser = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const BERT = [fixture("zoo/bert/model.onnx"), fixture("examples/wordpiece/tokenizer.json")];
const COLOURS = fixture("examples/colours");

test("each quantised build runs on both runtimes, passes the check, and is smaller", async () => {
  for (const runtime of ["rust", "onnxruntime"]) {
    const workbench = await browser.reopen(`${BRIEF}&runtime=${runtime}&optimize=O2&dim.sequence_length=16`);
    await workbench.pick(BERT);
    for (const [dtype, stored] of [["int8", "int8"], ["int8-weights", "int8"], ["q4", "int4"], ["q4f16", "int4"]]) {
      await workbench.set("dtype", dtype);
      const { build, check, quality, fallback, file_bytes } = await workbench.run();
      assert.deepEqual([build.stored, check.status, fallback], [stored, "passed", null], `${dtype} on ${runtime}: ${check.reason}`);
      assert.ok(quality.agreement > 0.95 && quality.agreement < 1 && build.file_bytes < 0.6 * file_bytes, `${dtype}: ${quality.agreement}, ${build.file_bytes}`);
    }
  }
});

test("int8-static is calibrated on dropped pictures, and ONNX Runtime computes it in int8", async () => {
  const workbench = await browser.open(`${BRIEF}&runtime=onnxruntime&dtype=int8-static&image-size=32x32`);
  await workbench.pick(filesOf("zoo/resnet"));
  await workbench.drop([COLOURS]);
  const { check, build, quality } = await workbench.run();
  assert.deepEqual([check.status, build.computed, quality.examples, quality.set_aside], ["passed", "int8", 3, 3]);
});

test("a mixed winner shows its ranking of layers, and its settings make the same build", async () => {
  const workbench = await browser.open(`${BRIEF}&dtype=q4&dim.sequence_length=16`);
  const least = 1 - (1 - (await workbench.measure(BERT)).quality.agreement) / 2;
  await workbench.goto(`${BRIEF}&job=best&vary.dtype=q4&vary.rounding=nearest&vary.runtime=onnxruntime&dim.sequence_length=16&min-agreement=${least}`);
  const { cells, winners, rankings: [{ layers }] } = await workbench.measure(BERT);
  const { quality, mixed_from } = cells[winners.onnxruntime];
  assert.deepEqual([cells[0].eligible, mixed_from, quality.agreement >= least], [false, 0, true]);
  assert.equal(await workbench.id("layer-ranking").locator("tbody tr").count(), layers.length);
  await workbench.page.getByRole("button", { name: "Use these settings" }).click();
  await workbench.set("job", "benchmark");
  assert.equal((await workbench.run()).cache.key, cells[winners.onnxruntime].report.cache.key);
});

test("the search follows a first run, and warns of a lossy winner that only noise has judged", async () => {
  const workbench = await browser.open(`${BRIEF}&dim.sequence_length=8`);
  await workbench.measure(BERT[0]);
  await workbench.tab("compare");
  await workbench.set("goal", "size");
  await workbench.tab("benchmark");
  await workbench.id("next-find-best").click();
  const { cells, winners } = await workbench.report();
  for (const [runtime, id] of [["rust", "verdict"], ["onnxruntime", "other-verdict"]]) {
    const sizes = cells.filter(({ eligible, config }) => eligible && config.runtime === runtime).map((cell) => cell.file_bytes);
    assert.ok(cells[winners[runtime]].file_bytes <= 1.01 * Math.min(...sizes));
    assert.match(await workbench.id(id).textContent(), /^Ship .*gzipped.*judged on synthetic inputs alone/);
  }
  assert.match(await workbench.id("other-verdict").textContent(), /on ONNX Runtime Web.*Transformers\.js uses/);
  assert.equal(await workbench.page.getByRole("img", { name: "Size, agreement and speed" }).count(), 1);
});

test("MiniLM's winner is within its budget, and both snippets run on what is downloaded", async () => {
  const workbench = await browser.open(`${BRIEF}&job=best&max-mb=25&optimize=O2&vary.dtype=int8&vary.runtime=onnxruntime&dim.sequence_length=8`);
  const files = await Promise.all(["onnx/model.onnx", "tokenizer.json", "config.json", "tokenizer_config.json"].map(minilm));
  const { cells, winners } = await workbench.measure(files);
  const [winner, build, context] = [cells[winners.onnxruntime], await workbench.download("download-best"), workbench.page.context()];
  assert.ok(build.length === winner.file_bytes && build.length < 25e6 && winner.quality.agreement > 0.991);
  assert.ok(Math.abs(winner.gzip_bytes / gzipSync(build).length - 1) < 0.02);
  assert.match(await workbench.id("summary").textContent(), /^### model\.onnx .*Ship int8 on ONNX Runtime Web\n[^]*\| chosen \|/);

  const alone = { [`/${await workbench.id("download-best").getAttribute("download")}`]: build };
  const withRuntime = `${await workbench.id("snippet-onnxruntime").textContent()} export default outputs.last_hidden_state.dims;`;
  assert.deepEqual(await runOnUsersSite(context, alone, withRuntime), [1, 8, 384]);

  const unpacked = Object.entries(unzipSync(await workbench.download("download-layout"))).map(([path, bytes]) => [`/models/${path}`, bytes]);
  const [, , folder] = unpacked[0][0].split("/");
  assert.deepEqual(unpacked.map(([path]) => path.split(folder)[1]).sort(), ["/config.json", "/onnx/model_quantized.onnx", "/tokenizer.json", "/tokenizer_config.json"]);
  const withTransformers = `${await workbench.id("snippet-transformers").textContent()}
    import { AutoTokenizer, cos_sim, mean_pooling } from "@huggingface/transformers";
    const inputs = (await AutoTokenizer.from_pretrained("${folder}"))(["A cat sleeps.", "The kitten is napping.", "Taxes are due."], { padding: true });
    const [cat, ...others] = mean_pooling((await model(inputs)).last_hidden_state, inputs.attention_mask).tolist();
    export default others.map((other) => cos_sim(cat, other));`;
  const [kitten, taxes] = await runOnUsersSite(context, Object.fromEntries(unpacked), withTransformers);
  assert.ok(kitten > 0.5 && taxes < 0.2, `${kitten}, ${taxes}`);
});
