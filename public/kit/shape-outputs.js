// Adds a `Shape` node and an output for it to an ONNX file, so that a tensor which stays in the worker can still tell its sizes.

import { counted } from "./tensors.js";

/** The fields' numbers in onnx.proto. */
const MODEL = { graph: 7 };
const GRAPH = { node: 1, output: 12 };
const NODE = { input: 1, output: 2, opType: 4 };
const VALUE_INFO = { name: 1, type: 2 };
const TYPE = { tensor: 1 };
const TENSOR_OF_INT64 = [8, 7];

/** @param {string} output */
export const shapeOutput = (output) => `${output}::shape`;

/** The fields of a protobuf message that have this number and a length, up to where it is broken. @param {Uint8Array} message @param {number} number */
function fields(message, number) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; at < message.length; scale *= 128) {
      value += (message[at] % 128) * scale;
      if (message[at++] < 128) break;
    }
    return value;
  };
  const found = [];
  while (at < message.length) {
    const start = at;
    const key = varint();
    const wireType = key % 8;
    if (wireType === 0) varint();
    else if (wireType === 1) at += 8;
    else if (wireType === 5) at += 4;
    else if (wireType !== 2) break;
    else {
      const length = varint();
      if (key === 8 * number + 2 && at + length <= message.length) found.push({ start, end: at + length, body: message.subarray(at, at + length) });
      at += length;
    }
  }
  return found;
}

/** @param {number} number @param {number} length */
const header = (number, length) => [...counted(8 * number + 2), ...counted(length)];

/** @param {number} number @param {string | number[]} content */
function field(number, content) {
  const bytes = typeof content === "string" ? new TextEncoder().encode(content) : content;
  return [...header(number, bytes.length), ...bytes];
}

/** @param {string} name */
function nodeAndOutput(name) {
  const node = [...field(NODE.input, name), ...field(NODE.output, shapeOutput(name)), ...field(NODE.opType, "Shape")];
  const output = [...field(VALUE_INFO.name, shapeOutput(name)), ...field(VALUE_INFO.type, field(TYPE.tensor, TENSOR_OF_INT64))];
  return [...field(GRAPH.node, node), ...field(GRAPH.output, output)];
}

/**
 * A file that is not ONNX comes back as it is, for the builder to say what is wrong with it.
 * @param {Uint8Array} model @param {(output: string) => boolean} isWanted
 * @returns {{file: Blob, sized: string[]}} `sized` are the outputs that have gained a `shapeOutput`.
 */
export function withShapeOutputs(model, isWanted) {
  const blob = (/** @type {Uint8Array[]} */ pieces) => new Blob(/** @type {BlobPart[]} */ (pieces));
  const [graph] = fields(model, MODEL.graph);
  const tensors = (graph ? fields(graph.body, GRAPH.output) : []).filter(({ body }) => fields(body, VALUE_INFO.type).some((type) => fields(type.body, TYPE.tensor).length));
  const sized = [...new Set(tensors.map(({ body }) => new TextDecoder().decode(fields(body, VALUE_INFO.name)[0]?.body)))].filter(isWanted);
  if (!sized.length) return { file: blob([model]), sized };
  const added = Uint8Array.from(sized.flatMap(nodeAndOutput));
  const longer = Uint8Array.from(header(MODEL.graph, graph.body.length + added.length));
  return { file: blob([model.subarray(0, graph.start), longer, graph.body, added, model.subarray(graph.end)]), sized };
}
