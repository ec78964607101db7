// Our quantised builds beside those of Python's onnxruntime, and what the search for the best one costs.

import { copyFileSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { calibratedCases } from "./support/calibrated.mjs";
import { openLab } from "./support/lab.mjs";
import { peer } from "./support/models.mjs";

const LOADS = 4;
const SENTENCES = 32;
/** At its usual 800, DETR would take half an hour. */
const DETR_SIDE = 384;
const ON_ONNXRUNTIME = { device: "cpu", runtime: "onnxruntime", warmup: 1, iterations: 2 };

const lines = (name) => readFileSync(`crates/evaluator/src/text/${name}.txt`, "utf8").trim().split("\n");

/** The first file's time ÷ the second's, on bare ONNX Runtime Web. */
async function race(engines, _, plan) {
  const loaded = [];
  for (const file of document.querySelector("#lab").files) loaded.push(await engines.bare(file, plan, Math.min(4, navigator.hardwareConcurrency)));
  return (await engines.interleave(loaded, 7, Math.ceil(100 / (await loaded[0].time(2))[1]), { warmups: 2 })).ratio;
}

export default async function ({ site, zoo, target, figure }) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const write = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const run = async (query, files, download) => {
    const workbench = await site.open({ ...ON_ONNXRUNTIME, ...query });
    await workbench.drop(files);
    const outcome = await workbench.run();
    const path = download && write("ours.onnx", await workbench.download(download));
    await site.closeTabs();
    return { outcome, path };
  };
  /** Each file as it comes, on examples that neither was tuned on. */
  const judge = async (query, source, ours, theirs, others) => {
    copyFileSync(theirs, join(folder, "theirs.onnx"));
    const { outcome } = await run({ ...query, job: "sweep", "vary.file": "ours.onnx,theirs.onnx" }, [source, ours, join(folder, "theirs.onnx"), ...others]);
    const failed = outcome.cells.find(({ state }) => state.failed);
    if (failed) throw new Error(`${failed.file}: ${failed.state.failed}`);
    const [own, other] = outcome.cells.map(({ quality }) => quality);
    figure(`  agreement on ${own.examples} held-out examples: ours, theirs`, `${own.agreement.toFixed(4)}, ${other.agreement.toFixed(4)}`);
    figure("  MB: ours, theirs", [ours, theirs].map((path) => (statSync(path).size / 1e6).toFixed(1)).join(", "));
    return { gain: own.agreement - other.agreement, agreement: own.agreement, plan: outcome.cells[0].report.inputs };
  };
  const timeRatio = async (ours, theirs, plan) => {
    const lab = await openLab(site);
    let product = 1;
    for (let load = 0; load < LOADS; load += 2) product *= (await lab.use([ours, theirs], race, plan)) / (await lab.use([theirs, ours], race, plan));
    await site.closeTabs();
    lab.close();
    return product ** (1 / LOADS);
  };
  const memory = (name, { build, file_bytes }) => target(`${name}: the builder's peak memory ÷ the file`, build.builder_bytes / file_bytes, { atMost: 2.5 });

  const cases = {
    async MiniLM() {
      const [source, tokenizer, hubs] = [zoo("minilm"), zoo("minilm", "tokenizer.json"), zoo("minilm-int8")];
      const files = [source, tokenizer, write("sentences.txt", lines("sentences").slice(0, SENTENCES).join("\n"))];
      const heldOut = [tokenizer, write("held-out.txt", [...lines("sentences").slice(SENTENCES), ...lines("questions")].join("\n"))];
      const search = async (limits) => {
        const { outcome, path } = await run({ job: "best", "max-mb": 25, ...limits }, files, "download-best");
        const winner = outcome.cells[outcome.winners.onnxruntime];
        figure(`MiniLM, ${new URLSearchParams({ "max-mb": 25, ...limits })}: the winner`, winner.settings.map(([, value]) => value).join(", "));
        target("  its MB", winner.file_bytes / 1e6, { atMost: 25 });
        return { outcome, path, winner, ...(await judge({}, source, path, hubs, heldOut)) };
      };
      const { outcome, path, winner, gain, plan } = await search({});
      target("  its agreement − that of the Hub's file", gain, { atLeast: 0 });
      target("  its time ÷ that of the Hub's file", await timeRatio(path, hubs, plan), { atMost: 1.05 });
      const inferenceMs = outcome.cells[0].report.latency_ms.p50;
      target("  the whole search, in inferences of the timed sentence", outcome.elapsed_ms / inferenceMs, { atMost: 1000 });
      const atUsualSize = (await run({ iterations: 20 }, [source])).outcome.latency_ms.p50;
      target("  the same, in inferences of 128 tokens", outcome.elapsed_ms / atUsualSize, { atMost: 1000 });
      figure("  seconds, cells", `${(outcome.elapsed_ms / 1000).toFixed(0)}, ${outcome.cells.length}`);
      memory("MiniLM", (await run({ optimize: "O2", dtype: winner.config.dtype }, [source])).outcome);
      target("  1 − its agreement", 1 - (await search({ "min-agreement": 0.998 })).agreement, { atMost: 0.002 });
    },
    async Attention() {
      const source = zoo("minilm");
      for (const tokens of [16, 128]) {
        const { outcome, path } = await run({ optimize: "O2", "dim.sequence_length": tokens }, [source], "download-model");
        target(`MiniLM at O2 ÷ its source, ${tokens} tokens`, await timeRatio(path, source, outcome.inputs), { atMost: 1 });
      }
    },
    "ResNet-50": () => calibrated("ResNet-50", "resnet50", 192),
    DETR: () => calibrated("DETR", "detr", 48, DETR_SIDE),
    async SmolLM2() {
      const [source, tokenizer, query] = [zoo("smollm2"), zoo("smollm2", "tokenizer.json"), { "dim.sequence_length": 16 }];
      const theirs = peer("q4", source, "smollm2-q4");
      const { outcome, path } = await run({ ...query, optimize: "O2", dtype: "q4" }, [source], "download-model");
      target("SmolLM2, q4: size ÷ that of MatMulNBitsQuantizer's", statSync(path).size / statSync(theirs).size, { atMost: 1 });
      target("  its agreement − theirs", (await judge(query, source, path, theirs, [tokenizer])).gain, { atLeast: 0 });
      memory("SmolLM2", outcome);
    },
    ...calibratedCases({ site, zoo, target, figure }, folder, timeRatio),
  };

  async function calibrated(name, model, count, side) {
    const [source, tuning, query] = [zoo(model), zoo("scenes", "tuning"), side ? { "image-size": `${side}x${side}`, "image-fit": "stretch" } : {}];
    const companions = ["config.json", "preprocessor_config.json"].map((file) => zoo(model, file));
    const theirs = peer("static", source, `${model}-static`, tuning, String(side ?? 0));
    const { outcome, path } = await run({ ...query, optimize: "O2", dtype: "int8-static", judge: "timed" }, [source, ...companions, tuning], "download-model");
    target(`${name}, int8-static: size ÷ that of quantize_static's`, statSync(path).size / statSync(theirs).size, { atMost: 1.05 });
    const heldOut = readdirSync(zoo("scenes", "held-out")).slice(0, count).map((file) => zoo("scenes/held-out", file));
    const { gain, plan } = await judge(query, source, path, theirs, [...companions, ...heldOut]);
    target("  its agreement − theirs", gain, { atLeast: 0 });
    target("  its time ÷ theirs", await timeRatio(path, theirs, plan), { atMost: 1.05 });
    memory(name, outcome);
  }

  for (const [name, measure] of Object.entries(cases)) if (new RegExp(process.env.MODELS ?? "").test(name)) await measure();
  rmSync(folder, { recursive: true });
}
