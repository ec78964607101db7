// The cases of bench/builds.mjs that are built in the page, and judged on Python's onnxruntime.

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { HOME } from "../../tests/browser/workbench.mjs";
import { peer, yolo } from "./models.mjs";

const megabytes = (...paths) => paths.reduce((sum, path) => sum + statSync(path).size / 1e6, 0);

function judged(...words) {
  const python = join(HOME, "py-zoo/bin/python");
  return JSON.parse(execFileSync(python, ["bench/support/fidelity.py", ...words], { encoding: "utf8", stdio: "pipe", maxBuffer: Infinity }));
}

/** `timeRatio` is that of two files on bare ONNX Runtime Web. */
export function calibratedCases({ site, zoo, target, figure }, folder, timeRatio) {
  let builds = 0;
  /** `take` gives the build's bytes, and by default downloads them. */
  async function build(query, files, take = (workbench) => workbench.download("download-model")) {
    const workbench = await site.open({ device: "cpu", runtime: "onnxruntime", optimize: "O2", warmup: 1, iterations: 2, judge: "timed", ...query });
    await workbench.drop(files);
    await workbench.id("run").click();
    await workbench.page.locator("[data-testid=status]:is([data-state=done], [data-state=error])").waitFor({ timeout: 0 });
    const outcome = await workbench.report();
    const path = join(folder, `build-${builds++}.onnx`);
    writeFileSync(path, await take(workbench, outcome));
    await site.closeTabs();
    return { outcome, path, seconds: outcome.phases_ms?.build / 1000 };
  }
  const withEach = async (query, files) => [await build(query, files), await build({ ...query, rounding: "calibrated" }, files)];
  const show = (name, size, { kl, same }) => figure(`  ${name}: MB, KL, same top choice`, `${size.toFixed(1)}, ${kl.toFixed(4)}, ${same.toFixed(3)}`);
  const withTokenizer = (model) => [zoo(model), zoo(model, "tokenizer.json"), zoo(model, "tokenizer_config.json"), zoo(model, "config.json")];
  const smolLm2 = () => [...withTokenizer("smollm2"), zoo("smollm2", "chat_template.jinja")];
  const SHORT = { workload: "inference", "dim.sequence_length": 16 };

  async function languageModel(name, model, files) {
    const [nearest, calibrated] = await withEach({ ...SHORT, dtype: "q4" }, files);
    const [before, after] = judged("tokens", zoo(model), nearest.path, calibrated.path);
    target(`${name}, q4: KL when calibrated ÷ nearest`, after.kl / before.kl, { atMost: 0.6 });
    show("nearest", megabytes(nearest.path), before);
    show("calibrated", megabytes(calibrated.path), after);
    target("  seconds to build", calibrated.seconds, { atMost: 300 });
    figure("  the builder's peak memory ÷ the source", (calibrated.outcome.build.builder_bytes / calibrated.outcome.file_bytes).toFixed(1));
    return megabytes(calibrated.path);
  }

  async function pictures(name, model, atMost) {
    const files = [zoo(model), zoo(model, "preprocessor_config.json"), zoo("scenes", "tuning")];
    const both = await withEach({ dtype: "int8-static" }, files);
    const found = judged("classes", zoo(model), zoo("scenes", "held-out"), ...both.map(({ path }) => path));
    for (const [at, rounding] of ["nearest", "calibrated"].entries()) {
      target(`${name}, int8-static, ${rounding} rounding: its disagreement`, 1 - found[at].same, { atMost });
      show(`in ${both[at].seconds.toFixed(0)} s`, megabytes(both[at].path), found[at]);
    }
  }

  return {
    async "calibrated SmolLM2"() {
      target("  its MB", await languageModel("SmolLM2", "smollm2", smolLm2()), { atMost: 101 });
    },
    "peers on SmolLM2"() {
      const theirs = judged("llama-cpp", "HuggingFaceTB/SmolLM2-135M-Instruct", "llama-quantize");
      show("llama.cpp's Q4_K_M", theirs.bytes / 1e6, theirs);
      for (const kind of ["q4", "k-quant", "gptq"]) {
        const path = peer(kind, zoo("smollm2"), `smollm2-${kind}`);
        show(`MatMulNBitsQuantizer, ${kind}`, megabytes(path), judged("tokens", zoo("smollm2"), path)[0]);
      }
    },
    async "budget SmolLM2"() {
      const nearest = await build({ ...SHORT, dtype: "q4" }, smolLm2());
      const points = [];
      const pickEach = async (workbench, { cells }) => {
        for (const [at] of [...cells.entries()].filter(([, cell]) => cell.mixed_from !== null && cell.file_bytes <= 112e6)) {
          await workbench.tab("compare");
          await workbench.id("picked-build").selectOption(String(at));
          await workbench.id("run-picked").click();
          await workbench.report();
          points.push(join(folder, `point-${at}.onnx`));
          writeFileSync(points.at(-1), await workbench.download("download-model"));
        }
        return "";
      };
      const { outcome } = await build({ ...SHORT, job: "best", "max-mb": 112, "vary.runtime": "onnxruntime", judge: "examples" }, smolLm2(), pickEach);
      const [before, ...after] = judged("tokens", zoo("smollm2"), nearest.path, ...points);
      target("SmolLM2, best with max-mb=112: KL ÷ that of q4", after.at(-1).kl / before.kl, { atMost: 0.33 });
      points.forEach((path, at) => show("a point of its curve", megabytes(path), after[at]));
      figure("  seconds", (outcome.elapsed_ms / 1000).toFixed(0));
      const [plain, inInt8] = outcome.cells.filter(({ config }) => config.dtype === "q4");
      figure("  accuracy-level=4: its time ÷ q4's", (inInt8.report.latency_ms.p50 / plain.report.latency_ms.p50).toFixed(2));
    },
    "calibrated DistilGPT-2": () => languageModel("DistilGPT-2", "distilgpt2", withTokenizer("distilgpt2")),
    async "calibrated Whisper"() {
      const clips = join(HOME, "clips");
      if (!existsSync(join(clips, "labels.json"))) judged("clips", clips, zoo("piper"));
      const own = readdirSync(zoo("whisper", "")).filter((name) => /\.json$|^encoder_model\.onnx|merged\.onnx/.test(name));
      const both = await withEach({ job: "generate", dtype: "q4", language: "en" }, [...own.map((name) => zoo("whisper", name)), join(clips, "tuning")]);
      const folders = both.map(({ path }) => {
        mkdirSync(`${path}.parts`);
        for (const [name, bytes] of Object.entries(unzipSync(readFileSync(path)))) writeFileSync(join(`${path}.parts`, name.split("/").at(-1)), bytes);
        return `${path}.parts`;
      });
      const [source, nearest, calibrated] = judged("words", clips, zoo("whisper", ""), ...folders);
      target("Whisper-tiny, q4, calibrated: points of word error over the source", calibrated.wer - source.wer, { atMost: 2 });
      figure("  word error rate in %: source, nearest, calibrated", [source, nearest, calibrated].map(({ wer }) => wer.toFixed(1)).join(", "));
      figure("  KL: nearest, calibrated; seconds to build", `${nearest.kl.toFixed(4)}, ${calibrated.kl.toFixed(4)}; ${both[1].seconds.toFixed(0)}`);
      target("  its MB", both[1].outcome.build.file_bytes / 1e6, { atMost: 45 });
    },
    async "calibrated MiniLM"() {
      for (const dtype of ["q4", "int8"]) {
        const [nearest, calibrated] = await withEach({ dtype }, [zoo("minilm"), zoo("minilm", "tokenizer.json")]);
        const cosines = judged("cosines", zoo("minilm"), nearest.path, calibrated.path);
        figure(`MiniLM, ${dtype}: cosine when nearest, and calibrated`, cosines.map((cosine) => cosine.toFixed(4)).join(", "));
        figure("  MB, seconds to build", `${megabytes(calibrated.path).toFixed(1)}, ${calibrated.seconds.toFixed(0)}`);
        if (dtype === "q4") continue;
        target("  1 − its cosine", 1 - cosines[1], { atMost: 0.003 });
        target("  its time ÷ that with nearest rounding", await timeRatio(calibrated.path, nearest.path, nearest.outcome.inputs), { atMost: 1.05 });
      }
    },
    async "calibrated YOLO"() {
      const source = yolo();
      const show = (name, path) => figure(name, judged("faces", path).map((score) => score.toFixed(2)).join(", "));
      show("A YOLO's best scores on two faces", source);
      for (const photos of [["chelsea", "coffee"], ["rocket", "coins"]]) {
        const { files, theirs } = judged("photos", source, folder, ...photos);
        show(`  int8-static, calibrated on ${photos.join(" and ")}`, (await build({ dtype: "int8-static" }, [source, ...files])).path);
        show("  quantize_static, on the same", theirs);
      }
    },
    // Half of what least-squares ranges and nearest rounding alone leave.
    "calibrated ResNet-50": () => pictures("ResNet-50", "resnet50", 0.0625),
    "calibrated MobileNetV2": () => pictures("MobileNetV2", "mobilenetv2", 0.018),
  };
}
