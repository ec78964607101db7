// The page object that the browser tests and the benchmarks share: real Chromium on the built site.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { chromium } from "playwright-core";
import { serve } from "../../cli/server.mjs";
import { readNpz } from "./npz.mjs";

export const HOME = process.env.WORKBENCH_HOME ?? join(homedir(), ".cache/onnx-workbench");

export const fixture = (path) => join("tests/fixtures", path);

/** A fixture's model and data files, and with `inputs` its inputs.npz too. */
export function filesOf(folder, { inputs = false } = {}) {
  const names = readdirSync(fixture(folder)).filter((name) => name.startsWith("model.") || (inputs && name === "inputs.npz"));
  return names.map((name) => join(fixture(folder), name));
}

/** A fixture, to be picked under another name. */
export const renamed = (path, name) => ({ name, mimeType: "application/octet-stream", buffer: readFileSync(fixture(path)) });

export const referenceOutputs = (folder) => readNpz(readFileSync(fixture(`${folder}/outputs.npz`)));

/** A folder that goes when the test `t` ends. */
export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  t.after(() => rmSync(folder, { recursive: true, maxRetries: 10 }));
  return folder;
}

/** The path of the real MiniLM, or of another file of its repo, which is downloaded once. */
export async function minilm(file = "onnx/model.onnx") {
  const path = join(HOME, "zoo/minilm", basename(file));
  if (!existsSync(path)) {
    const hub = process.env.HF_ENDPOINT ?? "https://huggingface.co";
    const response = await fetch(`${hub}/Xenova/all-MiniLM-L6-v2/resolve/main/${file}`);
    assert.ok(response.ok, `MiniLM could not be downloaded: ${response.status}`);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.part`, Buffer.from(await response.arrayBuffer()));
    renameSync(`${path}.part`, path);
  }
  return path;
}

export function launchOptions({ webgpu = true, flags = [] } = {}) {
  const args = [...flags, ...(process.env.CHROMIUM_FLAGS?.split(" ") ?? []), "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"];
  return { executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", headless: !process.env.HEADED, args: webgpu ? [...args, "--enable-unsafe-webgpu"] : args };
}

export class Workbench {
  constructor(page, url) {
    this.page = page;
    this.url = url;
    this.crashes = [];
    page.on("pageerror", (error) => this.crashes.push(error.message));
  }

  id(name) {
    return this.page.getByTestId(name);
  }

  /** `query` is a string or an object. */
  async goto(query = "") {
    const search = new URLSearchParams(query).toString();
    await this.page.goto(search ? `${this.url}?${search}` : this.url);
    await this.id("status").waitFor();
    return this;
  }

  state() {
    return this.id("status").getAttribute("data-state");
  }

  error() {
    return this.id("error").textContent();
  }

  /** Waits for the job to end, and returns the state that it ends in. */
  async settled() {
    const idle = "[data-testid=status]:not([data-state=loading], [data-state=running])";
    // Polling on animation frames would take a core from the engine.
    await this.page.waitForFunction((selector) => document.querySelector(selector), idle, { polling: 50, timeout: 900_000 });
    return this.state();
  }

  async expect(state) {
    const reached = await this.settled();
    assert.equal(reached, state, reached === "error" ? await this.error() : undefined);
  }

  /** Paths, or `{name, mimeType, buffer}`s. */
  async pick(files) {
    await this.id("files").setInputFiles(files);
    return this.settled();
  }

  /** A drop as the browser itself makes one, of files or folders. */
  async drop(paths) {
    const session = await this.page.context().newCDPSession(this.page);
    const data = { items: [], files: paths.map((path) => (path.startsWith("/") ? path : join(process.cwd(), path))), dragOperationsMask: 1 };
    for (const type of ["dragEnter", "dragOver", "drop"]) await session.send("Input.dispatchDragEvent", { type, x: 40, y: 300, data });
    await this.page.locator(".drop-veil").waitFor({ state: "hidden" });
    return this.settled();
  }

  /** Sets a field of the config by its parameter's name. */
  async set(name, value) {
    const field = this.page.locator(`[name=${JSON.stringify(name)}]`);
    if (typeof value === "boolean") return field.setChecked(value);
    if ((await field.evaluate((element) => element.tagName)) === "SELECT") return field.selectOption(value);
    await field.fill(String(value));
    await field.blur();
  }

  /** Presses Run, and returns the report. */
  async run() {
    await this.id("run").click();
    return this.report();
  }

  /** Picks the files, runs them, and returns the report. */
  async measure(files) {
    await this.pick(files);
    await this.expect("ready");
    return this.run();
  }

  async download(id) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.id(id).click()]);
    return readFileSync(await download.path());
  }

  async report() {
    await this.expect("done");
    return JSON.parse(await this.page.evaluate(async (link) => (await fetch(link)).text(), await this.id("download-report").getAttribute("href")));
  }

  async outputs() {
    return readNpz(await this.download("download-outputs"));
  }

  /** Waits until the Graph tab has the graph with its shapes. */
  graph() {
    return this.page.locator("[data-testid=graph][data-state=ready]").waitFor({ timeout: 120_000 });
  }

  tab(name) {
    return this.id(`tab-${name}`).click();
  }
}

/** A browser and a server. `flags` are Chromium's, and `serverOptions` those of cli/server.mjs. */
export async function start({ webgpu = true, flags, ...serverOptions } = {}) {
  const server = await serve(serverOptions);
  const browser = await chromium.launch(launchOptions({ webgpu, flags }));
  let opened = [];
  return {
    url: server.url,
    /**
     * A tab with storage of its own, unless `context` is another tab's. `init` runs before the page's scripts.
     * Storage is in memory, as in a private window, unless `onDisk`; close such a context yourself.
     */
    async open(query = "", { context, init, onDisk, url = server.url, ...contextOptions } = {}) {
      const options = { viewport: { width: 1400, height: 900 }, ...contextOptions };
      context ??= await (onDisk ? chromium.launchPersistentContext("", { ...launchOptions({ webgpu, flags }), ...options }) : browser.newContext(options));
      const workbench = new Workbench(await context.newPage(), url);
      opened.push(workbench);
      if (init) await workbench.page.addInitScript(init);
      return workbench.goto(query);
    },
    /** Closes every tab but the pages that are `kept`, and fails if any tab threw. */
    async closeTabs(kept = []) {
      const closing = (context) => {
        const others = context.pages().filter((page) => !kept.includes(page));
        return others.length === context.pages().length ? [context] : others;
      };
      await Promise.all(browser.contexts().flatMap(closing).map((open) => open.close()));
      const crashes = opened.flatMap((workbench) => workbench.crashes.splice(0));
      opened = opened.filter(({ page }) => kept.includes(page));
      assert.deepEqual(crashes, []);
    },
    async close() {
      // A context on disk has a browser of its own, which a failure would leave running.
      await Promise.all(opened.map((workbench) => workbench.page.context().close()));
      await browser.close();
      server.close();
    },
  };
}
