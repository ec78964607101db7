import { serve } from "./server.mjs";

const port = Number(process.argv[2] ?? process.env.PORT ?? 8080);
const hub = (process.env.HF_ENDPOINT ?? "https://huggingface.co").replace(/\/$/, "");

try {
  const { url } = await serve({ port, hub });
  console.log(`ONNX Workbench is at ${url} (Ctrl+C stops it)`);
} catch (error) {
  console.error(`Cannot listen on port ${port} (${error}). Choose another: ./dev serve 8081`);
  process.exit(1);
}
