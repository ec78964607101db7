// Has the builder's worker rewrite a standard ONNX file into what the engine loads. The worker ends afterwards, to free its memory.

import { rethrow, unsupported } from "./failures.js";
import { builderFiles } from "./files.js";
import { link } from "./link.js";

/** @typedef {{file: Blob, externalFile: (location: string) => Blob}} Source */
/** @typedef {{name: string, dtype: string, shape: (number | string | null)[] | null, switch: boolean}} Port */
/** @typedef {{file: ArrayBuffer, options: object, isRandom: boolean}} Lowered With the options of its `Load`. */

const TARGET = { export: { optimize: "none" }, engine: "rten" };
const ROOM_BYTES = 4e9;

/** Whether a packed copy of the weights would not fit, as `Footprint::room_on` has it. @param {Record<string, number>} footprint */
function isTight({ fp32_bytes, half_bytes, other_bytes, unpacked_bytes, folded_bytes }) {
  return 3 * (fp32_bytes + other_bytes) + 6 * half_bytes + 2 * (unpacked_bytes + folded_bytes) > ROOM_BYTES;
}

/** @param {ReturnType<typeof link>} builder @returns {Promise<Lowered>} */
async function build(builder) {
  const [{ id, footprint, is_random }] = await builder.call({ Build: { target: TARGET } });
  const [, file] = await builder.call({ Take: [id, "EngineModel"] });
  return { file, options: { saves_memory: isTight(footprint) }, isRandom: is_random };
}

/** @template T @param {Source} source @param {(builder: ReturnType<typeof link>, summary: any) => Promise<T>} work */
async function withOpened({ file, externalFile }, work) {
  const { script, wasm } = builderFiles();
  const builder = link(wasm, script);
  try {
    const [locations] = await builder.call({ Parse: null }, [file]);
    const [{ summary }] = await builder.call({ Open: null }, locations.map(externalFile));
    return await work(builder, summary);
  } catch (error) {
    return rethrow(/** @type {Error} */ (error));
  } finally {
    builder.end();
  }
}

/**
 * For inputs of any sizes. Some operators can be lowered only at known sizes, and a model with one has no `lowered`.
 * @param {Source} source @returns {Promise<{inputs: Port[], outputs: Port[], lowered?: Lowered}>}
 */
export const lower = (source) =>
  withOpened(source, async (builder, { inputs, outputs, rten_obstacles }) => {
    if (rten_obstacles.length) throw new Error(unsupported(rten_obstacles));
    // Before a `Bind`, the builder has a key only for what it can build without inputs.
    const needsSizes = await builder.call({ Key: TARGET }).then(() => false, (error) => (error.failure ? true : Promise.reject(error)));
    return { inputs, outputs, lowered: needsSizes ? undefined : await build(builder) };
  });

/** For the sizes of these inputs. @param {Source} source @param {ArrayBuffer} inputs As `encode` gives them. */
export const lowerFor = (source, inputs) =>
  withOpened(source, async (builder) => {
    await builder.call({ Bind: { settings: {}, is_unpacked: true } }, [inputs]);
    return build(builder);
  });
