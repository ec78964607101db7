// Requests that leave this machine. They go by HTTPS_PROXY, HTTP_PROXY and NO_PROXY, which Node's own fetch ignores.

import { unescape } from "node:querystring";

/** @type {import("undici").Dispatcher | undefined} */
let dispatcher;

/** @param {string | URL} url @param {import("undici").RequestInit} options */
export async function fetchByProxy(url, options) {
  // It takes a tenth of a second to load, and most runs fetch nothing.
  const { EnvHttpProxyAgent, fetch } = await import("undici");
  try {
    dispatcher ??= new EnvHttpProxyAgent();
  } catch {
    // Its error would quote the address, with any password.
    throw new Error("HTTPS_PROXY or HTTP_PROXY is no address such as http://proxy:8080");
  }
  return fetch(url, { ...options, dispatcher });
}

/** @param {string} credentials `user:password`, as an address has it. */
export const basic = (credentials) => `Basic ${Buffer.from(unescape(credentials.includes(":") ? credentials : `${credentials}:`)).toString("base64")}`;
