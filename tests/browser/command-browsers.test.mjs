// The command's browsers: finding one, ending it whatever happens, WebDriver endpoints, and the installed tarball.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { test } from "node:test";
import { BRIEF, QUICK, Shell, absolute, until } from "./command.mjs";
import { site } from "./site.mjs";
import { minilm } from "./workbench.mjs";

const app = site();
const BERT = absolute("zoo/bert/model.onnx");
const ENDLESS = ["perf", BERT, ...QUICK, "--duration", "3600", "-o", "run.json", "--save", "built.onnx"];
const { CHROMEDRIVER, FIREFOX, WEBKIT } = process.env;

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function driver(t, [program, ...args], env) {
  const port = await freePort();
  const child = spawn(program, [...args, `--port=${port}`], { stdio: "ignore", detached: true, env: { ...process.env, ...env } });
  t.after(() => process.kill(-child.pid));
  const url = `http://127.0.0.1:${port}`;
  await until(() => fetch(`${url}/status`).then(({ ok }) => ok, () => false));
  return url;
}

const kill = (shell, isIt) => shell.processes().filter(({ line }) => isIt(line)).forEach(({ pid }) => process.kill(pid, "SIGKILL"));

const ENDS = [
  ["Ctrl+C", 130, /Stopped/, ({ child }) => child.kill("SIGINT")],
  ["a crashed browser", 3, /browser/, (_, shell) => kill(shell, (line) => line.includes("--remote-debugging-pipe") && !line.includes("--type="))],
  ["a crashed page", 3, /page died/, (_, shell) => kill(shell, (line) => line.includes("--type=renderer"))],
];
for (const [name, code, words, end] of ENDS) {
  test(`${name} leaves no process and no file, and what was there stays`, async (t) => {
    const shell = new Shell(t);
    writeFileSync(shell.path("run.json"), "earlier");
    const running = shell.start([...ENDLESS, "--browser", process.env.CHROMIUM]);
    await until(() => running.stderr.includes("Warming up"));
    end(running, shell);
    const ended = await running.ended;
    assert.deepEqual([ended.code, ended.stdout, readdirSync(shell.folder), readFileSync(shell.path("run.json"), "utf8")], [code, "", ["run.json"], "earlier"]);
    assert.match(ended.stderr, words);
    await shell.assertNothingIsLeft();
  });
}

test("a timeout leaves nothing, and even a killed command takes its browser along", async (t) => {
  const shell = new Shell(t);
  assert.match((await shell.run([...ENDLESS, "--timeout", "3"], { code: 3 })).stderr, /within 3 s/);
  await shell.assertNothingIsLeft();
  const running = shell.start(ENDLESS);
  await until(() => running.stderr.includes("Warming up"));
  assert.ok(shell.processes().length > 0);
  running.child.kill("SIGKILL");
  await until(() => shell.processes().length === 0);
});

test("a browser that is missing or is none says how to get one", async (t) => {
  const shell = new Shell(t);
  assert.match((await shell.run(["perf", BERT, "--browser", "netscape"], { code: 3 })).stderr, /Install Chrome, Chromium, Edge or Firefox/);
  assert.match((await shell.run(["perf", BERT, "--browser", "false"], { code: 3 })).stderr, /ended before the job did \(code 1\)/);
  await shell.assertNothingIsLeft();
});

test("-d gpu is WebGPU", async (t) => {
  const { device, engine, warnings, environment } = await new Shell(t).json(["perf", BERT, "-d", "gpu", "--warmup", "1", "--iterations", "1", "--dim.sequence_length", "4"]);
  assert.deepEqual([device, engine, warnings.some(({ kind }) => kind === "software-adapter")], ["webgpu", "wonnx", environment.adapter.software]);
});

test("Firefox runs a job from Chromium's cache", { skip: !FIREFOX && "Firefox is not installed" }, async (t) => {
  const shell = new Shell(t);
  await shell.run(["perf", BERT, ...BRIEF]);
  const { environment, check, cache } = await shell.json(["perf", BERT, ...BRIEF, "--browser", FIREFOX]);
  assert.deepEqual([/Firefox/.test(environment.browser), check.status, cache.state], [true, "passed", "hit"]);
  await shell.assertNothingIsLeft();
});

test("two real drivers make one table, in the terminal and in the page", { skip: !(CHROMEDRIVER && WEBKIT) && "a driver is not installed" }, async (t) => {
  const [shell, nobody] = [new Shell(t), `http://user:secret@127.0.0.1:${await freePort()}`];
  const env = { HOME: shell.env.HOME, TMPDIR: shell.temporary };
  const [chromium, webkit] = [await driver(t, [CHROMEDRIVER], env), await driver(t, ["xvfb-run", "--auto-servernum", "WebKitWebDriver"], { JSC_useSharedArrayBuffer: "1" })];
  const endpoints = (...urls) => urls.flatMap((url) => ["--webdriver", url]);
  const { stdout, stderr } = await shell.run(["perf", BERT, ...BRIEF, ...endpoints(chromium, nobody, webkit), "-o", "both.json"], { code: 3 });
  assert.match(stdout, /build +#1 Chrome \d+, Linux +#2 WebKit, Linux\n.*s \(rten.*s \(rten.*█/s);
  assert.deepEqual([/No session could be had/.test(stderr), stderr.includes("secret")], [true, false]);
  await shell.run(["perf", BERT, ...BRIEF, "--dtype", "int8", ...endpoints(chromium), "-o", "int8.json"]);
  await until(() => shell.processes().length === 0);

  const csv = (await shell.run(["report", "both.json", "int8.json", "-f", "csv"])).stdout;
  assert.match(csv, /^model,build,.*,device,cores,adapter,browser\n(.*#\d (Chrome|WebKit).*Mozilla.*\n){3}$/);
  const workbench = await app.open();
  await workbench.pick(["both.json", "int8.json"].map((name) => shell.path(name)));
  assert.deepEqual(await workbench.id("devices").locator("tbody td:first-child").allTextContents(), ["source", "int8"]);
  assert.equal(String(await workbench.download("devices-csv")), `\ufeff${csv}`);
  await workbench.page.getByRole("img", { name: "Latency by device" }).waitFor();
});

test("Ctrl+C ends a driver's session", { skip: !CHROMEDRIVER && "ChromeDriver is not installed" }, async (t) => {
  const shell = new Shell(t);
  const running = shell.start([...ENDLESS, "--webdriver", await driver(t, [CHROMEDRIVER], { TMPDIR: shell.temporary })]);
  await until(() => running.stderr.includes("Warming up"));
  assert.ok(shell.processes().length > 0);
  running.child.kill("SIGINT");
  assert.equal((await running.ended).code, 130);
  await until(() => shell.processes().length === 0);
});

test("the tarball installs with no network, and runs MiniLM", async (t) => {
  const shell = new Shell(t);
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  const install = ["install", "--global", "--offline", "--prefix", shell.path("prefix"), "--cache", shell.path("npm"), resolve(`onnx-workbench-${version}.tgz`)];
  execFileSync("npm", install, { cwd: shell.folder });
  shell.program = shell.path("prefix/bin/onnx-workbench");
  assert.equal(execFileSync(shell.program, ["--version"], { encoding: "utf8" }), `onnx-workbench ${version}\n`);
  for (const runtime of ["rust", "onnxruntime"]) {
    const { engine, check, file_bytes } = await shell.json(["perf", "-m", resolve(await minilm()), ...BRIEF, "--judge", "timed", "--runtime", runtime]);
    assert.deepEqual([engine, check.status, file_bytes > 90e6], [runtime === "rust" ? "rten" : runtime, "passed", true]);
  }
});
