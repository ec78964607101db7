// The builds of ONNX Runtime Web that people ship: running on each, and building for each.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";
import { BRIEF as FLAGS, Shell, absolute } from "./command.mjs";
import { assertClose } from "./npz.mjs";
import { serve, site } from "./site.mjs";
import { PACKAGES } from "./users-site.mjs";
import { filesOf, fixture, referenceOutputs } from "./workbench.mjs";

const app = site();
const BRIEF = { device: "cpu", warmup: 1, iterations: 2 };
const WASM = { default: ".jsep", "transformers-4": ".asyncify", "transformers-3": ".jsep", "transformers-2": "" };
const pinnedBy = (ort) => JSON.parse(readFileSync(`.${PACKAGES[ort].runtime}../package.json`, "utf8")).version;

test("each runs the version that its package pins, fetches only its own files, and names them", async (t) => {
  const requests = [];
  const server = await serve({ intercept: (request) => !requests.push(request.url) });
  t.after(server.close);
  const workbench = await app.open({ ...BRIEF, optimize: "O2", reference: "rten" }, { url: server.url });
  await workbench.pick(filesOf("zoo/bert", { inputs: true }));
  for (const [ort, variant] of Object.entries(WASM)) {
    requests.length = 0;
    await workbench.set("ort", ort);
    const { engine, threads, check, environment, engine_download_bytes } = await workbench.run();
    const file = `ort-wasm-simd-threaded${variant}.wasm`;
    assert.deepEqual([engine, threads > 1, check.status, environment.ort], ["onnxruntime", environment.cores > 1, "passed", { name: ort, version: pinnedBy(ort), file }]);
    assert.ok(environment.versions.onnxruntime === pinnedBy(ort) && engine_download_bytes > 2e6);
    assert.deepEqual([...new Set(requests.filter((path) => /^\/ort\/.*wasm$/.test(path)))], [`/ort/${ort}/${file}`]);
    assertClose(await workbench.outputs(), referenceOutputs("zoo/bert"));
  }
  await workbench.goto("");
  await workbench.pick(filesOf("zoo/bert"));
  assert.equal(await workbench.page.getByLabel("What do you ship?").inputValue(), "transformers-2");
});

test("each runs on WebGPU where it has that, and JSEP's shaders are timed", async () => {
  for (const ort of Object.keys(WASM)) {
    const workbench = await app.reopen({ ...BRIEF, ort, device: "webgpu", operators: Number(ort === "transformers-3") });
    const { device, fallback, check, operators = [], placement } = await workbench.measure(filesOf("field/wrong-rank", { inputs: true }));
    if (ort === "transformers-2") assert.match(fallback, /Transformers\.js 2 \(ONNX Runtime 1\.14\.0\) has no WebGPU/);
    else assert.deepEqual([device, fallback, check.status, placement.on_cpu], ["webgpu", null, "passed", 0], ort);
    assert.equal(operators.some(({ op, device, ms }) => op === "MatMul" && device === "webgpu" && ms > 0), ort === "transformers-3");
  }
});

test("a build is made to load on an old one, or is refused with the reason", async () => {
  for (const [ort, opset] of [["transformers-3", 22], ["transformers-2", 18]]) {
    const workbench = await app.reopen({ ...BRIEF, ort, optimize: "O2" });
    const { build, check } = await workbench.measure(filesOf("field/opset-23", { inputs: true }));
    assert.deepEqual([build.opset, check.status], [opset, "passed"]);
  }
  const workbench = await app.reopen({ ...BRIEF, ort: "transformers-2", optimize: "O2" });
  for (const [name, dtype] of [["zoo/convnext-dynamo", "source"], ["field/zipmap", "source"], ["zoo/bert", "int8"]]) {
    await workbench.pick(filesOf(name, { inputs: true }));
    await workbench.set("dtype", dtype);
    assert.equal((await workbench.run()).check.status, "passed", name);
  }
  const refusal = async (query, name) => {
    await workbench.goto({ ...BRIEF, ...query });
    await workbench.pick(filesOf(name, { inputs: true }));
    await workbench.id("run").click();
    await workbench.expect("error");
    return workbench.error();
  };
  assert.match(await refusal({ ort: "transformers-2" }, "zoo/llama-q4"), /^Transformers\.js 2 .* no 4-bit product \(MatMulNBits\)\. Export the model without that/);
  assert.match(await refusal({ ort: "transformers-4" }, "field/float64"), /^Transformers\.js 4 .* built without float64/);
});

test("a wrong declared shape, which Python only warns of, is corrected", async () => {
  for (const [ort, name] of [["auto", "wrong-rank"], ["auto", "wrong-branch"], ["transformers-3", "wrong-branch"], ["transformers-2", "wrong-branch"]]) {
    const workbench = await app.reopen({ ...BRIEF, runtime: "onnxruntime", ort, optimize: "none", reference: "onnxruntime" });
    const { check, build } = await workbench.measure(filesOf(`field/${name}`, { inputs: true }));
    assert.deepEqual([check.status, build.passes.some((pass) => pass.name === "Correct the declared shapes")], ["passed", true], `${name} on ${ort}`);
    assertClose(await workbench.outputs(), referenceOutputs(`field/${name}`));
  }
});

test("a link cannot name code to load", async () => {
  const workbench = await app.open({ ...BRIEF, ort: "./ort/default/" });
  assert.match(await workbench.error(), /ort cannot be .* use one of auto, default, transformers-4/);
  await workbench.goto({ ...BRIEF, ort: "own" });
  await workbench.pick(fixture("zoo/bert/model.onnx"));
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /none was brought/);
});

test("the command runs the user's own copy, and sets it against another", async (t) => {
  const shell = new Shell(t);
  const model = [absolute("field/opset-23/model.onnx"), ...FLAGS];
  const own = (ort) => ["--ort", resolve(`.${PACKAGES[ort].runtime}..`)];
  const { environment, build, engine_download_bytes } = await shell.json(["perf", ...model, ...own("transformers-2")]);
  assert.deepEqual([environment.ort, build.opset], [{ name: "own", version: "1.14.0", file: "ort-wasm-simd.wasm" }, 18]);
  assert.ok(engine_download_bytes > 2e6);
  const { cells } = await shell.json(["compare", ...model, ...own("transformers-3"), "--against", "ort=default"]);
  assert.deepEqual(cells.map(({ report }) => report.environment.ort.version), [pinnedBy("transformers-3"), pinnedBy("default")]);
  await shell.assertNothingIsLeft();
});

test("an old build's memory is measured on one thread too", async () => {
  const workbench = await app.open({ ...BRIEF, ort: "transformers-2", threads: 1 });
  assert.ok((await workbench.measure(filesOf("zoo/bert"))).memory.measured_bytes > 1e6);
});
