// Runs in the page: takes node tests through the builder and the runners, as the lab does, at the default config.

import { link } from "../../public/kit/link.js";

const bytes = (base64) => Uint8Array.fromBase64(base64);

/** Workers by role. One that has failed is replaced, since it may have crashed. */
class Workers {
  links = new Map();

  async call(role, request, parts) {
    if (!this.links.has(role)) {
      this.links.set(role, link(role));
      if (role !== "builder") await this.call(role, { Start: { threads: 1, webgpu: role === "wonnx" } });
    }
    return this.links.get(role).call(request, parts).catch((error) => {
      if (error.crash || role === "wonnx") this.end(role);
      throw error;
    });
  }

  end(role) {
    this.links.get(role)?.end();
    this.links.delete(role);
  }
}

async function bind(workers, { model, npz }, crash = null) {
  await workers.call("builder", { Parse: null }, [bytes(model).buffer]);
  await workers.call("builder", { Open: null });
  await workers.call("builder", { Bind: { settings: {}, trace_crash: crash } }, npz ? [bytes(npz).buffer] : []);
}

async function run(workers, engine) {
  const builder = (request, parts) => workers.call("builder", request, parts);
  const runner = (request, parts) => workers.call(engine === "rten" ? "rten-threads" : engine, request, parts);
  const [{ id, is_random }] = await builder({ Build: { target: { module: null, export: {}, engine } } });
  if (is_random) return { random: true };
  const take = async (file) => (await builder({ Take: [id, file] }))[1];
  const [{ slot }] = await runner({ Load: { webgpu: engine === "wonnx" } }, [await take("EngineModel")]);
  await runner({ Feed: { slot } }, [await take("EngineFeeds")]);
  await runner({ Run: { slot, samples: 1 } });
  const [, outputs] = await runner({ Read: { slot } });
  await runner({ Unload: { slot } });
  const [{ check, warnings }] = await builder({ CheckOutputs: { build: id } }, [outputs]);
  const npz = new Uint8Array(await (await take("Outputs")).arrayBuffer()).toBase64();
  await builder({ Release: id });
  return { status: check.status, reason: check.reason, warnings, npz };
}

async function runOurs(workers, test, engine) {
  const attempt = (crash) => bind(workers, test, crash).then(() => run(workers, engine));
  const withoutRten = (error) => (error.crash && engine === "onnxruntime" ? attempt(error.crash) : Promise.reject(error));
  return attempt().catch(withoutRten).catch((error) => ({ error: error.message }));
}

/** For each test, what each of `engines` and bare ONNX Runtime Web gave, or its error. */
export async function runAll(tests, engines) {
  const [workers, results] = [new Workers(), []];
  const bare = new Worker("/bench/support/bare-node-test.js", { type: "module" });
  for (const test of tests) {
    const result = { name: test.name };
    for (const engine of engines) result[engine] = await runOurs(workers, test, engine);
    result.bare = await new Promise((resolve) => {
      bare.onmessage = ({ data }) => resolve(data);
      bare.postMessage(test);
    });
    results.push(result);
  }
  bare.terminate();
  for (const role of workers.links.keys()) workers.end(role);
  return results;
}
