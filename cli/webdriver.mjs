// A browser behind a W3C WebDriver endpoint. It is only sent to a link: the page does the rest, as it does here.

import { asRoot, chromiumArguments } from "./browser.mjs";
import { reason, refusal } from "./core.mjs";
import { basic, fetchByProxy } from "./network.mjs";

/** A grid ends a session that is sent nothing for long. */
const KEEP_ALIVE_MS = 30_000;
/** For a session that is being made or ended, once the job is over. */
const FAREWELL_MS = 20_000;

export class Endpoint {
  ifUnreached = "A browser on another machine needs a tunnel to --port, and --site-url if its address is another there.";
  /** @type {Record<string, string>} */
  #headers = { "content-type": "application/json" };
  #capabilities;
  #fetch;

  /** @param {string} address @param {object} [capabilities] */
  constructor(address, capabilities) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url?.protocol.startsWith("http")) throw refusal("--webdriver needs an address such as http://127.0.0.1:4444.");
    // Device clouds put their key in the address, which is never printed.
    if (url.username) this.#headers.authorization = basic(`${url.username}:${url.password}`);
    this.name = url.origin + url.pathname.replace(/\/$/, "");
    const isHere = ["127.0.0.1", "localhost", "[::1]"].includes(url.hostname);
    this.#fetch = isHere ? fetch : fetchByProxy;
    const chromium = { args: [...chromiumArguments(false), ...(isHere ? asRoot : [])] };
    // A driver ignores the options of other vendors.
    this.#capabilities = capabilities ?? { "goog:chromeOptions": chromium, "ms:edgeOptions": chromium, "moz:firefoxOptions": { args: ["-headless"] } };
  }

  /** @param {string} method @param {string} path @param {AbortSignal} signal @param {object} [body] @returns {Promise<{sessionId?: string}>} */
  async #call(method, path, signal, body) {
    const response = await this.#fetch(this.name + path, { method, headers: this.#headers, body: body && JSON.stringify(body), signal });
    const { value } = /** @type {{value?: {sessionId?: string, message?: string}}} */ ((await response.json().catch(() => null)) ?? {});
    if (response.ok && value !== undefined) return value;
    throw new Error(value?.message?.split("\n").slice(0, 2).join(" ") || `HTTP ${response.status}, and no WebDriver's answer`);
  }

  /** @param {string} link @param {(why: string) => void} fail @returns {import("./running.mjs").Visit} */
  visit(link, fail) {
    const [working, lasting] = [new AbortController(), new AbortController()];
    const session = this.#call("POST", "/session", lasting.signal, { capabilities: { alwaysMatch: this.#capabilities } }).then(
      ({ sessionId = "" }) => `/session/${encodeURIComponent(sessionId)}`,
      (error) => void fail(`No session could be had (${reason(error)}). Check that the driver is running there, and --capabilities.`),
    );
    /** @type {NodeJS.Timeout | undefined} */
    let keepAlive;
    const sent = session.then(async (path) => {
      if (!path || working.signal.aborted) return;
      const lost = (/** @type {unknown} */ error) => fail(`The session was lost (${reason(error)}). Look in the driver's log.`);
      keepAlive = setInterval(() => this.#call("GET", `${path}/title`, working.signal).catch(lost), KEEP_ALIVE_MS);
      const unreached = (/** @type {unknown} */ error) => fail(`The browser could not open the page (${reason(error)}). ${this.ifUnreached}`);
      await this.#call("POST", `${path}/url`, working.signal, { url: link }).catch(unreached);
    });
    const close = async () => {
      working.abort();
      clearInterval(keepAlive);
      const timer = setTimeout(() => lasting.abort(), FAREWELL_MS);
      const path = await session;
      if (path) await this.#call("DELETE", path, lasting.signal).catch(() => {});
      clearTimeout(timer);
    };
    return { sent, close };
  }
}
