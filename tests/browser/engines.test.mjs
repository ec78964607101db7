// What every engine's worker does, and what happens when a worker is lost.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { link } from "../../public/kit/link.js";
import { serve, site } from "./site.mjs";
import { filesOf, fixture, minilm } from "./workbench.mjs";

const app = site();
const BRIEF = "warmup=1&iterations=2";

/** The fixture as a file for that role. The Rust engines take a plan, here of one segment. */
function counterFor(role) {
  const [graph, reads, writes] = [readFileSync(fixture("engines/counter.onnx")), ["total", "step"], ["next", "product"]];
  const segment = { kind: role === "wonnx" ? "Wonnx" : "Rten", reads, writes, bytes: graph.length };
  const plan = Buffer.from(JSON.stringify({ inputs: reads, outputs: writes, segments: [segment] }));
  return role === "onnxruntime" ? [...graph] : [...graph, ...plan, ...new Uint8Array(Uint32Array.of(plan.length).buffer)];
}

/** In the page: counts with the fixture whose outputs are `next = total + step` and `product = total × step`. */
async function count(link, { role, webgpu, model }) {
  // Tensors of four floats in postcard's form: a count, and then each name, type, shape and data.
  const encode = (tensors) => {
    const tensor = ([name, value]) => [name.length, ...new TextEncoder().encode(name), 1, 1, 4, 16, ...new Uint8Array(new Float32Array(4).fill(value).buffer)];
    return Uint8Array.of(Object.keys(tensors).length, ...Object.entries(tensors).flatMap(tensor)).buffer;
  };
  const { call } = link(role);
  await call({ Start: { threads: role === "rten-threads" ? 2 : 1, webgpu } });
  const [{ slot }] = await call({ Load: { webgpu, resident: ["next"] } }, [Uint8Array.from(model).buffer]);
  const feed = (tensors) => call({ Feed: { slot } }, [encode(tensors)]);
  const run = (options) => call({ Run: { slot, samples: 1, ...options } });
  const read = (name) => call({ Read: { slot, outputs: [name] } }).then(([, part]) => new Float32Array(part.slice(-4))[0], (error) => error.message);
  const seen = [];
  await feed({ total: 10, step: 2 });
  await run();
  seen.push(await read("next"), await read("product"));
  await feed({ step: 3 });
  await run({ fetches: ["next"] });
  seen.push(await read("product"));
  await run({ fetches: ["next"], carry: [["next", "total"]], samples: 4 });
  seen.push(await read("next"));
  await run({ carry: [["next", "total"]] });
  seen.push(await read("product"));
  await feed({ total: 1 });
  await run();
  return [...seen, await read("next"), await run({ fetches: ["typo"] }).catch((error) => error.message)];
}

for (const [role, webgpu] of [["rten", false], ["rten-threads", false], ["wonnx", true], ["onnxruntime", false], ["onnxruntime", true]]) {
  test(`${role} on ${webgpu ? "WebGPU" : "the CPU"} is loaded once, fed again, fetches what is asked for, and carries a value`, async () => {
    const { page } = await app.open();
    const given = { role, webgpu, model: counterFor(role) };
    const seen = await page.evaluate(`(${count})(${link}, ${JSON.stringify(given)})`);
    assert.deepEqual(seen, [12, 20, '{"NoOutput":"product"}', 25, 75, 4, '{"NoOutput":"typo"}']);
  });
}

test("wonnx frees a model's buffers when it is unloaded, and no other's", async () => {
  async function weigh(link, model) {
    const { call } = link("wonnx");
    const bytes = async () => (await call({ MemoryUsage: null }))[0].gpu_bytes;
    await call({ Start: { threads: 1, webgpu: true } });
    const seen = [];
    for (const request of [{ Load: {} }, { Load: {} }, { Unload: { slot: 0 } }, { Unload: { slot: 1 } }]) {
      await call(request, [Uint8Array.from(model).buffer]);
      seen.push(await bytes());
    }
    return seen;
  }
  const { page } = await app.open();
  const seen = await page.evaluate(`(${weigh})(${link}, [${counterFor("wonnx")}])`);
  assert.deepEqual(seen.map((bytes) => bytes / seen[0]), [1, 2, 1, 0]);
});

test("when wonnx's worker is missing, a large model falls back with that reason, and no later reply goes astray", async (t) => {
  const server = await serve({ intercept: ({ url }, response) => url === "/wonnx-worker.js" && !!response.writeHead(404).end() });
  t.after(server.close);
  const workbench = await app.open(`device=webgpu&dim.sequence_length=8&${BRIEF}`, { url: server.url });
  await workbench.pick(await minilm());
  for (let turn = 0; turn < 2; turn++) {
    const report = await workbench.run();
    assert.deepEqual([report.engine, report.check.status], ["rten", "passed"]);
    assert.match(report.fallback, /^The worker of wonnx could not be loaded \(.*wonnx-worker\.js\)\.$/);
  }
});

for (const name of ["panic-on-input", "panic-on-constants"]) {
  test(`${name}: a panic of rten in the builder stops rten, and never ONNX Runtime`, async () => {
    const workbench = await app.open(`device=cpu&value.w=2&${BRIEF}`);
    const { engine, check, warnings, fallback } = await workbench.measure(fixture(`engines/${name}.onnx`));
    assert.match(fallback, /rten needs a trace.*crashed \(chunk size/);
    assert.deepEqual([engine, check.status, check.reference, (await workbench.outputs()).y.values], ["onnxruntime", "passed", "onnxruntime", [3, 3, 3, 3]]);
    assert.ok(warnings.some(({ kind }) => kind === "no-trace"));
    assert.equal((await workbench.measure(filesOf("zoo/bert"))).check.status, "passed");
  });
}
