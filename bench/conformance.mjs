// The node tests that the onnx package generates, on each engine's real workers, and on bare ONNX Runtime Web.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOME } from "../tests/browser/workbench.mjs";
import { openLab } from "./support/lab.mjs";

const FOLDER = join(HOME, "conformance");
const ENGINES = ["rten", "wonnx", "onnxruntime"];
/** So that no message to the page is too large. */
const BATCH = 200;

const python = (step) => execFileSync(join(HOME, "py-check/bin/python"), ["bench/support/node_tests.py", step, FOLDER], { stdio: "inherit" });
const stored = (name) => JSON.parse(readFileSync(join(FOLDER, name), "utf8"));

export default async function ({ site, target, figure }) {
  if (!existsSync(join(FOLDER, "cases.json"))) python("write");
  const only = new RegExp(process.env.CASES ?? "");
  const cases = stored("cases.json").filter(({ name }) => only.test(name));
  const lab = await openLab(site);
  const results = [];
  for (let from = 0; from < cases.length; from += BATCH) {
    const run = ([batch, engines]) => import("/bench/support/node-tests.js").then(({ runAll }) => runAll(batch, engines));
    results.push(...(await lab.page.evaluate(run, [cases.slice(from, from + BATCH), ENGINES])));
  }
  lab.close();
  writeFileSync(join(FOLDER, "results.json"), JSON.stringify(results));
  python("judge");

  const verdicts = stored("verdicts.json");
  const named = (engine, verdict) => verdicts.filter((row) => row[engine] === verdict).map(({ name }) => name);
  figure("Node tests, of which random and so left out", `${cases.length}, ${cases.length - verdicts.length}`);
  for (const engine of [...ENGINES, "fallback", "bare"]) {
    const counts = ["right", "refused", "failed", "unchecked", "silent"].map((verdict) => named(engine, verdict).length);
    figure(`${engine}: right, refused; wrong and said so, unchecked, or passed`, counts.join(", "));
    if (engine === "bare") continue;
    const silent = [...named(engine, "silent"), ...named(engine, "unchecked")];
    target("  silently wrong", silent.length, { atMost: 0 });
    if (silent.length) figure("  which are", silent.join(" "));
  }
  const wanted = verdicts.filter(({ bare }) => bare === "right");
  const missed = wanted.filter(({ fallback }) => fallback !== "right").map(({ name }) => name);
  target("Right with the fallback ÷ right on bare ONNX Runtime Web", 1 - missed.length / wanted.length, { atLeast: 0.98 });
  if (missed.length) figure("  but for", missed.join(" "));
}
