// The package's entry, in place of "onnxruntime-web".

import { env } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export { InferenceSession, Tensor, env };
export default { InferenceSession, Tensor, env };
