// On the site, the builder gives ONNX Runtime the nodes that rten cannot run. The package has none, so it reports those nodes.

function refuse() {
  throw new Error("this package has no ONNX Runtime");
}

export const start = async () => refuse();
export const open = async () => refuse();
export const memoryBytes = () => 0;
export const wasmFile = () => undefined;
