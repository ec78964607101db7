// Runs in the page: one worker, spoken to in its own protocol. `call` gives the reply and the part that came with it.

export function link(role) {
  const worker = new Worker("/worker.js", { type: "module", name: `${role} link` });
  const call = (request, parts = []) =>
    new Promise((resolve, reject) => {
      worker.onmessage = ({ data: [, json, part] }) => {
        const { Ok, Err } = JSON.parse(json);
        if (Err) reject(new Error(JSON.stringify(Err)));
        else resolve([Ok, part]);
      };
      worker.postMessage([0, JSON.stringify(request), ...parts]);
    });
  return { call, end: () => worker.terminate() };
}
