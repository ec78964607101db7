// Our fp32 product beside the most multiply-adds that WebAssembly can do on one core of this machine.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openLab } from "./lab.mjs";

/** Rows, depth and columns, as in a small transformer's widest layer. */
const SIZES = [1500, 384, 1536];

/** Each side's median rate, in G multiply-adds a second. */
async function race(engines, file, [rows, depth, columns]) {
  // Twelve sums that wait for nothing but themselves, in a loop of as many turns as its argument.
  const SUMS = 12;
  const sized = (bytes) => [128 + (bytes.length % 128), bytes.length >> 7, ...bytes];
  const each = (write) => Array.from({ length: SUMS }, (_, at) => write(at + 2)).flat();
  const [GET, SET, TEE, SIMD] = [0x20, 0x21, 0x22, 0xfd];
  const asVector = (local) => [GET, 0, 0x41, local, 0x6a, 0xb2, SIMD, 0x13, SET, local];
  const multiplyAdd = (sum) => [GET, 1, GET, 1, GET, sum, SIMD, 0x85, 0x02, SET, sum];
  const loop = [0x03, 0x40, ...each(multiplyAdd), GET, 0, 0x41, 1, 0x6b, TEE, 0, 0x0d, 0, 0x0b];
  const total = [GET, 1, ...each((sum) => [GET, sum, SIMD, 0xe4, 0x01]), SIMD, 0x1f, 0];
  const code = sized([1, SUMS + 1, 0x7b, ...asVector(1), ...each(asVector), ...loop, ...total, 0x0b]);
  const head = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 0x60, 1, 0x7f, 1, 0x7d, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0];
  const { f } = (await WebAssembly.instantiate(Uint8Array.from([...head, 10, ...sized([1, ...code])]))).instance.exports;
  const work = rows * depth * columns;
  const once = () => {
    const start = performance.now();
    f(work / (4 * SUMS));
    return performance.now() - start;
  };
  const peak = { time: (samples) => Array.from({ length: samples }, once), end() {} };
  const { ms } = await engines.interleave([await engines.ours(file, "rten", 1), peak], 7, 3, { warmups: 10 });
  return ms.map((own) => work / own / 1e6);
}

export async function productAgainstPeak({ site, figure }) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const path = join(folder, "product.onnx");
  execFileSync(process.env.PYTHON, ["bench/support/make_product.py", path, ...SIZES.map(String)]);
  const lab = await openLab(site);
  const [ours, peak] = await lab.use(path, race, SIZES);
  figure(`Our fp32 product ÷ the peak: ${ours.toFixed(1)} ÷ ${peak.toFixed(1)} G multiply-adds a second`, (ours / peak).toFixed(2));
  await lab.page.close();
  lab.close();
  rmSync(folder, { recursive: true });
}
