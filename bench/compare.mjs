// Whether interleaved comparisons tell the truth.

import { spawn } from "node:child_process";

/** All the tries take about an hour. `SHARE=0.25` makes a quarter of them, and `MODELS` is a pattern of their names. */
const SHARE = Number(process.env.SHARE ?? 1);
const BUSY_PROCESSES = 4;

const sweepOf = async (workbench, button) => {
  await workbench.id(button).click();
  return workbench.report();
};

async function whileBusy(work) {
  const busy = Array.from({ length: BUSY_PROCESSES }, () => spawn(process.execPath, ["-e", "for (;;);"]));
  return work().finally(() => busy.forEach((child) => child.kill()));
}

export default async ({ site, zoo, target, figure }) => {
  const open = async (query, model) => {
    const workbench = await site.open(`device=cpu&${query}`);
    await workbench.pick(model);
    await workbench.tab("compare");
    return workbench;
  };

  // A batch of 20 can grow by 5% and by 10%.
  const models = [
    ["The tiny BERT", "tests/fixtures/zoo/bert/model.onnx", "threads=1&batch=20&dim.sequence_length=32", 100],
    ["MiniLM", zoo("minilm"), "batch=20&dim.sequence_length=8", 30],
  ].filter(([name]) => new RegExp(process.env.MODELS ?? "").test(name));
  for (const [name, path, query, quietTries] of models) {
    const workbench = await open(query, path);
    /** `bounds` is given the number of tries. */
    const compare = async (label, batch, allTries, counts, bounds) => {
      await workbench.id("compare-changes").fill(`batch=${batch}`);
      const [tries, found] = [Math.ceil(allTries * SHARE), []];
      while (found.length < tries) found.push(await sweepOf(workbench, "compare"));
      const [title, count] = [`${name}, ${label}, of ${tries} tries`, found.filter(counts).length];
      if (bounds) target(title, count, bounds(tries));
      else figure(title, count);
      const range = (read, digits) => [Math.min, Math.max].map((end) => end(...found.map(read)).toFixed(digits)).join(" to ");
      const same = found.filter(({ verdict }) => verdict === "same").length;
      figure("  ratios; seconds; called the same", `${range(({ ratio }) => ratio, 3)}; ${range(({ elapsed_ms }) => elapsed_ms / 1000, 0)}; ${same}`);
    };
    const differs = ({ verdict }) => !["same", "unclear"].includes(verdict);
    const isFound = ({ verdict, elapsed_ms }) => verdict === "slower" && elapsed_ms <= 30_000;
    await compare("A against A, called different", 20, quietTries, differs, (tries) => ({ atMost: Math.floor(tries / quietTries) }));
    await whileBusy(() => compare("the same, beside busy processes", 20, 40, differs, (tries) => ({ atMost: Math.floor(tries / 20) })));
    await compare("10% more work, found within 30 s", 22, 10, isFound, (tries) => ({ atLeast: Math.ceil(0.9 * tries) }));
    await compare("5% more work, found within 30 s", 21, 10, isFound);
    await workbench.page.close();
  }
};
