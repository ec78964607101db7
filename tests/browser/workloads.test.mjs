// Generation, streams and pipelines, on tiny models whose right answers are Transformers' or Python's.

import assert from "node:assert/strict";
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { unzipSync } from "fflate";
import { QUICK, Shell, absolute } from "./command.mjs";
import { startHub } from "./stand-in-hub.mjs";
import { fixture, scratch, site } from "./workbench.mjs";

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
const kinds = (report) => report.warnings.map(({ kind }) => kind);
const ran = ({ engine, device, check }) => [engine, device, check.reason ?? check.status].join(" ");

const GENERATORS = [
  ["chat", { prompt }, [], []],
  ["t5", { prompt }, [], ["decoder", "encoder", "with-past"]],
  ["whisper", {}, [SOUND], ["decoder", "encoder"]],
  ["grouped", {}, [], []],
];
for (const [runtime, device, engine] of [["rust", "cpu", "rten"], ["onnxruntime", "cpu", "onnxruntime"], ["onnxruntime", "webgpu", "onnxruntime"]]) {
  test(`each kind of decoder makes the right tokens on ${engine}, ${device}`, async () => {
    for (const [name, query, examples, parts] of GENERATORS) {
      const workbench = await app.open({ ...GENERATE, ...query, runtime, device });
      const report = await workbench.measure([...folder(name), ...examples]);
      const { token_ids, text, first_token_ms, tokens_per_second, steps_ms, cache_bytes } = report.generation;
      assert.deepEqual([report.job, token_ids, text], ["generate", right(name).token_ids, right(name).text ?? ""], name);
      assert.equal(ran(report), `${engine} ${device} passed`, name);
      assert.deepEqual([steps_ms.length, report.throughput.items_per_run, (report.parts ?? []).map(({ name }) => name).sort()], [12, 12, parts]);
      assert.ok([first_token_ms, tokens_per_second, cache_bytes].every((figure) => figure > 0));
      assert.equal(report.sound?.seconds, name === "whisper" ? 0.6 : undefined);
      await workbench.page.close();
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

test("it ends at the end of the text, but a comparison holds the count, and shows both texts of a lossy build", async () => {
  const { token_ids } = right("chat");
  const ending = { name: "generation_config.json", mimeType: "application/json", buffer: Buffer.from(`{"eos_token_id": [2, ${token_ids[2]}]}`) };
  const workbench = await app.open({ ...GENERATE, prompt });
  await workbench.pick(folder("chat"));
  const { generation } = await workbench.measure(ending);
  assert.deepEqual([generation.token_ids, generation.has_ended], [token_ids.slice(0, 3), true]);
  await workbench.set("job", "compare");
  const { cells, ratio } = await workbench.run();
  assert.deepEqual(cells.map(({ state, report }) => [state, report.generation.token_ids.length]), Array(2).fill(["measured", 12]));
  assert.ok(ratio > 0 && token_ids.length === 12 && right("chat").text.startsWith(cells[1].report.generation.source_text));

  await workbench.goto({ ...GENERATE, prompt, dtype: "q4" });
  const texts = { name: "prompts.txt", mimeType: "text/plain", buffer: Buffer.from("A dog.\nTwo birds sing.\n") };
  await workbench.pick(folder("chat"));
  const { quality, generation: lossy, check } = await workbench.measure(texts);
  assert.deepEqual([quality.task, quality.examples, quality.is_source, check.status, lossy.source_text], ["tokens", 3, false, "passed", right("chat").text]);
  assert.ok(quality.agreement > 0.3 && quality.agreement < 1, `${quality.agreement}`);
  assert.equal(await workbench.id("generated").count(), 2);
});

test("a repo's parts are found, each in its own precision, and a search gives them all", async () => {
  const workbench = await app.open({ ...GENERATE, hub: hub.url, model: "acme/t5", prompt, "part.decoder.dtype": "fp16", run: 1 });
  const { parts, build } = await workbench.report();
  assert.deepEqual(parts.map(({ name, arithmetic, calls }) => [name, /fp16/.test(arithmetic), calls]), [["encoder", false, 1], ["decoder", true, 1], ["with-past", false, 11]]);
  assert.equal(build.file_bytes, parts.reduce((sum, { file_bytes }) => sum + file_bytes, 0));
  const search = { job: "best", goal: "size", "min-agreement": 0.2, "vary.runtime": "rust", "vary.dtype": "source,fp16" };
  const { cells, winners } = await (await workbench.goto({ ...GENERATE, hub: hub.url, model: "acme/t5", prompt, ...search, run: 1 })).report();
  const files = unzipSync(await workbench.download("download-model"));
  assert.deepEqual([cells[winners.rust].config.dtype, Object.keys(files).length], ["fp16", 3]);
  assert.equal(Object.values(files).reduce((sum, { length }) => sum + length, 0), cells[winners.rust].file_bytes);
});

test("with no tokenizer it runs on synthetic ids, wonnx says why it cannot, and what cannot work says so", async () => {
  const workbench = await app.open({ ...GENERATE, device: "webgpu", "dim.sequence_length": 5 });
  const report = await workbench.measure(fixture("zoo/llama-q4/model.onnx"));
  assert.deepEqual([ran(report), report.generation.prompt_tokens, report.timed_on, report.quality.real], ["rten cpu passed", 5, "synthetic", false]);
  assert.match(report.fallback, /wonnx is built for fixed shapes/);
  const cases = [
    [{ prompt }, [fixture("zoo/gpt2/model.onnx")], /needs the model's tokenizer\.json/],
    [{}, [fixture("zoo/bert/model.onnx")], /does not generate/],
    [{}, [fixture("workloads/whisper/decoder_model_merged.onnx")], /needs its encoder part/],
    [{ "max-new-tokens": 300 }, folder("chat"), /pass the 256 positions/],
    [{ "part.encoder.dtype": "fp16" }, folder("chat"), /no part "encoder"\. Use one of: decoder/],
    [{ batch: 2 }, folder("chat"), /one text at a time/],
    [{ job: "stream" }, [fixture("zoo/wav2vec2/model.onnx")], /state\.INPUT=OUTPUT/],
  ];
  for (const [query, files, words] of cases) {
    await (await workbench.goto({ ...GENERATE, ...query, run: 1 })).pick(files);
    assert.match(await workbench.error(), words);
  }
});

test("a stream gives Python's probabilities on each runtime, and its pairs can be corrected", async () => {
  const farthest = async (workbench) => Math.max(...[...(await workbench.outputs()).output.values].map((value, at) => Math.abs(value - right("detector")[at])));
  for (const [runtime, device] of [["rust", "cpu"], ["onnxruntime", "cpu"], ["onnxruntime", "webgpu"]]) {
    const workbench = await app.open({ ...BRIEF, runtime, device });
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
      assert.ok((await farthest(workbench)) > 0.01);
    }
  }
});

test("a stream's agreement is over all of it, and a plain run of a sound has its real-time factor", async () => {
  const workbench = await app.open({ ...BRIEF, job: "stream", dtype: "int8-weights" });
  const { quality, stream, timed_on } = await workbench.measure(folder("detector"));
  assert.deepEqual([stream.chunks, timed_on, quality.real, quality.agreement > 0.9 && quality.agreement < 1], [313, "synthetic", false, true]);
  const seconds = async (query, files) => {
    const { sound, real_time_factor, latency_ms } = await (await workbench.goto({ ...BRIEF, ...query })).measure(files);
    assert.equal(real_time_factor, sound && latency_ms.mean / 1000 / sound.seconds);
    return sound && [sound.seconds, sound.is_made, sound.is_guessed];
  };
  assert.deepEqual(await seconds({}, folder("detector")), [0.032, false, false]);
  assert.deepEqual(await seconds({ batch: 2 }, fixture("zoo/wav2vec2/model.onnx")), [2, false, true]);
  assert.equal(await seconds({}, fixture("zoo/bert/model.onnx")), undefined);
});

test("a pipeline times each part's calls together, and says what it leaves out", async (t) => {
  const home = scratch(t);
  const files = [["resnet", "det.onnx"], ["bert", "ocr_rec.onnx"]].map(([zoo, name]) => (cpSync(fixture(`zoo/${zoo}/model.onnx`), join(home, name)), join(home, name)));
  const workbench = await app.open(BRIEF);
  await workbench.pick(files);
  await workbench.id("offer-pipeline").click();
  assert.deepEqual((await workbench.report()).parts.map(({ name, calls }) => [name, calls]), [["det", 1], ["ocr_rec", 1]]);
  await workbench.set("part.ocr_rec.calls", 12);
  await workbench.set("part.ocr_rec.shape.input_ids", "1x7");
  await workbench.set("part.ocr_rec.dtype", "int8");
  const report = await workbench.run();
  const [det, rec] = report.parts;
  assert.deepEqual([rec.calls, rec.inputs.attention_mask, rec.arithmetic.includes("int8"), det.arithmetic, report.check.status], [12, [1, 7], true, "fp32", "passed"]);
  assert.ok(Math.abs(det.share + rec.share - 1) < 1e-9 && Math.abs(det.ms + rec.ms - report.latency_ms.mean) < 1e-6);
  assert.deepEqual([report.quality.is_source, kinds(report).includes("idle-work")], [false, false]);
  await workbench.page.getByText("Your own code between the parts").waitFor();
});

test("the command generates, streams, chains and gates them", async (t) => {
  const shell = new Shell(t);
  const brief = [...QUICK, "--iterations", "2"];
  const sound = ["--examples", absolute("examples/sounds/mono-16k.wav")];
  const { generation } = await shell.json(["generate", absolute("workloads/whisper/decoder_model_merged.onnx"), ...sound, "--max-new-tokens", "12", ...brief]);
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
