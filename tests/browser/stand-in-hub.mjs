// A Hugging Face Hub on loopback, with the real one's redirects, paging, exposed headers and error codes.
// Large files are served by a second origin, as the Hub's CDN serves them.

import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

export const COMMIT = "5ca1ab1e".repeat(5);
/** May read every repo. */
export const TOKEN = `hf_${"a".repeat(34)}`;
/** Is valid, and may read no gated or private repo. */
export const OUTSIDER_TOKEN = `hf_${"b".repeat(34)}`;

const EXPOSED =
  "X-Repo-Commit, X-Request-Id, X-Error-Code, X-Error-Message, X-Total-Count, ETag, Link, Accept-Ranges, " +
  "Content-Range, X-Linked-Size, X-Linked-ETag, X-Xet-Hash";
const API = /^\/api\/models\/(?<id>.+?)(?:\/(?<view>revision|tree)\/(?<revision>[^/]+))?$/;
const RESOLVE = /^\/(?<id>.+?)\/(?<view>resolve)\/(?<revision>[^/]+)\/(?<path>.+)$/;
const RESOLVE_CACHE = /^\/api\/resolve-(?<view>cache)\/models\/(?<id>[^/]+\/[^/]+)\/(?<revision>[^/]+)\/(?<path>.+)$/;

const digest = (algorithm, ...parts) => parts.reduce((hash, part) => hash.update(part), createHash(algorithm)).digest("hex");

function describe([path, content]) {
  const bytes = Buffer.isBuffer(content) ? content : readFileSync(content);
  const lfs = /\.(onnx|onnx_data|data|safetensors|bin)$/.test(path) && { oid: digest("sha256", bytes), size: bytes.length };
  const oid = digest("sha1", `blob ${bytes.length}\0`, bytes);
  const xet = lfs && { lfs: { ...lfs, pointerSize: 133 }, xetHash: digest("sha256", "xet", lfs.oid) };
  return { bytes, entry: { type: "file", path, size: bytes.length, oid, ...xet } };
}

async function listen(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

/**
 * `repos` maps an id to `{ files, gated, private, formerId, revisions, info }`. `files` maps a path to a Buffer or to
 * a local path, and `info` is merged into the model info.
 *
 * `faults` can be changed at any time:
 * - `noCors`, `noCdnCors`: that origin sends no CORS headers;
 * - `apiStatus`, `fileStatus`: the status of every such request;
 * - `cuts`: each CDN answer breaks off after the next of these byte counts;
 * - `bytesPerSecond`, `damage`: the CDN is slow, or changes one byte.
 */
export async function startHub(repos, { pageSize = 2 } = {}) {
  const [faults, requests] = [{}, []];
  const contents = new Map(Object.entries(repos).map(([id, repo]) => [id, Object.entries(repo.files).map(describe)]));
  const record = (origin, { method, url, headers: { authorization, range } }) =>
    requests.push({ origin, method, url, authorization, range });

  const [cdn, cdnUrl] = await listen(async (request, response) => {
    record("cdn", request);
    if (!faults.noCdnCors) response.setHeader("Access-Control-Allow-Origin", "*").setHeader("Access-Control-Expose-Headers", "*");
    // The real CDN's preflights have been seen to fail, so a client must need none.
    if (request.method === "OPTIONS") return response.writeHead(403).end();
    const file = [...contents.values()].flat().find(({ entry }) => request.url.startsWith(`/${entry.xetHash}?`));
    if (!file) return response.writeHead(404).end();
    const size = file.bytes.length;
    const from = Number(/^bytes=(\d+)-$/.exec(request.headers.range)?.[1] ?? 0);
    if (from >= size && from > 0) return response.writeHead(416).end();
    if (request.headers.range) response.setHeader("Content-Range", `bytes ${from}-${size - 1}/${size}`);
    const headers = { "Content-Length": size - from, "Accept-Ranges": "bytes", ETag: `"${file.entry.xetHash}"` };
    response.writeHead(request.headers.range ? 206 : 200, headers);

    const cut = faults.cuts?.shift();
    let body = file.bytes.subarray(from, cut === undefined ? size : from + cut);
    if (faults.damage) body = Buffer.concat([body.subarray(0, -1), Buffer.of(~body.at(-1))]);
    while (body.length > 0 && !response.destroyed) {
      const step = Math.ceil((faults.bytesPerSecond ?? Infinity) / 20);
      response.write(body.subarray(0, step));
      body = body.subarray(step);
      if (faults.bytesPerSecond) await sleep(50);
    }
    if (cut === undefined) return response.end();
    // A browser drops what it has not yet handed to the page when the connection breaks.
    await sleep(300);
    response.destroy();
  });

  const [hub, url] = await listen((request, response) => {
    record("hub", request);
    if (!faults.noCors && request.headers.origin) {
      response.setHeader("Access-Control-Allow-Origin", request.headers.origin).setHeader("Vary", "Origin");
      response.setHeader("Access-Control-Expose-Headers", EXPOSED);
    }
    const send = (status, headers, body = "") => response.writeHead(status, headers).end(body);
    const refuse = (status, message, code) => send(status, { "X-Error-Message": message, ...(code && { "X-Error-Code": code }) }, message);
    const json = (value, headers) => send(200, { "Content-Type": "application/json", ...headers }, JSON.stringify(value));
    if (request.method === "OPTIONS") {
      return send(204, { "Access-Control-Allow-Headers": "authorization", "Access-Control-Max-Age": 86400 });
    }

    const { pathname, search, searchParams } = new URL(request.url, url);
    const route = (RESOLVE_CACHE.exec(pathname) ?? API.exec(pathname) ?? RESOLVE.exec(pathname))?.groups;
    if (!route) return send(404);
    const { id, view, path } = route;
    const status = path ? faults.fileStatus : faults.apiStatus;
    if (status) return send(status, status === 429 ? { "Retry-After": 60, RateLimit: '"api";r=0;t=60' } : {});

    const token = request.headers.authorization?.replace("Bearer ", "");
    if (token && token !== TOKEN && token !== OUTSIDER_TOKEN) return refuse(401, "Invalid credentials in Authorization header");
    const renamed = Object.keys(repos).find((current) => repos[current].formerId === id);
    if (renamed) return send(307, { Location: pathname.replace(id, renamed) + search });
    const repo = repos[id];
    if (!repo || (repo.private && token !== TOKEN)) {
      return token ? refuse(404, "Repository not found", "RepoNotFound") : refuse(401, "Invalid username or password.");
    }
    if (!["main", COMMIT, ...(repo.revisions ?? [])].includes(decodeURIComponent(route.revision ?? "main"))) {
      return refuse(404, "Invalid rev id", "RevisionNotFound");
    }

    const files = contents.get(id);
    if (view === "tree") {
      const recursive = searchParams.get("recursive") === "true";
      const folders = new Set(files.map(({ entry }) => entry.path.split("/").slice(0, -1).join("/")).filter(Boolean));
      const entries = [...[...folders].map((path) => ({ type: "directory", path, size: 0 })), ...files.map(({ entry }) => entry)];
      const listed = entries.filter((entry) => recursive || !entry.path.includes("/"));
      const end = Number(searchParams.get("cursor")) + pageSize;
      searchParams.set("cursor", end);
      const next = end < listed.length && { Link: `<${url}${pathname}?${searchParams}>; rel="next"` };
      return json(listed.slice(end - pageSize, end), next);
    }
    if (!path) {
      const siblings = files.map(({ entry }) => ({ rfilename: entry.path }));
      const access = { private: Boolean(repo.private), gated: repo.gated ? "manual" : false, disabled: false };
      return json({ id, sha: COMMIT, ...access, tags: [], siblings, ...repo.info });
    }

    if (repo.gated && token !== TOKEN) return refuse(token ? 403 : 401, `Access to model ${id} is restricted.`, "GatedRepo");
    const file = files.find(({ entry }) => entry.path === decodeURIComponent(path));
    if (!file) return refuse(404, "Entry not found", "EntryNotFound");
    const { lfs, xetHash, oid } = file.entry;
    if (lfs) {
      const linked = { "X-Repo-Commit": COMMIT, "X-Linked-ETag": `"${lfs.oid}"`, "X-Linked-Size": lfs.size };
      return send(302, { Location: `${cdnUrl}/${xetHash}?Expires=${Date.now()}`, ...linked });
    }
    if (view === "resolve") return send(307, { Location: `/api/resolve-cache/models/${id}/${COMMIT}/${path}` });
    send(200, { ETag: `W/"${oid}"`, "X-Repo-Commit": COMMIT }, file.bytes);
  });

  const close = () => [hub, cdn].forEach((server) => server.close().closeAllConnections());
  return { url, cdnUrl, faults, requests, close };
}
