// Every snippet and folder that is handed out for an `ort`, run in that library as npm installs it.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { unzipSync } from "fflate";
import { site } from "./site.mjs";
import { runOnUsersSite } from "./users-site.mjs";
import { fixture, minilm } from "./workbench.mjs";

const app = site();
const SEARCH = { device: "cpu", threads: 1, warmup: 1, iterations: 2, job: "best", optimize: "O2", judge: "timed", "min-agreement": 0 };
const folder = (name) => readdirSync(fixture(`workloads/${name}`)).map((file) => fixture(`workloads/${name}/${file}`));
const under = (start, zip) => Object.fromEntries(Object.entries(unzipSync(zip)).map(([path, bytes]) => [start + path, bytes]));
const chat = JSON.parse(readFileSync(fixture("workloads/chat.json"), "utf8"));

/** Searches on that `ort`. Each of the two functions that it returns runs a snippet, with more code after it. */
async function handedOut(ort, query, files) {
  const workbench = await app.open({ ...SEARCH, ort, "vary.dtype": "source", ...query });
  const { cells } = await workbench.measure(files);
  assert.deepEqual(cells.map(({ state, report }) => [state, report?.environment.ort.name]), [["measured", ort]]);
  const context = workbench.page.context();
  const name = await workbench.id("download-best").getAttribute("download");
  const build = await workbench.download("download-best");
  const layout = (await workbench.id("download-layout").count()) && under("/models/", await workbench.download("download-layout"));
  const library = `@${ort === "transformers-2" ? "xenova" : "huggingface"}/transformers`;
  return {
    inRuntime: async (code) =>
      runOnUsersSite(context, name.endsWith(".zip") ? under("/", build) : { [`/${name}`]: build }, `${await workbench.id("snippet-onnxruntime").textContent()} ${code}`, ort),
    inLibrary: async (code) =>
      runOnUsersSite(context, layout, `${await workbench.id("snippet-transformers").textContent()}
        import * as library from "${library}";
        const id = "${Object.keys(layout)[0].split("/")[2]}";
        ${code}`, ort),
  };
}

for (const ort of ["default", "transformers-4", "transformers-3", "transformers-2"]) {
  test(`a chat model makes the right tokens on ${ort}`, async () => {
    const { inRuntime, inLibrary } = await handedOut(ort, { workload: "generate", "max-new-tokens": 12, prompt: chat.prompt }, folder("chat"));
    const generate = ort === "transformers-2" ? "(await model.generate(input_ids, { max_new_tokens: 12 }))[0]" : "(await model.generate({ ...inputs, max_new_tokens: 12 })).data";
    const [ids, made] = await inLibrary(`const tokenizer = await library.AutoTokenizer.from_pretrained(id);
      const inputs = tokenizer(tokenizer.apply_chat_template([{ role: "user", content: ${JSON.stringify(chat.prompt)} }], { add_generation_prompt: true, tokenize: false }), { add_special_tokens: false });
      const { input_ids } = inputs;
      export default [input_ids.data, ${generate}].map((tokens) => Array.from(tokens, Number));`);
    assert.deepEqual([made.slice(ids.length), await inRuntime(`export default await generate([${ids}]);`)], [chat.token_ids, chat.token_ids]);
  });

  test(`a stream's code carries its state on ${ort}`, async () => {
    const { inRuntime } = await handedOut(ort, { workload: "stream" }, folder("detector"));
    const [first, second] = await inRuntime(`const wave = Float32Array.from({ length: 512 }, (_, at) => Math.sin(at));
      const heard = async () => Object.values(await push(wave))[0].data[0];
      export default [await heard(), await heard()];`);
    assert.ok(Number.isFinite(first) && Number.isFinite(second) && first !== second, `${first}, ${second}`);
  });

  if (ort === "default") continue;

  test(`Whisper's folder and its code hear the same on ${ort}`, async () => {
    const query = { workload: "generate", "max-new-tokens": 6, language: "en", "part.encoder.dtype": "int8-weights" };
    const { inRuntime, inLibrary } = await handedOut(ort, query, [...folder("whisper"), fixture("examples/sounds/mono-16k.wav")]);
    const { num_mel_bins, max_source_positions } = JSON.parse(readFileSync(fixture("workloads/whisper/config.json"), "utf8"));
    const dims = [1, num_mel_bins, 2 * max_source_positions];
    const features = `"float32", Float32Array.from({ length: ${dims[1] * dims[2]} }, (_, at) => Math.sin(at)), [${dims}]`;
    const heard = await inRuntime(`export default await generate({ input_features: new ort.Tensor(${features}) }, 6);`);
    const generate =
      ort === "transformers-2"
        ? `(await model.generate(features, { max_new_tokens: 9, forced_decoder_ids: (await library.WhisperTokenizer.from_pretrained(id)).get_decoder_prompt_ids({ language: "en", task: "transcribe" }) }))[0]`
        : '(await model.generate({ input_features: features, is_multilingual: true, language: "en", max_new_tokens: 6 })).data';
    assert.deepEqual(await inLibrary(`const features = new library.Tensor(${features}); export default Array.from(${generate}, Number).slice(-6);`), heard);
  });

  if (ort === "transformers-4") continue;

  test(`MiniLM in int8 tells a kitten from taxes on ${ort}`, async () => {
    const files = await Promise.all(["onnx/model.onnx", "tokenizer.json", "config.json", "tokenizer_config.json"].map(minilm));
    const { inRuntime, inLibrary } = await handedOut(ort, { "vary.dtype": "int8", "dim.sequence_length": 8 }, files);
    assert.deepEqual(await inRuntime("export default outputs.last_hidden_state.dims;"), [1, 8, 384]);
    const [kitten, taxes] = await inLibrary(`const inputs = (await library.AutoTokenizer.from_pretrained(id))(["A cat sleeps.", "The kitten is napping.", "Taxes are due."], { padding: true });
      const [cat, ...others] = library.mean_pooling((await model(inputs)).last_hidden_state, inputs.attention_mask).tolist();
      export default others.map((other) => library.cos_sim(cat, other));`);
    assert.ok(kitten > 0.5 && taxes < 0.2, `${kitten}, ${taxes}`);
  });
}
