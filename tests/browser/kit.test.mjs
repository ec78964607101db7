// A build that is downloaded with its engine gives, in a page of the user's own, what it gave in the workbench.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { withKit } from "./kit.mjs";
import { assertClose, readNpz } from "./npz.mjs";
import { site } from "./site.mjs";
import { visit, viteApp } from "./vite-app.mjs";
import { filesOf, fixture, minilm, scratch } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=2&warmup=1&iterations=2";

/** In the page: arrays in the form of `readNpz`, in and out. */
async function infer(inputs) {
  const ARRAYS = { f4: Float32Array, i8: BigInt64Array, i4: Int32Array, b1: Uint8Array };
  const model = await (await import("./model.js")).load();
  const feed = ([name, { type, shape, values }]) => [name, { dims: shape, data: ARRAYS[type].from(values, type === "i8" ? BigInt : Number) }];
  const made = await model.run(Object.fromEntries(Object.entries(inputs).map(feed)));
  const read = ([name, { dims, data }]) => [name, { type: Object.keys(ARRAYS).find((type) => data instanceof ARRAYS[type]), shape: dims, values: Array.from(data, Number) }];
  return { threads: model.threads, outputs: Object.fromEntries(Object.entries(made).map(read)) };
}

test("the folder gives the very outputs of the run, for one model after another, with and without its headers", async () => {
  const workbench = await app.open(`${BRIEF}&dim.sequence_length=16`);
  const models = [await minilm("onnx/model_quantized.onnx"), filesOf("zoo/mobilenetv2-opset13"), filesOf("pieces/top-k"), filesOf("operators/resizes")];
  for (const [at, files] of models.entries()) {
    if (at === 1) await workbench.goto(BRIEF);
    await workbench.measure(files);
    const [inputs, expected] = [readNpz(await workbench.download("download-inputs")), await workbench.outputs()];
    const [archive, isolated] = [await workbench.download("download-kit"), at !== 1];
    await workbench.expect("done");
    const check = async (page, files) => {
      assert.match(await page.locator("pre").textContent(), isolated ? /on 2 thread.*A run takes/s : /not cross-origin isolated.*A run takes/s);
      const { threads, outputs } = await page.evaluate(infer, inputs);
      assert.equal(threads, isolated ? 2 : 1);
      assertClose(outputs, expected, 0);
      const text = (path) => Buffer.from(files[path]).toString();
      assert.ok(/export function load/.test(text("model.d.ts")) && /rten 0\.28/.test(text("notices.txt")) && /Cross-Origin-Embedder-Policy/.test(text("README.md")));
    };
    await withKit(workbench.page.context(), archive, check, { isolated });
  }
});

test("its module names what is wrong with an input, and goes on", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.measure(filesOf("zoo/bert-int8"));
  async function misuse() {
    const model = await (await import("./model.js")).load({ threads: 1 });
    const ids = (length, value = 1n) => ({ dims: [1, length], data: new BigInt64Array(length).fill(value) });
    const all = (length) => Object.fromEntries(model.inputs.map(({ name }) => [name, ids(length)]));
    const said = (feeds) => model.run(feeds).then((made) => `${Object.values(made)[0].dims}`, (error) => error.message);
    const wrong = [undefined, { dims: [1, 3], data: new Float32Array(3) }, { ...ids(3), dims: [2, 3] }, ids(3, 10n ** 7n)];
    const seen = await Promise.all([...wrong.map((input_ids) => said({ ...all(3), input_ids })), said(all(3)), said(all(7))]);
    model.release();
    return [...seen, await said(all(3))];
  }
  const seen = await withKit(workbench.page.context(), await workbench.download("download-kit"), (page) => page.evaluate(misuse));
  const expected = [/"input_ids".*BigInt64Array/, /"input_ids".*BigInt64Array/, /3 elements.*\[2,3\]/, /Gather/, /^1,3,32$/, /^1,7,32$/, /released/];
  expected.forEach((pattern, at) => assert.match(seen[at], pattern));
});

test("the folder is an npm package, whose own model needs no builder", async (t) => {
  const workbench = await app.open(BRIEF);
  await workbench.measure(filesOf("zoo/bert", { inputs: true }));
  const folder = scratch(t);
  for (const [path, bytes] of Object.entries(await withKit(workbench.page.context(), await workbench.download("download-kit"), (_, files) => files))) {
    mkdirSync(dirname(join(folder, "kit", path)), { recursive: true });
    writeFileSync(join(folder, "kit", path), bytes);
  }
  const main = 'import { load } from "onnx-workbench-engine/model"; import * as ort from "onnx-workbench-engine"; window.both = { load, ort };';
  const vite = await viteApp(join(folder, "app"), join(folder, "kit"), main);
  const inputs = readNpz(readFileSync(fixture("zoo/bert/inputs.npz")));
  async function run({ inputs, isStandard }) {
    const { load, ort } = window.both;
    const model = await (isStandard ? ort.InferenceSession.create("/tests/fixtures/zoo/bert/model.onnx") : load());
    const made = await model.run(Object.fromEntries(Object.entries(inputs).map(([name, { shape, values }]) => [name, new ort.Tensor("int64", values, shape)])));
    return Object.fromEntries(Object.entries(made).map(([name, { dims, data }]) => [name, { type: "f4", shape: dims, values: [...data] }]));
  }
  for (const start of [vite.built, vite.dev]) {
    const server = await start();
    t.after(server.close);
    const page = await visit(workbench.page.context(), server, "both");
    let hasBuilder = false;
    page.on("request", (request) => (hasBuilder ||= /builder.*\.wasm/.test(request.url())));
    for (const isStandard of [false, true]) {
      assertClose(await page.evaluate(run, { inputs, isStandard }), await workbench.outputs(), 1e-5);
      assert.equal(hasBuilder, isStandard);
    }
    await page.close();
  }
});

test("a search's Rust winner has the folder too, and a run on another engine has none", async () => {
  const workbench = await app.open("device=cpu&job=best&vary.dtype=int8&vary.optimize=O1&min-agreement=0.5");
  const { cells, winners } = await workbench.measure(filesOf("zoo/bert"));
  const described = await withKit(workbench.page.context(), await workbench.download("download-best-kit"), (_, files) => JSON.parse(Buffer.from(files["model.json"])));
  assert.equal(described.timed.ms, cells[winners.rust].report.latency_ms.p50);
  await workbench.goto(`${BRIEF}&runtime=onnxruntime`);
  await workbench.measure(filesOf("zoo/bert"));
  assert.equal(await workbench.id("download-kit").count(), 0);
});
