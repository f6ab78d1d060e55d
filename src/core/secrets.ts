import { escapeRegExp } from "es-toolkit";

export type Redact = (text: string) => string;

/** Anything shorter is an ordinary word, such as `v2` or `rpc`, far more often than it is a key. */
const MIN_KEY_LENGTH = 8;
/** For a value that the URL itself calls a key or a password. */
const MIN_NAMED_KEY_LENGTH = 5;

/** A key can look like anything, so a long part of a URL counts as one unless it is made of these. */
const ORDINARY_WORDS = new Set(
  `mainnet testnet devnet pubnet futurenet sepolia holesky staging production ethereum arbitrum optimism optimistic
  polygon avalanche binance gnosis fantom scroll mantle zksync unichain berachain worldchain hyperliquid hyperevm
  moonbeam filecoin starknet solana stellar soroban horizon canton ledger participant validator engine archive archival
  fullnode dataseed public private premium shared internal gateway endpoint endpoints network chains blockchain jsonrpc
  json rpc api evm eth bsc bnb node main net oauth openid connect protocol realms token default uploads webhook
  webhooks heartbeat revalidate latest finalized localhost
  postgres postgresql tidemark`.split(/\s+/),
);

/** Parameters that choose what is served, whatever word they hold. */
const DESCRIPTIVE_PARAMETER = /^(network|chain|chain_?id|blockchain|format|region|version)$/i;
const KEY_PARAMETER = /key|token|secret|pass|auth/i;

/** Top-level names under which a host has no registered domain. */
const PRIVATE_DOMAIN = /^(localhost|local|internal|lan|test|invalid)$/;

export const isSecretName = (name: string): boolean => /URL|TOKEN|SECRET|PASSWORD|KEY$/.test(name);

/** A list as people type it: commas, spaces or line breaks, and perhaps a trailing comma. */
export function splitList(value: unknown): string[] {
  return typeof value === "string" ? value.split(/[\s,]+/).filter(Boolean) : [];
}

function mayBeKey(part: string): boolean {
  const words = part.toLowerCase().split(/[-_.]/);
  const unknown = words.filter((word) => !ORDINARY_WORDS.has(word.replace(/\d{1,2}$/, "")));
  // One short word beside known ones is a chain's or a region's name, as in `zora-mainnet`.
  return part.length >= MIN_KEY_LENGTH && unknown.join("-").length >= MIN_KEY_LENGTH - 1;
}

const looksRandom = (part: string): boolean => /[^-_]{20}/.test(part) || /(\d\D+){2}/.test(part);

const isShortKey = (part: string): boolean => /^[a-z\d]{6,}$/i.test(part) && looksRandom(part);

/** A provider echoes a key without what is attached to it, as in `eth-KEY`, `KEY.json` or `Bearer KEY`. */
const innerKeys = (part: string): string[] =>
  part.split(/[^a-z\d]+/i).filter((word) => mayBeKey(word) && looksRandom(word));

/** The labels of the host name that may be keys. A registered domain is public, unless it looks random. */
function keysInHost({ hostname }: URL): string[] {
  if (hostname.startsWith("[")) return [];
  const labels = hostname.split(".");
  const firstPublic = labels.length - (PRIVATE_DOMAIN.test(labels.at(-1) ?? "") ? 1 : 2);
  return labels.filter((label, index) =>
    index < firstPublic ? mayBeKey(label) || isShortKey(label) : mayBeKey(label) && looksRandom(label),
  );
}

/**
 * What may be shown of a URL: its host, with `*` for each label that may be a key.
 *
 * @example
 * endpointName("https://0f3a9c1be27d4e55.eth.rpc.example.com/v2/abc"); // "*.eth.rpc.example.com"
 */
export function endpointName(target: string): string {
  const url = new URL(target);
  const keys = keysInHost(url);
  const labels = url.hostname.split(".").map((label) => (keys.includes(label) ? "*" : label));
  return labels.join(".") + (url.port && `:${url.port}`);
}

function keysInParameter([name, value]: [string, string]): string[] {
  if (KEY_PARAMETER.test(name) && value.length >= MIN_NAMED_KEY_LENGTH) return [value];
  if (DESCRIPTIVE_PARAMETER.test(name) && !looksRandom(value)) return [];
  return [value || name].filter(mayBeKey);
}

/** A provider may echo the whole URL, or only the key that it took from it, encoded or not. */
function secretParts(secret: string): string[] {
  const url = URL.parse(secret);
  if (!url) return secret.length >= MIN_KEY_LENGTH ? [secret] : [];
  const keys = [
    ...keysInHost(url),
    ...[...`${url.pathname}/${url.hash}`.split(/[/#;:=@]/), url.username].filter(mayBeKey),
    ...[...url.searchParams].flatMap(keysInParameter),
    ...[url.password].filter((password) => password.length >= MIN_NAMED_KEY_LENGTH),
  ];
  const decoded = keys.map((key) => new URLSearchParams(`key=${key}`).get("key") || key);
  const encoded = [...keys.map(encodeURIComponent), ...keys.map(withPlusSigns)];
  return [secret, url.href, ...keys, ...decoded, ...encoded, ...decoded.flatMap(innerKeys)];
}

/** A `+` in a query is read as a space, but is echoed as it was sent. */
const withPlusSigns = (key: string): string => key.replaceAll(" ", "+");

/**
 * Makes a function that removes the secrets, and every key inside those that are URLs, from a text.
 * `publicNames`, such as source ids, are shown anyway, and so are left alone where a URL holds them too.
 *
 * @example
 * redactor(["https://node.example/v2/0f3a9c1be27d"])("bad key 0f3a9c1be27d"); // "bad key [redacted]"
 */
export function redactor(secrets: readonly string[], publicNames: readonly string[] = []): Redact {
  const isPublic = (part: string) => !secrets.includes(part) && publicNames.some((name) => name.includes(part));
  const parts = secrets.flatMap(secretParts).filter((part) => !isPublic(part));
  if (parts.length === 0) return (text) => text;
  const longestFirst = [...new Set(parts)].sort((a, b) => b.length - a.length);
  // A key in a host name comes back in lower case.
  const pattern = new RegExp(longestFirst.map(escapeRegExp).join("|"), "gi");
  return (text) => text.replace(pattern, "[redacted]");
}
