// Fetching by id and by URL, against the stand-in Hub.

import assert from "node:assert/strict";
import { after, beforeEach, test } from "node:test";
import { site } from "./site.mjs";
import { COMMIT, OUTSIDER_TOKEN, TOKEN, startHub } from "./stand-in-hub.mjs";
import { fixture, minilm } from "./workbench.mjs";

const zoo = (name, file = "model.onnx") => fixture(`zoo/${name}/${file}`);
const bert = { "onnx/model.onnx": zoo("bert") };
const repos = {
  "acme/encoder": {
    formerId: "encoder",
    revisions: ["refs/pr/1"],
    files: { "README.md": Buffer.from("# Encoder"), "onnx/model_int8.onnx": zoo("bert-int8"), ...bert, "model.onnx": zoo("resnet") },
  },
  "acme/convnext": {
    files: { "web/model.onnx": zoo("convnext-dynamo"), "web/model.onnx.data": zoo("convnext-dynamo", "model.onnx.data") },
  },
  "acme/private": { private: true, files: bert },
  "acme/gated": { gated: true, files: bert },
  "Xenova/all-MiniLM-L6-v2": { files: { "onnx/model.onnx": await minilm() }, info: { pipeline_tag: "feature-extraction" } },
};
const hub = await startHub(repos);
const [plain, relaying] = [site(), site({ hub: hub.url })];
const QUICK = { device: "cpu", threads: 1, warmup: 1, iterations: 2 };
const open = (query, options) => plain.open({ hub: hub.url, ...QUICK, ...query }, options);
const downloads = () => hub.requests.filter(({ origin }) => origin === "cdn");
const startOf = ({ range }) => Number(/\d+/.exec(range ?? "0"));

async function paste(workbench, text) {
  await workbench.id("hub-id").fill(text);
  await workbench.id("hub-id").press("Enter");
  return workbench.settled();
}

async function enterToken(workbench, token) {
  await workbench.id("hub-token").fill(token);
  await workbench.id("hub-token").press("Enter");
  return workbench.settled();
}

beforeEach(() => {
  hub.requests.length = 0;
  for (const fault in hub.faults) delete hub.faults[fault];
});
after(hub.close);

test("MiniLM is benchmarked from its pasted id", async () => {
  const workbench = await open({ "dim.sequence_length": 16 });
  assert.equal(await paste(workbench, " 'Xenova/all-MiniLM-L6-v2' "), "ready");
  const report = await workbench.run();
  assert.deepEqual(report.model.hub, { id: "Xenova/all-MiniLM-L6-v2", commit: COMMIT, file: "onnx/model.onnx", task: "feature-extraction" });
  assert.deepEqual([report.simulated, report.file_bytes, report.samples_ms.length], [false, 90_387_606, 2]);
  assert.ok(report.phases_ms.download > 0);
});

test("a legacy id is pinned to its commit, and another precision can be chosen", async () => {
  const workbench = await open({ model: "https://hf.co/encoder/tree/refs%2Fpr%2F1" });
  await workbench.expect("ready");
  assert.ok(hub.requests.some(({ url }) => url === `/acme/encoder/resolve/${COMMIT}/onnx/model.onnx`));
  const labels = await workbench.id("hub-file").locator("option").allTextContents();
  assert.deepEqual(labels.map((label) => label.replace(/, .* kB/, "")), ["fp32 (model.onnx)", "int8 (model_int8.onnx)", "fp32 (model.onnx)"]);
  await workbench.id("hub-file").selectOption("onnx/model_int8.onnx");
  await workbench.expect("ready");
  assert.equal((await workbench.run()).model.hub.file, "onnx/model_int8.onnx");
  assert.equal(new URL(workbench.page.url()).searchParams.get("file"), "onnx/model_int8.onnx");
});

test("external data comes with its model, by id and by URL", async () => {
  for (const model of ["acme/convnext", `${hub.url}/acme/convnext/resolve/main/web/model.onnx?download=true`]) {
    const report = await (await open({ model, run: 1, "ignore-cache": 1 })).report();
    assert.equal(report.throughput.unit, "images/s");
  }
  assert.equal(downloads().length, 4);
});

test("a download that is cut off goes on from there, and then needs no network", async () => {
  hub.faults.cuts = [60_000, 70_000];
  const workbench = await open({ model: "acme/encoder", run: 1 });
  const { model } = await workbench.report();
  const starts = downloads().map(startOf);
  assert.ok(starts.length === 3 && starts[0] === 0 && starts[1] > 0 && starts[2] > starts[1], `${starts}`);

  await workbench.page.route(`${hub.url}/**`, (route) => route.abort());
  await workbench.page.reload();
  await workbench.id("status").waitFor();
  const offline = await workbench.report();
  assert.deepEqual([offline.simulated, offline.model.hash, offline.phases_ms.download], [false, model.hash, null]);
  assert.equal(downloads().length, 3);
});

test("a download shows its progress and speed, and a cancelled one resumes", async () => {
  hub.faults.bytesPerSecond = 20_000;
  const workbench = await open({ model: "acme/encoder" });
  await workbench.page.getByText(/Downloading onnx\/model.onnx: [\d.]+ kB of 236 kB, [\d.]+ kB\/s/).waitFor();
  await workbench.id("cancel").click();
  await workbench.expect("idle");
  delete hub.faults.bytesPerSecond;
  assert.equal(await paste(workbench, "acme/encoder"), "ready");
  assert.ok(startOf(downloads()[1]) > 0);
});

test("each refusal has its own message, and leaves the last results in place", async () => {
  const workbench = await open({ model: "acme/convnext", run: 1 });
  await workbench.expect("done");
  const cases = [
    ["acme/typo", {}, /not found, or is private/],
    ["acme/encoder@v9", {}, /no such revision/],
    ["acme/encoder/other.onnx", {}, /no file "other.onnx"/],
    ["acme/encoder", { damage: true }, /SHA-256/],
    ["acme/gated", { apiStatus: 429, fileStatus: 429 }, /up to 5 minutes/],
    ["<b>no id</b>", {}, /"b>no id<\/b" is neither/],
    [TOKEN, {}, /looks like an access token/],
  ];
  for (const [text, faults, message] of cases) {
    Object.assign(hub.faults, faults);
    assert.equal(await paste(workbench, text), "error");
    assert.match(await workbench.error(), message);
    assert.equal(new URL(workbench.page.url()).searchParams.get("model"), "acme/convnext");
  }
  assert.ok(await workbench.page.locator(".tile").first().isVisible());
});

test("without a listing, the usual paths are tried", async () => {
  hub.faults.apiStatus = 503;
  const report = await (await open({ model: "acme/encoder", run: 1 })).report();
  assert.deepEqual([report.model.hub.file, report.model.hub.commit], ["onnx/model.onnx", null]);
});

test("a blocked Hub is reached through the page's relay", async () => {
  const workbench = await relaying.open({ ...QUICK, model: "acme/encoder", run: 1 });
  const report = await workbench.report();
  assert.deepEqual([report.simulated, report.model.hub.commit], [false, COMMIT]);
  assert.match(await workbench.id("hub-token-hint").textContent(), /through this page's own server/);
});

test("a token opens private and gated repos, and goes nowhere else", async () => {
  const workbench = await open({ model: "acme/private" });
  await workbench.expect("error");
  assert.match(await workbench.id("hub-token-hint").textContent(), /which the link named and is not Hugging Face/);
  assert.equal(await enterToken(workbench, "hf_wrong"), "error");
  assert.match(await workbench.error(), /did not accept the access token/);
  assert.equal(await enterToken(workbench, OUTSIDER_TOKEN), "error");
  assert.equal(await enterToken(workbench, TOKEN), "ready");
  assert.equal(await paste(workbench, "acme/gated"), "ready");
  const report = await workbench.run();
  const kept = await workbench.page.evaluate(() => JSON.stringify([location.href, localStorage, sessionStorage, document.body.textContent]));
  assert.ok(![kept, JSON.stringify(report), ...hub.requests.map(({ url }) => url)].some((text) => text.includes(TOKEN)));
  assert.ok(downloads().length > 0 && downloads().every(({ authorization }) => !authorization));

  hub.requests.length = 0;
  assert.equal(await paste(workbench, `${hub.url}/acme/private/resolve/main/onnx/model.onnx`), "error");
  assert.ok(hub.requests.length > 0 && hub.requests.every(({ authorization }) => !authorization));
});

test("the list names the file that is measured after a variant is cancelled or fails, and Load fetches that file", async () => {
  const workbench = await open({ model: "acme/encoder", revision: "refs/pr/1" });
  await workbench.expect("ready");
  const list = workbench.id("hub-file");
  hub.faults.bytesPerSecond = 20_000;
  await list.selectOption("onnx/model_int8.onnx");
  await workbench.page.getByText(/Downloading onnx\/model_int8/).waitFor();
  await workbench.id("cancel").click();
  assert.equal(await list.inputValue(), "onnx/model.onnx");
  delete hub.faults.bytesPerSecond;

  hub.faults.fileStatus = 503;
  await list.selectOption("onnx/model_int8.onnx");
  await workbench.expect("error");
  assert.equal(await list.inputValue(), "onnx/model.onnx");
  delete hub.faults.fileStatus;
  await workbench.id("hub-load").click();
  await workbench.expect("ready");
  const { model, config } = await workbench.run();
  assert.deepEqual([await list.inputValue(), model.hub.file, config.revision], ["onnx/model.onnx", "onnx/model.onnx", "refs/pr/1"]);
});

test("a signed URL stays out of the report, and its good copy is used and named while its server fails", async () => {
  const workbench = await open({ model: `${hub.url}/acme/encoder/resolve/main/onnx/model.onnx?Signature=secret`, run: 1 });
  assert.ok(!JSON.stringify(await workbench.report()).includes("secret"));
  hub.faults.fileStatus = 503;
  await workbench.page.reload();
  await workbench.id("status").waitFor();
  const { simulated, warnings } = await workbench.report();
  assert.ok(!simulated && warnings.some(({ kind }) => kind === "offline"));
  assert.match(await workbench.id("remarks").textContent(), /as it was last downloaded/);
});

test("a token and a link's Hub can be seen and cleared", async () => {
  const workbench = await open({ model: "acme/private" });
  await workbench.expect("error");
  assert.equal(await enterToken(workbench, TOKEN), "ready");
  await workbench.page.getByText("Access token (set)").click();
  assert.match(await workbench.id("hub-token").getAttribute("placeholder"), /set/);
  await workbench.id("clear-token").click();
  assert.equal(await paste(workbench, "acme/private"), "error");
  assert.ok((await workbench.id("hub-address").textContent()).includes(hub.url));
  await workbench.page.getByText("Use Hugging Face").click();
  assert.deepEqual([await workbench.id("hub-address").count(), new URL(workbench.page.url()).searchParams.get("hub")], [0, null]);
});

test("Copy link pins the commit, and says when the model is not in the link", async () => {
  const workbench = await open({ model: "acme/encoder" }, { permissions: ["clipboard-read", "clipboard-write"] });
  await workbench.expect("ready");
  await workbench.page.getByText("Copy link").click();
  assert.equal(new URL(await workbench.page.evaluate(() => navigator.clipboard.readText())).searchParams.get("revision"), COMMIT);
  await workbench.pick(zoo("resnet"));
  await workbench.page.getByText(/^Cop(y link|ied)$/).click();
  assert.match(await workbench.id("remarks").textContent(), /link has the settings, but not model\.onnx/);
});
