// Gates and their evidence, in the page and in the command.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { BRIEF, Shell, absolute } from "./command.mjs";
import { site } from "./site.mjs";
import { fixture } from "./workbench.mjs";

const app = site();
const BERT = [fixture("zoo/bert/model.onnx"), fixture("examples/wordpiece/tokenizer.json")];
const results = ({ gates }) => gates.map(({ name, limit, passed }) => [name, limit, passed]);

test("the page shows each gate's result, and keeps it through a reload", async () => {
  const workbench = await app.open("device=cpu&warmup=1&iterations=2&dtype=q4&min-agreement=0.5&min-worst=1");
  const report = await workbench.measure(BERT);
  assert.deepEqual(results(report), [["min-agreement", 0.5, true], ["min-worst", 1, false]]);
  assert.deepEqual(report.gates.map(({ value }) => value), [report.quality.agreement, report.quality.worst]);
  assert.match((await workbench.id("gate").allTextContents()).join("\n"), /^Passed: The agreement.*\nFailed: The worst example's/);
  await workbench.page.reload();
  assert.deepEqual(results(await workbench.measure(BERT)), results(report));
});

test("a search passes over a build that misses one of its further limits", async () => {
  const query = "job=best&goal=size&device=cpu&threads=1&vary.runtime=rust&vary.dtype=source,q4&min-agreement=0.5";
  const winner = async (more) => {
    const outcome = await (await app.reopen(query + more)).measure(BERT);
    return outcome.cells[outcome.winners.rust].config.dtype;
  };
  assert.deepEqual([await winner(""), await winner("&min-worst=1")], ["q4", "source"]);
});

test("the command shows both answers to the worst examples, and its JSON holds no example", async (t) => {
  const shell = new Shell(t);
  writeFileSync(shell.path("lines.txt"), "a zebra\nthe cat\nwe go home\nit rains\ntwo birds sing\nthe sun is up\n");
  const args = ["perf", absolute("zoo/bert/model.onnx"), "--examples", absolute("examples/wordpiece/tokenizer.json"), "--examples", "lines.txt", ...BRIEF];
  const { stdout } = await shell.run([...args, "--dtype", "q4", "--min-agreement", "50%", "--min-worst", "1", "-o", "run.json"], { code: 1 });
  assert.equal(stdout.match(/lines\.txt, line \d\n +Text: .*\n +Source: .*\n +Build: /g).length, 5, stdout);
  const saved = readFileSync(shell.path("run.json"), "utf8");
  assert.deepEqual(results(JSON.parse(saved)), [["min-agreement", 0.5, true], ["min-worst", 1, false]]);
  assert.doesNotMatch(saved, /zebra|lines\.txt/);
});

test("on ONNX Runtime's CPU, an fp16 build keeps what would overflow, and is judged with fp16's rounding", async (t) => {
  const shell = new Shell(t);
  const source = absolute("modules/overflow.onnx");
  const flags = ["--device", "cpu", "--threads", "1", "--runtime", "onnxruntime", "--min-agreement", "0.9"];
  const built = await shell.json(["perf", source, ...flags, "--dtype", "fp16"]);
  assert.deepEqual([built.quality.emulates_fp16, results(built)], [true, [["min-agreement", 0.9, true]]]);
  assert.ok(built.build.passes.some(({ note }) => /stay fp32/.test(note)));
});
