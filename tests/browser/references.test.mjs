// Models that one engine alone gets wrong or cannot run: each gets a right, checked result.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { serve, site } from "./site.mjs";
import { filesOf, fixture, referenceOutputs } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=1&warmup=1&iterations=2";
const field = (name) => filesOf(`field/${name}`, { inputs: existsSync(fixture(`field/${name}/inputs.npz`)) });
const summary = ({ engine, check }) => [engine, check.status, check.reference];
const kinds = ({ warnings }) => warnings.map(({ kind }) => kind);

test("what only ONNX Runtime can run goes there by itself, with the reason, and is checked", async () => {
  const workbench = await app.open(BRIEF);
  const cases = { suppression: /NonMaxSuppression/, scan: /Scan/, "static-int8": /QLinearConv/, bnb4: /MatMulBnb4/, words: /LabelEncoder/, zipmap: /ZipMap/ };
  for (const [name, reason] of Object.entries(cases)) {
    const report = await workbench.measure(field(name));
    assert.deepEqual([...summary(report), report.config.runtime], ["onnxruntime", "passed", "onnxruntime", "rust"], name);
    assert.match(await workbench.id("fallback").textContent(), new RegExp(`^Ran on ONNX Runtime.*${reason.source}`));
    assertClose(await workbench.outputs(), referenceOutputs(`field/${name}`));
    assert.equal(kinds(report).includes("unread-outputs"), name === "zipmap");
  }
  const ordinary = await workbench.measure(filesOf("zoo/bert", { inputs: true }));
  assert.deepEqual([...summary(ordinary), ordinary.fallback], ["rten", "passed", "onnxruntime", null]);
});

test("such a model has builds with their error, and a module profile", async () => {
  const workbench = await app.open(`${BRIEF}&dtype=int8&module=head,sum`);
  const report = await workbench.measure(field("scan"));
  assert.deepEqual([...summary(report), report.build.stored], ["onnxruntime", "passed", "onnxruntime", "int8"]);
  assert.ok(report.check.build_error.relative_error > 1e-4 && report.check.build_error.relative_error < 0.1);
  assert.deepEqual(report.modules.map(({ path, check, latency_ms }) => [path, check.status, latency_ms.p50 > 0]), [["head", "passed", true], ["sum", "passed", true]]);
});

test("where 32 bits are too few, rten is the odd one out, and the right values come from ONNX Runtime", async () => {
  // In one fused shader, a compiler may cancel the large terms, and so get the right answer in 32 bits.
  for (const query of ["", "runtime=onnxruntime", "device=webgpu&kernels=stock"]) {
    const workbench = await app.reopen(`${BRIEF}&${query}`);
    for (const name of ["float64", "hash"]) {
      const report = await workbench.measure(field(name));
      assert.deepEqual(summary(report), ["onnxruntime", "passed", "onnxruntime"], `${name} ${query}`);
      assert.equal(report.check.odd_one_out, "rten");
      assertClose(await workbench.outputs(), referenceOutputs(`field/${name}`), 1e-9);
    }
  }
});

test("rten with no optimizer is checked by ONNX Runtime, and is unchecked with only itself as the reference", async () => {
  const workbench = await app.open(`${BRIEF}&optimize=none&reference=rten`);
  assert.deepEqual(summary(await workbench.measure(filesOf("zoo/bert", { inputs: true }))).slice(0, 2), ["rten", "unchecked"]);
  await workbench.set("reference", "auto");
  assert.deepEqual(summary(await workbench.run()), ["rten", "passed", "onnxruntime"]);
});

test("without ONNX Runtime the check says that rten served, and a cached verdict needs none", async (t) => {
  let isBlocked = true;
  const server = await serve({ intercept: (request, response) => isBlocked && request.url.startsWith("/ort/") && response.writeHead(404).end() });
  t.after(server.close);
  const workbench = await app.open(BRIEF, { url: server.url });
  const afterReload = async () => {
    await workbench.goto(BRIEF);
    return workbench.measure(filesOf("zoo/bert"));
  };
  const alone = await afterReload();
  assert.deepEqual([...summary(alone), kinds(alone).includes("no-second-reference")], ["rten", "passed", "rten", true]);
  for (isBlocked of [false, true]) {
    const report = await afterReload();
    assert.deepEqual([...summary(report), kinds(report).includes("no-second-reference")], ["rten", "passed", "onnxruntime", false]);
  }
});

test("ONNX Runtime checks a model whose weights are inside its branches", async () => {
  const report = await (await app.open(BRIEF)).measure(fixture("modules/branch-weights.onnx"));
  assert.deepEqual(summary(report), ["rten", "passed", "onnxruntime"]);
});

test("a random model is checked on the same draws, and timed on its own", async () => {
  for (const runtime of ["rust", "onnxruntime"]) {
    const workbench = await app.reopen(`${BRIEF}&runtime=${runtime}`);
    const { check } = await workbench.measure(field("noisy"));
    assert.deepEqual([check.status, check.same_draws], ["passed", true]);
    assert.ok((await workbench.download("download-model")).includes("RandomNormalLike"));
    const first = await workbench.outputs();
    await workbench.set("iterations", 3);
    await workbench.run();
    assert.notDeepEqual(await workbench.outputs(), first);
  }
});

test("no engine is blamed for the rounding that a model magnifies", async () => {
  const workbench = await app.open(`${BRIEF}&reference=onnxruntime`);
  const vocoder = await workbench.measure(field("vocoder"));
  assert.deepEqual([...summary(vocoder), vocoder.check.same_draws], ["rten", "passed", "onnxruntime", true]);
  const { engine, check, fallback } = await workbench.measure(field("chaotic"));
  assert.deepEqual([engine, check.odd_one_out, fallback, check.status === "failed"], ["rten", null, null, false]);
});
