// The engine's npm package, installed from its tarball in a Vite app, gives what ONNX Runtime Web and stock Transformers.js give.
/* global library, ort */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { float16Bits } from "../../public/kit/elements.js";
import { assertClose, readNpz } from "./npz.mjs";
import { TEST_PACKAGE } from "./site.mjs";
import { modelFiles, packEngine, stockSite, visit, viteApp } from "./vite-app.mjs";
import { fixture, launchOptions, minilm } from "./workbench.mjs";

const folder = mkdtempSync(join(tmpdir(), "workbench-"));
const servers = [];
let browser, tarball, app, files, ours, stock;

async function opened(starting) {
  servers.push(await starting);
  return visit(browser, servers.at(-1));
}

before(async () => {
  const [quantized] = await Promise.all(["onnx/model_quantized.onnx", "tokenizer.json", "config.json", "tokenizer_config.json"].map(minilm));
  files = { ...modelFiles("minilm", join(quantized, "..")), ...modelFiles("chat", fixture("workloads/chat")), ...modelFiles("whisper", fixture("workloads/whisper")) };
  tarball = packEngine(join(TEST_PACKAGE, "dist"), folder);
  app = await viteApp(join(folder, "app"), tarball);
  browser = await chromium.launch(launchOptions({ webgpu: false }));
  ours = await opened(app.built({ files }));
  stock = await opened(stockSite({ files }));
});

after(async () => {
  await browser?.close();
  await Promise.all(servers.map((server) => server.close()));
  rmSync(folder, { recursive: true });
});

/** What `script` gives on our engine, and on the stock one. */
const onBoth = async (script, argument) => [await ours.evaluate(script, argument), await stock.evaluate(script, argument)];
const asArray = (values) => ({ values: { type: "f4", shape: [values.length], values } });
const assertNear = (got, expected, tolerance) => assertClose(asArray(got), asArray(expected), tolerance);

async function pipelines() {
  const embed = await library.pipeline("feature-extraction", "minilm");
  const embeddings = (await embed(["A cat sleeps.", "Taxes are due in April."], { pooling: "mean", normalize: true })).tolist();
  const generate = await library.pipeline("text-generation", "chat", { dtype: "fp32" });
  const reply = async (content, options) => (await generate(content, { max_new_tokens: 12, return_full_text: false, ...options }))[0].generated_text;
  // Sampling from the best one token takes the library's own small models.
  const replies = [await reply("The cat sat on the mat."), ...(await Promise.all([reply("One"), reply("Two", { do_sample: true, top_k: 1 })]))];
  const transcribe = await library.pipeline("automatic-speech-recognition", "whisper", { dtype: "fp32", device: "wasm" });
  // The fixture's tokenizer lacks Whisper's special tokens, so its text is the tokens' numbers.
  transcribe.tokenizer._decode_asr = ([{ tokens }]) => [tokens.join(" "), {}];
  const heard = [];
  for (const pitch of [0.1, 0.9]) {
    const sound = Float32Array.from({ length: 16000 }, (_, at) => Math.sin(at * pitch) * Math.sin(at / 900));
    heard.push((await transcribe(sound, { max_new_tokens: 10 })).text);
  }
  await Promise.all([embed, generate, transcribe].map((pipeline) => pipeline.dispose()));
  return { embeddings, replies, heard, dtype: embed.model.sessions.model.config.dtype, threads: library.env.backends.onnx.wasm.numThreads };
}

let stockAnswers;
for (const [server, isolated] of [["built", true], ["built", false], ["dev", true], ["dev", false]]) {
  test(`Transformers.js embeds, generates and transcribes on the engine: ${server}, ${isolated ? "isolated" : "not isolated"}`, async () => {
    stockAnswers ??= await stock.evaluate(pipelines);
    const page = await opened(app[server]({ isolated, files }));
    const fetched = [];
    page.on("request", (request) => fetched.push(request.url()));
    await page.evaluate((threads) => threads && (library.env.backends.onnx.wasm.numThreads = threads), isolated && 2);
    const { embeddings, replies, heard, dtype, threads } = await page.evaluate(pipelines);
    assert.deepEqual([replies, heard, dtype, threads], [stockAnswers.replies, stockAnswers.heard, "q8", isolated ? 2 : 1]);
    assert.ok(heard.every(Boolean) && replies.every(Boolean));
    for (const [row, embedding] of embeddings.entries()) {
      const cosine = embedding.reduce((sum, value, at) => sum + value * stockAnswers.embeddings[row][at], 0);
      assert.ok(cosine > 0.99, `${cosine}`);
    }
    assert.deepEqual(fetched.filter((url) => /ort-wasm/.test(url)), []);
    await page.close();
  });
}

test("Transformers.js runs on the engine in an app's own worker, and with only the global set", async () => {
  const generate = async ({ env, pipeline }, device) => {
    Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
    const pipe = await pipeline("text-generation", "chat", { dtype: "fp32", device });
    return { text: (await pipe("One", { max_new_tokens: 6 }))[0].generated_text, isStock: "web" in env.backends.onnx.versions };
  };
  const root = join(folder, "app-with-worker");
  mkdirSync(root);
  writeFileSync(join(root, "worker.js"), `import * as library from "onnx-workbench-engine/transformers"; (${generate})(library).catch(String).then(postMessage);`);
  const main = `import "onnx-workbench-engine/register";
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    const inPage = import("@huggingface/transformers").then((library) => (${generate})(library, "auto"));
    Promise.all([inPage, new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)))]).then((both) => (window.both = both));`;
  servers.push(await (await viteApp(root, tarball, main)).built({ files }));
  const page = await visit(browser, servers.at(-1), "both");
  const { text } = await stock.evaluate(`(${generate})(library)`);
  assert.deepEqual(await page.evaluate("both"), Array(2).fill({ text, isStock: false }));
  await page.close();
});

test("with the library in a chunk of its own, the import says what to do, and that works", async () => {
  const split = { rollupOptions: { output: { manualChunks: (id) => (id.includes("@huggingface") ? "library" : undefined) } } };
  const served = async (name, main) => servers[servers.push(await (await viteApp(join(folder, name), tarball, main, split)).built({ files })) - 1];
  await assert.rejects(visit(browser, await served("split")), /chunk of its own/);
  const main = `import "onnx-workbench-engine/register"; import("onnx-workbench-engine/transformers").then((library) => (window.library = library));`;
  const page = await visit(browser, await served("split-in-order", main));
  assert.equal(await page.evaluate(() => "web" in library.env.backends.onnx.versions), false);
  await page.close();
});

/** In the page: a fixture's description and outputs, on arrays in the form of `readNpz`. */
async function infer({ path, inputs, data }) {
  const url = `/${path}/model.onnx`;
  const externalData = data && [{ path: data, data: `/${path}/${data}` }];
  const session = await ort.InferenceSession.create(data ? url : await (await fetch(url)).arrayBuffer(), { externalData });
  const tensor = ({ name, type }) => [name, new ort.Tensor(type, inputs[name].values, inputs[name].shape)];
  const made = await session.run(Object.fromEntries(session.inputMetadata.map(tensor)));
  await session.release();
  const read = ([name, { type, dims, data }]) => [name, { type: `${type} ${data.constructor.name}`, shape: dims, values: Array.from(data, Number) }];
  return { ports: [session.inputNames, session.outputNames, session.inputMetadata], outputs: Object.fromEntries(Object.entries(made).map(read)) };
}

test("a session has ONNX Runtime's names, types and outputs", async () => {
  const cases = { "zoo/bert": 1e-4, "zoo/bert-fp16": 1e-2, "zoo/llama-q4": 1e-2, "zoo/convnext-dynamo": 1e-4, "operators/logic": 1e-4, "operators/resizes": 1e-3, "odd-files/scalar-input": 1e-6 };
  for (const [name, tolerance] of Object.entries(cases)) {
    const inputs = readNpz(readFileSync(fixture(`${name}/inputs.npz`)));
    const [got, expected] = await onBoth(infer, { path: fixture(name), inputs, data: name.endsWith("dynamo") ? "model.onnx.data" : undefined });
    assert.deepEqual(got.ports, expected.ports, name);
    assertClose(got.outputs, expected.outputs, tolerance);
  }
});

test("a model that is lowered at its inputs' sizes runs at one size after another", async () => {
  /** One `SpaceToDepth` with blocks of 2, from x [1, 1, h, w] to y. */
  const MODEL = "CAg6VQomCgF4EgF5IgxTcGFjZVRvRGVwdGgqEAoJYmxvY2tzaXplGAKgAQISAWdaHQoBeBIYChYIARISCgIIAQoCCAEKAxIBaAoDEgF3YgkKAXkSBAoCCAFCBAoAEA0=";
  async function atEachSize(model) {
    const session = await ort.InferenceSession.create(Uint8Array.from(model));
    const made = [];
    for (const side of [2, 4, 2, 6, 8, 10, 4]) {
      const { y } = await session.run({ x: new ort.Tensor(Float32Array.from({ length: 2 * side }, (_, at) => at + made.length), [1, 1, 2, side]) });
      made.push([y.dims, [...y.data]]);
    }
    await session.release();
    return made;
  }
  assert.deepEqual(...(await onBoth(atEachSize, [...Buffer.from(MODEL, "base64")])));
});

/** In the page: `step(session, past, token)` runs the chat fixture, and notes its logits in `seen`. */
function defineDecoder() {
  window.decoder = async (options) => {
    const open = () => ort.InferenceSession.create("/models/chat/onnx/model.onnx", options);
    const session = await open();
    const caches = session.inputMetadata.filter(({ name }) => name.startsWith("past"));
    const empty = Object.fromEntries(caches.map(({ name, shape }) => [name, new ort.Tensor("float32", [], [1, shape[1], 0, shape[3]])]));
    const seen = [];
    const step = async (past, token, on = session) => {
      const { 2: length } = past[caches[0].name].dims;
      const row = (values) => new ort.Tensor("int64", values, [1, values.length]);
      const made = await on.run({ ...past, input_ids: row([token]), position_ids: row([length]), attention_mask: row(Array(length + 1).fill(1)) });
      seen.push(...made.logits.data);
      return Object.fromEntries(caches.map(({ name }) => [name, made[name.replace("past_key_values", "present")]]));
    };
    const text = async (tokens, past = empty) => (tokens.length ? text(tokens.slice(1), await step(past, tokens[0])) : past);
    return { session, open, empty, seen, step, text, first: (past) => past[caches[0].name] };
  };
}

/** Each starts from a cache that our engine holds in its worker. */
const CACHE_USES = {
  "is fed twice": async ({ text, step }, past) => text([7, 8], await step(past, 5).then(() => step(past, 6))),
  "is fed to two runs at once": ({ step }, past) => Promise.all([step(past, 5), step(past, 6)]),
  "takes turns with another text": async ({ text, step }, past) => {
    let other = await text([20, 21, 22]);
    for (const token of [5, 6, 7]) [past, other] = [await step(past, token), await step(other, token)];
  },
  "moves to another session and back": async ({ open, step }, past) => {
    const other = await open();
    await step(await step(await step(await step(past, 5, other), 6, other), 7, other), 8);
    await other.release();
  },
  "is read after later runs": async ({ text, seen, first }, past) => {
    const later = await text([5, 6], past);
    seen.push(...(await first(past).getData()), ...(await first(later).getData()));
    await text([7], later);
  },
  "is written to": async ({ step, first }, past) => {
    (await first(past).getData()).fill(0.5);
    const next = await step(past, 5);
    first(past).data.fill(-1);
    await step(past, 5);
    await step(await step(next, 6), 7);
  },
  "outlives a failed run": async ({ step }, past) => {
    await step(past, 1e6).then(() => Promise.reject(new Error("It ran.")), () => {});
    await step(past, 5);
  },
  "outlives its session": async ({ session, seen, first }, past) => {
    await session.release();
    seen.push(...first(past).data);
  },
};

for (const [use, script] of Object.entries(CACHE_USES)) {
  test(`a cache that ${use} gives ONNX Runtime's answers`, async () => {
    await onBoth(defineDecoder);
    const [got, expected] = await onBoth(`decoder().then(async (own) => {
      const past = await own.text([10, 11, 12, 13]);
      const { location } = own.first(past);
      await (${script})(own, past);
      await own.session.release().catch(() => {});
      return { location, seen: own.seen };
    })`);
    assert.equal(got.location, "worker");
    assertNear(got.seen, expected.seen, 1e-4);
  });
}

test("the data of a cache is at hand for an app that reads it from the start, or asks for it so", async () => {
  await ours.evaluate(defineDecoder);
  const said = await ours.evaluate(async () => {
    const length = ({ first }, past) => Promise.resolve().then(() => first(past).data.length).catch((error) => error.message);
    const [reading, asking, late] = [await window.decoder(), await window.decoder({ preferredOutputLocation: "cpu" }), await window.decoder()];
    const start = await reading.text([1]);
    const said = [await length(reading, start), await length(reading, await reading.text([2, 3], start))];
    for (const own of [asking, late, late]) said.push(await length(own, await own.text([1, 2, 3])));
    await Promise.all([reading, asking, late].map(({ session }) => session.release()));
    return said;
  });
  assert.deepEqual(said.toSpliced(3, 1), [1, 3, 3, 3].map((tokens) => tokens * said[0]));
  assert.match(said[3], /"present\.0\.key" stays in the engine's worker.*getData\(\).*preferredOutputLocation/);
});

test("no cache crosses to the worker or back while Transformers.js generates", async () => {
  const page = await opened(app.built({ files }));
  const [chat, whisper] = await page.evaluate(async () => {
    let crossed = [];
    const note = (message) => crossed.push(...message.filter((part) => part instanceof ArrayBuffer).map((part) => new TextDecoder("latin1").decode(part)));
    window.Worker = class extends Worker {
      constructor(...given) {
        super(...given);
        this.addEventListener("message", ({ data }) => note(data));
      }
      postMessage(message, transfer) {
        note(message);
        super.postMessage(message, transfer);
      }
    };
    const namesPerStep = async (model, inputs) => {
      const steps = [];
      const put = () => steps.push(crossed.splice(0).join().match(/(past_key_values|present)\.\d+(\.[a-z]+)?\.(key|value)(?!::)|encoder_hidden_states/g)?.length ?? 0);
      await model.generate({ ...inputs, min_new_tokens: 10, max_new_tokens: 10, streamer: { put, end() {} } });
      return steps.slice(1);
    };
    const chat = await library.AutoModelForCausalLM.from_pretrained("chat", { dtype: "fp32" });
    const whisper = await library.AutoModelForSpeechSeq2Seq.from_pretrained("whisper", { dtype: "fp32" });
    return [
      await namesPerStep(chat, (await library.AutoTokenizer.from_pretrained("chat"))("The cat sat")),
      await namesPerStep(whisper, { input_features: library.full([1, 80, 100], 0.5) }),
    ];
  });
  assert.ok(chat[0] > 0 && whisper[0] > 0);
  assert.deepEqual(chat.slice(2), Array(8).fill(0));
  // Its two cross-attention outputs are empty after the first step, and come out as any other output does.
  assert.deepEqual(whisper.slice(3), Array(7).fill(2));
  await page.close();
});

test("runs overlap, and take their fetches in each form", async () => {
  async function overlap(isStock) {
    const session = await ort.InferenceSession.create(new Uint8Array(await (await fetch("/tests/fixtures/zoo/bert/model.onnx")).arrayBuffer()));
    const ids = new ort.Tensor(new BigInt64Array(3), [1, 3]);
    const feeds = Object.fromEntries(session.inputNames.map((name) => [name, name === "input_ids" ? ids : new ort.Tensor("int64", [1, 1, 1], [1, 3])]));
    const [name] = session.outputNames;
    const target = new ort.Tensor("float32", new Float32Array(96), [1, 3, 32]);
    const runs = [];
    for (const [token, fetches] of [[5n, [name]], [6n, { [name]: null }], [7n, { [name]: target }], [8n, { logSeverityLevel: 3 }]]) {
      ids.data.fill(token);
      runs.push(isStock ? await session.run(feeds) : session.run(feeds, fetches));
    }
    const made = (await Promise.all(runs)).map((outputs) => outputs[name]);
    await session.release();
    return [...made, isStock ? made[2] : structuredClone(target)].flatMap(({ data }) => [...data]);
  }
  assertNear(await ours.evaluate(overlap, false), await stock.evaluate(overlap, true), 1e-4);
});

test("what cannot work is refused with its cause, and the engine goes on", async () => {
  const said = await ours.evaluate(async () => {
    const { InferenceSession, Tensor } = ort;
    const create = (name, options) => InferenceSession.create(`/tests/fixtures/${name}.onnx`, options);
    const session = await create("zoo/bert/model");
    const ids = (...values) => new Tensor("int64", values, [1, values.length]);
    const run = (changes, fetches) => session.run({ ...Object.fromEntries(session.inputNames.map((name) => [name, ids(1)])), ...changes }, fetches);
    const disposed = ids(1);
    disposed.dispose();
    const attempts = [
      () => create("odd-files/unknown-operator/model"),
      () => create("odd-files/cut-off/model"),
      () => create("odd-files/lfs-pointer/model"),
      () => create("odd-files/missing-data/model"),
      () => create("absent"),
      () => InferenceSession.create("/index.html"),
      () => create("zoo/bert/model", { executionProviders: ["webgpu"] }),
      () => InferenceSession.create(7),
      () => library.pipeline("feature-extraction", "minilm", { device: "webgpu" }),
      () => new Tensor("string", ["a"]),
      () => new Tensor("float32", [1, 2], [3]),
      () => run({ input_ids: undefined }),
      () => run({ other: ids(1) }),
      () => run({ input_ids: new Tensor("int32", [1], [1, 1]) }),
      () => run({ input_ids: new Tensor("int64", [1]) }),
      () => run({ input_ids: ids(2 ** 40) }),
      () => run({ input_ids: ids(1e7) }),
      () => run({ input_ids: disposed }),
      () => run({}, ["other"]),
      async () => `${Object.values(await run({}))[0].dims}`,
      () => session.release().then(run),
    ];
    const said = [];
    for (const attempt of attempts) said.push(await Promise.resolve().then(attempt).catch((error) => error.message));
    return said;
  });
  const expected = [
    /cannot run \S*Sparkle.*ONNX Runtime Web/, /cut off/, /LFS/, /"model\.onnx\.data".*externalData/, /absent\.onnx answered 404/, /index\.html answered with a web page/,
    /only webgpu.*"wasm"/,
    /an address, an ArrayBuffer/, /device "webgpu"/, /type "string"/, /2 elements.*\[3\]/, /"input_ids" is missing/, /no input "other"/, /as int64, and was given int32/,
    /as \[\w+,\w+\], and was given \[1\]/, /1099511627776.*32 bits/, /Gather/, /disposed/, /no output "other"/, /^1,1,32$/, /released/,
  ];
  expected.forEach((pattern, at) => assert.match(said[at], pattern));
});

test("after a crash, a new session gets a new engine", async () => {
  const page = await opened(app.built());
  const [crash, dims] = await page.evaluate(async () => {
    const run = async (name) => {
      const session = await ort.InferenceSession.create(`/tests/fixtures/${name}.onnx`);
      const tensor = ({ name, type, shape }) => {
        const dims = shape.map((size) => (typeof size === "number" ? size : 1));
        return [name, new ort.Tensor(type, Array(dims.reduce((a, b) => a * b, 1)).fill(0), dims)];
      };
      return `${Object.values(await session.run(Object.fromEntries(session.inputMetadata.map(tensor))))[0].dims}`;
    };
    return [await run("engines/panic-on-input").catch((error) => error.message), await run("zoo/bert/model")];
  });
  assert.match(crash, /engine crashed.*Create its sessions again/s);
  assert.equal(dims, "1,1,32");
  await page.close();
});

test("without Float16Array, float16 is rounded as that would round it", async () => {
  const values = [0, -0, 1, -2.5, 0.1, 65504, 65519, 65520, Infinity, 2 ** -24, 2 ** -25, 3 * 2 ** -25, 2 ** -14, 1 + 2 ** -11, 1 + 3 * 2 ** -11, 2047.9, 1e-9];
  assert.deepEqual(values.map(float16Bits), await ours.evaluate((values) => [...new Uint16Array(window.Float16Array.from(values).buffer)], values));
});

test("an app in TypeScript finds the package's types", () => {
  const source = join(folder, "app/typed.ts");
  writeFileSync(source, `import { InferenceSession, Tensor, env } from "onnx-workbench-engine";
    import { pipeline } from "onnx-workbench-engine/transformers";
    env.wasm.numThreads = 2;
    const session: InferenceSession = await InferenceSession.create("model.onnx", { executionProviders: ["wasm"], graphOptimizationLevel: "all" });
    const { y }: Record<string, Tensor> = await session.run({ x: new Tensor("float32", [1], [1]) }, ["y"]);
    export const sizes: readonly number[] = [...y.dims, y.data.length, pipeline.length];
    // @ts-expect-error
    new Tensor("float", [1]);`);
  const flags = "--noEmit --strict --skipLibCheck --target es2022 --module esnext --moduleResolution bundler".split(" ");
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", source, ...flags], { stdio: "inherit" });
});
