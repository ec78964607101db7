// Where a browser's profile goes, and the removal of those that a killed command has left.

import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { homedir, hostname, tmpdir } from "node:os";
import { basename, join } from "node:path";

/** Machines and containers may share a folder, and a process id means something on one alone. */
const START = `onnx-workbench-${createHash("sha256").update(hostname()).digest("hex").slice(0, 4)}-`;
const LONGEST_SCRIPT_BYTES = 1 << 16;

/** The snap that `program` is or starts, as on Ubuntu. @param {string} program */
function snapOf(program) {
  if (program.startsWith("/snap/") || basename(realpathSync(program)) === "snap") return basename(program);
  const script = statSync(program).size < LONGEST_SCRIPT_BYTES ? readFileSync(program, "latin1") : "";
  return /^\s*exec\s+\S*\/snap\/bin\/([\w-]+)/m.exec(script)?.[1];
}

/** @param {number} pid */
function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code !== "ESRCH";
  }
}

/** A new, empty folder that `program` can see. A snap has a temporary folder of its own. @param {string} program */
export function makeProfile(program) {
  const snap = snapOf(program);
  const folder = snap ? join(homedir(), "snap", snap, "common") : tmpdir();
  mkdirSync(folder, { recursive: true });
  for (const name of readdirSync(folder).filter((name) => name.startsWith(START))) {
    try {
      if (!isRunning(parseInt(name.slice(START.length)))) rmSync(join(folder, name), { recursive: true, force: true });
    } catch {
      // It is another user's.
    }
  }
  return mkdtempSync(join(folder, `${START}${process.pid}-`));
}
