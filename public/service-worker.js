// Adds the isolation headers to the site's own files, and serves them when the network is gone.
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

/** ONNX Runtime is large, and is stored only once it has been used. */
async function storeSite() {
  const cache = await caches.open(cacheName);
  for (const address of addresses.filter((address) => !address.startsWith(`${root}ort/`))) {
    if (!(await cache.match(address))) await cache.add(new Request(address, { cache: "no-cache" }));
  }
  for (const name of await caches.keys()) if (name.startsWith(`${root} `) && name !== cacheName) await caches.delete(name);
}

/** @param {string} address */
async function respond(address) {
  // The workers' files keep their names across versions, so the host's max-age must not hold them back.
  const fresh = await fetch(address, { cache: "no-cache" }).catch(() => undefined);
  if (fresh?.ok && address.startsWith(`${root}ort/`)) {
    const copy = fresh.clone();
    caches.open(cacheName).then((cache) => cache.put(address, copy));
  }
  const response = fresh ?? (await caches.match(address));
  if (!response) return Response.error();
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { status: response.status, headers });
}
