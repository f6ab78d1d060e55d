import { Fault, type FaultKind } from "./fault.ts";
import type { HttpReply } from "./http.ts";

/** The signs of one kind of fault. Any one of them is enough. */
export type FaultRule = [kind: FaultKind, signs: { statuses?: number[]; codes?: number[]; wording?: RegExp }];

export const THROTTLED: FaultRule = [
  "throttled",
  {
    statuses: [429],
    codes: [429, -32007],
    wording: /rate.?limit|too many requests|per second|request (limit|rate)|rate exceeded|throttl|^limit exceeded/im,
  },
];

export const EXHAUSTED: FaultRule = [
  "exhausted",
  { statuses: [402], codes: [402], wording: /monthly|daily|reached the free tier|payment required/i },
];

/** Where nodes and gateways put an error's text, or the error that they wrap. */
const TEXT_FIELDS = ["message", "reason", "details", "error", "errors", "originalError", "cause", "data"];
const MAX_DEPTH = 5;
const MAX_TEXT_LENGTH = 4_000;

interface ErrorParts {
  codes: unknown[];
  texts: string[];
  /** Such as a revert's data. */
  hex?: string;
}

function collect(value: unknown, parts: ErrorParts, depth: number): void {
  if (typeof value === "string") {
    // Nethermind gives a revert's data as "Reverted 0x…".
    const [, words, hex] = /^(reverted )?(0x[0-9a-f]*)$/i.exec(value) ?? [];
    parts.hex ??= hex;
    const text = hex ? words : value;
    if (text && !parts.texts.includes(text)) parts.texts.push(text.slice(0, MAX_TEXT_LENGTH));
  } else if (typeof value === "object" && value !== null && depth < MAX_DEPTH) {
    const fields = value as Record<string, unknown>;
    if (fields.code !== undefined) parts.codes.push(Number(fields.code) || fields.code);
    const inner = Array.isArray(value) ? value.slice(0, 3) : TEXT_FIELDS.map((name) => fields[name]);
    for (const item of inner) collect(item, parts, depth + 1);
  }
}

/**
 * Makes a fault of a JSON-RPC error, by the first rule that fits any part of it: gateways wrap a node's error in one of
 * their own, and some nodes put the cause in `data`.
 */
export function readError(error: unknown, reply: HttpReply, rules: readonly FaultRule[], otherwise: FaultKind): Fault {
  const { status, retryAfterMs } = reply;
  const parts: ErrorParts = { codes: [], texts: [] };
  collect(error, parts, 0);
  const words = parts.texts.join("\n");
  const [kind = otherwise] =
    rules.find(
      ([, { statuses, codes, wording }]) =>
        statuses?.includes(status) || codes?.some((code) => parts.codes.includes(code)) || wording?.test(words),
    ) ?? [];
  const [code] = parts.codes;
  const message = [...(status === 200 ? [] : [`HTTP ${status}`]), ...parts.texts].join(": ");
  return new Fault(kind, message || `error ${JSON.stringify(code)}`, { status, code, data: parts.hex, retryAfterMs });
}
