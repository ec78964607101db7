#!/usr/bin/env node
// The onnx-workbench command. What it decides is in crates/command; this folder has its files, server and browsers.

import { readFile } from "node:fs/promises";
import { constants } from "node:os";
import { Cache } from "./cache.mjs";
import { Halt, Invocation, reason, refusal } from "./core.mjs";
import { JobServer } from "./job-server.mjs";
import { Draft, Drafts, firstRepeated, writeWhole } from "./files.mjs";
import { runEverywhere } from "./running.mjs";
import { hubAuthorization } from "./token.mjs";

const USUAL_PORT = 8080;

/** @typedef {import("./core.mjs").Printed} Printed */

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<Printed>} */
async function run(invocation, signal) {
  const { plan } = invocation;
  const [resolved, cache] = [invocation.resolveFiles(), new Cache(plan.cacheDir)];
  const authorization = await hubAuthorization(resolved);
  const build = plan.save ? new Drafts(plan.save, plan.outputs) : undefined;
  try {
    const answers = await runEverywhere({ plan, resolved, authorization, cache, build, signal });
    if (answers.every(({ result, partial }) => !("done" in result || partial))) signal.throwIfAborted();
    const conclude = () => invocation.conclude(answers.map((answer) => ({ ...answer, write_error: build?.error })));
    if (conclude().saves) await build?.keep();
    return { ...conclude(), ...(signal.aborted && { code: signal.reason.printed.code }) };
  } finally {
    await build?.discard();
    await cache.trim();
  }
}

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<never>} */
async function serve(invocation, signal) {
  const [resolved, { port }] = [invocation.resolveFiles(), invocation.plan];
  const authorization = await hubAuthorization(resolved);
  const open = (/** @type {number} */ port) => JobServer.open({ resolved, authorization, port });
  const jobServer = await (port === null ? open(USUAL_PORT).catch(() => open(0)) : open(port));
  console.log(`ONNX Workbench is at ${jobServer.link()} (Ctrl+C stops it)`);
  await new Promise((resolve) => signal.addEventListener("abort", resolve));
  await jobServer.close();
  throw signal.reason;
}

/** @param {string} path @returns {Promise<import("./core.mjs").Answer>} */
async function saved(path) {
  try {
    return { from: path, result: { done: { outcome: new TextDecoder().decode(await readFile(path)) } } };
  } catch (error) {
    return { from: path, result: { refused: [`It could not be read (${reason(error)}). Check the path.`, null] } };
  }
}

/** @param {Invocation} invocation @param {AbortSignal} signal @returns {Promise<Printed>} */
async function act(invocation, signal) {
  const { action, models, outputs, save, cacheDir } = invocation.plan;
  // Before the run, which may take minutes.
  for (const path of outputs) await new Draft(path).rehearse();
  if (save) await new Drafts(save, outputs).rehearse();
  const twice = await firstRepeated([...outputs, ...(save ? [save] : [])]);
  if (twice) throw refusal(`${twice} is named for two outputs, and would hold only one. Give each its own path.`);
  for (const input of action === "report" ? models : []) {
    if (await firstRepeated([input, ...outputs])) throw refusal(`${input} is one of the files that this reads, and would be overwritten. Choose another name.`);
  }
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
// `print` learns of a failure from its write's callback.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

/** Each output is tried, whatever became of the others. @param {Partial<Printed>} printed */
async function print({ stdout = "", stderr = "", files = [], code = 0 }) {
  /** @type {string[]} */
  const errors = [];
  const note = (/** @type {string} */ what, /** @type {unknown} */ error) =>
    errors.push(refusal(`${what} could not be written (${reason(error)}). Make room, or choose another path.`).message);
  for (const [path, content] of files) await writeWhole(path, content).catch((error) => note(path, error));
  /** @type {NodeJS.ErrnoException | null | undefined} */
  const failure = stdout ? await new Promise((resolve) => process.stdout.write(stdout, resolve)) : null;
  // A reader such as `head` may leave early.
  if (failure && failure.code !== "EPIPE") note("The standard output", failure);
  process.stderr.write(stderr + errors.join(""));
  process.exitCode = Math.max(code, errors.length ? 3 : 0);
}

try {
  await print(await act(new Invocation(process.argv.slice(2)), interruption.signal));
} catch (error) {
  await print((error instanceof Halt ? error : refusal(`The command failed (${reason(error)}).`, 3)).printed);
}
