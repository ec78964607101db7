// Where a page takes its job and hands back its outcome: the site, and behind a key, what src/host/cli_client.rs asks for.

import { randomBytes } from "node:crypto";
import { open } from "node:fs/promises";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { reason, refusal } from "./core.mjs";
import { relay, serve } from "./server.mjs";

/** @typedef {import("./server.mjs").Request} Request */
/** @typedef {import("./server.mjs").Response} Response */
/**
 * @typedef {object} Options
 * @property {import("./core.mjs").ResolvedFiles} resolved
 * @property {string} [authorization] For the Hub.
 * @property {number} port 0 for any free one.
 * @property {import("./cache.mjs").Cache} [cache]
 * @property {import("./files.mjs").Drafts} [build]
 * @property {(message: import("./core.mjs").ProgressMessage) => void} [onProgress]
 * @property {() => void} [onArrival]
 * @property {(result: import("./core.mjs").JobResult) => void} [onResult]
 */

/** A tunnel closes a connection that is silent for long. */
const HEARTBEAT_MS = 15_000;
const PAGE_DIED = "The browser's page died, most often for want of memory. Close other programs, or try a smaller model or batch.";

/** @param {import("node:fs/promises").FileHandle} file @param {Response} response */
async function send(file, response, type = "application/octet-stream") {
  response.writeHead(200, { "content-type": type, "content-length": (await file.stat()).size });
  await pipeline(file.createReadStream({ highWaterMark: 1 << 20 }), response);
}

export class JobServer {
  /** Others on this machine can reach loopback too. */
  #key = randomBytes(16).toString("hex");
  #options;
  /** @type {Set<Promise<unknown>>} */
  #answering = new Set();
  /** @type {Set<string>} */
  #unreached = new Set();
  #server = { url: "", close() {} };

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
  }

  /** @param {Options} options */
  static async open(options) {
    const [jobServer, { port, resolved }] = [new JobServer(options), options];
    const hub = resolved.request.is_for_a_person ? resolved.hub.slice(0, -1) : null;
    jobServer.#server = await serve({ port, hub, intercept: (request, response) => jobServer.#intercept(request, response) }).catch((error) => {
      throw refusal(`Cannot listen on port ${port} (${reason(error)}). Choose another.`);
    });
    return jobServer;
  }

  /** @param {string} site The address at which the browser reaches this server. */
  link(site = this.#server.url) {
    const link = new URL(site);
    const { request: job, files, ort_files } = this.#options.resolved;
    if (job.is_for_a_person) link.search = job.query;
    if (!job.is_for_a_person || files.length || Object.keys(ort_files).length || this.#options.authorization) link.hash = `command=${this.#key}`;
    return link.href;
  }

  /** Once it resolves, no file is half written. */
  async close() {
    this.#server.close();
    await Promise.all(this.#answering);
  }

  /** @param {Request} request @param {Response} response */
  #intercept(request, response) {
    const start = `/command/${this.#key}/`;
    if (!request.url?.startsWith(start)) return false;
    response.setHeader("Cache-Control", "no-store");
    const answer = this.#answer(request.url.slice(start.length), request, response)
      .then(() => response.end())
      .catch((error) => (response.headersSent ? response.destroy() : response.writeHead(404).end(reason(error))))
      .finally(() => this.#answering.delete(answer));
    this.#answering.add(answer);
    return true;
  }

  /** @param {string} path After the key. @param {Request} request @param {Response} response */
  async #answer(path, request, response) {
    const { pathname, searchParams } = new URL(this.#server.url + path);
    const { resolved, cache, build, onProgress, onArrival, onResult } = this.#options;
    const [, route, name] = pathname.split("/");
    const is = (/** @type {string} */ wanted) => `${request.method} ${route}` === wanted;
    if (is("GET request")) response.write(JSON.stringify(resolved.request));
    else if (is("GET files")) await send(await open(resolved.files[Number(name)]), response);
    else if (is("GET ort")) await this.#sendOrtFile(pathname.slice("/ort/".length), response);
    else if (is("GET relay")) await this.#relay(new URL(searchParams.get("url") ?? ""), request, response);
    else if (is("GET cache") && cache) await send(await cache.open(name), response);
    else if (is("POST cache") && cache) await cache.put(name, searchParams.get("entry") ?? "", request);
    else if (is("POST build") && build) await build.write(searchParams.get("path") ?? "", request);
    else if (is("POST progress")) onProgress?.(/** @type {import("./core.mjs").ProgressMessage} */ (await json(request)));
    else if (is("POST result")) onResult?.(/** @type {import("./core.mjs").JobResult} */ (await json(request)));
    else if (is("GET line")) {
      onArrival?.();
      const heartbeat = setInterval(() => response.write("."), HEARTBEAT_MS);
      response.write(".");
      await new Promise((resolve) => response.on("close", resolve));
      clearInterval(heartbeat);
      onResult?.({ failed: [PAGE_DIED, null] });
    } else throw new Error("there is no such thing");
  }

  /** @param {string} name @param {Response} response */
  async #sendOrtFile(name, response) {
    const path = new Map(Object.entries(this.#options.resolved.ort_files)).get(name);
    if (!path) throw new Error("that is no file of ONNX Runtime");
    await send(await open(path), response, name.endsWith(".wasm") ? "application/wasm" : "text/javascript");
  }

  /** @param {URL} url @param {Request} request @param {Response} response */
  async #relay(url, request, response) {
    const { hub, request: job } = this.#options.resolved;
    const isUnder = (/** @type {string} */ start) => url.href.startsWith(new URL(start).href);
    if (!job.relayed.some(isUnder)) throw new Error("that address was not named");
    const { authorization, onProgress } = this.#options;
    const isForTheHub = authorization && isUnder(hub) && /\/(api\/models|resolve)\//.test(url.pathname);
    await relay(url, request, response, isForTheHub ? { authorization } : {}).catch((error) => {
      const text = `${url.host} could not be reached (${reason(error)}).`;
      if (!response.headersSent && !response.destroyed && !this.#unreached.has(url.host)) onProgress?.({ kind: "remark", text });
      this.#unreached.add(url.host);
      // The page is to see what it would see of a host that cannot be reached.
      response.destroy();
    });
  }
}
