// Times each compute pass of a wonnx run by the GPU's own clock. wonnx gives each shader a pass, and names its pipeline
// after its node.

/** Two for each pass. It is the most that WebGPU allows in one set. */
const QUERIES = 4096;

export class PassTimer {
  /** @param {GPUDevice} device */
  constructor(device) {
    if (!device.features.has("timestamp-query")) throw new Error("this adapter has no timestamp-query");
    this.device = device;
    /** @type {GPUQuerySet[]} */
    this.sets = [];
    /** The label of each pass of the last run. @type {string[]} */
    this.names = [];
    /** For each run, the milliseconds of each pass. @type {number[][]} */
    this.runs = [];
  }

  /** Times the passes that are encoded from here to `end`. */
  begin() {
    const { device, sets } = this;
    const names = (this.names = /** @type {string[]} */ ([]));
    device.createCommandEncoder = (descriptor) => {
      const encoder = GPUDevice.prototype.createCommandEncoder.call(device, descriptor);
      encoder.beginComputePass = () => {
        const place = names.push("") - 1;
        const querySet = (sets[Math.floor((2 * place) / QUERIES)] ??= device.createQuerySet({ type: "timestamp", count: QUERIES }));
        const first = (2 * place) % QUERIES;
        const timestampWrites = { querySet, beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 };
        const pass = GPUCommandEncoder.prototype.beginComputePass.call(encoder, { timestampWrites });
        pass.setPipeline = (pipeline) => {
          names[place] = pipeline.label;
          return GPUComputePassEncoder.prototype.setPipeline.call(pass, pipeline);
        };
        return pass;
      };
      return encoder;
    };
  }

  async end() {
    const { device, sets, names } = this;
    Reflect.deleteProperty(device, "createCommandEncoder");
    const size = sets.length * QUERIES * 8;
    const resolved = device.createBuffer({ size, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC });
    const readable = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = device.createCommandEncoder();
    sets.forEach((set, at) => encoder.resolveQuerySet(set, 0, Math.min(QUERIES, 2 * names.length - at * QUERIES), resolved, at * QUERIES * 8));
    encoder.copyBufferToBuffer(resolved, 0, readable, 0, size);
    device.queue.submit([encoder.finish()]);
    await readable.mapAsync(GPUMapMode.READ);
    const nanoseconds = new BigInt64Array(readable.getMappedRange());
    this.runs.push(names.map((_, place) => Math.max(0, Number(nanoseconds[2 * place + 1] - nanoseconds[2 * place])) / 1e6));
  }

  /** @returns {string} The JSON of Rust's `Kernel`s. */
  finish() {
    this.sets.forEach((set) => set.destroy());
    return JSON.stringify(this.names.map((name, place) => ({ name, on_gpu: true, ms: this.runs.map((run) => run[place]) })));
  }
}
