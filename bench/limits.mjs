// Models at the limits of memory: each runs, or is refused at once with advice that is true.

import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { HOME } from "../tests/browser/workbench.mjs";
import { openLab } from "./support/lab.mjs";

const FOLDER = join(HOME, "limits");
const BRIEF = "device=cpu&warmup=1&iterations=2";
const filesIn = (name) => readdirSync(join(FOLDER, name)).sort().map((file) => join(FOLDER, name, file));
const megabytes = (bytes) => `${Math.round(bytes / 1e6)} MB`;

/** Runs `files` as often as `runs` says, and returns each report or error, with the seconds from Run to it. */
async function attempt(site, query, files, runs = 1) {
  const [workbench, results] = [await site.open(`${BRIEF}&${query}`, { onDisk: true }), []];
  await workbench.pick(files);
  while (results.length < runs) {
    const start = performance.now();
    await workbench.id("run").click();
    const [state, seconds] = [await workbench.settled(), (performance.now() - start) / 1000];
    results.push(state === "done" ? { report: await workbench.report(), seconds } : { error: await workbench.error(), seconds });
  }
  await workbench.page.context().close();
  return results;
}

export default async function ({ site, target, figure }) {
  if (!existsSync(join(FOLDER, "many-inputs.onnx"))) execFileSync(join(HOME, "py-check/bin/python"), ["bench/support/make_large.py", FOLDER]);
  const passes = (label, { report, error, seconds }) => {
    target(`${label}: runs, and passes the check`, Number(report?.check.status === "passed"), { atLeast: 1 });
    const notes = report?.warnings.map(({ kind }) => kind).filter((kind) => kind.startsWith("not-")).join(", ");
    figure("  engine, wasm memory, time from Run, notes", error ?? `${report.engine}, ${megabytes(report.memory.wasm_bytes)}, ${seconds.toFixed(0)} s, ${notes || "none"}`);
  };

  const [large, again] = await attempt(site, "runtime=onnxruntime", filesIn("fp32-external"), 2);
  passes("1.8 GB of fp32 as external data, on ONNX Runtime", large);
  passes("The same again", again);
  const lab = await openLab(site);
  const weigh = async (engines, file, plan) => (await engines.bare(file, plan, 2, "wasm", document.querySelector("#lab").files[1])).weigh();
  const bare = await lab.use(filesIn("fp32-external"), weigh, large.report.inputs);
  await lab.page.close();
  lab.close();
  target(`  its wasm memory ÷ bare ONNX Runtime's ${megabytes(bare)}`, large.report.memory.wasm_bytes / bare, { atMost: 1.15 });

  passes("0.9 GB of fp16", ...(await attempt(site, "", filesIn("fp16"))));
  passes("0.9 GB behind DequantizeLinear", ...(await attempt(site, "", filesIn("dequantised"))));
  passes("5,000 inputs", ...(await attempt(site, "", join(FOLDER, "many-inputs.onnx"))));

  const [{ error, seconds }] = await attempt(site, "", filesIn("fp16-too-large"));
  target("1.9 GB of fp16: seconds from Run to its refusal", error ? seconds : Infinity, { atMost: 2 });
  figure("  which is", error);
}
