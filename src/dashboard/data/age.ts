import type { Freshness } from "../../core/freshness.ts";
import { toSeconds } from "../format.ts";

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

/** How fresh one answer on screen is. */
export interface Age extends Freshness {
  /** When it was read. */
  at: number;
  /** A file has times of its own, by which a copy that was fresh when saved grows stale. */
  file: { generatedAt: number; nextAt: number | null; dueAt: number | null; staleAt: number } | null;
}

export const nowSeconds = (): number => Date.now() / 1000;

export function ageOf(body: object, at = nowSeconds()): Age | null {
  const { freshness, tidemark = freshness, generatedAt, nextAt, dueAt, staleAt } = body as Partial<Stamp>;
  if (!tidemark) return null;
  if (!generatedAt || !staleAt) return { ...tidemark, at, file: null };
  const file = {
    generatedAt: toSeconds(generatedAt),
    nextAt: nextAt ? toSeconds(nextAt) : null,
    dueAt: dueAt ? toSeconds(dueAt) : null,
    staleAt: toSeconds(staleAt),
  };
  return { ...tidemark, at, file };
}

/** Whether a file was published before its sources had caught up. */
export const wasPublishedBehind = ({ file }: Age): boolean => file !== null && file.staleAt <= file.generatedAt;
