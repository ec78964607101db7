// Every fixture gives ONNX Runtime's outputs on both engines. Only here do wonnx's real shaders run the lowered forms.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { assertClose } from "./npz.mjs";
import { site } from "./site.mjs";
import { filesOf, fixture, referenceOutputs } from "./workbench.mjs";

const app = site();

/** The operator that keeps each quantised fixture off wonnx. */
const QUANTISED = {
  "zoo/bert-int8": "DynamicQuantizeLinear",
  "operators/cpu-quantisation": "QuantizeLinear",
};
const TOLERANCES = { "zoo/bert-fp16": 1e-2, "zoo/bert-int8": 5e-2 };

const folders = ["zoo", "architectures", "operators"].flatMap((group) =>
  readdirSync(fixture(group), { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map((entry) => `${group}/${entry.name}`),
);

for (const folder of folders) {
  test(`${folder} runs on rten, and ${QUANTISED[folder] ? "falls back from" : "on"} wonnx`, async () => {
    const workbench = await app.open("device=cpu&threads=1&warmup=1&iterations=1");
    const assertRight = async (report, engine) => {
      assert.deepEqual([report.engine, report.check.status], [engine, "passed"], JSON.stringify(report.fallback));
      assertClose(await workbench.outputs(), referenceOutputs(folder), TOLERANCES[folder]);
    };
    await assertRight(await workbench.measure(filesOf(folder, { inputs: true })), "rten");

    await workbench.set("device", "webgpu");
    const report = await workbench.run();
    await assertRight(report, QUANTISED[folder] ? "rten" : "wonnx");
    if (QUANTISED[folder]) assert.match(report.fallback, new RegExp(`${QUANTISED[folder]}.*quantised`));
    else assert.equal(report.fallback, null);
  });
}
