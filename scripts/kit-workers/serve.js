// The main part of each of the package's workers, which scripts/kit.mjs joins to wasm-bindgen's glue.
// The page names a worker `<address of its wasm> <channel>`; crashes are reported on that broadcast channel.

/**
 * @param {(options: object) => Promise<unknown>} instantiate @param {(message: unknown) => Promise<void>} handle
 * @param {(channel: string) => void} reportCrashes
 */
export function serve(instantiate, handle, reportCrashes) {
  const [address, channel] = self.name.split(" ");
  const crash = (/** @type {object} */ crash) => new BroadcastChannel(channel).postMessage(JSON.stringify(crash));
  self.addEventListener("error", (event) => {
    // Left to reach the page by itself, the bare trap would overtake Rust's account of its cause.
    event.preventDefault();
    crash({ Trapped: event.message });
  });
  self.addEventListener("unhandledrejection", (event) => crash({ Trapped: String(event.reason) }));

  let previous = instantiate({ module_or_path: address }).then(
    () => reportCrashes(channel),
    // The page ends this worker, so its requests can wait for good.
    (error) => new Promise(() => crash({ NotLoaded: `${address}: ${error.message}` })),
  );
  self.addEventListener("message", ({ data }) => (previous = previous.then(() => handle(data))));
}
