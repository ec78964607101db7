// One job on each browser in turn, each with a server of its own.

import { findBrowser, launch } from "./browser.mjs";
import { refusal } from "./core.mjs";
import { JobServer } from "./job-server.mjs";
import { Progress } from "./progress.mjs";
import { Endpoint } from "./webdriver.mjs";

/** @typedef {import("./core.mjs").JobResult} JobResult */
/**
 * A browser on its way to a link. `sent` resolves once it has been told the link.
 * @typedef {{sent: Promise<unknown>, close: () => Promise<void>}} Visit
 */
/**
 * @typedef {object} Place
 * @property {string} name
 * @property {(link: string, fail: (why: string) => void) => Visit} visit
 * @property {string} ifUnreached The next step, where the page never calls.
 */
/**
 * @typedef {object} Run
 * @property {import("./core.mjs").Plan} plan
 * @property {import("./core.mjs").ResolvedFiles} resolved
 * @property {string} [authorization]
 * @property {import("./cache.mjs").Cache} cache
 * @property {import("./files.mjs").Drafts} [build]
 * @property {AbortSignal} signal
 */

const ARRIVAL_SECONDS = 60;

/** @param {import("./core.mjs").Plan} plan @returns {Promise<Place[]>} */
async function places({ webdrivers, capabilities, browser, browserArgs, headed }) {
  if (webdrivers.length) return webdrivers.map((url, at) => new Endpoint(url, capabilities[at]));
  const program = await findBrowser(browser);
  const ifUnreached = "Check that it starts from this terminal, or choose another with --browser.";
  return [{ name: program, ifUnreached, visit: (link, fail) => launch(program, { link, headed, extra: browserArgs, fail }) }];
}

/** @param {Place} place @param {Run} run @param {Progress} progress @returns {Promise<{result: JobResult, partial?: string}>} */
async function runAt(place, { plan, resolved, authorization, cache, build, signal }, progress) {
  /** @type {(result: JobResult) => void} The first one counts. */
  let end = () => {};
  /** @type {Promise<JobResult>} */
  const result = new Promise((resolve) => (end = resolve));
  const fail = (/** @type {string} */ why) => end({ failed: [why, null] });
  const after = (/** @type {number} */ seconds, /** @type {() => unknown} */ act) => setTimeout(act, seconds * 1000).unref();
  let hasArrived = false;
  const onArrival = () => (hasArrived = true);
  /** @type {string | undefined} */
  let partial;
  /** @param {import("./core.mjs").ProgressMessage} message */
  const onProgress = (message) => (message.kind === "partial" ? (partial = message.text) : progress.show(message));
  const jobServer = await JobServer.open({ resolved, authorization, cache, build, port: plan.port ?? 0, onArrival, onProgress, onResult: end });
  /** @type {Visit | undefined} */
  let visit;
  try {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => fail("It was stopped."));
    if (plan.timeout) after(plan.timeout, () => fail(`The job did not end within ${plan.timeout} s. Raise --timeout, or ask for less work.`));
    progress.show({ kind: "step", text: `Starting ${place.name}` });
    visit = place.visit(jobServer.link(plan.siteUrl ?? undefined), fail);
    const unreached = `The browser did not open the page within ${ARRIVAL_SECONDS} s. ${place.ifUnreached}`;
    visit.sent.then(() => after(ARRIVAL_SECONDS, () => hasArrived || fail(unreached)));
    return { result: await result, partial };
  } finally {
    await visit?.close();
    await jobServer.close();
  }
}

/** @param {Run} run @returns {Promise<import("./core.mjs").Answer[]>} */
export async function runEverywhere(run) {
  const { plan, resolved, signal } = run;
  if (plan.siteUrl && !/^https?:/.test(URL.canParse(plan.siteUrl) ? plan.siteUrl : "")) {
    throw refusal(`--site-url cannot be "${plan.siteUrl}": write an address that starts with https:// or http://.`);
  }
  const [all, progress, answers] = [await places(plan), new Progress(plan.quiet), /** @type {import("./core.mjs").Answer[]} */ ([])];
  try {
    for (const text of resolved.remarks) progress.show({ kind: "remark", text });
    for (const place of all) {
      answers.push({ from: plan.webdrivers.length ? place.name : null, ...(await runAt(place, run, progress)) });
      if (signal.aborted) break;
    }
    return answers;
  } finally {
    progress.clear();
  }
}
