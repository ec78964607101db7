// The cache, in the browser's real origin-private file system.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, referenceOutputs } from "./workbench.mjs";

const app = site();
const BRIEF = "device=cpu&warmup=1&iterations=2";
const BERT = filesOf("zoo/bert", { inputs: true });

/** `{name: [size, time]}` for every file of the cache. */
const stored = (workbench) =>
  workbench.page.evaluate(async () => {
    const files = {};
    for await (const folder of (await navigator.storage.getDirectory()).values()) {
      for await (const [name, handle] of folder.entries()) files[name] = await handle.getFile().then((file) => [file.size, file.lastModified]);
    }
    return files;
  });

async function expectRight(workbench, state, query = "") {
  await workbench.goto(`${BRIEF}&${query}`);
  const report = await workbench.measure(BERT);
  assert.equal(report.cache.state, state);
  assertClose(await workbench.outputs(), referenceOutputs("zoo/bert"));
  return report;
}

test("a build is reused across reloads, rebuilt alone, or ignored", async () => {
  const workbench = await app.open();
  await expectRight(workbench, "ignored", "ignore-cache=1");
  assert.deepEqual(await stored(workbench), {});
  const { key } = (await expectRight(workbench, "miss")).cache;
  assert.equal((await expectRight(workbench, "hit", "iterations=3&threads=1")).cache.key, key);
  const unoptimised = await expectRight(workbench, "miss", "optimize=none");
  assert.ok(!unoptimised.build.passes.some((pass) => /fold/i.test(pass.name)));

  const before = await stored(workbench);
  await expectRight(workbench, "ignored", "rebuild=1&ignore-cache=1");
  assert.deepEqual(await stored(workbench), before);
  await workbench.set("ignore-cache", false);
  assert.deepEqual((await workbench.run()).cache, { state: "rebuilt", key });
  const changed = Object.entries(await stored(workbench)).filter(([name, [, time]]) => time !== before[name][1]);
  assert.deepEqual(changed.map(([name]) => name).sort(), [`${key}.bin`, `${key}.json`]);
});

test("the Cache tab lists and deletes, and the cap drops the least recently used", async () => {
  const workbench = await app.open();
  const first = await expectRight(workbench, "miss");
  const cap = 2.6 * (await stored(workbench))[`${first.cache.key}.bin`][0];
  await workbench.page.evaluate((cap) => localStorage.setItem("onnx-workbench.cache-cap.v1", Math.round(cap)), cap);
  await expectRight(workbench, "miss", "optimize=O2");
  await expectRight(workbench, "hit");
  const last = await expectRight(workbench, "miss", "opset=19");
  await workbench.tab("cache");
  const entries = workbench.id("cache-entry");
  await entries.first().waitFor();
  assert.deepEqual(await entries.evaluateAll((rows) => rows.map((row) => row.dataset.key)), [last.cache.key, first.cache.key]);
  assert.match(await entries.first().textContent(), /Build for rten: O1, source, opset 19.*\d+ kB/);
  await entries.last().getByText("Delete").click();
  await entries.nth(1).waitFor({ state: "detached" });
  await expectRight(workbench, "miss");
});

test("a corrupt entry is built again", async () => {
  const workbench = await app.open();
  const { key } = (await expectRight(workbench, "miss")).cache;
  const harms = [["bin", { type: "write", position: 100_000, data: "oops" }], ["bin", { type: "truncate", size: 10 }], ["json", "nonsense"]];
  for (const [ending, harm] of harms) {
    await workbench.page.evaluate(async ([name, harm]) => {
      const folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("onnx-workbench-cache");
      const stream = await (await folder.getFileHandle(name)).createWritable({ keepExistingData: true });
      await stream.write(harm);
      await stream.close();
    }, [`${key}.${ending}`, harm]);
    await expectRight(workbench, "miss");
  }
  await expectRight(workbench, "hit");
});

test("a tab closed in the middle of a write leaves a miss", async () => {
  const stall = () => {
    const { write } = FileSystemWritableFileStream.prototype;
    FileSystemWritableFileStream.prototype.write = async function (blob) {
      await write.call(this, blob.slice(0, blob.size / 2));
      window.halfWritten = true;
      await new Promise(() => {});
    };
  };
  const closing = await app.open(`${BRIEF}&run=1`, { init: stall });
  const other = await app.open("", { context: closing.page.context() });
  await closing.id("files").setInputFiles(BERT);
  await closing.page.waitForFunction(() => window.halfWritten, null, { polling: 50 });
  await closing.page.close();
  await expectRight(other, "miss");
  await expectRight(other, "hit");
});

test("a full quota ends in a right run that says it was not cached", async () => {
  const workbench = await app.open("", {});
  const session = await workbench.page.context().newCDPSession(workbench.page);
  await session.send("Storage.overrideQuotaForOrigin", { origin: new URL(app.url).origin, quotaSize: 50_000 });
  const report = await expectRight(workbench, "miss");
  assert.match(report.warnings.find((warning) => warning.kind === "not-cached").message, /quota is full.*can make room/);
  assert.deepEqual(await stored(workbench), {});
});

test("two tabs may write one key at once", async () => {
  const first = await app.open(`${BRIEF}&rebuild=1`);
  const tabs = [first, await app.open(`${BRIEF}&rebuild=1`, { context: first.page.context() })];
  for (const tab of tabs) await tab.pick(BERT);
  const reports = await Promise.all(tabs.map((tab) => tab.run()));
  assert.equal(reports[0].cache.key, reports[1].cache.key);
  for (const tab of tabs) assertClose(await tab.outputs(), referenceOutputs("zoo/bert"));
  await expectRight(first, "hit");
});

for (const [lack, init] of [
  ["no such storage", "delete Navigator.prototype.storage"],
  ["storage that it refuses", "StorageManager.prototype.getDirectory = () => Promise.reject(new DOMException('no', 'SecurityError'))"],
]) {
  test(`a browser with ${lack} still runs`, async () => {
    const workbench = await app.open("", { init });
    const { warnings } = await expectRight(workbench, "miss");
    assert.match(warnings.find((warning) => warning.kind === "not-cached").message, /no file storage.*not affected\.$/);
    await workbench.tab("cache");
    await workbench.page.getByText("Nothing can be cached").waitFor();
  });
}
