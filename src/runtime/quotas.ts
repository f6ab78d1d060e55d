import { type Settings, textVariables, type Variables } from "../core/settings.ts";
import { DAY, floorTo, MINUTE } from "../core/time.ts";
import { storeLimits } from "../store/limits.ts";
import type { StoreLimits } from "../store/store.ts";
import type { Source } from "./source.ts";

// The limits of Cloudflare's plans that outlast a step: the daily quotas, and the size of the database.

export type Plan = Settings["CLOUDFLARE_PLAN"];

/** The source has written its share of the Free plan's rows for now. */
export class QuotaError extends Error {
  override name = "QuotaError";

  constructor() {
    super(
      "Held back to stay within the Free plan's 100,000 database writes a day. It carries on as the day's share allows.",
    );
  }
}

/**
 * This much of a day's rows may be written at once. The rest comes through the day, so a back-fill leaves some for new
 * data.
 */
const SHARE_AT_ONCE = 0.8;

/** How many rows one of so many sources may have written today by now. */
export function rowsAllowed({ rowsWrittenPerDay }: StoreLimits, sources: number, now: number): number {
  const share = rowsWrittenPerDay / sources;
  return Math.floor(share * (SHARE_AT_ONCE + ((1 - SHARE_AT_ONCE) * (now % DAY)) / DAY));
}

/**
 * The Free plan allows all objects 100,000 writes a day to their own storage. Sources get this many; the other objects,
 * the rest.
 */
const FREE_OWN_WRITES_A_DAY = 65_000;

/** Each tick sets a grid's alarm, and the step saves its activity. `rowsAllowed` limits the steps of a back-fill. */
const OWN_WRITES_OF_A_GRID = (2 * DAY) / MINUTE;

/** This share of those writes may be made at once, as for a first sync or an audit. The rest comes through the day. */
const OWN_WRITES_AT_ONCE = 0.1;

/** When a source whose object has made so many writes today can afford its next step. Cron wakes it regardless. */
export function affordableAt(
  { settings, sources, storeLimits }: { settings: Settings; sources: readonly Source[]; storeLimits: StoreLimits },
  source: Source,
  ownWrites: number,
  now: number,
): number {
  // Where the store has no quota of rows, nothing else would slow a grid's back-fill.
  const paced = sources.filter(({ kind }) => kind === "stream" || !Number.isFinite(storeLimits.rowsWrittenPerDay));
  if (settings.CLOUDFLARE_PLAN === "paid" || !paced.includes(source)) return 0;
  const share =
    Math.max(1, FREE_OWN_WRITES_A_DAY - (sources.length - paced.length) * OWN_WRITES_OF_A_GRID) / paced.length;
  return floorTo(now, DAY) + (DAY * (ownWrites / share - OWN_WRITES_AT_ONCE)) / (1 - OWN_WRITES_AT_ONCE);
}

/** A database can exceed its limit by one write. One that is larger than this cannot be on the Free plan. */
const MAX_FREE_BYTES = 1.02 * storeLimits("free").bytes;

const SET_THE_PLAN = "Set CLOUDFLARE_PLAN to free or paid.";

const isPlanSet = (env: Variables): boolean => "CLOUDFLARE_PLAN" in textVariables(env);

/** Without the variable the Worker keeps the Paid plan's pace, which nothing in a Free account would slow in time. */
export function planWarning(env: Variables): string | null {
  if (isPlanSet(env)) return null;
  return `The plan is not set, so nothing keeps this Worker within the Free plan's daily quotas. ${SET_THE_PLAN}`;
}

/** Set from nine tenths of the plan's size on, which leaves time to act before writes fail. */
export function fullnessProblem(plan: Plan, env: Variables, bytes: number): string | null {
  const mayBeFree = bytes <= MAX_FREE_BYTES && bytes >= 0.9 * storeLimits("free").bytes && !isPlanSet(env);
  const maxBytes = storeLimits(mayBeFree ? "free" : plan).bytes;
  if (bytes < 0.9 * maxBytes) return null;
  const holds = `The database holds ${Math.round(bytes / 1e6)} MB of the ${maxBytes / 1e6} MB`;
  return mayBeFree ? `${holds} that the Free plan allows. ${SET_THE_PLAN}` : `${holds} that this plan allows.`;
}
