import { z } from "zod";
import type { Range } from "../core/ranges.ts";
import { wholeNumber } from "../core/settings.ts";
import { DAY, duration, instant, MINUTE, NEVER } from "../core/time.ts";
import { UsageError } from "./errors.ts";

export function parseFlag<Schema extends z.ZodType>(flag: string, schema: Schema, text: string | undefined) {
  if (text === undefined) return undefined;
  // An unset shell variable leaves an empty value, which must not pass for zero.
  if (text.trim() === "") throw new UsageError(`${flag} is empty.`);
  const { data, error } = schema.safeParse(text.trim());
  if (error) throw new UsageError(`${flag} is ${JSON.stringify(text)}: ${error.issues[0]?.message}.`);
  return data as z.output<Schema>;
}

export const positiveNumber = wholeNumber(1, 1_000_000_000);

export const concurrency = wholeNumber(1, 32);

export const gridInterval = duration.refine((seconds) => seconds >= MINUTE && seconds <= DAY, "expected 1m to 1d");

export const parseReason = ({ reason }: { reason: string }): string =>
  parseFlag("--reason", z.string().max(500, "expected up to 500 characters"), reason) as string;

export interface SourceFlags {
  source?: string[];
  chain?: string[];
}

interface Named {
  id: string;
}

/** The sources that the flags name, or else `byDefault`. */
export function chooseSources<S extends Named>(all: readonly S[], flags: SourceFlags, byDefault = all): readonly S[] {
  const ids = [...(flags.source ?? []), ...(flags.chain ?? [])];
  for (const id of ids) {
    if (all.some((source) => source.id === id)) continue;
    const flag = flags.chain?.includes(id) ? "--chain" : "--source";
    throw new UsageError(`${flag} is ${JSON.stringify(id)}: expected one of ${listIds(all)}.`);
  }
  return ids.length > 0 ? all.filter(({ id }) => ids.includes(id)) : byDefault;
}

/** For a command that is too risky, or makes no sense, on several sources at once. */
export function onlyOne<S extends Named>(sources: readonly S[]): S {
  if (sources[0] && sources.length === 1) return sources[0];
  throw new UsageError(`Name one source with --source: ${listIds(sources)}.`);
}

const listIds = (sources: readonly Named[]): string => sources.map(({ id }) => id).join(", ");

export interface RangeFlags extends SourceFlags {
  from?: string;
  to?: string;
}

/** A number below 1e9 would be a time before 2001, so it is surely meant as a block or a year. */
const time = instant.refine((seconds) => seconds >= 1e9, "expected a time, such as 2025-06-30; blocks are not taken");

const POSITION_HINT = "expected a ledger, offset or sequence number, as this source is a stream";
const position = z
  .string()
  .regex(/^\d{1,15}$/, POSITION_HINT)
  .transform(Number);

/** Both flags include their end. Undefined when neither is given. */
export function parseRange(flags: RangeFlags, sources: readonly (Named & { kind: string })[]): Range | undefined {
  if (flags.from === undefined && flags.to === undefined) return undefined;
  // One stream's positions mean nothing to another source.
  const isStream = sources.some(({ kind }) => kind === "stream") && Boolean(onlyOne(sources));
  const schema = isStream ? position : time;
  const from = parseFlag("--from", schema, flags.from) ?? 0;
  const to = parseFlag("--to", schema, flags.to) ?? (isStream ? Number.MAX_SAFE_INTEGER : NEVER) - 1;
  if (to < from) throw new UsageError(`--to is ${JSON.stringify(flags.to)}, which lies before --from.`);
  return [from, to + 1];
}
