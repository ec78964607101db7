// A very large model, a very long graph, and many runs in one tab.

import { join } from "node:path";
import { filesOf } from "../tests/browser/workbench.mjs";
import { dropToReport, scaleFolder } from "./support/lab.mjs";

const RUN = "run=1&device=cpu";

/** What a run costs beside its inferences, and the most memory that one worker took. */
async function costs(site, path) {
  const workbench = await site.open(RUN, { onDisk: true });
  const { report } = await dropToReport(workbench, path);
  await workbench.page.context().close();
  const { read, trace, build, load, check } = report.phases_ms;
  const nodes = report.model.summary.operators.reduce((sum, operator) => sum + operator.nodes, 0);
  const memory = Math.max(report.memory.wasm_bytes, report.build.builder_bytes);
  return { time: read + trace + build + load + check, memory, byte: report.file_bytes, node: nodes };
}

export default async function ({ site, zoo, target, figure }) {
  const folder = scaleFolder();
  const minilm = await costs(site, zoo("minilm"));
  for (const [label, file, unit] of [["900 MB", "large.onnx", "byte"], ["20,000 nodes", "long.onnx", "node"]]) {
    const model = await costs(site, join(folder, file));
    figure(`${label}: time beside the inferences, and peak memory`, `${Math.round(model.time)} ms, ${Math.round(model.memory / 1e6)} MB`);
    for (const cost of ["time", "memory"]) {
      target(`  ${cost} per ${unit} ÷ MiniLM's`, model[cost] / model[unit] / (minilm[cost] / minilm[unit]), { atMost: 1.5 });
    }
  }

  const workbench = await site.open(`${RUN}&iterations=3`, { onDisk: true });
  const held = async () => (await workbench.page.evaluate(() => performance.measureUserAgentSpecificMemory())).bytes;
  const runs = async (from, to) => {
    for (let run = from; run < to; run++) {
      if (run) await workbench.set("optimize", ["O1", "O2", "none"][run % 3]);
      await workbench.pick(run % 5 ? filesOf(["zoo/bert", "zoo/resnet", "zoo/gpt2", "zoo/vit"][run % 4]) : zoo("minilm"));
      await workbench.expect("done");
    }
    return held();
  };
  const [early, late] = [await runs(0, 5), await runs(5, 35)];
  figure("The tab's memory after 5 runs, and 30 runs later", `${(early / 1e6).toFixed(1)} and ${(late / 1e6).toFixed(1)} MB`);
  target("  growth ÷ MiniLM's file (history keeps each report)", (late - early) / minilm.byte, { atMost: 0.02 });
  target("  workers still alive", workbench.page.workers().length, { atMost: 0 });
}
