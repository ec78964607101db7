// One node test on ONNX Runtime Web, with none of the workbench's code.

const loading = import("/ort/ort.wasm.min.mjs");

const ARRAYS = {
  float32: Float32Array, float64: Float64Array, float16: Uint16Array, bool: Uint8Array,
  int4: Int8Array, int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint4: Uint8Array, uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
};

async function run({ model, feeds }) {
  const ort = await loading;
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "fatal";
  const session = await ort.InferenceSession.create(Uint8Array.fromBase64(model));
  const tensor = ({ type, data, shape }) => new ort.Tensor(type, type === "string" ? data : new ARRAYS[type](Uint8Array.fromBase64(data).buffer), shape);
  const plain = ({ type, data, dims }) => ({ type, shape: dims, data: type === "string" ? data : new Uint8Array(data.buffer).toBase64() });
  const each = (tensors, convert) => Object.fromEntries(Object.entries(tensors).map(([name, value]) => [name, convert(value)]));
  try {
    return { tensors: each(await session.run(each(feeds, tensor)), plain) };
  } finally {
    await session.release();
  }
}

self.onmessage = async ({ data }) => self.postMessage(await run(data).catch((error) => ({ error: String(error) })));
