import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { filesOf, referenceOutputs, site } from "./workbench.mjs";

const shared = site();
const BERT = filesOf("zoo/bert", { inputs: true });
const open = (query) => shared.open(`device=cpu&threads=1&iterations=1&warmup=1&${query}`);

for (const [query, arithmetic, mostError, mostBytes] of [
  ["dtype=fp16", "stored as fp16, computed in fp32", 1e-2, 0.75],
  ["dtype=bf16", "stored as bf16, computed in fp32", 5e-2, 0.75],
  ["dtype=int8", "int8 matrix products, the rest in fp32", 1e-1, 0.85],
  ["optimize=O4&opset=11", "stored as fp16, computed in fp32", 1e-2, 0.85],
]) {
  test(`${query} measures a smaller model, and its download gives the same outputs`, async () => {
    const workbench = await open(query);
    const { build, check, file_bytes } = await workbench.measure(BERT);
    assert.deepEqual([build.arithmetic, check.status], [arithmetic, "passed"]);
    assert.ok(check.build_error.relative_error > 1e-5 && check.build_error.relative_error < mostError);
    const [buffer, outputs] = [await workbench.download("download-model"), await workbench.outputs()];
    assert.ok(buffer.length === build.file_bytes && buffer.length < mostBytes * file_bytes, `${buffer.length} of ${file_bytes}`);
    assertClose(outputs, referenceOutputs("zoo/bert"), mostError);

    const again = await open("");
    const inputs = { name: "inputs.npz", mimeType: "application/zip", buffer: await workbench.download("download-inputs") };
    await again.measure([{ name: "built.onnx", mimeType: "application/octet-stream", buffer }, inputs]);
    assertClose(await again.outputs(), outputs, 1e-3);
  });
}

test("the Model tab shows what each pass changed, and which opset a fusion needs", async () => {
  const workbench = await open("optimize=O2");
  await workbench.measure(BERT);
  await workbench.tab("model");
  await workbench.page.getByText("Found 3, but opset 18 has no Gelu. Set the opset to 20").waitFor();
  await workbench.set("opset", "20");
  const { build } = await workbench.run();
  const { rewrites, before, after } = build.passes.find((pass) => pass.name === "Fuse Gelu");
  assert.deepEqual([build.opset, rewrites, before.nodes - after.nodes], [20, 3, 12]);
});

test("a build that cannot be made is refused with the reason", async () => {
  const workbench = await open("optimize=O4&dtype=int8");
  await workbench.pick(BERT);
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /O4 is O3 in fp16/);
});
