// The folder that a result on the Rust CPU engine downloads as, on a site of its own.

import { once } from "node:events";
import { createServer } from "node:http";
import { unzipSync } from "fflate";

const TYPES = { html: "text/html", js: "text/javascript", wasm: "application/wasm" };
const ISOLATING = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

/** Gives `work` a tab on its example page, and the folder's files by their paths within it. */
export async function withKit(context, archive, work, { isolated = true } = {}) {
  const files = Object.fromEntries(Object.entries(unzipSync(archive)).map(([path, bytes]) => [path.slice(path.indexOf("/") + 1), bytes]));
  const server = createServer(({ url }, response) => {
    const body = files[url.replace("/some/folder/", "")];
    response.writeHead(body ? 200 : 404, { ...(isolated && ISOLATING), "content-type": TYPES[url.split(".").at(-1)] ?? "application/octet-stream" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const page = await context.newPage();
  try {
    await page.goto(`http://127.0.0.1:${server.address().port}/some/folder/index.html`);
    await page.waitForFunction(() => /A run takes|Error/.test(document.querySelector("pre").textContent), null, { polling: 100, timeout: 300_000 });
    return await work(page, files);
  } finally {
    await page.close();
    server.close();
  }
}
