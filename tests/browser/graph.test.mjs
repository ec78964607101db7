// The Graph tab, used as a person does.

import assert from "node:assert/strict";
import { test } from "node:test";
import { site } from "./site.mjs";
import { filesOf, fixture } from "./workbench.mjs";

const browser = site();
const QUICK = { device: "cpu", threads: 1, iterations: 3 };

const boxes = async (bench) => Number(await bench.id("graph").getAttribute("data-boxes"));
const showsDetails = (bench, title) => bench.id("graph-details").getByRole("heading", { name: title, exact: true }).waitFor();
const picture = (bench) => bench.id("graph-canvas").evaluate((canvas) => canvas.toDataURL());

async function graphOf(files, query = QUICK, options) {
  const bench = await browser.open(query, options);
  await bench.pick(files);
  await bench.tab("graph");
  await bench.graph();
  return bench;
}

async function find(bench, text) {
  await bench.id("graph-search").fill(text);
  await bench.id("graph-search").press("Enter");
}

test("before any run it opens by keyboard down to a node, with its shapes and its weights", async () => {
  const bench = await graphOf(filesOf("zoo/bert"));
  const atFirst = await boxes(bench);
  assert.ok(atFirst < 25 && (await bench.state()) === "ready");
  await find(bench, "layer.1.output.dense");
  await showsDetails(bench, "encoder.layer.1.output.dense");
  const closed = await boxes(bench);
  await bench.id("graph-canvas").press("ArrowRight");
  await bench.page.locator(`[data-testid=graph]:not([data-boxes="${closed}"])`).waitFor();
  await bench.id("graph-canvas").press("ArrowDown");
  await showsDetails(bench, "/encoder/layer.1/output/dense/MatMul");
  assert.match(await bench.id("graph-details").textContent(), /1 × 128 × 64.*64 × 32, a weight of 8\.19 kB.*1 × 128 × 32/);
  await bench.id("graph-canvas").press("ArrowLeft");
  await showsDetails(bench, "encoder.layer.1.output.dense");

  await bench.tab("model");
  await bench.tab("graph");
  await showsDetails(bench, "encoder.layer.1.output.dense");
  await bench.id("graph-collapse").click();
  await bench.page.locator(`[data-testid=graph][data-boxes="${atFirst}"]`).waitFor();
});

test("the pointer selects, opens, pans and zooms", async () => {
  const bench = await graphOf(fixture("modules/heavy-layer.onnx"));
  await find(bench, "layers.2");
  await showsDetails(bench, "layers.2");
  await bench.id("graph-canvas").press("Escape");
  const { x, y, width, height } = await bench.id("graph-canvas").boundingBox();
  const [middle, closed] = [[x + width / 2, y + height / 2 + 30], await boxes(bench)];
  await bench.page.mouse.dblclick(...middle);
  await showsDetails(bench, "layers.2");
  await bench.page.locator(`[data-testid=graph]:not([data-boxes="${closed}"])`).waitFor();

  const seen = [await picture(bench)];
  await bench.page.mouse.down();
  await bench.page.mouse.move(middle[0] + 200, middle[1], { steps: 3 });
  await bench.page.mouse.up();
  seen.push(await picture(bench));
  await bench.id("graph-zoom-in").click();
  assert.equal(new Set([...seen, await picture(bench)]).size, 3);
  await showsDetails(bench, "layers.2");
});

test("it shares its selection with the table, through a cancel and a second model", async () => {
  const bench = await graphOf(filesOf("zoo/resnet"), { ...QUICK, iterations: 100000 });
  await bench.id("profile-operators").click();
  await bench.id("cancel").click();
  await bench.set("iterations", 3);
  await bench.id("profile-operators").click();
  await bench.expect("done");
  await bench.id("colour-time").waitFor();
  const third = bench.id("operators").locator("tbody tr").nth(2);
  await third.getByRole("button").click();
  await showsDetails(bench, await third.locator("th").textContent());
  assert.match(await bench.id("graph-details").textContent(), /Time.*Ran as.*on the CPU.*kernel_shape/);
  assert.equal(await third.getAttribute("class"), "selected");

  await find(bench, "resnet.embedder");
  await showsDetails(bench, "resnet.embedder");
  await bench.id("operators-selected").click();
  const names = await bench.id("operators").locator("tbody th").allTextContents();
  // Its Relu runs inside the convolution.
  assert.deepEqual(names.sort(), ["/resnet/embedder/embedder/convolution/Conv", "/resnet/embedder/pooler/MaxPool"]);

  await bench.pick(filesOf("zoo/gpt2"));
  await bench.tab("graph");
  await bench.graph();
  assert.deepEqual([await bench.id("operators").count(), await bench.id("colour-time").count()], [0, 0]);
  await find(bench, "resnet");
  await bench.id("graph-found").getByText("0 found").waitFor();
});

test("a model that no engine can run shows, with its blocking node marked", async () => {
  const bench = await graphOf(filesOf("odd-files/unknown-operator"));
  assert.match(await bench.id("graph-blocked").textContent(), /cannot run 1 of the nodes/);
  await find(bench, "Sparkle");
  await bench.id("graph-details").getByText(/rten cannot run com\.example\.Sparkle/).waitFor();
});

test("names stay text, and the tab fits a phone and passes axe", async () => {
  const bench = await graphOf(filesOf("odd-files/markup-names"), { ...QUICK, operators: 1 }, { viewport: { width: 380, height: 800 }, bypassCSP: true });
  const { operators } = await bench.run();
  await bench.id("operators").getByRole("button", { name: operators[0].name, exact: true }).click();
  await showsDetails(bench, operators[0].name);
  assert.equal(await bench.page.locator("main").evaluate((main) => main.scrollWidth - main.clientWidth + main.querySelectorAll("img, script").length), 0);
  await bench.page.addScriptTag({ path: "node_modules/axe-core/axe.min.js" });
  assert.deepEqual(await bench.page.evaluate(async () => (await window.axe.run()).violations.map(({ id, nodes }) => `${id} ${nodes[0].html}`)), []);
});
