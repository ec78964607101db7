// Checkpoints in the page and the command: from the Hub and from a drop, on each engine, and on to Transformers.js.

import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { unzipSync } from "fflate";
import { Shell, absolute } from "./command.mjs";
import { readNpz } from "./npz.mjs";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { runOnUsersSite } from "./users-site.mjs";
import { fixture } from "./workbench.mjs";

const folder = (name) => absolute(`checkpoints/${name}`);
const inFolder = (path) => readdirSync(path, { recursive: true }).filter((name) => statSync(join(path, name)).isFile());
const filesOf = (name) => Object.fromEntries(inFolder(folder(name)).map((path) => [path, join(folder(name), path)]));
const withConfig = (name, changes) => {
  const config = JSON.parse(readFileSync(join(folder(name), "config.json"), "utf8"));
  return { ...filesOf(name), "config.json": Buffer.from(JSON.stringify({ ...config, ...changes })) };
};
/** The Hub's client reads only the start of a file of this size before it decides. */
const padded = (name) => Buffer.concat([readFileSync(join(folder(name), "model.safetensors")), Buffer.alloc(12_000_000)]);

const hub = await startHub(
  {
    "acme/sentiment": { files: { ...filesOf("bert-classes"), "model.safetensors": padded("bert-classes") } },
    "acme/both": { files: { ...filesOf("t5"), "onnx/decoder_model_merged.onnx": fixture("workloads/whisper/decoder_model_merged.onnx") } },
    "acme/roberta": { files: filesOf("roberta") },
    "acme/adapter": { files: filesOf("lora-head") },
    "acme/odd": { files: { ...withConfig("bert", { position_embedding_type: "relative_key" }), "model.safetensors": padded("bert") } },
    "acme/unknown": { files: withConfig("bert", { model_type: "electra" }) },
  },
  { pageSize: 50 },
);
after(hub.close);
const app = site();
const BRIEF = { device: "cpu", threads: 1, warmup: 1, iterations: 2, hub: hub.url };
const USING = `import { AutoModelForCausalLM, AutoModelForSeq2SeqLM, Tensor, env, pipeline } from "@huggingface/transformers";
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });`;
const served = (files) => Object.fromEntries(Object.entries(files).map(([path, bytes]) => [`/models/${path}`, bytes]));

test("a pasted checkpoint is converted, measured and shipped, also after a cancel, another head and a reload", async () => {
  const workbench = await app.open({ ...BRIEF, dtype: "int8" });
  hub.faults.bytesPerSecond = 4_000_000;
  await workbench.id("hub-id").fill("acme/sentiment");
  await workbench.id("hub-load").click();
  await workbench.page.getByText(/Downloading model\.safetensors/).waitFor();
  await workbench.id("cancel").click();
  delete hub.faults.bytesPerSecond;
  await workbench.id("hub-load").click();
  await workbench.expect("ready");
  const { model, check, quality, simulated } = await workbench.run();
  assert.deepEqual([model.converted.head, check.status, quality.examples, simulated], ["sequence-classification", "passed", 40, false]);
  assert.match(await workbench.id("converted").textContent(), /41 tensors of a bert checkpoint/);
  const files = served(unzipSync(await workbench.download("download-transformers")));
  const code = `${USING} export default await (await pipeline("text-classification", "sentiment", { dtype: "q8" }))("The night train", { top_k: null });`;
  assert.equal((await runOnUsersSite(workbench.page.context(), files, code)).length, 3);

  await workbench.set("head", "none");
  assert.equal((await workbench.run()).model.summary.outputs[0].name, "last_hidden_state");
  hub.requests.length = 0;
  await workbench.page.reload();
  await workbench.id("status").waitFor();
  await workbench.expect("ready");
  assert.deepEqual([(await workbench.run()).model.converted.head, hub.requests.filter(({ origin }) => origin === "cdn")], ["none", []]);
  await workbench.id("hub-id").fill("acme/adapter");
  await workbench.id("hub-load").click();
  await workbench.expect("ready");
  await workbench.set("dim.sequence_length", 8);
  const { adapter, head } = (await workbench.run()).model.converted;
  assert.deepEqual([adapter, head], ["lora", "sequence-classification"]);
});

test("a repo's ONNX file opens first, and its checkpoint brings a decoder of its own", async () => {
  const workbench = await app.open({ ...BRIEF, model: "acme/both" });
  await workbench.expect("ready");
  assert.equal(await workbench.id("converted").count(), 0);
  await workbench.id("hub-file").selectOption("model.safetensors");
  await workbench.expect("ready");
  const { job, parts, check } = await workbench.run();
  assert.deepEqual([job, parts.length, check.status], ["generate", 2, "passed"]);
});

test("what cannot be converted is simulated with its cause, before its weights are downloaded", async () => {
  const workbench = await app.open({ ...BRIEF, model: "acme/unknown", "dim.sequence_length": 4 });
  assert.equal((await workbench.report()).simulated, true);
  await workbench.page.getByText(/Its model_type is "electra".*optimum-cli export onnx/).first().waitFor();
  await workbench.goto({ ...BRIEF, model: "acme/odd", "dim.sequence_length": 4 });
  assert.equal((await workbench.report()).phases_ms.download, null);
  await workbench.page.getByText(/"position_embedding_type" to "relative_key"/).first().waitFor();
  await workbench.tab("cache");
  await workbench.page.getByText("acme/odd").first().waitFor();
  assert.doesNotMatch(await workbench.page.locator(".results").textContent(), /12(\.\d+)? MB/);
});

const ON_WONNX = ["roberta-masked", "mpnet", "modernbert-classes", "gemma3-scaled", "gpt2", "dinov2-classes", "resnet-classes", "clip", "sentence-pooled"];
for (const [runtime, engine, optimize, names] of [
  ["rust", "wonnx", "O1", [...ON_WONNX, "whisper", "t5-encoder"]],
  ["rust", "wonnx", "O2", ["modernbert"]],
  ["onnxruntime", "onnxruntime", "O2", ["modernbert", "mistral"]],
]) {
  test(`the graphs run on ${engine}'s WebGPU at ${optimize}`, async () => {
    const workbench = await app.open();
    for (const name of names) {
      const sizes = /dinov2|resnet/.test(name) ? { "dim.height": 20, "dim.width": 12 } : name !== "whisper" && { "dim.sequence_length": 9 };
      await workbench.goto({ ...BRIEF, ...sizes, device: "webgpu", runtime, optimize, workload: "inference", iterations: 1 });
      await workbench.drop([folder(name)]);
      await workbench.expect("ready");
      const report = await workbench.run();
      assert.deepEqual([report.engine, report.device, report.fallback, report.check.status], [engine, "webgpu", null, "passed"], name);
    }
  });
}

for (const [name, loader, optimize] of [["llama", "AutoModelForCausalLM", "O2"], ["t5", "AutoModelForSeq2SeqLM", "O1"]]) {
  test(`the command converts ${name} at ${optimize}, and Transformers.js makes Transformers' tokens of a padded batch`, async (t) => {
    const shell = new Shell(t);
    cpSync(folder(name), shell.path("run"), { recursive: true });
    const { stdout } = await shell.run(["convert", "run", "--optimize", optimize, "--device", "cpu", "--threads", "1", "--save", "out/tiny"]);
    assert.deepEqual([/Converted from \d+ tensors/.test(stdout), /Check: +passed/.test(stdout), /Time|\d ms/.test(stdout)], [true, true, false], stdout);
    const files = served(Object.fromEntries(inFolder(shell.path("out")).map((path) => [path, readFileSync(shell.path(`out/${path}`))])));
    const arrays = readNpz(readFileSync(`${folder(name)}.npz`));
    const tensor = (key) => `new Tensor("int64", BigInt64Array.from([${arrays[key].values}], BigInt), [${arrays[key].shape}])`;
    const start = name === "t5" ? `decoder_input_ids: ${tensor("0/out/start")},` : "";
    const code = `${USING} const model = await ${loader}.from_pretrained("tiny", { dtype: "fp32" });
      const inputs = { input_ids: ${tensor("0/in/input_ids")}, attention_mask: ${tensor("0/in/attention_mask")}, ${start} };
      export default (await model.generate({ ...inputs, max_new_tokens: 10, eos_token_id: -1 })).tolist().flatMap((ids) => ids.slice(-10).map(Number));`;
    const made = await runOnUsersSite((await app.open()).page.context(), files, code);
    assert.deepEqual(made, Array.from(arrays["0/out/tokens"].values, Number));
  });
}

test("the command fetches an adapter's base, and simulates nothing that it cannot convert", async (t) => {
  const shell = new Shell(t);
  const env = { HF_ENDPOINT: hub.url };
  const { model, samples_ms } = await shell.json(["convert", folder("lora-head"), "--dim.sequence_length", "8"], { env });
  assert.deepEqual([model.converted.adapter, samples_ms], ["lora", []]);
  assert.match((await shell.run(["convert", "acme/odd", "--save", "new/odd/"], { code: 2, env })).stderr, /relative_key/);
  assert.equal(existsSync(shell.path("new")), false);
});
