// The site as the tests get it: the copy that make-test-package.mjs writes, whose jobs do not wait for steady times.

import { join } from "node:path";
import { after, afterEach, before } from "node:test";
import { serve as serveSite } from "../../cli/server.mjs";
import { holdCompiledCode, wipe } from "./shared-tab.mjs";
import { start } from "./workbench.mjs";

export const TEST_PACKAGE = "target/test-package";
const TEST_SITE = join(TEST_PACKAGE, "dist");

/** Chromium then optimises only the hottest wasm. By default it spends more on ONNX Runtime's code than a test does on running it. */
const LATE_OPTIMISING = "--js-flags=--wasm-tiering-budget=2000000000";

/** With the options of cli/server.mjs. */
export const serve = (options) => serveSite({ site: TEST_SITE, ...options });

/** `start` for the tests of one file, which share a tab. */
export function site(serverOptions = {}) {
  let started, shared, holder;
  let isSharedInUse = false;

  async function release() {
    if (isSharedInUse) await wipe(shared);
    isSharedInUse = false;
  }

  /** The shared tab, or a new one if that is in use or there are `options`. A test of a first visit passes `{}`. */
  async function open(query, options) {
    if (options || isSharedInUse) return started.open(query, options);
    isSharedInUse = true;
    if (shared) return shared.goto(query);
    shared = await started.open(query);
    holder = await holdCompiledCode(shared, TEST_SITE);
    return shared;
  }

  before(async () => (started = await start({ site: TEST_SITE, flags: [LATE_OPTIMISING], ...serverOptions })));
  afterEach(async () => {
    await release();
    await started.closeTabs(shared ? [shared.page, holder] : []);
  });
  after(() => started.close());
  return {
    get url() {
      return started.url;
    },
    open,
    /** The shared tab as the next test would get it. */
    reopen: (query) => release().then(() => open(query)),
  };
}
