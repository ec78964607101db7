// Calibrated rounding and a size budget, as a person uses them in the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { unzipSync } from "fflate";
import { absolute } from "./command.mjs";
import { site } from "./site.mjs";

const app = site();
const BRIEF = { device: "cpu", runtime: "onnxruntime", threads: 1, warmup: 1, iterations: 2, workload: "inference", "dim.sequence_length": 8 };
const CHAT = [absolute("workloads/chat")];

test("a low agreement offers calibrated rounding, which outlasts a cancel, is cached, and stays with its model", async () => {
  const workbench = await app.open({ ...BRIEF, dtype: "q4" });
  await workbench.drop(CHAT);
  const nearest = await workbench.run();
  assert.match(await workbench.id("kl-divergence").textContent(), /nats, over \d+ tokens; 95%/);
  await workbench.id("calibrate-rounding").click();
  await workbench.id("cancel").click();
  const calibrated = await workbench.run();
  const file = await workbench.download("download-model");
  assert.deepEqual([calibrated.config.rounding, calibrated.check.status, file.length], ["calibrated", "passed", nearest.build.file_bytes]);
  assert.ok(calibrated.quality.kl_divergence < 0.9 * nearest.quality.kl_divergence);
  assert.equal(await workbench.id("calibrate-rounding").count(), 0);

  await workbench.page.reload();
  await workbench.id("status").waitFor();
  await workbench.drop(CHAT);
  assert.equal((await workbench.run()).cache.state, "hit");
  await workbench.set("runtime", "rust");
  await workbench.run();
  assert.ok(file.equals(await workbench.download("download-model")));
  await workbench.drop([absolute("zoo/resnet/model.onnx")]);
  assert.equal((await workbench.run()).config.rounding, undefined);
});

test("a point of a size budget's curve can be picked and downloaded, though it misses the agreement", async () => {
  const workbench = await app.open({ ...BRIEF, workload: "generate", "dim.sequence_length": "", "max-new-tokens": 4, job: "best", "vary.dtype": "q4", "vary.runtime": "onnxruntime", "min-agreement": 1, "max-mb": 1 });
  await workbench.drop([absolute("workloads/t5")]);
  const { cells, winners } = await workbench.run();
  const picked = cells.findLastIndex((cell) => cell.mixed_from === 0) - 1;
  assert.deepEqual([winners.onnxruntime, cells[picked].config.rounding], [null, "calibrated"]);
  await workbench.id("picked-build").selectOption(String(picked));
  await workbench.id("run-picked").click();
  const { cache, quality } = await workbench.report();
  assert.deepEqual([cache.state, quality.agreement], ["hit", cells[picked].quality.agreement]);
  const parts = Object.values(unzipSync(await workbench.download("download-model")));
  assert.equal(parts.reduce((sum, part) => sum + part.length, 0), cells[picked].file_bytes);
});
