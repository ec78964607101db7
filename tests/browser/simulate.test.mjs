// What happens when a model cannot be fetched. How close the predictions come is for bench/simulate.mjs.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { site } from "./site.mjs";
import { TOKEN, startHub } from "./stand-in-hub.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const config = { model_type: "bert", hidden_size: 64, num_hidden_layers: 3, num_attention_heads: 2, intermediate_size: 128 };
const json = (value) => Buffer.from(JSON.stringify(value));
const vit = { "config.json": json({ ...config, model_type: "vit", image_size: 384 }), "preprocessor_config.json": json({ size: 64 }) };
const weights = { "config.json": json(config), "flax_model.msgpack": Buffer.alloc(16) };
const onnx = { "onnx/model.onnx": fixture("zoo/bert/model.onnx") };
const hub = await startHub({
  "acme/weights-only": { files: weights, info: { pipeline_tag: "sentence-similarity" } },
  "acme/gated": { gated: true, files: { ...weights, ...onnx }, info: { tags: ["bert"], safetensors: { parameters: { F32: 4_400_000 } } } },
  "acme/pictures": { files: vit },
  "acme/bert-tiny": { files: onnx },
  "acme/thing": { files: onnx },
});
const shared = site();
const open = (query) => shared.open({ hub: hub.url, device: "cpu", threads: 1, ...query });

async function simulated(workbench) {
  const report = await workbench.report();
  const { latency_ms: latency, latency_range_ms: range, samples_ms: samples } = report;
  assert.deepEqual([report.simulated, samples, latency.p50, latency.p95, report.check.status], [true, [], null, null, "unchecked"]);
  assert.ok(0 < range[0] && range[0] < latency.mean && latency.mean < range[1], `${latency.mean} in ${range}`);
  assert.equal(report.memory.measured_bytes, null);
  assert.equal(await workbench.id("download-outputs").count(), 0);
  return report;
}

beforeEach(() => delete hub.faults.noCors);
after(hub.close);

test("a repo with no ONNX file is simulated from its config, under the chosen settings", async () => {
  const workbench = await open({ model: "acme/weights-only" });
  const first = await simulated(workbench);
  assert.deepEqual([first.simulation.basis, first.simulation.architecture.layers, first.throughput.items_per_run], ["config", 3, 128]);
  assert.match(await workbench.id("simulation").textContent(), /no ONNX file.*optimum-cli export onnx --model acme\/weights-only/s);

  await workbench.set("dim.sequence_length", 32);
  await workbench.set("dtype", "int8");
  await workbench.id("run").click();
  const second = await simulated(workbench);
  assert.deepEqual([second.throughput.items_per_run, second.build.stored], [32, "int8"]);
  assert.ok(second.work.flops < first.work.flops / 4);
  await workbench.tab("compare");
  assert.equal(await workbench.page.getByText(/simulated: about/).count(), 2);
});

test("a simulated picture has the size that the repo's preprocessor gives", async () => {
  const { inputs } = await simulated(await open({ model: "acme/pictures" }));
  assert.deepEqual(inputs.inputs[0].shape, [1, 3, 64, 64]);
});

test("a cross-origin refusal is simulated from the name, until the file is dropped", async () => {
  hub.faults.noCors = true;
  const workbench = await open({ model: "acme/bert-tiny" });
  const { simulation } = await simulated(workbench);
  assert.ok(hub.requests.some(({ url }) => url === "/api/models/acme/bert-tiny"), "the server answered, and the browser refused");
  assert.equal(simulation.basis, "name");
  assert.match(simulation.reason, /CORS.*drop it here/);
  assert.equal((await workbench.measure(filesOf("zoo/bert"))).simulated, false);
  assert.equal(await workbench.id("simulation").count(), 0);
});

test("a gated repo is simulated from its sizes, until a token is entered", async () => {
  const workbench = await open({ model: "acme/gated" });
  const { simulation } = await simulated(workbench);
  assert.equal(simulation.basis, "files");
  assert.match(simulation.reason, /gated.*access token/);
  await workbench.id("hub-token").fill(TOKEN);
  await workbench.id("hub-token").press("Enter");
  await workbench.expect("ready");
  assert.equal((await workbench.run()).simulated, false);
});

test("an id that was not found is simulated only on request", async () => {
  const workbench = await open({ model: "acme/bert-tiny-typo" });
  await workbench.expect("error");
  await workbench.id("simulate").click();
  assert.match((await simulated(workbench)).simulation.reason, /not found/);
});

test("a name that says nothing leads to the form, which can also correct a guess", async () => {
  hub.faults.noCors = true;
  const workbench = await open({ model: `${hub.url}/acme/thing/resolve/main/onnx/model.onnx`, "dim.height": 32, "dim.width": 32 });
  await workbench.expect("ready");
  const form = workbench.id("simulation");
  await form.getByLabel("Family").selectOption("vision-transformer");
  await form.getByLabel("Parameters").fill("2M");
  await form.getByLabel("Parameters").press("Enter");
  const entered = await simulated(workbench);
  assert.deepEqual([entered.simulation.basis, entered.throughput.unit], ["user", "images/s"]);

  await form.getByText("Correct the architecture").click();
  await form.getByLabel("Layers").fill("40");
  await form.getByRole("button", { name: "Simulate" }).click();
  assert.equal((await simulated(workbench)).simulation.architecture.layers, 40);
});

test("stand-ins run on WebGPU when that is asked for", async () => {
  const report = await simulated(await open({ model: "acme/weights-only", device: "webgpu", "dim.sequence_length": 16 }));
  assert.deepEqual([report.engine, report.fallback], ["wonnx", null]);
  assert.ok(report.warnings.some(({ kind }) => kind === "software-adapter"));
});

test("the form simulates every family, and a correction is in the link and outlasts a reload", async () => {
  const workbench = await open({ model: "acme/weights-only" });
  await simulated(workbench);
  const form = workbench.id("simulation");
  await form.getByText("Correct the architecture").click();
  for (const family of ["resnet", "other-text", "other-vision", "other-audio", "other"]) {
    await form.getByLabel("Family").selectOption(family);
    await form.getByRole("button", { name: "Simulate" }).click();
    assert.equal((await simulated(workbench)).simulation.architecture.family, family);
  }
  await form.getByLabel("Parameters").fill("1,5M");
  await form.getByLabel("Parameters").press("Enter");
  await simulated(workbench);
  assert.equal(new URL(workbench.page.url()).searchParams.get("simulate"), "other,1500000");
  await workbench.page.reload();
  await workbench.id("status").waitFor();
  assert.equal((await simulated(workbench)).model.summary.parameters, 1_500_000);
});
