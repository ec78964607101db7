// What the workbench costs around the engine: the wait for a report, building, the cache, and the page's own weight.

import { gzipSync } from "node:zlib";
import { dropToReport, median, openLab } from "./support/lab.mjs";

const RUN = "run=1&device=cpu&threads=2&runtime=onnxruntime&warmup=3";
const ROUNDS = 5;

/** A browser that has just been launched is busy for a while. */
const SETTLE_MS = 2000;

async function ortLoad(engines, file, plan) {
  const start = performance.now();
  const ort = await engines.bare(file, plan, 2);
  ort.end();
  return performance.now() - start;
}

async function settledDrop(workbench, path) {
  await workbench.page.waitForTimeout(SETTLE_MS);
  return dropToReport(workbench, path);
}

/** The two warm-ups after the first run are not recorded, and count as usual runs. */
const runsMs = ({ report }) => report.phases_ms.first_run + 22 * report.latency_ms.mean;

async function readAndHash(key) {
  const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("onnx-workbench-cache");
  const start = performance.now();
  await crypto.subtle.digest("SHA-256", await (await (await folder.getFileHandle(`${key}.bin`)).getFile()).arrayBuffer());
  return performance.now() - start;
}

/** Of all that the empty page asks for. */
async function gzippedKilobytes(site) {
  const { page } = await site.open();
  await page.waitForLoadState("networkidle");
  const addresses = await page.evaluate(() => performance.getEntries().filter((entry) => entry.responseEnd).map(({ name }) => name));
  const sizes = [...new Set(addresses)].map(async (address) => gzipSync(await (await fetch(address)).arrayBuffer()).length);
  return (await Promise.all(sizes)).reduce((a, b) => a + b) / 1000;
}

async function cancelMs(site, path) {
  const workbench = await site.open(`${RUN}&iterations=1000`);
  await workbench.id("files").setInputFiles(path);
  await workbench.id("status").filter({ hasText: /Timing: [1-9]/ }).waitFor();
  const start = performance.now();
  await workbench.page.evaluate(() => document.querySelector("[data-testid=cancel]").click());
  await workbench.page.waitForFunction(() => document.querySelector("[data-state=ready]"), null, { polling: 5 });
  const ms = performance.now() - start;
  await workbench.page.close();
  return ms;
}

export default async function ({ site, zoo, target, figure }) {
  target("The empty page, gzipped, KB", await gzippedKilobytes(site), { atMost: 1300 });
  const [lab, path, rounds] = [await openLab(site), zoo("minilm"), []];
  while (rounds.length < ROUNDS) {
    const workbench = await site.open(RUN, { onDisk: true });
    const first = await settledDrop(workbench, path);
    await lab.page.waitForTimeout(SETTLE_MS);
    const ort = await lab.use(path, ortLoad, first.report.inputs);
    const cached = await settledDrop(await workbench.goto(RUN), path);
    const bareHit = await workbench.page.evaluate(readAndHash, cached.report.cache.key);
    const { report: fused } = await dropToReport(await workbench.goto(`${RUN}&optimize=O2`), path);
    rounds.push({ first, ort, cached, bareHit, fused });
    await workbench.page.context().close();
  }
  lab.close();
  const typical = (read) => median(rounds.map(read));
  figure("Bare ORT's load of MiniLM, ms", Math.round(typical((round) => round.ort)));
  for (const [kind, atMost] of [["first", 1.7], ["cached", 1.3]]) {
    target(`MiniLM on ORT, drop to report less 23 runs ÷ that: ${kind}`, typical((round) => (round[kind].ms - runsMs(round[kind])) / round.ort), { atMost });
    const phases = ["read", "trace", "start", "build", "load", "check"].map((phase) => `${phase} ${Math.round(typical((round) => round[kind].report.phases_ms[phase]))}`);
    figure("  of which, ms", `${phases.join(", ")}, 23 runs ${Math.round(typical((round) => runsMs(round[kind])))}, in all ${Math.round(typical((round) => round[kind].ms))}`);
  }
  target("Longest block of the page's thread, ms (0: none over 50)", Math.max(...rounds.flatMap(({ first, cached }) => [first.longest, cached.longest])), { atMost: 100 });
  target("MiniLM's build at O2, in inferences", typical(({ fused }) => fused.phases_ms.build / fused.latency_ms.mean), { atMost: 30 });
  target("A hit ÷ one read and hash of the artifact", typical((round) => round.cached.report.phases_ms.build / round.bareHit), { atMost: 1.5 });
  target("The builder's peak memory at O2 ÷ the file", typical(({ fused }) => fused.build.builder_bytes / fused.file_bytes), { atMost: 3 });
  target("From Cancel to ready, ms", await cancelMs(site, path), { atMost: 200 });
}
