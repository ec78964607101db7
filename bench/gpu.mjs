// wonnx beside ONNX Runtime Web on the same adapter: what each asks of the GPU, which is the same on any, and their times.

import { readFileSync } from "node:fs";
import { openLab } from "./support/lab.mjs";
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

/** What one run asks of the GPU on each engine. Then the race, where a round is one run of each. */
async function countAndRace(engines, file, settings) {
  const channel = new BroadcastChannel("gpu-count");
  const counted = async (engine) => {
    const take = () => new Promise((resolve) => ((channel.onmessage = ({ data }) => data && resolve(data)), channel.postMessage(null)));
    await engine.time(1);
    await take();
    await engine.time(1);
    return take().finally(engine.end);
  };
  const ours = (kernels) => engines.ours(file, "wonnx", 1, { kernels, settings });
  const tuned = await ours("tuned");
  const bare = () => engines.bare(file, tuned.plan, 1, "webgpu");
  const counts = [await counted(tuned), await counted(await bare())];
  return { counts, ...(await engines.interleave([await ours("tuned"), await bare()], 3, 1, { warmups: 1 })) };
}

export default async function ({ site, zoo, target, figure }) {
  const counting = (path) => `import "/bench/support/count-gpu.js";\n${readFileSync(path, "utf8")}`;
  const files = { "/gpu.js": counting("dist/gpu.js"), "/bench/support/bare-ort.js": counting("bench/support/bare-ort.js") };
  for (const [name, path, dims, phase] of cases(zoo).filter(([name]) => new RegExp(process.env.MODELS ?? "").test(name))) {
    const sizes = Object.fromEntries(Object.entries(dims).map(([axis, size]) => [`dim.${axis}`, size]));
    const workbench = await site.open({ device: "webgpu", warmup: 1, iterations: 1, "ignore-cache": 1, judge: "timed", ...sizes, ...(phase && { phase }) });
    const { engine, fallback, check, environment: { adapter } } = await workbench.measure(path());
    await site.closeTabs();
    figure(name, `${fallback ?? engine}, on ${adapter.name}${adapter.software ? " (software: its times are not a GPU's)" : ""}`);
    target("  ran on wonnx and passed the check", Number(engine === "wonnx" && check.status === "passed"), { atLeast: 1 });

    const lab = await openLab(site, { files });
    const { counts: [ours, theirs], ratio, ms } = await lab.use(path(), countAndRace, { dims, phase }).finally(lab.close);
    await site.closeTabs();
    const both = (what) => `${what}: ${ours[what]} ÷ ONNX Runtime's ${theirs[what]}`;
    target(`  ${both("dispatches")}`, ours.dispatches / theirs.dispatches, { atMost: 1 });
    target(`  ${both("warps")}`, ours.warps / theirs.warps, { atMost: 2 });
    target(`  lanes with work, beside its ${theirs.lanes.toFixed(2)}`, ours.lanes, { atLeast: 0.95 });
    target(`  read-backs, beside its ${theirs.readBacks}`, ours.readBacks, { atMost: 1 });
    figure("  MB of the buffers that the shaders read and write, and its", [ours, theirs].map(({ bytes }) => (bytes / 1e6).toFixed(0)).join(", "));
    target(`  time: ${ms.map(Math.round).join(" ÷ its ")} ms`, ratio, { atMost: 1 });
  }
}
