// What the page is doing, on stderr: one line that changes in a terminal, and a short log elsewhere.

import { visible } from "./core.mjs";

/** In a log, a count or a download gets a line only so often. */
const LOG_EVERY_MS = 5000;

export class Progress {
  #isQuiet;
  #isLive = process.stderr.isTTY && process.env.TERM !== "dumb";
  #logged = { text: "", at: 0 };

  /** @param {boolean} isQuiet */
  constructor(isQuiet) {
    this.#isQuiet = isQuiet;
  }

  /** @param {import("./core.mjs").ProgressMessage} message */
  show({ kind, text }) {
    const { stderr } = process;
    if (kind === "remark") {
      this.clear();
      stderr.write(`Note: ${visible(text)}\n`);
    } else if (this.#isQuiet) {
      return;
    } else if (this.#isLive) {
      this.clear();
      stderr.write(`${visible(text).slice(0, (stderr.columns || 80) - 2)}…`);
    } else if (text !== this.#logged.text && (kind === "step" || Date.now() > this.#logged.at + LOG_EVERY_MS)) {
      this.#logged = { text, at: Date.now() };
      stderr.write(`${visible(text)}…\n`);
    }
  }

  clear() {
    if (!this.#isLive || this.#isQuiet) return;
    process.stderr.cursorTo(0);
    process.stderr.clearLine(0);
  }
}
