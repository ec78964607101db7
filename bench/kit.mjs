// The folder that a result downloads as: its time in a page of its own beside the report's, and its engine's size.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { withKit } from "../tests/browser/kit.mjs";
import { median } from "./support/lab.mjs";

const ROUNDS = 15;
const gzipped = (files) => files.reduce((bytes, file) => bytes + gzipSync(file).length, 0);

export default async function ({ site, zoo, target, figure }) {
  let folder;
  for (const name of ["minilm-int8", "mobilenetv2", "resnet18"]) {
    const [workbench, ratios] = [await site.open("device=cpu&warmup=5"), []];
    await workbench.measure(zoo(name));
    const archive = await workbench.download("download-kit");
    await workbench.expect("done");
    while (ratios.length < ROUNDS) {
      const reported = (await workbench.run()).latency_ms.p50;
      const said = await withKit(workbench.page.context(), archive, (page, files) => ((folder = files), page.locator("pre").textContent()));
      ratios.push(said.match(/takes ([\d.]+) ms/)[1] / reported);
    }
    target(`${name}: the example page ÷ the report`, median(ratios), { atLeast: 0.95, atMost: 1.05 });
    figure("  its rounds", ratios.map((ratio) => ratio.toFixed(2)).join(", "));
    await site.closeTabs();
  }
  const ours = gzipped(Object.entries(folder).filter(([path]) => /^(workers\/relaxed|model|tensors|link|files)\.(js|wasm)$/.test(path)).map(([, bytes]) => bytes));
  const theirs = gzipped(["ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm"].map((file) => readFileSync(`dist/ort/${file}`)));
  target(`Its engine ÷ ONNX Runtime's, gzipped (${Math.round(ours / 1000)} and ${Math.round(theirs / 1000)} KB)`, ours / theirs, { atMost: 0.4 });
}
