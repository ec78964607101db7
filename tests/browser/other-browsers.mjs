// Firefox and WebKit, each on a page that drives the site by itself.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { drive } from "./driver.js";
import { serve } from "./site.mjs";

function firefoxAt(program, env = {}, preferences = []) {
  return (url, profile) => {
    const added = preferences.map((name) => `user_pref("${name}", true);\n`).join("");
    writeFileSync(join(profile, "user.js"), readFileSync("tests/browser/firefox-user.js") + added);
    return [program, ["--headless", "--no-remote", "--profile", profile, url], env];
  };
}

const { FIREFOX, LAVAPIPE, WEBKIT } = process.env;

export const firefox = FIREFOX && firefoxAt(FIREFOX);

export const firefoxOnLavapipe =
  LAVAPIPE &&
  firefoxAt(
    `${LAVAPIPE}/bin/firefox`,
    { VK_DRIVER_FILES: `${LAVAPIPE}/share/vulkan/icd.d/lvp_icd.x86_64.json`, LD_LIBRARY_PATH: `${LAVAPIPE}/lib` },
    ["dom.webgpu.enabled", "gfx.webgpu.ignore-blocklist"],
  );

export const webkit =
  WEBKIT &&
  ((url, profile) => [
    "xvfb-run",
    ["--auto-servernum", WEBKIT, "--features=+FileSystem,+FileSystemWritableStream,+StorageAPI,+StorageAPIEstimate,+AccessHandle", url],
    { JSC_useSharedArrayBuffer: "1", XDG_DATA_HOME: profile, XDG_CACHE_HOME: profile },
  ]);

/** Each of `jobs` is a query and a model's path. Returns their outcomes, or `{error}`. `signal` ends the browser. */
export function outcomesIn(browser, jobs, signal) {
  const script = `(${drive})(${JSON.stringify(jobs.map(([query]) => query))})`;
  return postedBy(browser, script, jobs.map(([, path]) => path), signal);
}

/** What `script` posts to /outcomes. It finds each of `models` at /model/N, and `alsoServe` may answer other requests. */
export async function postedBy(browser, script, models, signal, alsoServe = () => false) {
  let deliver;
  const delivered = new Promise((resolve) => (deliver = resolve));
  const page = `<body><script>${script}</script>`;
  const intercept = (request, response) => {
    const [, name, at] = request.url.split("/");
    if (alsoServe(request, response)) return true;
    if (name === "model") return !!response.end(readFileSync(models[at]));
    if (name === "outcomes") deliver(json(request));
    return name === "outcomes" || (name === "driver" && !!response.writeHead(200, { "content-type": "text/html" }).end(page));
  };
  const [server, profile] = [await serve({ intercept }), mkdtempSync(join(tmpdir(), "workbench-"))];
  const [program, args, env] = browser(`${server.url}driver`, profile);
  // In a group of its own, so that its display and its helpers end with it.
  const child = spawn(program, args, { stdio: "ignore", env: { ...process.env, ...env }, detached: true });
  const exited = once(child, "exit");
  const failure = (why) => () => Promise.reject(new Error(`${program} ${why}`));
  try {
    return await Promise.race([delivered, exited.then(failure("ended early")), once(signal, "abort").then(failure("ran out of time"))]);
  } finally {
    if (child.exitCode === null) process.kill(-child.pid);
    await exited;
    server.close();
    rmSync(profile, { recursive: true, maxRetries: 10 });
  }
}
