// Whether interleaved comparisons tell the truth, and what "Find the best build" costs.

const sweepOf = async (workbench, button) => {
  await workbench.id(button).click();
  await workbench.expect("done");
  return JSON.parse(await workbench.download("sweep-json"));
};

export default async ({ site, zoo, target, figure }) => {
  const open = async (query, model) => {
    const workbench = await site.open(`device=cpu&${query}`);
    await workbench.pick(model);
    await workbench.tab("compare");
    return workbench;
  };

  // A small model, so that 60 comparisons fit in a few minutes. Each loads both sides afresh.
  const small = await open("threads=1&batch=10&dim.sequence_length=32", "tests/fixtures/zoo/bert/model.onnx");
  const compare = async (changes, tries) => {
    await small.id("compare-changes").fill(changes);
    const found = [];
    while (found.length < tries) found.push((await sweepOf(small, "compare")).cells[1].against);
    const ratios = found.map(({ ratio }) => ratio).sort((a, b) => a - b);
    figure(`  the ratios found for "${changes}"`, `${ratios[0].toFixed(3)} to ${ratios.at(-1).toFixed(3)}`);
    return found.map(({ verdict }) => verdict);
  };
  const same = await compare("batch=10", 40);
  target("A against A: called different, of 40 tries", same.filter((verdict) => verdict !== "unclear").length, { atMost: 2 });
  const more = await compare("batch=12", 20);
  target("20% more work (batch 12 against 10): found, of 20 tries", more.filter((verdict) => verdict === "slower").length, { atLeast: 18 });
  await small.page.close();

  const minilm = await open("", zoo("minilm"));
  const start = performance.now();
  const { cells, recommendation } = await sweepOf(minilm, "find-best");
  target("Find the best build on MiniLM, in its own inferences", (performance.now() - start) / cells[0].report.latency_ms.p50, { atMost: 1000 });
  figure("  it recommended", cells[recommendation.cell].settings.map(([, value]) => value).join(", "));
};
