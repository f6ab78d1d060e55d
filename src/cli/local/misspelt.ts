import { nearest } from "../../core/nearest.ts";
import { UsageError } from "../errors.ts";
import { knownSettings, readForeignDotEnv } from "./variables.ts";

/** Where other tools, or an editor that adds an extension, put settings. Tidemark reads none of them. */
const UNREAD_FILES = [".dev.vars", ".env.local", ".env.txt"];

/** The same subject in other words: `ETHEREUM_RPC`, `VITE_ETH_NODE_URL` or a bare `RPC_URL` for `ETH_RPC_URLS`. */
function isRewording(name: string, endpoint: string): boolean {
  const [subject = ""] = endpoint.toUpperCase().split("_");
  const words = name.toUpperCase().split(/[-_.]/);
  const namesNode = words.some((word) => /^(RPC|NODE|ENDPOINT)S?$/.test(word));
  if (namesNode && words.some((word) => word.startsWith(subject))) return true;
  // `BASE_URL` is nearly always a web app's own address, and nothing to do with the chain Base.
  if (words[0] === subject) return words.join("_") !== "BASE_URL";
  return /^RPC(_?URLS?)?$/i.test(name) && endpoint.includes("RPC");
}

/** Says which variable looks like an attempt to set one of these unset endpoint variables, if any does. */
export function describeMisspelling(unset: readonly string[], variables: Record<string, string>): string | undefined {
  const known = knownSettings();
  for (const [name, value] of Object.entries(variables)) {
    // A stray URL may be further from the name than any other value, or than a setting with a use of its own.
    const isStrayUrl = value.includes("://") && !known.includes(name);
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
