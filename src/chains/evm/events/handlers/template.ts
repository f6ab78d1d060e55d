// Handlers mostly make their keys and calls from fields of their event. From one example of such a text, a template
// works out what the same handler will ask for at other events, so that all of it can be fetched together. A wrong
// guess costs a lookup, and never changes a result.
import { DAY, HOUR, MINUTE } from "../../../../core/time.ts";
import type { EvmEvent } from "../types.ts";

type Read = (event: EvmEvent) => unknown;

export type Template = (event: EvmEvent) => string;

/** Handlers keep statistics under the number of such a period, or under the time at which it begins. */
const PERIODS = [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 4 * HOUR, DAY, 7 * DAY].map(BigInt);

const PERIOD_FIELDS = PERIODS.toReversed().flatMap((period): Read[] => [
  ({ block }) => block.timestamp / period,
  ({ block }) => block.timestamp - (block.timestamp % period),
]);

const MAX_MEMBERS = 24;

function fieldsWithin(value: unknown, read: Read): Read[] {
  if (typeof value !== "object" || value === null) return [read];
  return Object.entries(value)
    .slice(0, MAX_MEMBERS)
    .flatMap(([key, member]) => fieldsWithin(member, (event) => (read(event) as Record<string, unknown>)?.[key]));
}

interface Candidate {
  text: string;
  make: Template;
}

/** Each field of the event, in each of the ways to write it that `spell` gives. */
function candidates(example: EvmEvent, spell: (value: unknown) => ((value: never) => string)[]): Candidate[] {
  const fields = [...fieldsWithin(example, (event) => event), ...PERIOD_FIELDS];
  return fields
    .flatMap((read) =>
      spell(read(example)).map(
        (write): Template =>
          (event) =>
            write(read(event) as never),
      ),
    )
    .map((make) => ({ text: make(example), make }))
    .filter(({ text }) => text !== "")
    .sort((a, b) => b.text.length - a.text.length);
}

const isHexText = (value: unknown): value is string => typeof value === "string" && value.startsWith("0x");

const withoutPrefix = (value: string): string => String(value).slice(2);

function join(parts: readonly (string | Template)[]): Template {
  const [only] = parts;
  if (parts.length === 1 && typeof only === "function") return only;
  return (event) => {
    let text = "";
    for (const part of parts) text += typeof part === "string" ? part : part(event);
    return text;
  };
}

const WORD_CHARACTER = /[0-9a-z]/i;

/**
 * @example
 * // Learned where the pool is 0xab… and the tick is 7:
 * learnText(event, "0xab…-7")(next); // `${next.log.address}-${next.args.tick}`
 */
export function learnText(example: EvmEvent, text: string): Template {
  const all = candidates(example, (value) => (isHexText(value) ? [String, withoutPrefix] : [String]));
  const parts: (string | Template)[] = [];
  for (let at = 0; at < text.length; ) {
    // A short number must stand alone, or it would be found inside any hash.
    const standsAlone = (length: number) =>
      (typeof parts.at(-1) === "function" || !WORD_CHARACTER.test(text[at - 1] ?? "")) &&
      !WORD_CHARACTER.test(text[at + length] ?? "");
    const found = all.find(
      (one) => text.startsWith(one.text, at) && (one.text.length >= 20 || standsAlone(one.text.length)),
    );
    parts.push(found?.make ?? (text[at] as string));
    at += found?.text.length ?? 1;
  }
  return join(parts);
}

function toWord(value: unknown): string {
  if (typeof value === "string") return value.slice(2).padStart(64, "0");
  return BigInt.asUintN(256, BigInt((value ?? 0) as bigint))
    .toString(16)
    .padStart(64, "0");
}

/** As `learnText`, for a selector and the ABI words that follow it. */
export function learnCalldata(example: EvmEvent, data: string): Template {
  const isWord = (value: unknown) => isHexText(value) || typeof value === "bigint" || Number.isInteger(value);
  const all = candidates(example, (value) => (isWord(value) ? [toWord] : []));
  const words = data.slice(10).match(/.{1,64}/g) ?? [];
  return join([data.slice(0, 10), ...words.map((word) => all.find(({ text }) => text === word)?.make ?? word)]);
}

/** Templates of one kind, each with the example that it was learned from. */
export interface Pattern {
  example: EvmEvent;
  /** What it gives for an event, as one text. */
  describe: Template;
}

/** The patterns with a new one, in place of any whose example it explains too, and of the oldest beyond `max`. */
export function withPattern<P extends Pattern>(patterns: readonly P[], learned: P, max: number): P[] {
  const unexplained = patterns.filter(({ example, describe }) => learned.describe(example) !== describe(example));
  return [...unexplained, learned].slice(-max);
}
