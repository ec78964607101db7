// Whether the operators add up to the whole, what a profile costs, and how long a very long graph blocks the page.

import { join } from "node:path";
import { longestTask, median, scaleFolder, timedRun } from "./support/lab.mjs";

const ROUNDS = 3;

export default async function ({ site, zoo, target, figure }) {
  for (const [runtime, within] of [["onnxruntime", 0.1], ["rust", 0.15]]) {
    for (const model of ["minilm", "resnet50", "mobilenetv2"]) {
      const [sums, costs] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        const plain = await timedRun(site, zoo(model), { runtime });
        const { report, seconds } = await timedRun(site, zoo(model), { runtime, operators: 1 });
        sums.push(report.operator_profile.sum_ms / report.operator_profile.whole_ms);
        costs.push(seconds / plain.seconds);
      }
      figure(`${model} on ${runtime}: each round's sum ÷ the whole`, sums.map((sum) => sum.toFixed(2)).join(", "));
      target("  their median", median(sums), { atLeast: 1 - within, atMost: 1 + within });
      target("  a run with its profile ÷ one benchmark", median(costs), { atMost: 3 });
    }
  }

  const bench = await site.open("device=cpu&iterations=5");
  const longGraph = join(scaleFolder(), "long.onnx");
  const steps = {
    "opening it": () => bench.pick(longGraph),
    "its Modules tab": () => bench.tab("modules").then(() => bench.id("module-table").waitFor()),
    "its graph": () => bench.tab("graph").then(() => bench.graph()),
    "a search for one node": async () => {
      await bench.id("graph-search").fill("/layers.4321/Tanh");
      await bench.id("graph-search").press("Enter");
      await bench.id("graph-details").getByText("/layers.4321/Tanh").waitFor();
    },
    "its profile": () => bench.id("profile-operators").click().then(() => bench.id("roofline").waitFor({ timeout: 300_000 })),
    "its profile in bf16 on ONNX Runtime, with its error": async () => {
      await bench.set("dtype", "bf16");
      await bench.set("runtime", "onnxruntime");
      await bench.id("profile-operators").click();
      await bench.id("error-chart").waitFor({ timeout: 300_000 });
      await bench.graph();
    },
    "its graph again, with the tables": () => bench.tab("cache").then(() => bench.tab("graph")).then(() => bench.graph()),
  };
  for (const [label, step] of Object.entries(steps)) {
    target(`20,000 nodes, ${label}: longest task, ms (0 is under 50)`, await longestTask(bench.page, step), { atMost: 100 });
  }
}
