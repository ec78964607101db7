// Lets a worker time its engine's start as a first visit would find it, but for the download.

/** `uncountedMs` is read by the worker's clock, in crates/port. */
const scope = /** @type {typeof self & {uncountedMs: number}} */ (self);

/** A custom section with a random name, and no content. */
const uniqueSection = () => Uint8Array.of(0, 37, 36, ...new TextEncoder().encode(`${Math.random()}`.padEnd(36)));

/** Only the time from here on counts, and not that spent waiting for a wasm file. */
export function begin() {
  scope.uncountedMs = performance.now();
  const { fetch } = self;
  self.fetch = async (address, options) => {
    if (!String(address).endsWith(".wasm")) return fetch(address, options);
    const start = performance.now();
    const response = await fetch(address, options);
    if (!response.ok) return response;
    // A browser shares compiled code between modules with the same bytes, and keeps it from one visit to the next.
    const unique = new Blob([await response.arrayBuffer(), uniqueSection()], { type: "application/wasm" });
    scope.uncountedMs += performance.now() - start;
    return new Response(unique);
  };
}
