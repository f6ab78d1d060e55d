import { withTimeout } from "es-toolkit";
import type { Mark } from "../core/freshness.ts";
import type { Source } from "../runtime/source.ts";
import type { ApiContext } from "./context.ts";

/** What is served from R2 must answer while the database is down, so it waits only this long for it. */
const PROGRESS_TIMEOUT_MS = 2_000;

async function isAnyFaulty({ var: { runtime } }: ApiContext, sources: readonly Source[]): Promise<boolean> {
  const views = await withTimeout(() => runtime.views(), PROGRESS_TIMEOUT_MS).catch(() => []);
  return views.some((view) => sources.includes(view.source) && view.isFaulty);
}

/**
 * Gives the answer a mark that a cycle stored in R2. That mark knows of no halt or dispute since the cycle, so for a
 * request with `maxLag` the database is asked about those.
 */
export async function setStoredMark(c: ApiContext, mark: Mark, sources: readonly Source[]): Promise<void> {
  const isUntrusted = c.req.query("maxLag") !== undefined && (await isAnyFaulty(c, sources));
  c.var.reads.setMark(mark, isUntrusted ? { ...mark, staleAt: 0 } : mark);
}
