// Runs the named benchmarks of this folder, or all of them, in Chromium on the built site.

import { readdirSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { HOME, start } from "../tests/browser/workbench.mjs";

const known = readdirSync("bench").filter((file) => file.endsWith(".mjs") && file !== "run.mjs").map((file) => file.slice(0, -4));
const names = process.argv.length > 2 ? process.argv.slice(2) : known;
const unknown = names.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". There are: ${known.join(", ")}.`);
  process.exit(2);
}

const missed = [];
const figure = (label, text) => console.log(`  ${label.padEnd(72)} ${text}`);
const zoo = (model, file = "model.onnx") => join(HOME, "zoo", model, file);

function target(label, value, { atMost = Infinity, atLeast = -Infinity }) {
  const met = value >= atLeast && value <= atMost;
  const bounds = [atLeast > -Infinity && `≥ ${atLeast}`, atMost < Infinity && `≤ ${atMost}`].filter(Boolean).join(", ");
  figure(label, `${Number(value.toPrecision(3))}  (${bounds}: ${met ? "met" : "MISSED"})`);
  if (!met) missed.push(label);
}

console.log(`${cpus().length} × ${cpus()[0].model}. Keep the machine otherwise idle.`);
for (const name of names) {
  console.log(`\n${name}`);
  const site = await start();
  try {
    await (await import(`./${name}.mjs`)).default({ site, zoo, target, figure });
  } catch (error) {
    console.error(error);
    missed.push(`${name} did not finish`);
  } finally {
    await site.close();
  }
}
console.log(missed.length ? `\nTargets missed:\n  ${missed.join("\n  ")}` : "\nNo target was missed.");
// A benchmark that failed may have left a server open.
process.exit(missed.length ? 1 : 0);
