// A tab in which a benchmark can use engines.js on a model's file.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "../../cli/server.mjs";
import { postedBy } from "../../tests/browser/other-browsers.mjs";
import { contentType } from "../../tests/browser/users-site.mjs";
import { HOME } from "../../tests/browser/workbench.mjs";

export { median } from "./engines.js";

export const CPU_MODELS = [["minilm"], ["resnet18"], ["resnet50"], ["mobilenetv2"], ["dinov2"], ["whisper", "encoder_model.onnx"], ["minilm-int8"]];

/** Serves the benchmarks' own scripts, and `files` by their paths. */
function serving(files) {
  return ({ url }, response) => {
    const body = files[url] ?? (/^\/(bench|public|tests|node_modules)\//.test(url) && readFileSync(url.slice(1)));
    return Boolean(body && response.writeHead(200, { "content-type": contentType(url) }).end(body));
  };
}

/** As a lab's `use`, in one of tests/browser/other-browsers.mjs. */
export async function useIn(browser, files, path, script, argument) {
  const page = `Promise.all([import("/bench/support/engines.js"), fetch("/model/0").then((model) => model.blob())])
    .then(([engines, file]) => (${script})(engines, file, ${JSON.stringify(argument)}))
    .catch((error) => ({ error: String(error) }))
    .then((result) => fetch("/outcomes", { method: "POST", body: JSON.stringify(result) }))`;
  const result = await postedBy(browser, page, [path], AbortSignal.timeout(900_000), serving(files));
  if (result.error) throw new Error(result.error);
  return result;
}

/** `use(path, script, argument)` runs `script(engines, file, argument)` in the tab. `files` are served too, by their paths. */
export async function openLab(site, { relaxedSimd = true, files = {} } = {}) {
  const intercept = (request, response) => {
    if (!relaxedSimd) request.url = request.url.replace(/^\/relaxed\//, "/threads/");
    return serving(files)(request, response);
  };
  const server = await serve({ intercept });
  const { page } = await site.open("", { url: server.url, bypassCSP: true });
  await page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<input id=lab type=file multiple>"));
  return {
    page,
    async use(path, script, argument = null) {
      await page.setInputFiles("#lab", path);
      return page.evaluate(`import("/bench/support/engines.js").then((engines) => (${script})(engines, lab.files[0], ${JSON.stringify(argument)}))`);
    },
    close: server.close,
  };
}

/** The folder of make_scale.py's models, which are written once. */
export function scaleFolder() {
  const folder = join(HOME, "scale");
  if (!existsSync(join(folder, "long.onnx"))) execFileSync(join(HOME, "py-zoo/bin/python"), ["bench/support/make_scale.py", folder]);
  return folder;
}

/** On the CPU with an empty cache: the report, and the time to it from pressing Run. */
export async function timedRun(site, path, query) {
  const bench = await site.open({ device: "cpu", ...query }, { onDisk: true });
  await bench.pick(path);
  const start = performance.now();
  const report = await bench.run();
  const seconds = (performance.now() - start) / 1000;
  await bench.page.context().close();
  return { report, seconds };
}

/** The page's longest task while `work` is done, in milliseconds. The browser tells of none under 50. */
export async function longestTask(page, work) {
  await page.evaluate(() => {
    const tasks = (window.tasks = [0]);
    new PerformanceObserver((list) => tasks.push(...list.getEntries().map((task) => task.duration))).observe({ type: "longtask" });
  });
  await work();
  await page.waitForTimeout(200);
  return page.evaluate(() => Math.max(...window.tasks));
}

/** Picks `files` on a page that has `run=1`. Returns the report, the time to it, and the page's longest task. */
export async function dropToReport(workbench, files) {
  await workbench.page.evaluate(() => {
    const status = document.querySelector("[data-testid=status]");
    const seen = (window.seen = {});
    addEventListener("change", () => (seen.start = performance.now()), { capture: true, once: true });
    new MutationObserver(() => status.dataset.state === "done" && (seen.ms ??= performance.now() - seen.start)).observe(status, { attributes: true });
  });
  const longest = await longestTask(workbench.page, () => workbench.pick(files));
  return { report: await workbench.report(), longest, ...(await workbench.page.evaluate(() => window.seen)) };
}

/** Returns a function that ends the watch, and gives the bytes that the tab's process held at its start and at most. */
export async function watchMemory(page, everyMs) {
  const session = await page.context().browser().newBrowserCDPSession();
  const ids = (await session.send("SystemInfo.getProcessInfo")).processInfo.filter(({ type }) => type === "renderer").map(({ id }) => id);
  const weigh = () => 1024 * Math.max(...String(execFileSync("ps", ["-o", "rss=", "-p", ids.join()])).trim().split(/\s+/).map(Number));
  const before = weigh();
  let peak = before;
  const timer = setInterval(() => (peak = Math.max(peak, weigh())), everyMs).unref();
  return () => {
    clearInterval(timer);
    return { before, peak: Math.max(peak, weigh()) };
  };
}
