// Transformers.js 4 on this engine, in place of "@huggingface/transformers".

import "./register.js";
// @ts-expect-error The app installs it.
import { AutoConfig, PreTrainedModel, env as libraryEnv } from "@huggingface/transformers";
import { env } from "./env.js";

// @ts-expect-error The app installs it.
export * from "@huggingface/transformers";

if (libraryEnv.backends.onnx?.wasm !== env.wasm) {
  throw new Error(
    "Transformers.js has taken ONNX Runtime, since it was loaded first or is older than version 4. Use version 4, and import it only as " +
      '"onnx-workbench-engine/transformers". If your bundler gives it a chunk of its own, import "onnx-workbench-engine/register" first, ' +
      "and then that entry with await import().",
  );
}

const CPU_DEVICES = ["wasm", "cpu", "auto"];
const WASM_DTYPE = "q8";

/** The files that the library would choose for its device "wasm". @param {any} asked @param {any} settings The library's part of the model's config. */
function dtypeOnWasm(asked, settings = {}) {
  const configured = settings.device_config?.wasm?.dtype ?? settings.dtype;
  const dtype = asked ?? configured;
  const ofFile = (/** @type {string | symbol} */ file) => {
    const [own, fallback] = [dtype, configured].map((given) => (typeof given === "string" ? given : given?.[file]));
    const chosen = own === "auto" ? fallback : own;
    return chosen && chosen !== "auto" ? chosen : WASM_DTYPE;
  };
  // It answers for any of the model's files, whose names only the library knows.
  return new Proxy({}, { get: (_, file) => (file === "hasOwnProperty" ? () => true : ofFile(file)) });
}

// With a runtime that is not its own, the library accepts no device but "auto", for which it chooses fp32 files. Every model
// loads through this function, so here the usual device becomes "auto", and keeps its usual files.
const load = PreTrainedModel.from_pretrained;
PreTrainedModel.from_pretrained = async function (/** @type {string} */ id, /** @type {any} */ options = {}) {
  const devices = typeof options.device === "string" ? [options.device] : Object.values(options.device ?? {});
  const other = devices.find((device) => !CPU_DEVICES.includes(device));
  if (other) throw new Error(`This engine runs on the CPU, and cannot use the device "${other}". Leave the option out.`);
  const config = options.config ?? (await AutoConfig.from_pretrained(id, options));
  return load.call(this, id, { ...options, config, device: "auto", dtype: dtypeOnWasm(options.dtype, config["transformers.js_config"]) });
};
