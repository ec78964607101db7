// A tab that one test after another uses. It is wiped between them, and keeps only the code that Chromium compiled.

import { readdirSync } from "node:fs";

/** Any file of the site that runs no script. A page of another origin would take another process. */
const BLANK = "icon.svg";

/**
 * Chromium shares a wasm module's machine code within a process, for as long as someone holds that module. A job's
 * workers end with it, so a second window holds them all.
 */
export async function holdCompiledCode({ page }, site) {
  const modules = readdirSync(site, { recursive: true }).filter((file) => file.endsWith(".wasm"));
  const [holder] = await Promise.all([page.waitForEvent("popup"), page.evaluate((blank) => void window.open(blank), BLANK)]);
  await holder.waitForLoadState();
  await holder.evaluate(async (files) => {
    window.held = await Promise.all(files.map((file) => WebAssembly.compileStreaming(fetch(file))));
  }, modules);
  // Behind that window the tab would draw one frame a second, and each click waits for two.
  page.context().on("page", (other) => other.on("close", () => page.bringToFront().catch(() => {})));
  await page.bringToFront();
  return holder;
}

/** Leaves no job, no storage, no history, and nothing that a test hooked in. */
export async function wipe({ page, url }) {
  const context = page.context();
  for (const owner of [page, context]) await owner.unrouteAll({ behavior: "ignoreErrors" });
  page.removeAllListeners("worker");
  await page.bringToFront();
  await page.goto(url + BLANK);
  await page.evaluate(() => sessionStorage.clear());
  const session = await context.newCDPSession(page);
  await session.send("Storage.clearDataForOrigin", { origin: new URL(url).origin, storageTypes: "all" });
  await session.send("Page.resetNavigationHistory");
  await session.detach();
}
