// SmolLM2's 4-bit tokens per second: our generation loop on the Rust CPU engine, beside wllama.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { HOME } from "../../tests/browser/workbench.mjs";
import { openLab } from "./lab.mjs";

/** Blocks of 32 with one scale, as the ONNX file has. In Q4_K_M, most of this model's weights would get 5 bits or more. */
const TYPE = "Q4_0";
const PROMPT_TOKENS = 32;
const NEW_TOKENS = 32;
/** The prompt repeats these. The two files round differently, so they agree only on a text whose next word is in no doubt. */
const WORDS = "red dog seven river glass north bread".split(" ");

/** It is kept beside the zoo. */
function gguf() {
  const path = join(HOME, `smollm2-${TYPE}.gguf`);
  const script = ["bench/support/make_gguf.py", "HuggingFaceTB/SmolLM2-135M-Instruct", path, TYPE];
  if (!existsSync(path)) execFileSync(join(HOME, "py-zoo/bin/python"), script, { stdio: "pipe", maxBuffer: Infinity });
  return path;
}

async function race(engines, file, { threads, prompt, promptIds, tokens }) {
  const ours = await engines.generation(file, "rten", threads, promptIds, tokens);
  const theirs = await engines.wllama("/model.gguf", threads, prompt, tokens);
  const ids = (await ours.generate()).tokens;
  const { text, promptTokens } = await theirs.generate();
  if (promptTokens !== promptIds.length) throw new Error(`wllama made ${promptTokens} tokens of the prompt.`);
  return { ids, text, ...(await engines.interleave([ours, theirs], 5, 1, { warmups: 1 })) };
}

export async function raceWllama({ site, zoo, target, figure }, { name, path }) {
  const vocabulary = JSON.parse(readFileSync(zoo("smollm2", "vocab.json")));
  // The vocabulary spells a leading space so.
  const idOf = (word) => vocabulary[`Ġ${word}`];
  const words = Array.from({ length: PROMPT_TOKENS }, (_, at) => WORDS[at % WORDS.length]);
  const request = { prompt: ` ${words.join(" ")}`, promptIds: words.map(idOf), tokens: NEW_TOKENS };
  const lab = await openLab(site, { files: { "/model.gguf": readFileSync(gguf()) } });
  figure(`${name}: our file, and wllama's ${TYPE}`, `${[path(), gguf()].map((file) => (statSync(file).size / 1e6).toFixed(0)).join(" and ")} MB`);
  for (const threads of [1, 2]) {
    const { ids, text, ratio, ms } = await lab.use(path(), race, { threads, ...request });
    const setting = `${threads} thread${threads > 1 ? "s" : ""}`;
    figure(`${name} ÷ wllama, ${setting}: ${ms.map((each) => each.toFixed(1)).join(" ÷ ")} ms a token`, ratio.toFixed(2));
    figure(`  tokens per second after a prompt of ${PROMPT_TOKENS}: ours, and wllama's`, ms.map((each) => (1000 / each).toFixed(1)).join(" and "));
    const same = text.trim().split(" ").filter((word, at) => idOf(word) === ids[at]).length;
    target(`  ${name}, ${setting}: tokens that are the same`, same, { atLeast: NEW_TOKENS });
  }
  await lab.page.close();
  lab.close();
}
