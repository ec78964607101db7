// LiteRT.js in a worker, with none of the workbench's code. It is a classic worker, since LiteRT.js calls importScripts.

const WASM = "/bench/peers/node_modules/@litertjs/core/wasm/";

let model;
let inputs;

/** From N × C × … to N × … × C, for a batch of one. */
function channelsLast(data, channels) {
  const area = data.length / channels;
  return data.map((_, at) => data[(at % channels) * area + Math.floor(at / channels)]);
}

async function load({ path, threads, feeds }) {
  const { Tensor, loadAndCompile, loadLiteRt } = await import("/litert.js");
  // Emscripten would look for its files beside this worker's.
  self.Module = { locateFile: (file) => WASM + file, mainScriptUrlOrBlob: `${WASM}litert_wasm_threaded_internal.js` };
  await loadLiteRt(WASM, { threads: threads > 1 });
  model = await loadAndCompile(path, { accelerator: "wasm", cpuOptions: { numThreads: threads } });
  inputs = model.getInputDetails().map(({ name, shape }) => {
    const { dims, data } = feeds[name];
    const values = data instanceof BigInt64Array ? Int32Array.from(data, Number) : data;
    return new Tensor(String(dims) === String(shape) ? values : channelsLast(values, dims[1]), [...shape]);
  });
  const outputs = await model.run(inputs);
  const named = model.getOutputDetails().map(({ name }, at) => [name, outputs[at].toTypedArray().slice()]);
  for (const output of outputs) output.delete();
  return { outputs: Object.fromEntries(named), isFullyDelegated: model.isFullyAccelerated };
}

async function time(samples) {
  const times = [];
  while (times.length < samples) {
    const start = performance.now();
    const outputs = await model.run(inputs);
    times.push(performance.now() - start);
    for (const output of outputs) output.delete();
  }
  return times;
}

self.onmessage = ({ data }) => (data.path ? load(data) : time(data.samples)).then(self.postMessage, self.reportError);
