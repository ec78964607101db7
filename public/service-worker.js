// Adds the isolation headers to the site's own files, and serves them when the host is gone, errs or hangs.
// Every other request, and so every model, goes past it.

const scope = /** @type {ServiceWorkerGlobalScope & {SITE: {version: string, files: string[]}}} */ (/** @type {unknown} */ (self));
// Written by scripts/finish-site.mjs.
importScripts("site-files.js");

const root = scope.registration.scope;
const cacheName = `${root} ${scope.SITE.version}`;
const addresses = scope.SITE.files.map((file) => root + file);

scope.addEventListener("install", () => scope.skipWaiting());

scope.addEventListener("message", (event) => event.waitUntil(storeSite()));

scope.addEventListener("fetch", (event) => {
  const bare = event.request.url.split(/[?#]/)[0];
  const address = bare === root ? `${root}index.html` : bare;
  if (addresses.includes(address)) event.respondWith(respond(address));
});

/** These are large, and are stored only once they have been used. @param {string} address */
const isOnDemand = (address) => ["ort/", "evaluator"].some((start) => address.startsWith(root + start));

async function storeSite() {
  const cache = await caches.open(cacheName);
  for (const address of addresses.filter((address) => !isOnDemand(address))) {
    if (!(await cache.match(address))) await cache.add(new Request(address, { cache: "no-cache" }));
  }
  for (const name of await caches.keys()) if (name.startsWith(`${root} `) && name !== cacheName) await caches.delete(name);
}

const PATIENCE_MS = 3000;
/** For so long after the host has failed, its other files are not waited for either. */
const DOWN_MS = 30_000;
let downUntil = 0;

/** Nothing, if the host errs or hangs. @param {string} address */
async function fetchUnlessDown(address) {
  if (Date.now() < downUntil) return undefined;
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), PATIENCE_MS);
  const fresh = await fetch(address, { cache: "no-cache", signal: late.signal }).catch(() => undefined);
  clearTimeout(timer);
  if (fresh && fresh.status < 500) return fresh;
  downUntil = Date.now() + DOWN_MS;
  return undefined;
}

/** @param {string} address */
async function respond(address) {
  // The workers' files keep their names across versions, so the host's max-age must not hold them back.
  const stored = await caches.match(address);
  const fresh = await (stored ? fetchUnlessDown(address) : fetch(address, { cache: "no-cache" }).catch(() => undefined));
  if (fresh?.ok && isOnDemand(address)) {
    const copy = fresh.clone();
    caches.open(cacheName).then((cache) => cache.put(address, copy));
  }
  const response = fresh ?? stored;
  if (!response) return Response.error();
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}
