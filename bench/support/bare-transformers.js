// Transformers.js generating in a worker, with none of the workbench's code. It answers with its mean step after the first.

let model;

self.onmessage = async ({ data: { threads, prompt, tokens } }) => {
  const { AutoModelForCausalLM, Tensor, env, ones_like } = await import("/transformers.js");
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  env.backends.onnx.wasm.numThreads = threads;
  model ??= await AutoModelForCausalLM.from_pretrained("smol", { dtype: "fp32", device: "wasm" });
  const input_ids = new Tensor("int64", BigInt64Array.from(prompt, BigInt), [1, prompt.length]);
  const times = [];
  const streamer = { put: () => times.push(performance.now()), end() {} };
  await model.generate({ input_ids, attention_mask: ones_like(input_ids), max_new_tokens: tokens, eos_token_id: -1, do_sample: false, streamer });
  self.postMessage([(times.at(-1) - times[1]) / (times.length - 2)]);
};
