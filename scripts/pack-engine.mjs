// pack-engine.mjs SITE FOLDER: writes the tarball of the engine's package, with no model in it, and prints its name.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const [site, destination] = process.argv.slice(2);
const NEEDS_A_MODEL = ["model.js", "model.d.ts", "example.js", "index.html"];

const folder = mkdtempSync(join(tmpdir(), "workbench-"));
try {
  for (const [path, onSite] of Object.entries(JSON.parse(readFileSync(join(site, "kit/files.json"), "utf8")))) {
    if (!NEEDS_A_MODEL.includes(path)) cpSync(join(site, onSite), join(folder, path));
  }
  const manifest = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  delete manifest.exports["./model"];
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  execFileSync("npm", ["pack", "--loglevel=warn", "--pack-destination", resolve(destination)], { cwd: folder, stdio: "inherit" });
} finally {
  rmSync(folder, { recursive: true });
}
