// Whether times that cannot be in doubt come out so: a node with most of the work is the slowest, and more work is slower.

import { spawnSync } from "node:child_process";
import { fixture, renamed } from "../tests/browser/workbench.mjs";

const HEAVY_NODE = "/layers.2/dense/MatMul";
const ENGINES = [["cpu", "rust"], ["cpu", "onnxruntime"], ["webgpu", "rust"], ["webgpu", "onnxruntime"]];

function command(...args) {
  const flags = ["--device=cpu", "--threads=1", "--no-use-cache", "--browser", process.env.CHROMIUM];
  return spawnSync(process.execPath, ["cli/main.mjs", ...args, ...flags], { encoding: "utf8" });
}

async function heavyNode({ site, target }) {
  for (const [device, runtime] of ENGINES) {
    const workbench = await site.open({ device, runtime, threads: 1, iterations: 3, operators: 1 });
    const { engine, operators } = await workbench.measure(fixture("modules/heavy-node.onnx"));
    const longest = (isIt) => Math.max(...operators.filter(isIt).map(({ ms }) => ms));
    const ratio = longest(({ name }) => name === HEAVY_NODE) / longest(({ name }) => name !== HEAVY_NODE);
    target(`${engine} on ${device}: the heavy node ÷ the slowest other`, ratio, { atLeast: 1 });
    await workbench.tab("graph");
    const isNamed = /^MatMul takes the most time/.test(await workbench.id("findings").getByRole("listitem").first().textContent());
    target("  the findings name its operator (1 is yes)", Number(isNamed), { atLeast: 1 });
    await site.closeTabs();
  }
  const { stdout } = command("perf", fixture("modules/heavy-node.onnx"), "--op-tracing", "basic", "--top-k", "1");
  target("The command lists it first (1 is yes)", Number(stdout.match(/^.* cpu .*$/m)[0].includes(HEAVY_NODE)), { atLeast: 1 });
}

async function splitPipeline({ site, target }) {
  const workbench = await site.open("device=split&workload=pipeline&part.odd.calls=2&warmup=1&iterations=3");
  const { split, latency_ms } = await workbench.measure([renamed("zoo/bert/model.onnx", "model.onnx"), renamed("pieces/top-k/model.onnx", "odd.onnx")]);
  target("A pipeline with one node on the CPU: the GPU's share of its time", split.gpu_ms / latency_ms.mean, { atLeast: 0.5, atMost: 1 });
}

function gates({ target }) {
  const compare = (...args) => {
    const { status, stdout } = command("compare", fixture("zoo/bert/model.onnx"), ...args, "--dim.sequence_length=16", "--max-slowdown=50%", "--format=json");
    return { status, ...JSON.parse(stdout) };
  };
  const copy = compare(fixture("zoo/bert/model.onnx"));
  target("A model ÷ itself", copy.ratio, { atMost: 1.5 });
  target("  --max-slowdown 50% exits with", copy.status, { atMost: 0 });
  const larger = compare("--against", "batch=16");
  target("16 times the batch ÷ one", larger.ratio, { atLeast: 1.5 });
  target("  it is called slower (1 is yes)", Number(larger.verdict === "slower"), { atLeast: 1 });
  target("  --max-slowdown 50% exits with", larger.status, { atLeast: 1, atMost: 1 });
}

export default async function (bench) {
  await heavyNode(bench);
  await splitPipeline(bench);
  gates(bench);
}
