// Runs in the page: one worker, spoken to in its own protocol. `call` gives the reply and the part that came with it.

export function link(role) {
  const crashes = new BroadcastChannel(crypto.randomUUID());
  const worker = new Worker("/worker.js", { type: "module", name: `${role} ${crashes.name}` });
  const call = (request, parts = []) =>
    new Promise((resolve, reject) => {
      crashes.onmessage = ({ data }) => reject(Object.assign(new Error(data), { crash: JSON.parse(data) }));
      worker.onmessage = ({ data: [, json, part] }) => {
        const { Ok, Err } = JSON.parse(json);
        if (Err) reject(new Error(JSON.stringify(Err)));
        else resolve([Ok, part]);
      };
      worker.postMessage([0, JSON.stringify(request), ...parts]);
    });
  const end = () => {
    worker.terminate();
    crashes.close();
  };
  return { call, end };
}
