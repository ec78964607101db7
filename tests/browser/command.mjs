// The command as a user's shell runs it, with a home, a cache and a temporary folder of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { TEST_PACKAGE } from "./site.mjs";
import { scratch } from "./workbench.mjs";

export const QUICK = ["--device", "cpu", "--threads", "1", "--warmup", "1"];
export const BRIEF = [...QUICK, "--iterations", "3"];
export const absolute = (path) => resolve("tests/fixtures", path);

export async function until(isSo) {
  for (let tries = 0; !(await isSo()); tries++) {
    assert.ok(tries < 1200, `${isSo} never came to hold`);
    await sleep(100);
  }
}

export class Shell {
  constructor(t, program = resolve(TEST_PACKAGE, "cli/main.mjs")) {
    const home = scratch(t);
    [this.folder, this.temporary] = ["work", "tmp"].map((name) => join(home, name));
    [this.folder, this.temporary].forEach((folder) => mkdirSync(folder));
    this.env = { ...process.env, HOME: home, XDG_CACHE_HOME: join(home, "cache"), TMPDIR: this.temporary, HF_TOKEN: undefined, HF_HOME: undefined };
    this.t = t;
    this.program = program;
  }

  path(name) {
    return join(this.folder, name);
  }

  /** What it has printed so far is in `stdout` and `stderr`. */
  start(args, env = {}) {
    const child = spawn(process.execPath, [this.program, ...args], { cwd: this.folder, env: { ...this.env, ...env } });
    const running = { child, stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (running[name] += text));
    running.ended = once(child, "close").then(([code]) => ({ ...running, code }));
    this.t.signal.addEventListener("abort", () => child.kill());
    return running;
  }

  async run(args, { code = 0, env } = {}) {
    const ended = await this.start(args, env).ended;
    assert.equal(ended.code, code, ended.stdout.slice(0, 2000) + ended.stderr);
    return ended;
  }

  async json(args, options) {
    return JSON.parse((await this.run([...args, "--format", "json"], options)).stdout);
  }

  /** Those of its browsers, which all name their profile. */
  processes() {
    const lines = execFileSync("ps", ["-A", "-ww", "-o", "pid=,args="], { encoding: "utf8" }).split("\n");
    return lines.filter((line) => line.includes(this.temporary)).map((line) => ({ pid: parseInt(line), line }));
  }

  async assertNothingIsLeft() {
    await until(() => this.processes().length === 0);
    const drafts = readdirSync(join(this.folder, ".."), { recursive: true }).filter((name) => name.endsWith(".part"));
    assert.deepEqual([readdirSync(this.temporary), drafts], [[], []]);
  }
}
