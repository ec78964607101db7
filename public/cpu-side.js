// The CPU's side of a split run: an engine in a worker of its own, which ends with the worker that started it.

import { link } from "./kit/link.js";

/** By whether it is ONNX Runtime. @type {Map<boolean, Promise<ReturnType<typeof link>>>} */
const started = new Map();

/** @param {boolean} isOnnxRuntime */
async function start(isOnnxRuntime) {
  const engine = link(isOnnxRuntime ? "onnxruntime" : crossOriginIsolated ? "rten-threads" : "rten", new URL("worker.js", import.meta.url));
  await engine.call({ Start: { threads: 1 } });
  return engine;
}

/**
 * @param {boolean} isOnnxRuntime @param {string} request As JSON. @param {ArrayBuffer | undefined} part
 * @returns {Promise<[reply: string, part: ArrayBuffer | undefined]>}
 */
export async function callCpu(isOnnxRuntime, request, part) {
  const engine = started.get(isOnnxRuntime) ?? start(isOnnxRuntime);
  started.set(isOnnxRuntime, engine);
  const [reply, made] = await (await engine).call(JSON.parse(request), part ? [part] : []);
  return [JSON.stringify(reply), made];
}
