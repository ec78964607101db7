// wllama generating in a worker, with none of the workbench's code. It answers with its text, and its mean step after the first.

import { Wllama } from "../peers/node_modules/@wllama/wllama/esm/index.js";

let wllama;

async function generate({ path, threads, prompt, tokens }) {
  if (!wllama) {
    wllama = new Wllama({ default: "/bench/peers/node_modules/@wllama/wllama/esm/wasm/wllama.wasm" });
    // Its build for older browsers is slower, and comes from a CDN.
    wllama.setCompat(null);
    await wllama.loadModel([await (await fetch(path)).blob()], { n_threads: threads, n_gpu_layers: 0 });
    if (wllama.getNumThreads() !== threads) throw new Error(`wllama took ${wllama.getNumThreads()} threads.`);
  }
  const { choices, usage, timings } = await wllama.createCompletion({ prompt, max_tokens: tokens, temperature: 0 });
  // That clock starts once the first token is chosen.
  return { text: choices[0].text, promptTokens: usage.prompt_tokens, ms: timings.predicted_ms / (usage.completion_tokens - 1) };
}

self.onmessage = ({ data }) => generate(data).then(self.postMessage, self.reportError);
