// ONNX Runtime Web in a worker, with none of the workbench's code.

let ort;
let session;
let feeds;
let memory;

function feed({ name, dtype, shape }) {
  const length = shape.reduce((a, b) => a * b, 1);
  if (dtype === "bool") return [name, new ort.Tensor("bool", new Uint8Array(length).fill(1), shape)];
  const value = name.includes("type") ? 0n : 1n;
  const data = dtype === "i64" ? new BigInt64Array(length).fill(value) : Float32Array.from({ length }, (_, at) => Math.sin(at));
  return [name, new ort.Tensor(data, shape)];
}

// ONNX Runtime does not expose its memory, but makes it with this constructor.
WebAssembly.Memory = new Proxy(WebAssembly.Memory, { construct: (Memory, [descriptor]) => (memory = new Memory(descriptor)) });

self.onmessage = async ({ data: { file, data, inputs, threads, provider, script = `/ort/ort.${provider}.min.mjs`, samples = 0 } }) => {
  if (file) {
    const library = await import(script);
    ort = library.env ? library : self.ort;
    if (!library.env) ort.env.wasm.wasmPaths = script.replace(/[^/]*$/, "");
    ort.env.wasm.numThreads = threads;
    const externalData = data && [{ path: data.name, data }];
    session = await ort.InferenceSession.create(await file.arrayBuffer(), { executionProviders: [provider], externalData });
    feeds = Object.fromEntries(inputs.map(feed));
  }
  const times = [];
  while (times.length < samples) {
    const start = performance.now();
    await session.run(feeds);
    times.push(performance.now() - start);
  }
  self.postMessage({ times, bytes: memory.buffer.byteLength });
};
