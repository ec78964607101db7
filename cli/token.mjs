// What the Hub is told of the user: the password in its address, or the token that huggingface_hub would use.

import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { refusal } from "./core.mjs";
import { basic } from "./network.mjs";

/** @returns {Promise<{source: string, secret: string} | undefined>} */
async function findToken() {
  const { env } = process;
  const name = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"].find((name) => env[name]?.trim());
  if (name) return { source: name, secret: String(env[name]).trim() };
  if (/^(1|true|on|yes)$/i.test(env.HF_HUB_DISABLE_IMPLICIT_TOKEN ?? "")) return undefined;
  const path = env.HF_TOKEN_PATH || join(env.HF_HOME || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"), "token");
  const secret = (await readFile(path, "utf8").catch(() => "")).trim();
  return secret ? { source: `The token in ${path}`, secret } : undefined;
}

/**
 * The Authorization header for the Hub, if there is one. A token that is for another Hub gets a remark.
 * @param {import("./core.mjs").ResolvedFiles} resolved @returns {Promise<string | undefined>}
 */
export async function hubAuthorization({ request, hub, hub_credentials, is_tokens_hub, remarks }) {
  if (hub_credentials) return basic(hub_credentials);
  const token = request.relayed.includes(hub) ? await findToken() : undefined;
  if (!token) return undefined;
  if (!is_tokens_hub) return void remarks.push(`Your token is not sent to ${hub}. If it is for that Hub, name it in HF_ENDPOINT instead.`);
  const odd = /[^!-~]/u.exec(token.secret)?.[0].codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  if (odd) throw refusal(`${token.source} holds the character U+${odd}, which no token has and which may be invisible. Copy the token again.`);
  return `Bearer ${token.secret}`;
}
