import { minBy } from "es-toolkit";
import { useEffect, useState } from "preact/hooks";
import { type Age, ageOf, agesShown, nowSeconds } from "../data/age.ts";
import type { Site } from "../data/site.ts";

export interface FreshnessSummary {
  /** The worst of what is stale, or null if nothing is. */
  behind: { seconds: number | null; through: string | null; sources: string[] } | null;
  /** Something on screen has a hole in it. */
  incomplete: boolean;
  through: string | null;
}

/** The present, moving on by itself. */
function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 5_000);
    return () => clearInterval(timer);
  }, []);
  return nowSeconds();
}

/** With no word from the database, the published files speak for the sources. */
function agesOfSources({ status, stamp, checkedAtMs }: Site, reachable: boolean): Age[] {
  if (!status) return [(stamp && ageOf(stamp)) ?? []].flat();
  return status.sources.map(({ ok, through, lagSeconds, maxLagSeconds }) => {
    const dueAt = lagSeconds === null || (!ok && lagSeconds <= maxLagSeconds) ? null : checkedAtMs / 1000 - lagSeconds;
    // The server's verdict holds while we can keep asking for it.
    const limit = reachable ? Number.POSITIVE_INFINITY : (dueAt ?? 0) + maxLagSeconds;
    return { through, dueAt, staleAt: ok ? limit : 0, complete: true };
  });
}

export function useFreshnessSummary(site: Site, reachable: boolean): FreshnessSummary {
  const now = useNow();
  const ages = [...agesOfSources(site, reachable), ...agesShown.use()];
  const stale = ages.filter(({ staleAt }) => now > staleAt);
  const worst = minBy(stale, ({ dueAt }) => dueAt ?? 0);
  const sources = site.status?.sources.filter(({ ok }) => !ok).map(({ id }) => id) ?? [];
  const seconds = worst?.dueAt ? Math.max(0, now - worst.dueAt) : null;
  return {
    behind: worst ? { seconds, through: worst.through, sources } : null,
    incomplete: ages.some(({ complete }) => !complete),
    through: ages.flatMap(({ through }) => through ?? []).sort()[0] ?? null,
  };
}
