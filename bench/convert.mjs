// Real checkpoints: converted here and by Optimum, timed on ONNX Runtime Web, and run through Transformers.js's pipeline.

import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, relative } from "node:path";
import { promisify } from "node:util";
import { runOnUsersSite } from "../tests/browser/users-site.mjs";
import { HOME, fixture } from "../tests/browser/workbench.mjs";
import { openLab, watchMemory } from "./support/lab.mjs";

const TEXT = "Angela Merkel met the board of Siemens in Paris.";
/** Of a size that DINOv2 only crops, since Transformers.js resizes in its own way. */
const PICTURE = "picture.png";
const SPEECH = "speech.wav";
/** The id, the pipeline, its input, and Optimum's task. */
const MODELS = [
  ["sentence-transformers/all-MiniLM-L6-v2", "feature-extraction", TEXT],
  ["sentence-transformers/all-mpnet-base-v2", "feature-extraction", TEXT],
  ["dslim/bert-base-NER", "token-classification", TEXT],
  ["cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", TEXT],
  ["HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation", "The capital of France", "text-generation-with-past"],
  ["openai-community/gpt2", "text-generation", "The capital of France", "text-generation-with-past"],
  ["google/vit-base-patch16-224", "image-classification", PICTURE],
  ["facebook/dinov2-small", "image-feature-extraction", PICTURE, "feature-extraction"],
  ["microsoft/resnet-50", "image-classification", PICTURE],
  ["google/flan-t5-small", "text2text-generation", "Translate to German: The house is small.", "text2text-generation-with-past"],
  ["openai/whisper-tiny", "automatic-speech-recognition", SPEECH, "automatic-speech-recognition-with-past"],
];
const GREEDY = "{ max_new_tokens: 12, do_sample: false, num_beams: 1 }";
/** What bench/support/checkpoints.py takes of each pipeline's answer. */
const ANSWERS = {
  "feature-extraction": "(await run(given)).tolist()[0][0]",
  "image-feature-extraction": "(await run(given)).tolist()[0][0]",
  "token-classification": "(await run(given)).map(({ entity }) => entity)",
  "text-classification": `(await run(given), (await run.model(run.tokenizer(given, { text_pair: [...given].reverse().join("") }))).logits.tolist()[0])`,
  "image-classification": "(await run(given))[0].label",
  "automatic-speech-recognition": `(await run(given, { ...${GREEDY}, language: "en" })).text`,
};

const run = (program, args) => promisify(execFile)(program, args, { maxBuffer: Infinity });
const python = (...args) => run(join(HOME, "py-zoo/bin/python"), ["bench/support/checkpoints.py", ...args]);
const command = (...args) => run(process.execPath, ["cli/main.mjs", ...args, "--browser", process.env.CHROMIUM, "--format=json", "--ignore-cache"]);
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)).filter((path) => statSync(path).isFile());

async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

async function fetched(id) {
  const folder = join(HOME, "checkpoints", basename(id));
  if (!existsSync(join(folder, "model.safetensors"))) await python("fetch", id, folder);
  return folder;
}

/** From the drop until it is ready to run, with an empty cache: the seconds, and the bytes that the tab grew by. */
async function dropped(site, folder, query = "") {
  const workbench = await site.open(query, { onDisk: true });
  const stopWatching = await watchMemory(workbench.page, 100);
  const time = await seconds(() => workbench.drop([folder]).then(() => workbench.expect("ready")));
  const { before, peak } = stopWatching();
  await workbench.page.context().close();
  return [time, peak - before];
}

/** Our file's time ÷ Optimum's. */
async function ratioOf(lab, files, phase, hints) {
  const script = async ({ bare, interleave, planned }, _, [phase, hints]) => {
    const engines = [];
    for (const file of document.querySelector("#lab").files) engines.push(await bare(file, await planned(file, { phase }, hints), 2));
    const [ms] = await engines[1].time(2).then((times) => times.slice(1));
    return (await interleave(engines, ms > 500 ? 5 : 11, Math.ceil(150 / ms), { warmups: 2 })).ratio;
  };
  return lab.use(files, script, [phase, hints]);
}

async function onTransformersJs(context, folder, task, given) {
  const files = Object.fromEntries(filesIn(folder).map((path) => [`/models/converted/${relative(folder, path)}`, readFileSync(path)]));
  const isFile = existsSync(given);
  const code = `import { env, pipeline } from "@huggingface/transformers";
    Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
    const run = await pipeline("${task}", "converted", { dtype: "fp32" });
    const given = ${isFile ? `location.origin + "/given"` : JSON.stringify(given)};
    export default ${ANSWERS[task] ?? `(await run(given, ${GREEDY}))[0].generated_text`};`;
  return runOnUsersSite(context, { ...files, ...(isFile && { "/given": readFileSync(given) }) }, code);
}

function isAlike(ours, theirs) {
  if (typeof theirs[0] !== "number") return JSON.stringify(ours) === JSON.stringify(theirs);
  return Math.hypot(...theirs.map((value, at) => value - ours[at])) <= 0.001 * Math.hypot(...theirs);
}

async function compare({ site, target, figure }, lab, scratch, [id, task, input, optimumTask = task]) {
  const checkpoint = await fetched(id);
  const given = [SPEECH, PICTURE].includes(input) ? join(scratch, input) : input;
  const [theirs, ours, fused] = ["optimum", "ours", "fused"].map((name) => `${join(scratch, name)}/`);
  const exporting = ["export", "onnx", "--model", checkpoint, "--task", optimumTask, "--library-name", "transformers", theirs];
  const ofOptimum = await seconds(() => run(join(HOME, "py-zoo/bin/optimum-cli"), exporting));
  const [time, grown] = await dropped(site, checkpoint);
  let report;
  const whole = await seconds(async () => (report = JSON.parse((await command("convert", checkpoint, "--save", ours)).stdout)));
  figure(basename(id), `${time.toFixed(1)} s, and Optimum ${ofOptimum.toFixed(1)} s`);
  target("  time to convert ÷ Optimum's", time / ofOptimum, { atMost: 0.2 });
  figure("  the whole command, which also builds, checks and saves ÷ Optimum's", (whole / ofOptimum).toFixed(2));
  target("  the tab's growth ÷ the fp32 weights", grown / report.file_bytes, { atMost: 1.3 });
  const decodes = optimumTask.endsWith("-with-past");
  if (decodes) await command("convert", checkpoint, "--save", fused, "--optimize=O2", "--judge=timed");
  const positions = JSON.parse(readFileSync(join(checkpoint, "config.json"), "utf8")).max_source_positions;
  const ratio = (files, phase) => ratioOf(lab, files, phase, positions ? [{ key: "max_source_positions", numbers: [positions], source: "config.json" }] : []);
  for (const part of report.model.converted.parts) {
    const pair = (folder) => [join(folder, `onnx/${part}.onnx`), join(theirs, `${part}.onnx`)];
    if (part !== "decoder_model_merged") target(`  ${part}: time ÷ Optimum's file's`, await ratio(pair(ours), "prefill"), { atMost: 1 });
    if (!decodes || part === "encoder_model") continue;
    target("  a decode step ÷ Optimum's file's", await ratio(pair(ours), "decode"), { atMost: 1 });
    target("  the same at O2", await ratio(pair(fused), "decode"), { atMost: 0.85 });
  }
  const expected = JSON.parse((await python("answer", checkpoint, task, given)).stdout);
  for (const folder of decodes ? [ours, fused] : [ours]) {
    const answer = await onTransformersJs(lab.page.context(), folder, task, given);
    if (!isAlike(answer, expected)) figure("  Transformers.js, and Transformers", [answer, expected].map((own) => JSON.stringify(own).slice(0, 90)).join(" "));
    target(`  Transformers.js's pipeline answers as Transformers does${folder === fused ? ", at O2" : ""}`, Number(isAlike(answer, expected)), { atLeast: 1 });
  }
  for (const folder of [theirs, ours, fused]) rmSync(folder, { recursive: true, force: true });
}

async function tooLargeForFp32({ site, target, figure }) {
  const folder = join(HOME, "checkpoints/qwen3-shape");
  if (!existsSync(join(folder, "tokenizer.json"))) await python("large", folder, await fetched(MODELS[4][0]));
  for (const dtype of ["q4", "int8"]) {
    const [time, grown] = await dropped(site, folder, `dtype=${dtype}`);
    const brief = ["--max-new-tokens=8", "--raw-prompt", "--warmup=1", "--iterations=2", "--device=cpu"];
    const { generation, build, check } = JSON.parse((await command("generate", folder, "--dtype", dtype, ...brief)).stdout);
    const speed = `${generation.tokens_per_second.toFixed(1)} tokens/s`;
    figure(`Qwen3-0.6B's shape in ${dtype}`, `${time.toFixed(0)} s, ${(grown / 1e6).toFixed(0)} MB for a file of ${(build.file_bytes / 1e6).toFixed(0)} MB; ${speed}`);
    target("  it generates, and passes the check", Number(generation.new_tokens === 8 && check.status === "passed"), { atLeast: 1 });
  }
}

export default async function (bench) {
  const isChosen = (name) => new RegExp(process.env.MODELS ?? "").test(name);
  const scratch = mkdtempSync(join(tmpdir(), "workbench-"));
  await run("espeak-ng", ["-s", "140", "-w", join(scratch, SPEECH), "Please order a large coffee."]);
  await python("picture", fixture("examples/images/scene.png"), join(scratch, PICTURE));
  const lab = await openLab(bench.site);
  for (const model of MODELS.filter(([id]) => isChosen(id))) await compare(bench, lab, scratch, model);
  lab.close();
  rmSync(scratch, { recursive: true });
  if (isChosen("Qwen3")) await tooLargeForFp32(bench);
}
