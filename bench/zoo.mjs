// Every full-size model on the CPU, with the default settings.

import { readdirSync } from "node:fs";
import { dropToReport } from "./support/lab.mjs";

export default async function ({ site, zoo, target, figure }) {
  const paths = readdirSync(zoo("", ""), { recursive: true }).filter((path) => path.endsWith(".onnx")).sort();
  let right = 0;
  for (const path of paths) {
    const workbench = await site.open("run=1", { onDisk: true });
    const { report } = await dropToReport(workbench, zoo("", path));
    const { latency_ms: latency, throughput, check, memory } = report;
    figure(path, `p50 ${latency.p50.toFixed(0)} ms, ${throughput.value.toPrecision(3)} ${throughput.unit}, check ${check.status}`);
    right += check.status === "passed";
    if (/^(minilm|resnet50)\//.test(path)) target("  peak wasm memory of the timed worker ÷ file", memory.wasm_bytes / report.file_bytes, { atMost: 3 });
    await workbench.page.context().close();
  }
  target("Models that passed the check", right, { atLeast: paths.length });
}
