import type { Freshness } from "../../core/freshness.ts";
import { toSeconds } from "../format.ts";
import { createStore } from "../store.ts";

/** What every published file begins with. */
export interface Stamp {
  generatedAt: string;
  /** By when the next cycle will have begun. */
  nextAt: string | null;
  dueAt: string | null;
  staleAt: string;
  simulated?: boolean;
  freshness: Freshness;
  /** Where `meta.json` has its freshness. */
  tidemark?: Freshness;
}

/** How to tell, at any later time and with no request, how far behind some data is. */
export interface Age {
  through: string | null;
  /** Null when there is no lag to state, as before the first sync has ended. */
  dueAt: number | null;
  staleAt: number;
  complete: boolean;
}

export const nowSeconds = (): number => Date.now() / 1000;

/** A file's age follows from its own times, so a copy that was fresh when saved grows stale by itself. */
export function ageOf(body: object): Age | null {
  const { freshness, tidemark = freshness, dueAt, staleAt } = body as Partial<Stamp>;
  if (!tidemark) return null;
  const { through, lagSeconds, stale, complete } = tidemark;
  // Stale with no lag is a source that has halted or failed an audit: there is no length of time to give.
  const dueByLag = lagSeconds === null || (stale && lagSeconds === 0) ? null : nowSeconds() - lagSeconds;
  return {
    through,
    complete,
    dueAt: dueAt ? toSeconds(dueAt) : dueByLag,
    staleAt: stale ? 0 : staleAt ? toSeconds(staleAt) : Number.POSITIVE_INFINITY,
  };
}

/** A cycle waits up to ten minutes for its sources before it publishes. */
const CYCLE_SECONDS = 15 * 60;

/**
 * A stream's files pass its limit, a minute, long before the next cycle publishes them again. While the status tells
 * how the stream itself is doing, a file that was fresh when published counts as behind only once a cycle is missed.
 */
export function ageBesideStream(body: object): Age | null {
  const age = ageOf(body);
  const { generatedAt, nextAt, staleAt } = body as Partial<Stamp>;
  if (!age || !generatedAt || !nextAt || !staleAt || toSeconds(staleAt) <= toSeconds(generatedAt)) return age;
  return { ...age, staleAt: Math.max(toSeconds(staleAt), toSeconds(nextAt) + CYCLE_SECONDS) };
}

/** The ages of all the data on screen, for the banner. */
export const agesShown = createStore<readonly Age[]>([]);

export function declareShown(ages: readonly Age[]): () => void {
  agesShown.set([...agesShown.get(), ...ages]);
  return () => agesShown.set(agesShown.get().filter((age) => !ages.includes(age)));
}
