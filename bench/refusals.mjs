// How soon, and in how much memory, the page refuses examples that are past its limits.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { HOME, fixture } from "../tests/browser/workbench.mjs";
import { watchMemory } from "./support/lab.mjs";

const CLASSIFIER = [fixture("examples/classifier/model.onnx")];
const BERT = [fixture("zoo/bert/model.onnx"), fixture("examples/wordpiece/tokenizer.json")];
const CASES = [
  ["An .npz that unpacks to 983 MB", CLASSIFIER, "rows.npz", ""],
  ["9.9 million lines of text", BERT, "lines.txt", ""],
  ["The same as a table", BERT, "lines.csv", ""],
  ["A picture of 400 million pixels", CLASSIFIER, "picture.png", ""],
  ["An hour's stream", [fixture("workloads/detector/model.onnx")], "hour.wav", "job=stream"],
];

export default async function ({ site, target }) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  execFileSync(join(HOME, "py-check/bin/python"), ["bench/support/make_oversized.py", folder]);
  for (const [name, model, file, query] of CASES) {
    const workbench = await site.open(query);
    await workbench.pick(model);
    const stopWatching = await watchMemory(workbench.page, 20);
    const start = performance.now();
    await workbench.pick(join(folder, file));
    await workbench.expect("error");
    const seconds = (performance.now() - start) / 1000;
    const { before, peak } = stopWatching();
    target(`${name}: seconds to its refusal`, seconds, { atMost: 2 });
    target("  MB that the tab grew by", (peak - before) / 1e6, { atMost: 300 });
    await site.closeTabs();
  }
  rmSync(folder, { recursive: true });
}
