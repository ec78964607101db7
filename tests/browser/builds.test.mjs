// A build in the page: its download, its passes and its refusal. The lab's native tests have each precision.

import assert from "node:assert/strict";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, referenceOutputs } from "./workbench.mjs";

const shared = site();
const BERT = filesOf("zoo/bert", { inputs: true });
const open = (query) => shared.open(`device=cpu&threads=1&iterations=1&warmup=1&${query}`);

test("a narrower build measures a smaller model, and its download gives the same outputs", async () => {
  const workbench = await open("dtype=fp16");
  const { build, check, file_bytes } = await workbench.measure(BERT);
  assert.deepEqual([build.arithmetic, check.status], ["stored as fp16, computed in fp32", "passed"]);
  const [buffer, outputs] = [await workbench.download("download-model"), await workbench.outputs()];
  assert.ok(buffer.length === build.file_bytes && buffer.length < 0.75 * file_bytes, `${buffer.length} of ${file_bytes}`);
  assertClose(outputs, referenceOutputs("zoo/bert"), 1e-2);

  const inputs = { name: "inputs.npz", mimeType: "application/zip", buffer: await workbench.download("download-inputs") };
  await workbench.set("dtype", "source");
  await workbench.measure([{ name: "built.onnx", mimeType: "application/octet-stream", buffer }, inputs]);
  assertClose(await workbench.outputs(), outputs, 1e-3);
});

test("the Model tab says which opset a fusion needs, and a build that cannot be made is refused with the reason", async () => {
  const workbench = await open("optimize=O2");
  await workbench.measure(BERT);
  await workbench.tab("model");
  await workbench.page.getByText("Found 3, but opset 18 has no Gelu. Set the opset to 20").waitFor();
  await workbench.set("optimize", "O4");
  await workbench.set("dtype", "int8");
  await workbench.id("run").click();
  await workbench.expect("error");
  assert.match(await workbench.error(), /O4 is O3 in fp16/);
});
