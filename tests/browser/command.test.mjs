// The command's jobs, gates, cache and output.

import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BRIEF, QUICK, Shell, absolute, until } from "./command.mjs";
import { site } from "./site.mjs";
import { TOKEN, startHub } from "./stand-in-hub.mjs";

const app = site();
const BERT = absolute("zoo/bert/model.onnx");
const CLASSIFIER = absolute("examples/classifier");
const COLOURS = absolute("examples/colours");

test("perf prints a short table, and what it saves opens in the page", async (t) => {
  const shell = new Shell(t);
  const args = ["perf", "-m", BERT, ...BRIEF, "--precision", "int8", "--batch-size", "2", "-o", "out/run.json", "-o", "run.csv", "--save", "built.onnx"];
  const { stdout, stderr } = await shell.run(args);
  assert.match(stdout, /^bert\/model\.onnx .*rten on the CPU, 1 thread.*Time \(p50\).*3 samples.*Check: +passed/s);
  assert.match(stderr, /Warming up…/);
  assert.ok(!(stdout + stderr).includes("\x1b"));
  const report = JSON.parse(readFileSync(shell.path("out/run.json"), "utf8"));
  assert.deepEqual([report.job, report.config.dtype, report.config.batch, report.environment.isolated], ["benchmark", "int8", 2, true]);
  assert.equal(statSync(shell.path("built.onnx")).size, report.build.file_bytes);
  assert.match(readFileSync(shell.path("run.csv"), "utf8"), /browser,.*adapter,cores,.*\nbert\/model\.onnx,/);
  const workbench = await app.open();
  await workbench.pick(shell.path("out/run.json"));
  assert.deepEqual(await workbench.report(), report);
  await shell.assertNothingIsLeft();
});

test("winml's --op-tracing lists the slowest operators, and says where an overflow starts", async (t) => {
  const shell = new Shell(t);
  const args = ["perf", absolute("modules/overflow-fp16.onnx"), ...BRIEF, "--op-tracing", "basic", "--top-k", "2", "-o", "run.csv"];
  const { stdout } = await shell.run(args);
  assert.match(stdout, /takes the most time.*65,504 comes from \/layers\.2\/dense\/MatMul.*Node +Operator.*kernels sum to/s);
  assert.equal(stdout.match(/^.* cpu .*$/gm).length, 2);
  assert.match(readFileSync(shell.path("run.csv"), "utf8"), /name,op,module.*\n\/layers\.0\/dense\/MatMul,/s);
});

test("external data, a folder's examples and an .npz are found, and a bad file is bad input", async (t) => {
  const shell = new Shell(t);
  const dynamo = await shell.json(["perf", absolute("zoo/convnext-dynamo/model.onnx"), ...BRIEF, "--input-data", absolute("zoo/convnext-dynamo/inputs.npz")]);
  assert.deepEqual([dynamo.check.status, dynamo.timed_on], ["passed", "tensors"]);
  cpSync(CLASSIFIER, shell.path("net"), { recursive: true });
  cpSync(COLOURS, shell.path("net/photos"), { recursive: true });
  const { quality } = await shell.json(["perf", "-m", "net", ...BRIEF]);
  assert.deepEqual([quality.data, quality.examples, quality.task], ["images", 6, "classification"]);
  for (const [name, words] of [["lfs-pointer", /Git LFS/], ["missing-data", /model\.onnx\.data.*beside the model/]]) {
    const { stdout, stderr } = await shell.run(["perf", absolute(`odd-files/${name}/model.onnx`)], { code: 2 });
    assert.match(stderr, words);
    assert.equal(stdout, "");
  }
});

test("the cache lasts, modules included, with the page's rules, and two at once are safe", async (t) => {
  const shell = new Shell(t);
  const states = async (...flags) => {
    const { cache, modules } = await shell.json(["perf", BERT, ...BRIEF, "--module", "encoder.layer.*", ...flags]);
    assert.equal(modules.length, 3);
    return [...new Set([cache, ...modules.map((module) => module.cache)].map(({ state }) => state))].join();
  };
  assert.equal(await states("--no-use-cache", "--rebuild"), "ignored");
  assert.deepEqual(await shell.json(["cache", "list"]), []);
  assert.deepEqual(await Promise.all([states("--rebuild"), states("--rebuild")]), ["rebuilt", "rebuilt"]);
  assert.equal(await states(), "hit");
  const entries = await shell.json(["cache", "list"]);
  const folder = /in (.*)\n/.exec((await shell.run(["cache", "list"])).stdout)[1];
  assert.deepEqual([entries.length, folder.startsWith(shell.env.HOME)], [4, true]);
  for (const { key } of entries) writeFileSync(join(folder, `${key}.bin`), "damaged");
  assert.equal(await states(), "miss");
  writeFileSync(join(folder, "mine.json"), "");
  await shell.run(["cache", "clear"]);
  assert.deepEqual(readdirSync(folder), ["mine.json"]);
});

test("HF_ENDPOINT and HF_TOKEN work, a download is kept, and a simulation passes no gate", async (t) => {
  const config = absolute("configs/all-MiniLM-L6-v2.json");
  const hub = await startHub({ "acme/private": { private: true, files: { "onnx/model.onnx": BERT } }, "acme/torch": { files: { "config.json": config } } });
  t.after(hub.close);
  const [shell, env] = [new Shell(t), { HF_ENDPOINT: hub.url, HF_TOKEN: TOKEN }];
  assert.match((await shell.run(["perf", "-m", "acme/private"], { code: 2, env: { HF_ENDPOINT: hub.url } })).stderr, /private.*HF_TOKEN/);
  const { stdout, stderr } = await shell.run(["perf", "-m", "acme/private", ...BRIEF, "-f", "json"], { env });
  assert.deepEqual([JSON.parse(stdout).model.hub.id, (stdout + stderr).includes(TOKEN)], ["acme/private", false]);
  assert.deepEqual(hub.requests.filter(({ origin }) => origin === "cdn").map(({ authorization }) => authorization), [undefined]);
  hub.faults.apiStatus = hub.faults.fileStatus = 503;
  const offline = await shell.json(["perf", "-m", "acme/private", ...BRIEF], { env });
  assert.deepEqual([offline.cache.state, offline.phases_ms.download, offline.warnings.some(({ kind }) => kind === "offline")], ["hit", null, true]);
  hub.faults.apiStatus = hub.faults.fileStatus = undefined;
  const simulated = await shell.run(["perf", "-m", "acme/torch", "--simulate", "auto", ...QUICK, "--dim.sequence_length", "4", "--min-agreement", "0"], { code: 1, env });
  assert.match(simulated.stdout, /SIMULATED.*No gate can pass, since this profile is simulated/s);
  await shell.run(["compare", "acme/torch", BERT, "--max-slowdown", "500%"], { code: 2, env });
});

test("a gate passes a copy of the same name, and fails a model that answers otherwise", async (t) => {
  const shell = new Shell(t);
  for (const name of ["old", "new"]) cpSync(CLASSIFIER, shell.path(name), { recursive: true });
  const same = await shell.run(["compare", "old/model.onnx", "new/model.onnx", "--examples", COLOURS, "--min-agreement", "0.99", ...QUICK]);
  assert.match(same.stdout, /A +old\/model\.onnx.*B +new\/model\.onnx.*Passed: The agreement is 1 on 6 images/s);
  const lossy = absolute("engines/lossy-in-int8.onnx");
  await shell.run(["perf", lossy, "--dtype", "int8", ...BRIEF, "--save", "lossy.onnx"]);
  assert.match((await shell.run(["compare", lossy, "lossy.onnx", "--min-agreement", "0.9999", ...QUICK, "-f", "markdown"], { code: 1 })).stdout, /\*\*Failed:\*\* The agreement is/);
  assert.match((await shell.run(["compare", BERT, absolute("odd-files/empty/model.onnx")], { code: 2 })).stderr, /empty/);
});

// Which way it goes for a copy, and for 16 times the work, is for bench/times.mjs.
test("the gate on time follows the ratio that was measured", async (t) => {
  const args = ["compare", BERT, "--against", "batch=16", "--dim.sequence_length", "16", "--max-slowdown", "50%", ...QUICK, "-f", "json"];
  const { code, stdout, stderr } = await new Shell(t).start(args).ended;
  const ruling = /(\w+): B takes/.exec(stderr)?.[1];
  assert.deepEqual([code, ruling], JSON.parse(stdout).ratio > 1.5 ? [1, "Failed"] : [0, "Passed"]);
});

test("best saves its winner, and nothing where no build meets the limits", async (t) => {
  const shell = new Shell(t);
  const search = ["best", "-m", BERT, ...QUICK, "--vary.runtime", "rust", "--vary.dtype", "source,int8-weights", "--save", "best.onnx"];
  assert.match((await shell.run([...search, "--max-mb", "0.001"], { code: 1 })).stdout, /nearest misses/);
  assert.ok(!existsSync(shell.path("best.onnx")));
  const { cells, winners } = await shell.json([...search, "--goal", "size", "--min-agreement", "0.9"]);
  assert.deepEqual([cells[winners.rust].config.dtype, statSync(shell.path("best.onnx")).size], ["int8-weights", cells[winners.rust].file_bytes]);
});

test("serve opens the model, again after a reload, and gives no other file", async (t) => {
  const shell = new Shell(t);
  cpSync(CLASSIFIER, shell.folder, { recursive: true });
  writeFileSync(shell.path("secret.txt"), "secret");
  const serving = shell.start(["serve", "model.onnx", "--examples", COLOURS, "--port", "0", ...BRIEF]);
  await until(() => serving.stdout.includes("http"));
  const link = new URL(/http\S+/.exec(serving.stdout)[0]);
  const workbench = await app.open("", { url: link.href });
  for (const again of [false, true]) {
    if (again) await workbench.page.reload();
    await workbench.page.locator("[data-state=ready]").waitFor();
    const { model, quality, samples_ms } = await workbench.run();
    assert.deepEqual([model.name, quality.examples, samples_ms.length], ["model.onnx", 6, 3]);
  }
  const own = `/command/${link.hash.split("=")[1]}`;
  const paths = ["/secret.txt", "/model.onnx", "/command/0/files/0", `${own}//`, `${own}/files/99`, `${own}/files/secret.txt`, `${own}/relay?url=${app.url}`];
  assert.deepEqual(await Promise.all(paths.map(async (path) => (await fetch(new URL(path, link))).status)), paths.map(() => 404));
  assert.equal(link.hostname, "127.0.0.1");
  serving.child.kill("SIGINT");
  assert.equal((await serving.ended).code, 130);
});
