// What the command adds to a job: Node, a new browser, the page's start, and the files' way through its server.

import { execFile } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { dropToReport, median } from "./support/lab.mjs";

const ROUNDS = 5;

export default async function ({ site, zoo, target, figure }) {
  // Alone in a folder, so that both are given the same files.
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const model = join(folder, "model.onnx");
  copyFileSync(zoo("minilm"), model);
  for (const runtime of ["rust", "onnxruntime"]) {
    const query = { device: "cpu", warmup: "auto", runtime };
    const flags = [...Object.entries(query).map(([name, value]) => `--${name}=${value}`), "--cache-dir", join(folder, "cache"), "--browser", process.env.CHROMIUM];
    const [workbench, rounds] = [await site.open({ ...query, run: 1 }, { onDisk: true }), []];
    while (rounds.length <= ROUNDS) {
      const page = await dropToReport(workbench, model);
      const start = performance.now();
      const { stdout } = await promisify(execFile)(process.execPath, ["cli/main.mjs", "perf", model, "--format=json", ...flags]);
      rounds.push({ page, command: { ms: performance.now() - start, report: JSON.parse(stdout) } });
    }
    await workbench.page.context().close();
    // The first round fills both caches.
    const typical = (read) => median(rounds.slice(1).map(read));
    figure(`MiniLM, ${runtime}: the job in an open page, s`, (typical(({ page }) => page.ms) / 1000).toFixed(1));
    target("  a cached perf takes more, s", typical(({ page, command }) => command.ms - page.ms) / 1000, { atMost: 3 });
    figure("  its p50 ÷ the page's", typical(({ page, command }) => command.report.latency_ms.p50 / page.report.latency_ms.p50).toFixed(2));
  }
  rmSync(folder, { recursive: true });
}
