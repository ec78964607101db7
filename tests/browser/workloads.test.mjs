// Generation, streams and pipelines, on tiny models whose right answers are Transformers' or Python's.

import assert from "node:assert/strict";
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { QUICK, Shell, absolute } from "./command.mjs";
import { site } from "./site.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { fixture, scratch } from "./workbench.mjs";

const folder = (name) => readdirSync(fixture(`workloads/${name}`)).map((file) => fixture(`workloads/${name}/${file}`));
const right = (name) => JSON.parse(readFileSync(fixture(`workloads/${name}.json`), "utf8"));
const inRepo = (path) => [path.replace(/.*\/(.*\.onnx)$/, "onnx/$1").replace(/^tests.*\//, ""), path];

const hub = await startHub({ "acme/t5": { files: Object.fromEntries(folder("t5").map(inRepo)) } }, { pageSize: 50 });
after(hub.close);
const app = site();
const BRIEF = { device: "cpu", threads: 1, warmup: 1, iterations: 2 };
const GENERATE = { ...BRIEF, job: "generate", "max-new-tokens": 12 };
const SOUND = fixture("examples/sounds/mono-16k.wav");
const { prompt } = right("chat");
const ran = ({ engine, device, check }) => [engine, device, check.reason ?? check.status].join(" ");

const GENERATORS = [
  ["chat", { prompt }, [], []],
  ["t5", { prompt }, [], ["decoder", "encoder", "with-past"]],
  ["whisper", { "report-text": 1 }, [SOUND], ["decoder", "encoder"]],
  ["grouped", {}, [], []],
];
for (const [runtime, device, engine] of [["rust", "cpu", "rten"], ["onnxruntime", "cpu", "onnxruntime"], ["onnxruntime", "webgpu", "onnxruntime"]]) {
  test(`each kind of decoder makes the right tokens on ${engine}, ${device}`, async () => {
    const workbench = await app.open();
    for (const [name, query, examples, parts] of GENERATORS) {
      await workbench.goto({ ...GENERATE, ...query, runtime, device });
      const report = await workbench.measure([...folder(name), ...examples]);
      const { token_ids, text, first_token_ms, tokens_per_second, steps_ms, cache_bytes } = report.generation;
      assert.deepEqual([report.job, token_ids, text], ["generate", right(name).token_ids, right(name).text ?? ""], name);
      assert.equal(ran(report), `${engine} ${device} passed`, name);
      assert.deepEqual([steps_ms.length, report.throughput.items_per_run, (report.parts ?? []).map(({ name }) => name).sort()], [12, 12, parts]);
      assert.ok([first_token_ms, tokens_per_second, cache_bytes].every((figure) => figure > 0));
      assert.equal(report.sound?.seconds, name === "whisper" ? 0.6 : undefined);
    }
  });
}

test("the page offers to generate, streams the text, survives a cancel and a reload, and forgets it for the next model", async () => {
  const workbench = await app.open(BRIEF);
  await workbench.pick(folder("chat"));
  await workbench.set("prompt", prompt);
  await workbench.set("max-new-tokens", 200);
  await workbench.set("iterations", 100_000);
  await workbench.page.evaluate(() => {
    const texts = (window.texts = new Set());
    const note = () => texts.add(document.querySelector("[data-testid=generated]")?.textContent);
    new MutationObserver(note).observe(document.body, { subtree: true, characterData: true, childList: true });
  });
  await workbench.id("offer-generate").click();
  await workbench.id("status").filter({ hasText: /Timing/ }).waitFor();
  assert.ok((await workbench.page.evaluate(() => window.texts.size)) > 5);
  await workbench.id("cancel").click();
  await workbench.set("iterations", 2);
  await workbench.set("max-new-tokens", 12);
  await workbench.page.reload();
  const { generation } = await workbench.measure(folder("chat"));
  // Two layers, keys and values, one head of 16 floats.
  assert.deepEqual([generation.token_ids, generation.cache_bytes], [right("chat").token_ids, (generation.prompt_tokens + 11) * 2 * 2 * 16 * 4]);
  assert.match(await workbench.id("tiles").textContent(), /First token.*Decode.*tokens\/s.*the cache is/);
  await workbench.page.getByRole("img", { name: "Each step against the context" }).waitFor();
  const next = await workbench.measure(fixture("zoo/bert/model.onnx"));
  assert.deepEqual([next.job, next.config.prompt, await workbench.id("offer-generate").count()], ["benchmark", null, 0]);
  await workbench.tab("compare");
  assert.match(await workbench.id("history-entry").last().textContent(), /12 tokens after \d+.*first token .*decode/);
});

test("a lossy build shows its text beside the source's", async () => {
  const workbench = await app.open({ ...GENERATE, prompt, dtype: "q4" });
  const { generation } = await workbench.measure(folder("chat"));
  const shown = await workbench.id("generated").allTextContents();
  assert.deepEqual(shown.toSorted(), [right("chat").text, generation.text].toSorted());
});

test("a repo's parts are found, each in its own precision", async () => {
  const workbench = await app.open({ ...GENERATE, hub: hub.url, model: "acme/t5", prompt, "part.decoder.dtype": "fp16", run: 1 });
  const { parts, build } = await workbench.report();
  assert.deepEqual(parts.map(({ name, arithmetic, calls }) => [name, /fp16/.test(arithmetic), calls]), [["encoder", false, 1], ["decoder", true, 1], ["with-past", false, 11]]);
  assert.equal(build.file_bytes, parts.reduce((sum, { file_bytes }) => sum + file_bytes, 0));
});

test("a stream gives Python's probabilities on each runtime, and its pairs can be corrected", async () => {
  const farthest = async (workbench) => Math.max(...[...(await workbench.outputs()).output.values].map((value, at) => Math.abs(value - right("detector")[at])));
  for (const [runtime, device] of [["rust", "cpu"], ["onnxruntime", "cpu"], ["onnxruntime", "webgpu"]]) {
    const workbench = await app.reopen({ ...BRIEF, runtime, device });
    await workbench.pick([...folder("detector"), SOUND]);
    await workbench.id("offer-stream").click();
    const { job, fallback, stream, real_time_factor, latency_ms, check, samples_ms, runs_per_sample } = await workbench.report();
    assert.deepEqual([job, stream.chunks, stream.chunk_ms, stream.overlap, stream.states, check.status], ["stream", 19, 32, 64, { h: "hn", c: "cn" }, "passed"]);
    assert.equal(fallback, null);
    assert.deepEqual([stream.timed_chunks, stream.p99_ms >= stream.p50_ms], [19 * samples_ms.length * runs_per_sample, true]);
    assert.ok(Math.abs(real_time_factor - latency_ms.mean / (19 * 32)) < 1e-9 && (await farthest(workbench)) < 1e-4);
    if (runtime === "rust") {
      await workbench.set("state.h", "cn");
      assert.deepEqual((await workbench.run()).stream.states, { h: "cn", c: "hn" });
    }
  }
});

test("the page offers a pipeline, takes each part's settings, and says what it leaves out", async (t) => {
  const home = scratch(t);
  const files = [["resnet", "det.onnx"], ["bert", "ocr_rec.onnx"]].map(([zoo, name]) => (cpSync(fixture(`zoo/${zoo}/model.onnx`), join(home, name)), join(home, name)));
  const workbench = await app.open(BRIEF);
  await workbench.pick(files);
  await workbench.id("offer-pipeline").click();
  assert.deepEqual((await workbench.report()).parts.map(({ name, calls }) => [name, calls]), [["det", 1], ["ocr_rec", 1]]);
  await workbench.set("part.ocr_rec.calls", 12);
  await workbench.set("part.ocr_rec.shape.input_ids", "1x7");
  await workbench.set("part.ocr_rec.dtype", "int8");
  const [, rec] = (await workbench.run()).parts;
  assert.deepEqual([rec.calls, rec.inputs.attention_mask, rec.arithmetic.includes("int8")], [12, [1, 7], true]);
  await workbench.page.getByText("Your own code between the parts").waitFor();
});

test("the command generates, streams, chains and gates them", async (t) => {
  const shell = new Shell(t);
  const brief = [...QUICK, "--iterations", "2"];
  const sound = ["--examples", absolute("examples/sounds/mono-16k.wav")];
  const { generation } = await shell.json(["generate", absolute("workloads/whisper/decoder_model_merged.onnx"), ...sound, "--max-new-tokens", "12", "--report-text", ...brief]);
  assert.deepEqual(generation.token_ids, right("whisper").token_ids);
  assert.match((await shell.run(["stream", absolute("workloads/detector"), ...sound, ...brief])).stdout, /19 chunks of 32.0 ms.*Real-time factor.*Missed deadlines/s);
  const chain = await shell.run(["perf", absolute("zoo/resnet/model.onnx"), absolute("zoo/bert/model.onnx"), "--part.bert.calls", "3", ...brief]);
  assert.match(chain.stdout, /1 × resnet.*3 × bert.*own code between the parts/s);

  // The same encoder, so only a comparison that takes each side's own decoders can tell them apart.
  for (const name of ["old", "new"]) cpSync(absolute("workloads/t5"), shell.path(name), { recursive: true });
  const later = "decoder_with_past_model.onnx";
  await shell.run(["perf", `old/${later}`, "--phase", "decode", "--dtype", "q4", "--judge", "timed", ...brief, "--save", `new/${later}`]);
  const gated = await shell.run(["compare", "old/encoder_model.onnx", "new/encoder_model.onnx", "--prompt", prompt, "--min-agreement", "1", ...QUICK], { code: 1 });
  assert.match(gated.stdout, /Failed: The agreement is 0\.\d+ on 1 text/);
});
