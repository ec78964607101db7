// Finds a browser of this machine, and starts it on one link with a profile that lasts no longer than it does.

import { execFile, spawn } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import which from "which";
import { reason, refusal } from "./core.mjs";
import { makeProfile } from "./profiles.mjs";

const { PROGRAMFILES, "PROGRAMFILES(X86)": PROGRAMFILES_X86, LOCALAPPDATA } = process.env;
const onWindows = (/** @type {string} */ path) => [PROGRAMFILES, PROGRAMFILES_X86, LOCALAPPDATA].flatMap((root) => (root ? [join(root, path)] : []));
const onMac = (/** @type {string} */ app, program = app) => `/Applications/${app}.app/Contents/MacOS/${program}`;

/** @type {Map<string, string[]>} */
const PROGRAMS = new Map([
  ["chrome", ["google-chrome", "google-chrome-stable", "chrome", onMac("Google Chrome"), ...onWindows("Google/Chrome/Application/chrome.exe")]],
  ["chromium", ["chromium", "chromium-browser", onMac("Chromium")]],
  ["edge", ["microsoft-edge", "microsoft-edge-stable", onMac("Microsoft Edge"), ...onWindows("Microsoft/Edge/Application/msedge.exe")]],
  ["firefox", ["firefox", "firefox-esr", onMac("Firefox", "firefox"), ...onWindows("Mozilla Firefox/firefox.exe")]],
]);
const HOW_TO_GET_ONE =
  "Install Chrome, Chromium, Edge or Firefox (on Debian: sudo apt-get install chromium; on a Mac: brew install --cask google-chrome), " +
  "or give one's path with --browser.";

/** Ubuntu ships stubs under these names, which only ask for a snap. @param {string} program */
const isStub = (program) => /^(chromium-browser|firefox)$/.test(basename(program)) && promisify(execFile)(program, ["--version"]).then(() => false, () => true);

/** @param {string | null} wanted A name or a path. */
export async function findBrowser(wanted) {
  for (const candidate of wanted ? (PROGRAMS.get(wanted.toLowerCase()) ?? [wanted]) : [...PROGRAMS.values()].flat()) {
    const program = await which(candidate, { nothrow: true });
    if (program && !(await isStub(program))) return program;
  }
  throw refusal(`${wanted ? `The browser "${wanted}" was not` : "No browser was"} found. ${HOW_TO_GET_ONE}`, 3);
}

/** Nothing that would take a core from the engine, and WebGPU where it is not yet on by default. @param {boolean} headed */
export const chromiumArguments = (headed) => [
  ...(headed ? [] : ["--headless", "--enable-gpu"]),
  // For a machine with no GPU. No page but ours is ever opened.
  "--enable-unsafe-swiftshader",
  "--enable-unsafe-webgpu",
  "--no-first-run",
  "--no-default-browser-check",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-extensions",
  "--disable-breakpad",
  "--password-store=basic",
  "--use-mock-keychain",
];

/** What Chromium needs on such a machine. @param {{platform: string, hasDisplay: boolean, hasGpu: boolean}} machine */
export const machineArguments = ({ platform, hasDisplay, hasGpu }) => [
  // From an elevated terminal it would start itself again, which looks like its end.
  ...(platform === "win32" ? ["--do-not-de-elevate"] : []),
  // With no display, it reaches a GPU only through Vulkan.
  ...(platform === "linux" && hasGpu && !hasDisplay ? ["--use-angle=vulkan", "--enable-features=Vulkan", "--disable-vulkan-surface"] : []),
];

const thisMachine = () => ({
  platform: process.platform,
  hasDisplay: Boolean(process.env.DISPLAY || process.env.WAYLAND_DISPLAY),
  hasGpu: ["/dev/nvidiactl", "/dev/dri/renderD128"].some((device) => existsSync(device)),
});

/** Chromium does not start as root with its sandbox. */
export const asRoot = process.getuid?.() === 0 ? ["--no-sandbox"] : [];

const FIREFOX_PREFERENCES = {
  "dom.webgpu.enabled": true,
  "dom.allow_scripts_to_close_windows": true,
  "browser.aboutwelcome.enabled": false,
  "browser.shell.checkDefaultBrowser": false,
  "termsofuse.bypassNotification": true,
  "datareporting.policy.dataSubmissionEnabled": false,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  // The page needs only loopback, which is never proxied. Updates and telemetry go nowhere.
  "network.proxy.type": 1,
  "network.proxy.socks": "127.0.0.1",
  "network.proxy.socks_port": 9,
  "network.proxy.socks5_remote_dns": true,
  "network.proxy.failover_direct": false,
};

/** @param {string} program @param {string} profile @param {boolean} headed */
function argumentsOf(program, profile, headed) {
  if (!/firefox/i.test(basename(program))) {
    // It quits when that pipe closes, and so even when this process is killed.
    const own = [`--user-data-dir=${profile}`, "--remote-debugging-pipe", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    return [...chromiumArguments(headed), ...machineArguments(thisMachine()), ...asRoot, ...own];
  }
  const lines = Object.entries(FIREFOX_PREFERENCES).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
  writeFileSync(join(profile, "user.js"), lines.join(""));
  return [...(headed ? [] : ["--headless"]), "--no-remote", "--profile", profile];
}

/**
 * @param {string} program
 * @param {{link: string, headed: boolean, extra: string[], fail: (why: string) => void}} options
 * @returns {import("./running.mjs").Visit}
 */
export function launch(program, { link, headed, extra, fail }) {
  const profile = makeProfile(program);
  const isPosix = process.platform !== "win32";
  // In a group of its own, so that its helpers end with it.
  const child = spawn(program, [...argumentsOf(program, profile, headed), ...extra, link], {
    stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"],
    env: { ...process.env, TMPDIR: profile, HF_TOKEN: undefined, HUGGING_FACE_HUB_TOKEN: undefined, HF_ENDPOINT: undefined },
    detached: isPosix,
  });
  let said = "";
  child.stderr?.on("data", (text) => (said = (said + text).slice(-2000)));
  const ended = new Promise((resolve) => child.on("error", (error) => resolve(reason(error))).on("exit", (code, signal) => resolve(signal ?? `code ${code}`)));
  ended.then((how) => {
    const last = said.trim().split("\n").slice(-2).join(" ");
    fail(`The browser ended before the job did (${how}). ${last && `It last said: "${last}" `}Run again, or choose another with --browser.`);
  });
  return {
    sent: Promise.resolve(),
    async close() {
      try {
        if (child.pid) process.kill(isPosix ? -child.pid : child.pid, "SIGKILL");
      } catch {
        // It has gone already.
      }
      await ended;
      for (const pipe of child.stdio) pipe?.destroy();
      await rm(profile, { recursive: true, force: true, maxRetries: 10 });
    },
  };
}
