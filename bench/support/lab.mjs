// A tab in which a benchmark can use engines.js on a model's file.

import { readFileSync } from "node:fs";
import { serve } from "../../cli/server.mjs";

export { median } from "./engines.js";

export const CPU_MODELS = [["minilm"], ["resnet18"], ["resnet50"], ["mobilenetv2"], ["dinov2"], ["whisper", "encoder_model.onnx"], ["minilm-int8"]];

/** `use(path, script, argument)` runs `script(engines, file, argument)` in the tab. */
export async function openLab(site, { relaxedSimd = true } = {}) {
  const intercept = (request, response) => {
    if (!relaxedSimd) request.url = request.url.replace(/^\/relaxed\//, "/threads/");
    const { url } = request;
    return /^\/(bench|tests)\//.test(url) && !!response.writeHead(200, { "content-type": "text/javascript" }).end(readFileSync(url.slice(1)));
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

/** Picks `files` on a page that has `run=1`. Returns the report, the time to it, and the page's longest task. */
export async function dropToReport(workbench, files) {
  await workbench.page.evaluate(() => {
    const status = document.querySelector("[data-testid=status]");
    const seen = (window.seen = { longest: 0 });
    addEventListener("change", () => (seen.start = performance.now()), { capture: true, once: true });
    new MutationObserver(() => status.dataset.state === "done" && (seen.ms ??= performance.now() - seen.start)).observe(status, { attributes: true });
    new PerformanceObserver((tasks) => (seen.longest = Math.max(seen.longest, ...tasks.getEntries().map((task) => task.duration)))).observe({ type: "longtask" });
  });
  await workbench.pick(files);
  const report = await workbench.report();
  await workbench.page.waitForTimeout(200);
  return { report, ...(await workbench.page.evaluate(() => window.seen)) };
}
