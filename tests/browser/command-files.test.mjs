// What the command writes, what it leaves behind, and whom it tells a secret.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, openSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { unzipSync } from "fflate";
import { machineArguments } from "../../cli/browser.mjs";
import { BRIEF, QUICK, Shell, absolute, until } from "./command.mjs";
import { TOKEN, startHub } from "./stand-in-hub.mjs";

const BERT = absolute("zoo/bert/model.onnx");
const PERF = ["perf", BERT, ...BRIEF, "--reference", "rten"];
const NO_PROXIES = { HTTP_PROXY: undefined, HTTPS_PROXY: undefined, NO_PROXY: undefined, http_proxy: undefined, no_proxy: undefined };

async function hubFor(t) {
  const hub = await startHub({ "acme/private": { private: true, files: { "onnx/model.onnx": BERT } }, "acme/torch": { files: {} } });
  t.after(hub.close);
  return hub;
}

test("two outputs to one path are refused before a browser starts, and a .zip is a zip", async (t) => {
  const shell = new Shell(t);
  for (const paths of [["--save", "x.onnx", "-o", "./x.onnx"], ["-o", "a/x.json", "-o", "a/../a/x.json"]]) {
    assert.match((await shell.run([...PERF, ...paths], { code: 2 })).stderr, /^Error: .* is named for two outputs/);
  }
  const { build } = await shell.json([...PERF, "--save", "x.zip", "-o", "run.json"]);
  assert.deepEqual(Object.values(unzipSync(readFileSync(shell.path("x.zip")))).map((file) => file.length), [build.file_bytes]);
  const options = { cwd: shell.folder, env: shell.env, encoding: "utf8" };
  const full = spawnSync(process.execPath, [shell.program, "report", "run.json"], { ...options, stdio: ["ignore", openSync("/dev/full", "w"), "pipe"] });
  assert.deepEqual([full.status, /standard output could not be written \(ENOSPC/.test(full.stderr)], [3, true]);
});

test("a write that fails after the run still gives the result and the other files", async (t) => {
  const shell = new Shell(t);
  const running = shell.start([...PERF, "--save", "gone/x.onnx", "-o", "gone/a.json", "-o", "b.json"]);
  await until(() => running.stderr.includes("Starting"));
  for (const name of ["gone/x.onnx/in the way", "gone/a.json/in the way"]) mkdirSync(shell.path(name), { recursive: true });
  const { code, stdout, stderr } = await running.ended;
  assert.deepEqual([code, /Time \(p50\)/.test(stdout), existsSync(shell.path("b.json")), /Saved/.test(stderr)], [3, true, true, false]);
  assert.match(stderr, /x\.onnx was not written.*a\.json could not be written/s);
});

test("a sweep that is stopped prints and writes what it had, and a killed one's profile goes with the next run", async (t) => {
  const shell = new Shell(t);
  const batches = Array.from({ length: 60 }, (_, at) => at + 1).join();
  const sweep = ["sweep", BERT, ...QUICK, "--dim.sequence_length", "8", "--vary.batch", batches, "-o", "out.json"];
  const killed = shell.start(sweep);
  await until(() => shell.processes().length > 0);
  killed.child.kill("SIGKILL");
  await until(() => shell.processes().length === 0);
  assert.equal(readdirSync(shell.temporary).length, 1);
  const stopped = shell.start(sweep);
  await until(() => stopped.stderr.split("Checking the outputs").length > 5);
  stopped.child.kill("SIGINT");
  const { code, stdout } = await stopped.ended;
  assert.deepEqual([code, /This is partial/.test(stdout), JSON.parse(readFileSync(shell.path("out.json"))).partial], [130, true, true]);
  await shell.assertNothingIsLeft();
});

test("a cache entry that was cut short is a miss, and is mended", async (t) => {
  const shell = new Shell(t);
  const state = async () => (await shell.json([...PERF, "--cache-dir", "cache"])).cache;
  writeFileSync(shell.path(`cache/${(await state()).key}.json`), '{"vers');
  assert.equal((await state()).state, "miss");
  assert.match((await shell.json(["cache", "list", "--cache-dir", "cache"])).map(({ model }) => model).join(), /^bert\/model\.onnx \(\w+\)$/);
});

test("it goes through the proxy, with the token of hf auth login", async (t) => {
  const [shell, hub, tunnels] = [new Shell(t), await hubFor(t), []];
  const proxy = createServer().on("connect", ({ url }, client) => {
    tunnels.push(url);
    const server = connect(Number(url.split(":")[1]), "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    for (const [from, to] of [[client, server], [server, client]]) from.on("error", () => to.destroy()).pipe(to);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());
  const home = shell.path("hf");
  mkdirSync(home);
  writeFileSync(join(home, "token"), `${TOKEN}\n`);
  const env = { ...NO_PROXIES, HF_HOME: home, HF_ENDPOINT: hub.url, HTTP_PROXY: `http://127.0.0.1:${proxy.address().port}` };
  assert.equal((await shell.json(["perf", "acme/private", ...BRIEF, "--reference", "rten"], { env })).simulated, false);
  assert.ok(tunnels.splice(0).includes(new URL(hub.url).host));
  const refused = await shell.run(["perf", "acme/torch"], { code: 2, env: { ...env, NO_PROXY: "127.0.0.1,localhost" } });
  assert.deepEqual([tunnels, refused.stdout, /no ONNX file.*--simulate/.test(refused.stderr)], [[], "", true]);
});

test("a token goes to its own Hub alone, and a password is sent but never printed", async (t) => {
  const [shell, hub] = [new Shell(t), await hubFor(t)];
  const sent = () => [...new Set(hub.requests.splice(0).map(({ authorization }) => authorization))];
  const other = await shell.run(["perf", "acme/private", "--hub", hub.url], { code: 2, env: { HF_TOKEN: TOKEN, HF_ENDPOINT: undefined } });
  assert.deepEqual([sent(), /token is not sent/.test(other.stderr)], [[undefined], true]);
  const withPassword = { HF_ENDPOINT: hub.url.replace("//", "//me:s%40cret@") };
  const said = await shell.start(["perf", "acme/torch"], withPassword).ended;
  assert.deepEqual([sent(), /cret/.test(said.stdout + said.stderr)], [[`Basic ${btoa("me:s@cret")}`], false]);
  const odd = await shell.run(["perf", "acme/private"], { code: 2, env: { HF_ENDPOINT: hub.url, HF_TOKEN: `${TOKEN}\u200b` } });
  assert.match(odd.stderr, /HF_TOKEN holds the character U\+200B/);
  await hub.close();
  const down = await shell.run(["perf", "acme/bert-base"], { code: 3, env: withPassword });
  assert.deepEqual([down.stdout, /ECONNREFUSED/.test(down.stderr), /CORS|cret/.test(down.stderr)], ["", true, false]);
});

test("a snap's profile is where it can see it, and Chromium gets what its machine needs", async (t) => {
  const shell = new Shell(t);
  writeFileSync(shell.path("firefox"), '#!/bin/sh\n[ "$1" = --version ] && exit\necho "$@" >&2\nexit 1\nexec /snap/bin/firefox "$@"\n');
  chmodSync(shell.path("firefox"), 0o755);
  const { stderr } = await shell.run([...PERF, "--browser", shell.path("firefox")], { code: 3 });
  assert.ok(stderr.includes(`--profile ${shell.env.HOME}/snap/firefox/common/onnx-workbench-`), stderr);
  const first = (platform, hasDisplay, hasGpu) => machineArguments({ platform, hasDisplay, hasGpu })[0];
  const machines = [first("win32", false, false), first("linux", false, true), first("linux", true, true), first("linux", false, false)];
  assert.deepEqual(machines, ["--do-not-de-elevate", "--use-angle=vulkan", undefined, undefined]);
});
