// What a node's refusal of eth_getLogs says about its caps. The words are only a shortcut: others are met by trial.
import type { Fault } from "../../../net/fault.ts";

export interface Refusal {
  /** `blocks` and `values` are fixed caps, on the range and on a list of addresses or topics. `size` is the answer's. */
  of: "blocks" | "values" | "size" | "no-address" | "history" | "unknown";
  /** The whole numbers that it names, among which is the cap if it states one. */
  numbers: number[];
  /** The end of the range that it suggests. */
  suggestedTo: number | null;
}

const WORDINGS: [Refusal["of"], RegExp][] = [
  ["history", /prun(ed|ing)|history.* (not |un)available|earliest available/i],
  ["no-address", /specify (an|the) address|address.* (is required|must be (set|specified|provided))/i],
  ["values", /addresses|topics|filters\. |(entity|payload) too large|^HTTP 413$/i],
  ["size", /results|\blogs\b|response|too big|time(d | )?out|deadline/i],
  ["blocks", /range|blocks/i],
];

const SUGGESTION = /\[(0x[0-9a-f]+), ?(0x[0-9a-f]+)\]|range (\d+)-(\d+)/i;

/** Null for a fault that a smaller query would not cure. */
export function readRefusal({ kind, message, status = 0 }: Fault): Refusal | null {
  // A gateway says no more than this when the node behind it takes too long.
  if (kind === "unreachable" && (status === 502 || status === 504))
    return { of: "unknown", numbers: [], suggestedTo: null };
  if (!["too-heavy", "oversized", "timed-out", "unknown", "no-state"].includes(kind)) return null;
  const [suggestion = "", , hexTo, , decimalTo] = SUGGESTION.exec(message) ?? [];
  const words = message.replace(suggestion, "").replace(/HTTP \d+|(?<=\d),(?=\d{3})/g, "");
  const numbers = [...words.matchAll(/\b(\d+)(k?)\b/gi)].map(([, digits, k]) => Number(digits) * (k ? 1000 : 1));
  const [worded] = WORDINGS.find(([, wording]) => wording.test(message)) ?? [];
  if (kind === "no-state" && worded !== "history" && worded !== "blocks") return null;

  // A suggested range with no stated cap depends on how dense the logs are.
  const isOfSize = worded === undefined ? kind !== "unknown" : worded === "blocks" && suggestion && !numbers.length;
  const suggestedTo = suggestion ? Number(hexTo ?? decimalTo) : null;
  return { of: isOfSize ? "size" : (worded ?? "unknown"), numbers, suggestedTo };
}

/** The cap that the refusal of this size states. Some nodes count a range without one of its ends. */
export function statedCap({ numbers }: Refusal, size: number): number | undefined {
  const possible = numbers.filter((number) => number >= 1 && number <= size);
  return possible.length > 0 ? Math.min(size - 1, ...possible) : undefined;
}
