// What judging costs beside its inferences, and how memory follows the number of examples.

import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { median, watchMemory } from "./support/lab.mjs";

const EXAMPLES = 100;
const ROUNDS = 3;
/** Each is one token, so that every sentence is as long as the timed one. */
const WORDS = "the night train leaves from a small station near river and people wait for it with coffee in winter".split(" ");
const WORDS_PER_SENTENCE = 22;

function writePhotos(zoo, folder, count) {
  const photos = readdirSync(zoo("photos", ""));
  mkdirSync(folder);
  for (let at = 0; at < count; at++) copyFileSync(zoo("photos", photos[at % photos.length]), join(folder, `${at}.jpg`));
  return folder;
}

/** The bare time is that of the timing loop, which runs the engine alone, on the source and then on the build. */
async function cost(site, runtime, dtype, files, iterations) {
  const workbench = await site.open({ device: "cpu", runtime, warmup: "auto", iterations, judge: "timed" });
  await workbench.drop(files);
  const source = await workbench.run();
  await workbench.set("dtype", dtype);
  await workbench.set("judge", "examples");
  const build = await workbench.run();
  await site.closeTabs();
  return { judge: build.phases_ms.judge, bare: build.quality.examples * (source.latency_ms.mean + build.latency_ms.mean) };
}

/** The most that the tab's process held while it judged. */
async function peakBytes(site, files) {
  const workbench = await site.open({ device: "cpu", dtype: "fp16", iterations: 3 });
  await workbench.drop(files);
  const stopWatching = await watchMemory(workbench.page, 200);
  await workbench.run();
  const { peak } = stopWatching();
  await site.closeTabs();
  return peak;
}

export default async function ({ site, zoo, target, figure }) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const sentence = (_, at) => Array.from({ length: WORDS_PER_SENTENCE }, (_, word) => WORDS[(at + word * (1 + (at % 7))) % WORDS.length]).join(" ");
  writeFileSync(join(folder, "sentences.txt"), Array.from({ length: EXAMPLES }, sentence).join("\n"));
  const [few, many] = [EXAMPLES, 1000].map((count) => writePhotos(zoo, join(folder, String(count)), count));
  const cases = [
    ["MiniLM, sentences of 24 tokens", "int8", [zoo("minilm"), zoo("minilm", "tokenizer.json"), join(folder, "sentences.txt")], 100],
    ["ResNet-50, photographs", "fp16", [zoo("resnet50"), zoo("resnet50", "preprocessor_config.json"), few], 20],
  ];
  for (const [name, dtype, files, iterations] of cases) {
    for (const runtime of ["rust", "onnxruntime"]) {
      const rounds = [];
      while (rounds.length < ROUNDS) rounds.push(await cost(site, runtime, dtype, files, iterations));
      target(`${name}, ${runtime}: judging ÷ bare inferences`, median(rounds.map(({ judge, bare }) => judge / bare)), { atMost: 1.3 });
      figure("  in each round, ms", rounds.map(({ judge, bare }) => `${Math.round(judge)} ÷ ${Math.round(bare)}`).join(", "));
    }
  }
  const peaks = [await peakBytes(site, [zoo("mobilenetv2"), few]), await peakBytes(site, [zoo("mobilenetv2"), many])];
  target("MobileNetV2: the tab's peak memory, 1,000 images ÷ 100", peaks[1] / peaks[0], { atMost: 1.15 });
  figure("  MB", peaks.map((bytes) => Math.round(bytes / 1e6)).join(", "));
  rmSync(folder, { recursive: true });
}
