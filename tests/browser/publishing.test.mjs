// The built site on a plain static host, and for everyone.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serve, site } from "./site.mjs";
import { filesOf, scratch } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&threads=2&warmup=1&iterations=8";

test("copied under a sub-path of a host with no headers, it gets threads, asks no one else, and opens when the host errs, hangs or is gone", async (t) => {
  const root = scratch(t);
  cpSync("dist", join(root, "some/where"), { recursive: true, dereference: true });
  let outage;
  const server = await serve({ site: root, isolated: false, intercept: (_, response) => Boolean(outage?.(response)) });
  t.after(server.close);
  const url = `${server.url}some/where/`;
  const workbench = await app.open(BRIEF, { url });
  const requests = [];
  workbench.page.context().on("request", (request) => requests.push(request.url()));
  await workbench.id("sample-bert").click();
  assert.equal((await workbench.report()).threads, 2);
  await workbench.set("runtime", "onnxruntime");
  assert.equal((await workbench.run()).check.status, "passed");
  assert.deepEqual(requests.filter((address) => !address.startsWith(url) && !address.startsWith("blob:")), []);

  while (!(await workbench.page.evaluate(() => caches.match("worker.js").then(Boolean)))) await workbench.page.waitForTimeout(100);
  const stopServiceWorker = async () => {
    const session = await workbench.page.context().newCDPSession(workbench.page);
    await session.send("ServiceWorker.enable");
    await session.send("ServiceWorker.stopAllWorkers");
  };
  for (outage of [(response) => response.writeHead(503).end(), () => "no answer"]) {
    await stopServiceWorker();
    assert.equal(await (await workbench.goto(BRIEF)).state(), "idle");
  }
  server.close();
  await workbench.goto(BRIEF);
  const report = await workbench.measure(filesOf("zoo/resnet"));
  assert.deepEqual([report.threads, report.check.status], [2, "passed"]);
});

test("the empty screen's text shows before the wasm arrives, and the page then takes its place", async (t) => {
  const held = [];
  const intercept = ({ url }, response) => url.endsWith("_bg.wasm") && held.push(() => response.writeHead(302, { location: `${url}?now` }).end()) > 0;
  const server = await serve({ intercept });
  t.after(server.close);
  const workbench = await app.open("", {});
  const { page } = workbench;
  const words = () => page.locator(".drop-zone > h2, .drop-zone > p:not(.hint), .landing > .hint").allInnerTexts();
  const usual = await words();
  await page.goto(server.url, { waitUntil: "commit" });
  await page.getByText("Loading the page").waitFor();
  assert.deepEqual([await words(), usual.length], [usual, 3]);
  while (!held.length) await page.waitForTimeout(20);
  held.forEach((release) => release());
  await workbench.id("status").waitFor();
  assert.deepEqual([await words(), await page.locator("h1").count()], [usual, 1]);
});

test("rten uses relaxed SIMD where the browser has it, keeps its threads where not, and the report says which", async (t) => {
  const withoutRelaxedSimd = ({ url }, response) => {
    if (url !== "/worker.js") return false;
    return !!response.writeHead(200, { "content-type": "text/javascript" }).end(`WebAssembly.validate = () => false;${readFileSync("dist/worker.js")}`);
  };
  const server = await serve({ intercept: withoutRelaxedSimd });
  t.after(server.close);
  for (const [url, relaxed] of [[app.url, true], [server.url, false]]) {
    for (const threads of [1, 2]) {
      const report = await (await app.open(`device=cpu&iterations=2&threads=${threads}`, { url })).measure(filesOf("zoo/bert"));
      assert.deepEqual([report.environment.relaxed_simd, report.threads, report.check.status], [relaxed, threads, "passed"]);
    }
  }
});

test("the policy stops a script that is put into the page, and the notices name the engines", async () => {
  const workbench = await app.open();
  const blocked = await workbench.page.evaluate(
    () =>
      new Promise((resolve) => {
        window.ran = () => resolve("it ran");
        addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
        document.body.append(Object.assign(document.createElement("script"), { textContent: "ran()" }));
      }),
  );
  assert.equal(blocked, "script-src-elem");
  const { environment } = await workbench.measure(filesOf("zoo/resnet"));
  const notices = readFileSync("dist/notices.txt", "utf8");
  for (const [engine, shipped] of [["rten", "rten"], ["wonnx", "wonnx"], ["onnxruntime", "onnxruntime-web"]]) {
    assert.ok(notices.includes(`${shipped} ${environment.versions[engine]}`), `reports name another version of ${engine} than is shipped`);
  }
});

for (const [colorScheme, width] of [["light", 1400], ["dark", 380]]) {
  test(`axe finds nothing serious, and nothing overflows, in ${colorScheme} at ${width} px`, async () => {
    const workbench = await app.open(`${BRIEF}&module=encoder.layer.*`, { colorScheme, viewport: { width, height: 800 } });
    await workbench.page.evaluate(readFileSync("node_modules/axe-core/axe.min.js", "utf8"));
    const inspect = async (screen) => {
      const { violations } = await workbench.page.evaluate(() => window.axe.run());
      const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
      assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), [], screen);
      assert.ok(await workbench.page.$$eval("html, main, .results", (boxes) => boxes.every((box) => box.scrollWidth <= box.clientWidth)), `${screen} overflows`);
    };
    await inspect("the empty page");
    await workbench.pick(filesOf("odd-files/empty"));
    await inspect("an error");
    await workbench.measure(filesOf("zoo/bert"));
    for (const tab of ["benchmark", "modules", "model", "compare", "cache"]) {
      await workbench.tab(tab);
      await inspect(tab);
    }
  });
}

test("the keyboard alone runs a sample and opens a chart's table", async () => {
  const workbench = await app.open();
  const press = async (name) => {
    for (let presses = 0; presses < 100; presses++) {
      await workbench.page.keyboard.press("Tab");
      if (await workbench.page.evaluate((name) => document.activeElement.textContent === name, name)) return workbench.page.keyboard.press("Enter");
    }
    assert.fail(`Tab never reaches ${name}`);
  };
  await press("BERT");
  await workbench.expect("done");
  await press("Table");
  assert.equal(await workbench.page.getByRole("group", { name: "Latency per run" }).locator("tbody tr").count(), 20);
});
