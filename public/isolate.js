// On a host that cannot set headers, gets cross-origin isolation from the service worker, at the cost of one reload.

const RELOADED = "onnx-workbench.reloaded";
/** A slow or stuck registration must not keep the page blank: it works on one thread too. */
const PATIENCE_MS = 3000;

/** Resolves when the page may be shown, so that the reload never takes a user's work with it. */
export async function isolate() {
  try {
    const workers = navigator.serviceWorker;
    if (crossOriginIsolated) {
      sessionStorage.removeItem(RELOADED);
      workers.controller?.postMessage("store the site");
      return;
    }
    if (sessionStorage.getItem(RELOADED) || !(await workers.register("service-worker.js"))) return;
    if (!(await Promise.race([workers.ready, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]))) return;
    sessionStorage.setItem(RELOADED, "1");
    location.reload();
    await new Promise(() => {});
  } catch {
    // No service workers or no storage, as on plain HTTP or in some private windows.
  }
}
