// Offers this engine to Transformers.js 4, which looks for a runtime as it is imported.

import runtime from "./index.js";

Reflect.set(globalThis, Symbol.for("onnxruntime"), runtime);
