// Profiling a whole workload, and taking its build away: by the page's buttons, and by --save.

import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { unzipSync } from "fflate";
import { BRIEF as FLAGS, Shell, absolute } from "./command.mjs";
import { site } from "./site.mjs";
import { runOnUsersSite } from "./users-site.mjs";
import { fixture } from "./workbench.mjs";

const app = site();
const folder = (name) => readdirSync(fixture(`workloads/${name}`)).map((file) => fixture(`workloads/${name}/${file}`));
const right = (name) => JSON.parse(readFileSync(fixture(`workloads/${name}.json`), "utf8"));
const SOUND = fixture("examples/sounds/mono-16k.wav");
const BRIEF = { device: "cpu", threads: 1, warmup: 1, iterations: 2 };
const GENERATE = { ...BRIEF, workload: "generate", "max-new-tokens": 12 };
const SEARCH = { job: "best", "vary.runtime": "onnxruntime", "vary.dtype": "source" };
const { prompt } = right("chat");
const under = (start, zip) => Object.fromEntries(Object.entries(unzipSync(zip)).map(([path, bytes]) => [start + path, bytes]));

/** The winner's files as they lie on a site, and the code for them. */
async function winner(workbench) {
  const [name, build] = [await workbench.id("download-best").getAttribute("download"), await workbench.download("download-best")];
  return [name.endsWith(".zip") ? under("/", build) : { [`/${name}`]: build }, await workbench.id("snippet-onnxruntime").textContent()];
}

for (const [runtime, device] of [["rust", "cpu"], ["onnxruntime", "cpu"], ["onnxruntime", "webgpu"]]) {
  test(`a generation's prefill and decode step are profiled apart on ${runtime}, ${device}`, async () => {
    const workbench = await app.open({ ...GENERATE, prompt, runtime, device });
    const { generation } = await workbench.measure(folder("chat"));
    await workbench.id("next-operators").click();
    const { job, steps, operators, warnings } = await workbench.report();
    assert.deepEqual([job, steps?.map(({ name, calls }) => `${name} ${calls}`)], ["generate", ["prefill 1", "decode 11"]], JSON.stringify(warnings));
    for (const [step, tokens] of [["decode", 1], ["prefill", generation.prompt_tokens]]) {
      await workbench.id(`step-${step}`).click();
      const own = operators.filter((row) => row.step === step);
      await workbench.id("operator-sum").filter({ hasText: `The ${own.length} kernels` }).waitFor();
      assert.match(own.find(({ module }) => module === "lm_head").shapes, new RegExp(`^1×${tokens}×`));
    }
    const { traceEvents } = JSON.parse(await workbench.download("download-trace"));
    assert.deepEqual(traceEvents.filter(({ ph, tid }) => ph === "X" && tid === 4).map(({ name }) => name), ["prefill", "decode"]);
  });
}

test("the Modules tab profiles each step of the workload that Run is set to", async () => {
  const workbench = await app.open({ ...GENERATE, prompt, module: "*" });
  await workbench.pick(folder("t5"));
  await workbench.tab("modules");
  await workbench.id("profile-chosen").click();
  const { modules } = await workbench.report();
  for (const step of ["encoder", "prefill", "decode"]) {
    await workbench.id(`step-${step}`).click();
    assert.ok(modules.some((module) => module.step === step && module.latency_ms.p50 > 0), step);
    await workbench.id("module-sums").waitFor();
  }
  assert.match(String(await workbench.download("download-modules-csv")), /,step\r?\n[^]*,encoder\r?\n[^]*,decode\r?\n/);
});

test("a chat model's folder is whole for Transformers.js, and both codes make the right tokens", async () => {
  const workbench = await app.open({ ...GENERATE, ...SEARCH, prompt });
  await workbench.measure(folder("chat"));
  const context = workbench.page.context();
  const layout = under("/models/", await workbench.download("download-layout"));
  const [ids, made] = await runOnUsersSite(context, layout, `${await workbench.id("snippet-transformers").textContent()}
    import { AutoTokenizer } from "@huggingface/transformers";
    const tokenizer = await AutoTokenizer.from_pretrained("${Object.keys(layout)[0].split("/")[2]}");
    const inputs = tokenizer.apply_chat_template([{ role: "user", content: ${JSON.stringify(prompt)} }], { add_generation_prompt: true, return_dict: true });
    export default [inputs.input_ids, await model.generate({ ...inputs, max_new_tokens: 12 })].map(({ data }) => Array.from(data, Number));`);
  const [files, code] = await winner(workbench);
  const byOurLoop = await runOnUsersSite(context, files, `${code} export default await generate([${ids}]);`);
  assert.deepEqual([made.slice(ids.length), byOurLoop], [right("chat").token_ids, right("chat").token_ids]);
});

test("the code for a decoder in two files makes the right tokens, and Transformers.js is not offered it", async () => {
  const workbench = await app.open({ ...GENERATE, ...SEARCH, prompt });
  await workbench.measure(folder("t5"));
  const [files, code] = await winner(workbench);
  const companions = Object.fromEntries(folder("t5").map((path) => [`/models/t5/${path.split("/").at(-1)}`, readFileSync(path)]));
  const context = workbench.page.context();
  const ids = await runOnUsersSite(context, companions, `import { AutoTokenizer, env } from "@huggingface/transformers";
    Object.assign(env, { allowLocalModels: true, allowRemoteModels: false });
    export default (await AutoTokenizer.from_pretrained("t5")).encode(${JSON.stringify(prompt)});`);
  assert.deepEqual(await runOnUsersSite(context, files, `${code} export default await generate([${ids}]);`), right("t5").token_ids);
  assert.equal(await workbench.id("download-layout").count(), 0);
});

test("Whisper's folder loads in Transformers.js with each part in its own precision, and both codes hear the same", async () => {
  const workbench = await app.open({ ...GENERATE, ...SEARCH, "part.encoder.dtype": "int8-weights", "min-agreement": 0 });
  await workbench.measure([...folder("whisper"), SOUND]);
  const context = workbench.page.context();
  const { num_mel_bins, max_source_positions } = JSON.parse(readFileSync(fixture("workloads/whisper/config.json"), "utf8"));
  const dims = [1, num_mel_bins, 2 * max_source_positions];
  const features = `"float32", Float32Array.from({ length: ${dims[1] * dims[2]} }, (_, at) => Math.sin(at)), [${dims}]`;
  const [files, code] = await winner(workbench);
  const heard = await runOnUsersSite(context, files, `${code} export default await generate({ input_features: new ort.Tensor(${features}) }, 6);`);
  const layout = under("/models/", await workbench.download("download-layout"));
  assert.deepEqual(Object.keys(layout).filter((path) => path.endsWith(".onnx")).map((path) => path.split("/").at(-1)).sort(), ["decoder_model_merged.onnx", "encoder_model_quantized.onnx"]);
  const withTransformers = `${await workbench.id("snippet-transformers").textContent()}
    import { Tensor } from "@huggingface/transformers";
    export default Array.from((await model.generate({ input_features: new Tensor(${features}), is_multilingual: true, language: "en", max_new_tokens: 6 })).data, Number).slice(-6);`;
  assert.deepEqual(await runOnUsersSite(context, layout, withTransformers), heard);
});

test("a stream's code carries its state and its overlap, and a pipeline's runs each part", async () => {
  const workbench = await app.open({ ...BRIEF, ...SEARCH, workload: "stream" });
  const context = workbench.page.context();
  const { cells } = await workbench.measure([...folder("detector"), SOUND]);
  const { chunks, chunk_ms } = cells[0].report.stream;
  const [[name, { values: timed }]] = Object.entries(await workbench.outputs());
  const [files, code] = await winner(workbench);
  const pushed = await runOnUsersSite(context, { ...files, "/sound": readFileSync(SOUND) }, `${code}
    const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(await (await fetch("/sound")).arrayBuffer());
    const [length, all] = [${chunk_ms * 16}, []];
    const wave = new Float32Array(${chunks} * length);
    wave.set(sound.getChannelData(0));
    for (let at = 0; at < wave.length; at += length) all.push(...(await push(wave.subarray(at, at + length)))[${JSON.stringify(name)}].data);
    export default all;`);
  assert.ok(pushed.length === timed.length && pushed.every((value, at) => Math.abs(value - timed[at]) < 1e-4), `${pushed} ${timed}`);

  await workbench.goto({ ...BRIEF, ...SEARCH, workload: "pipeline", "dim.height": 32, "dim.width": 32, "part.rec.shape.input_ids": "1x7" });
  const named = (path, name) => ({ name, mimeType: "application/octet-stream", buffer: readFileSync(fixture(path)) });
  await workbench.measure([named("zoo/resnet/model.onnx", "det.onnx"), named("zoo/bert/model.onnx", "rec.onnx")]);
  const [parts, ofParts] = await winner(workbench);
  assert.deepEqual(await runOnUsersSite(context, parts, `${ofParts} export default [Object.keys(outputs1).length > 0, outputs2.last_hidden_state.dims[1]];`), [true, 7]);
});

test("the command saves every artifact, as a file or as a folder, of either runtime's winner", async (t) => {
  const shell = new Shell(t);
  const listed = (name) => readdirSync(shell.path(name), { recursive: true }).sort();
  const search = ["best", absolute("workloads/chat"), "--device", "cpu", "--threads", "1", "--vary.dtype", "int8-weights", "--min-agreement", "0.5"];
  const generating = [...search, "--workload", "generate", "--max-new-tokens", "3"];
  assert.match((await shell.run([...generating, "--save", "site/"])).stderr, /Saved: site\/ \(int8-weights, the winner on Transformers\.js 4/);
  assert.deepEqual(listed("site"), ["chat_template.jinja", "config.json", "generation_config.json", "onnx", "onnx/model_quantized.onnx", "tokenizer.json", "tokenizer_config.json"]);
  await shell.run([...generating, "--vary.runtime", "rust", "--save", "trace.json", "--save-as", "trace"]);
  assert.ok(JSON.parse(readFileSync(shell.path("trace.json"))).traceEvents.some(({ name }) => name === "decode"));
  assert.match((await shell.run([...search, "--dim.sequence_length", "4", "--save", "kit/", "--save-as", "kit"])).stderr, /the winner on the Rust engines/);
  assert.ok(["model.bin", "model.json", "model.js"].every((name) => listed("kit").includes(name)));

  const bert = ["perf", absolute("zoo/bert/model.onnx"), ...FLAGS, "--dim.sequence_length", "4"];
  await shell.run([...bert, "--save", "load.js", "--save-as", "snippet"]);
  assert.match(readFileSync(shell.path("load.js"), "utf8"), /^import \* as ort from "onnxruntime-web\/wasm"/);
  const { stderr } = await shell.run([...bert, "--save", "bare.zip", "--save-as", "transformers"], { code: 2 });
  assert.ok(stderr.includes("bare.zip was not written. Transformers.js needs the model's config.json") && !existsSync(shell.path("bare.zip")));
  await shell.assertNothingIsLeft();
});
