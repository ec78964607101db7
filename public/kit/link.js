// One engine's worker, spoken to in its own protocol.

/** @typedef {{resolve: (answer: [any, any]) => void, reject: (error: Error) => void}} Waiting */

/**
 * `call` gives the reply, and the part that came with it. It takes the buffers that it is given.
 * @param {string} role One that `worker.js` lists, or for a worker of the package, the address of its wasm.
 * @param {string | URL} [script] The address of that worker.
 */
export function link(role, script = "/worker.js") {
  const crashes = new BroadcastChannel(crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const worker = new Worker(script, { type: "module", name: `${role} ${crashes.name}` });
  /** It answers in order. @type {Waiting[]} */
  const waiting = [];
  /** @type {Error | undefined} */
  let ended;

  const end = (why = new Error("The engine was released.")) => {
    ended ??= why;
    worker.terminate();
    crashes.close();
    for (const { reject } of waiting.splice(0)) reject(ended);
  };
  crashes.onmessage = ({ data }) => end(Object.assign(new Error(`The engine stopped: ${data}`), { crash: JSON.parse(data) }));
  worker.onerror = () => end(Object.assign(new Error(`The engine's worker could not be loaded from ${script}.`), { crash: { NotLoaded: `${script}` } }));
  worker.onmessage = ({ data: [, json, part] }) => {
    const [{ Ok, Err }, caller] = [JSON.parse(json), waiting.shift()];
    if (Err) caller?.reject(Object.assign(new Error(Err.Run ?? Err.Load ?? Err.Start ?? JSON.stringify(Err)), { failure: Err }));
    else caller?.resolve([Ok, part]);
  };

  /** @param {object} request @param {(Blob | ArrayBuffer)[]} parts @returns {Promise<[any, any]>} */
  const call = (request, parts = []) =>
    new Promise((resolve, reject) => {
      if (ended) return reject(ended);
      worker.postMessage([0, JSON.stringify(request), ...parts], parts.filter((part) => part instanceof ArrayBuffer));
      waiting.push({ resolve, reject });
    });
  return { call, end: () => end() };
}
