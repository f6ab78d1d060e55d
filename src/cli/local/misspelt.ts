import { nearest } from "../../core/nearest.ts";
import { UsageError } from "../errors.ts";
import { knownSettings, readForeignDotEnv } from "./variables.ts";

/** Where other tools, an editor or a slip of the hand put settings. Tidemark reads none of them. */
const UNREAD_FILES = [".dev.vars", ".env.local", ".env.development", ".env.example", ".env.txt", "env"];

/** A name such as `JSON_RPC_URL` or `WEB3_PROVIDER_URI`, which means a node and names no chain. */
const ANY_NODE = /^((MAINNET|ARCHIVE|JSON|HTTPS?|WEB3)_)*(RPC|NODE|PROVIDER)(_?(URLS?|URI|ENDPOINTS?|HTTPS?))*$/;

/** The same subject in other words: `ETHEREUM_RPC`, `VITE_ETH_NODE_URL` or a bare `RPC_URL` for `ETH_RPC_URLS`. */
function isRewording(name: string, endpoint: string): boolean {
  const [subject = ""] = endpoint.toUpperCase().split("_");
  const words = name.toUpperCase().split(/[-_.]/);
  const isSubject = (word: string) => word.startsWith(subject) || (word.length > 2 && subject.startsWith(word));
  const namesNode = words.some((word) => /^(RPC|NODE|ENDPOINT|PROVIDER)S?$/.test(word));
  if (namesNode && words.some(isSubject)) return true;
  // `BASE_URL` is nearly always a web app's own address, and nothing to do with the chain Base.
  if (words[0]?.replace("ETHEREUM", "ETH") === subject) return words.join("_") !== "BASE_URL";
  return ANY_NODE.test(words.join("_")) && endpoint.includes("RPC");
}

/** Says which variable looks like an attempt to set one of these unset endpoint variables, if any does. */
export function describeMisspelling(unset: readonly string[], variables: Record<string, string>): string | undefined {
  const known = knownSettings();
  for (const [name, value] of Object.entries(variables)) {
    // A stray URL may be further from the name than any other value, or than a setting with a use of its own.
    const isStrayUrl = /:\/\/|^[\w.-]+:\d+(\/|$)/.test(value) && !known.includes(name);
    const meant = isStrayUrl
      ? (nearest(name, unset) ?? unset.find((endpoint) => isRewording(name, endpoint)))
      : nearest(name, unset, 1);
    if (meant) return `${name} is set, but the config reads ${meant}.`;
  }
  return undefined;
}

/** Throws if the user seems to have meant real networks, where simulating would serve made-up values in their place. */
export function refuseMisspeltEndpoints(endpoints: readonly string[], variables: Record<string, string>): void {
  const misspelling = describeMisspelling(endpoints, variables);
  if (misspelling) {
    throw new UsageError(`${misspelling} Rename it to index the real network, or empty it to run on a simulated one.`);
  }
  for (const file of UNREAD_FILES) {
    const settings = readForeignDotEnv(file);
    const misplaced = endpoints.find((name) => settings[name]);
    if (misplaced) throw new UsageError(`${misplaced} is set in ${file}, which is not read. Move it to .env.`);
  }
}
