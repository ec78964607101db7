// Generation beside Python, and a real transcription and stream.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PROMPT = "Explain in a few sentences why the sky is blue.";
const SPOKEN = "The quick brown fox jumps over the lazy dog.";
const TOKENS = 48;

const python = (...args) => JSON.parse(execFileSync(process.env.PYTHON, ["bench/support/workloads.py", ...args], { encoding: "utf8" }));

export default async function ({ site, zoo, target, figure }) {
  const filesOf = (model) => readdirSync(zoo(model, "")).filter((name) => !name.endsWith(".txt")).map((name) => zoo(model, name));
  const run = async (query, files, read = (_, report) => report) => {
    const workbench = await site.open({ device: "cpu", threads: 2, "ignore-cache": 1, ...query });
    const found = await read(workbench, await workbench.measure(files));
    await workbench.page.context().close();
    return found;
  };
  const chat = { job: "generate", prompt: PROMPT, "max-new-tokens": TOKENS, iterations: 3 };
  const right = python("tokens", zoo("smollm2", ""), PROMPT, TOKENS);
  for (const runtime of ["onnxruntime", "rust"]) {
    const short = await run({ ...chat, runtime }, filesOf("smollm2"));
    const { engine, config, generation, check } = short;
    assert.deepEqual([generation.token_ids, check.status], [right, "passed"]);
    figure(`On ${engine}, with Python's tokens: first token ms, tokens/s`, `${Math.round(generation.first_token_ms)}, ${generation.tokens_per_second.toFixed(1)}`);
    // With no config it knows no token that ends a text.
    const endless = filesOf("smollm2").filter((path) => !/\/(generation_)?config\.json$/.test(path));
    const long = await run({ ...chat, runtime: config.runtime, "max-new-tokens": 512, warmup: 1, iterations: 1 }, endless);
    assert.equal(long.generation.token_ids.length, 512);
    const growth = (read) => read(long) - read(short);
    const cache = growth((report) => report.generation.cache_bytes);
    // A step holds the cache that it is fed, and the one that it makes.
    target(`  memory's growth to 512 tokens ÷ the cache's (${(cache / 1e6).toFixed(1)} MB)`, growth((report) => report.memory.measured_bytes) / cache, { atMost: 3 });
  }

  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const [sound, silero] = python("spoken", folder, zoo("piper"), SPOKEN);
  const probabilities = python("probabilities", silero, sound);
  for (const runtime of ["rust", "onnxruntime"]) {
    const heard = await run({ job: "generate", runtime, iterations: 3, "report-text": 1 }, [...filesOf("whisper"), sound]);
    figure(`Whisper-tiny on ${heard.engine}, ${heard.check.status}: real-time factor, text`, `${heard.real_time_factor.toFixed(2)},${heard.generation.text}`);
    const [report, { output }] = await run({ job: "stream", runtime }, [silero, sound], async (workbench, report) => [report, await workbench.outputs()]);
    figure(`Silero on ${report.engine}: real-time factor, p99 ms, missed`, `${report.real_time_factor.toFixed(4)}, ${report.stream.p99_ms.toFixed(2)}, ${report.stream.missed}`);
    assert.equal(output.values.length, probabilities.length);
    target("  its largest difference from Python's probabilities", Math.max(...probabilities.map((right, at) => Math.abs(right - output.values[at]))), { atMost: 1e-4 });
  }
  const { ratio, cells } = await run({ job: "compare", workload: "generate", runtime: "onnxruntime", against: "runtime=rust" }, [...filesOf("whisper"), sound]);
  const [theirs, ours] = cells.map(({ report }) => Math.round(report.latency_ms.p50));
  target(`Whisper-tiny's whole transcription, interleaved: rten's ${ours} ÷ ONNX Runtime's ${theirs} ms`, ratio, { atMost: 0.7 });
  rmSync(folder, { recursive: true });
}
