#!/usr/bin/env node
// The onnx-workbench command. What it decides is in crates/command; this folder has its files, server and browsers.

import { readFile } from "node:fs/promises";
import { constants } from "node:os";
import { Cache } from "./cache.mjs";
import { Halt, Invocation, reason, refusal } from "./core.mjs";
import { JobServer } from "./job-server.mjs";
import { Draft, Drafts, writeWhole } from "./files.mjs";
import { runEverywhere } from "./running.mjs";

const USUAL_PORT = 8080;

/** @typedef {import("./core.mjs").Printed} Printed */

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<Printed>} */
async function run(invocation, signal) {
  const { plan } = invocation;
  const [resolved, cache] = [invocation.resolveFiles(), new Cache(plan.cacheDir)];
  const build = plan.save ? new Drafts(plan.save) : undefined;
  try {
    const printed = invocation.conclude(await runEverywhere({ plan, resolved, cache, build, signal }));
    if (printed.saves) await build?.keep();
    return printed;
  } finally {
    await build?.discard();
    await cache.trim();
  }
}

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<never>} */
async function serve(invocation, signal) {
  const [resolved, { port }] = [invocation.resolveFiles(), invocation.plan];
  const open = (/** @type {number} */ port) => JobServer.open({ resolved, port });
  const jobServer = await (port === null ? open(USUAL_PORT).catch(() => open(0)) : open(port));
  console.log(`ONNX Workbench is at ${jobServer.link()} (Ctrl+C stops it)`);
  await new Promise((resolve) => signal.addEventListener("abort", resolve));
  await jobServer.close();
  throw signal.reason;
}

/** @param {string} path @returns {Promise<import("./core.mjs").Answer>} */
async function saved(path) {
  try {
    return { from: path, result: { done: [new TextDecoder().decode(await readFile(path)), null, []] } };
  } catch (error) {
    return { from: path, result: { refused: [`It could not be read (${reason(error)}). Check the path.`, null] } };
  }
}

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<Printed>} */
async function act(invocation, signal) {
  const { action, models, outputs, save, cacheDir } = invocation.plan;
  // Before the run, which may take minutes.
  for (const path of outputs) await new Draft(path).rehearse();
  if (save) await new Drafts(save).rehearse();
  const cache = new Cache(cacheDir);
  switch (action) {
    case "run":
      return run(invocation, signal);
    case "serve":
      return serve(invocation, signal);
    case "report":
      return invocation.conclude(await Promise.all(models.map(saved)));
    case "clear-cache":
      await cache.clear();
  }
  return invocation.listCache(cache.folder, await cache.list());
}

const interruption = new AbortController();
for (const name of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(name, () => interruption.abort(new Halt({ stderr: "Stopped.\n", code: 128 + constants.signals[name] })));
}
// A reader such as `head` may leave early.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** @param {Partial<Printed>} printed */
function print({ stdout = "", stderr = "", code = 0 }) {
  process.stdout.write(stdout);
  process.stderr.write(stderr);
  process.exitCode = code;
}

try {
  const printed = await act(new Invocation(process.argv.slice(2)), interruption.signal);
  print(printed);
  for (const [path, content] of printed.files) await writeWhole(path, content);
} catch (error) {
  print((error instanceof Halt ? error : refusal(`The command failed (${reason(error)}).`, 3)).printed);
}
