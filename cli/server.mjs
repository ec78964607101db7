// Serves a built site on loopback, with cross-origin isolation and a relay from /hub/ to Hugging Face.

import { createServer } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import sirv from "sirv";
import { fetchByProxy } from "./network.mjs";

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {import("node:http").ServerResponse} Response */

const SITE = fileURLToPath(new URL("../dist", import.meta.url));
const SENT_ON = ["authorization", "range"];
const SENT_BACK = ["content-type", "content-range", "accept-ranges", "etag", "last-modified", "link", "x-error-code", "x-error-message"];

/** Answers with what is at `url`. @param {string | URL} url @param {Request} request @param {Response} response @param {Record<string, string>} usual Headers, unless the request has its own. */
export async function relay(url, request, response, usual = {}) {
  const aborter = new AbortController();
  response.on("close", () => aborter.abort());
  const given = SENT_ON.filter((name) => request.headers[name]);
  const headers = { ...usual, ...Object.fromEntries(given.map((name) => [name, String(request.headers[name])])) };
  // Redirects are followed here, since the Hub's relative ones would lose the relay's prefix in the browser.
  const answer = await fetchByProxy(url, { headers, signal: aborter.signal });
  // fetch has unpacked a compressed body, whose stated length is then wrong.
  const names = answer.headers.has("content-encoding") ? SENT_BACK : [...SENT_BACK, "content-length"];
  response.writeHead(answer.status, {
    // The page takes a bare error for a server that has no relay.
    ...(answer.ok ? {} : { "x-error-message": answer.statusText || "Refused" }),
    ...Object.fromEntries([...answer.headers].filter(([name]) => names.includes(name))),
    // The Hub's files are strangers' files, and must not run as pages of this origin.
    "content-security-policy": "sandbox",
    "x-content-type-options": "nosniff",
  });
  await pipeline(answer.body ? Readable.from(answer.body) : Readable.from([]), response);
}

/**
 * @param {object} options
 * @param {string} [options.site] The folder to serve.
 * @param {number} [options.port] 0 for any free one.
 * @param {boolean} [options.isolated]
 * @param {string | null} [options.hub] Where /hub/ leads; null for no relay.
 * @param {(request: Request, response: Response) => boolean} [options.intercept] Returns true if it has answered.
 * @returns {Promise<{url: string, close: () => void}>}
 */
export async function serve({ site = SITE, port = 0, isolated = true, hub = null, intercept = () => false }) {
  const files = sirv(site, { dev: true, etag: true });
  const server = createServer((request, response) => {
    if (isolated) {
      response.setHeader("Cross-Origin-Opener-Policy", "same-origin");
      response.setHeader("Cross-Origin-Embedder-Policy", "require-corp");
    }
    if (intercept(request, response)) return;
    if (!hub || !request.url?.startsWith("/hub/")) return files(request, response);
    relay(hub + request.url.slice("/hub".length), request, response).catch(() => (response.headersSent ? response.destroy() : response.writeHead(502).end()));
  });
  await new Promise((resolve, reject) => server.once("error", reject).listen(port, "127.0.0.1", () => resolve(null)));
  const address = /** @type {import("node:net").AddressInfo} */ (server.address());
  return { url: `http://127.0.0.1:${address.port}/`, close: () => server.close().closeAllConnections() };
}
