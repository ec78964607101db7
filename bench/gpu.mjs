// wonnx beside ONNX Runtime Web on the same adapter: what each asks of the GPU, which is the same on any, and their times.

import { readFileSync } from "node:fs";
import { firefoxOnLavapipe } from "../tests/browser/other-browsers.mjs";
import { openLab, useIn } from "./support/lab.mjs";
import { yolo } from "./support/models.mjs";

/** Small sizes, so that a software adapter finishes. */
const cases = (zoo) => [
  ["MiniLM", () => zoo("minilm"), { sequence_length: 32 }],
  ["ResNet-50", () => zoo("resnet50"), { height: 96, width: 96 }],
  ["MobileNetV2", () => zoo("mobilenetv2"), {}],
  ["DINOv2-small", () => zoo("dinov2"), { height: 112, width: 112 }],
  ["YOLO", yolo, { height: 160, width: 160 }],
  ["A step of SmolLM2", () => zoo("smollm2"), {}, "decode"],
];

/** What one run asks of the GPU on each engine. */
async function count(engines, file, settings) {
  const channel = new BroadcastChannel("gpu-count");
  const counted = async (engine) => {
    const take = () => new Promise((resolve) => ((channel.onmessage = ({ data }) => data && resolve(data)), channel.postMessage(null)));
    await engine.time(1);
    await take();
    await engine.time(1);
    return take().finally(engine.end);
  };
  const ours = await engines.ours(file, "wonnx", 1, { settings });
  return [await counted(ours), await counted(await engines.bare(file, ours.plan, 1, "webgpu"))];
}

/** A round is one run of each. */
async function race(engines, file, { rounds, ...settings }) {
  const ours = await engines.ours(file, "wonnx", 1, { settings });
  return engines.interleave([ours, await engines.bare(file, ours.plan, 1, "webgpu")], rounds, 1, { warmups: 1 });
}

const isChosen = (name) => new RegExp(process.env.MODELS ?? "").test(name);

/** Each engine's loop in the workbench, with its cache on the GPU. */
async function generation({ site, zoo, target, figure }) {
  const files = ["model.onnx", "tokenizer.json", "config.json"].map((name) => zoo("smollm2", name));
  const query = { job: "generate", device: "webgpu", warmup: 1, iterations: 1, "max-new-tokens": 3, prompt: "The sky is", "ignore-cache": 1 };
  const reports = [];
  for (const own of [{}, { dtype: "q4" }, { runtime: "onnxruntime" }]) {
    reports.push(await (await site.open({ ...query, ...own })).measure(files));
    await site.closeTabs();
  }
  const [ours, packed, theirs] = reports.map(({ generation, memory }) => ({ ms: 1000 / generation.tokens_per_second, mb: memory.gpu_bytes / 1e6 }));
  target("SmolLM2 generates on WebGPU, and passes the check", Number(reports.every(({ fallback, check }) => !fallback && check.status === "passed")), { atLeast: 1 });
  target(`  a token: ${Math.round(ours.ms)} ÷ ONNX Runtime's ${Math.round(theirs.ms)} ms`, ours.ms / theirs.ms, { atMost: 1 });
  figure("  a token in q4, ms", Math.round(packed.ms));
  figure("  MB on the GPU: ours, in q4, and ONNX Runtime's", [ours, packed, theirs].map(({ mb }) => Math.round(mb)).join(", "));
}

export default async function ({ site, zoo, target, figure }) {
  const counting = (path) => `import "/bench/support/count-gpu.js";\n${readFileSync(path, "utf8")}`;
  const files = { "/gpu.js": counting("dist/gpu.js"), "/bench/support/bare-ort.js": counting("bench/support/bare-ort.js") };
  for (const [name, path, dims, phase] of cases(zoo).filter(([name]) => isChosen(name))) {
    const sizes = Object.fromEntries(Object.entries(dims).map(([axis, size]) => [`dim.${axis}`, size]));
    const workbench = await site.open({ device: "webgpu", warmup: 1, iterations: 1, "ignore-cache": 1, judge: "timed", ...sizes, ...(phase && { phase }) });
    const { engine, fallback, check, environment: { adapter } } = await workbench.measure(path());
    await site.closeTabs();
    figure(name, `${fallback ?? engine}, on ${adapter.name}${adapter.software ? " (software: its times are not a GPU's)" : ""}`);
    target("  ran on wonnx and passed the check", Number(engine === "wonnx" && check.status === "passed"), { atLeast: 1 });

    const lab = await openLab(site, { files });
    const [ours, theirs] = await lab.use(path(), count, { dims, phase });
    const races = { time: await lab.use(path(), race, { dims, phase, rounds: 3 }).finally(lab.close) };
    await site.closeTabs();
    // Firefox looks for a result only every 100 ms, so a short run needs more rounds there.
    const onLavapipe = { dims, phase, rounds: phase ? 3 : 21 };
    if (firefoxOnLavapipe && adapter.software) races["time in Firefox on lavapipe"] = await useIn(firefoxOnLavapipe, {}, path(), race, onLavapipe);
    const both = (what) => `${what}: ${ours[what]} ÷ ONNX Runtime's ${theirs[what]}`;
    target(`  ${both("dispatches")}`, ours.dispatches / theirs.dispatches, { atMost: 1 });
    target(`  ${both("warps")}`, ours.warps / theirs.warps, { atMost: 2 });
    target(`  lanes with work, beside its ${theirs.lanes.toFixed(2)}`, ours.lanes, { atLeast: 0.95 });
    target(`  read-backs, beside its ${theirs.readBacks}`, ours.readBacks, { atMost: 1 });
    figure("  MB of the buffers that the shaders read and write, and its", [ours, theirs].map(({ bytes }) => (bytes / 1e6).toFixed(0)).join(", "));
    for (const [label, { ratio, ms }] of Object.entries(races)) target(`  ${label}: ${ms.map(Math.round).join(" ÷ its ")} ms`, ratio, { atMost: 1 });
  }
  if (isChosen("Generation")) await generation({ site, zoo, target, figure });
}
