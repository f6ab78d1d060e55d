import { HaltError } from "../../core/errors.ts";
import { nowSeconds } from "../../core/time.ts";
import type { StepResult } from "../../runtime/source.ts";
import { RowCache } from "../../store/row-cache.ts";
import { hasEffect } from "../../store/write.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { withCoverage } from "./coverage.ts";
import type { FollowOptions, Page, Reorg, StreamStep } from "./definition.ts";
import { ingest } from "./ingest.ts";
import { rollBack, undoWrites } from "./rollback.ts";
import type { StreamState } from "./state.ts";

/** Each poll is an alarm and two stored rows, and the Free plan has 100,000 of each a day. */
const POLL_MS = { paid: 1_000, free: 10_000 };

/** A quiet upstream's confirmation is written this often: well within `maxLag`, at 6,000 rows a day. */
const CONFIRM_EVERY_SECONDS = 15;

/** A busy stream is never quite at the head, so passing a head that was seen earlier confirms that earlier time. */
function confirmation(state: StreamState, cursor: number, { head, liveAt }: Pick<Page<unknown>, "head" | "liveAt">) {
  // An upstream that ends before the cursor vouches for nothing, and no head can have been live in the future.
  const seenNow = liveAt === null || head < cursor ? null : { head, liveAt: Math.min(liveAt, nowSeconds()) };
  const sightings = [state.chasing, seenNow].filter((seen) => seen !== null);
  const passed = sightings.filter((seen) => seen.head <= cursor).map((seen) => seen.liveAt);
  return {
    head,
    confirmedAt: passed.length > 0 ? Math.max(state.confirmedAt ?? 0, ...passed) : state.confirmedAt,
    chasing: sightings.find((seen) => seen.head > cursor) ?? null,
  };
}

/** Commits the page's events, its rows and the new cursor together. Gives the reason if the source must then halt. */
async function commitPage<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  page: Page<Event, State>,
  cache: RowCache,
  confirmEverySeconds: number,
): Promise<string | undefined> {
  const { state: before, definition, log, wanted } = step;
  const projected = before.tables === "current";
  const { events, rows, writes, checkpoint, halt } = await ingest(
    step,
    page,
    before,
    projected ? step.db : null,
    cache,
  );
  const confirmed = confirmation(before, checkpoint.cursor, page);
  const moved = checkpoint.cursor !== before.cursor || page.head !== before.head;
  const reconfirmed = (confirmed.confirmedAt ?? 0) - (before.confirmedAt ?? 0) >= confirmEverySeconds;
  if (!moved && !reconfirmed && !halt && !hasEffect(writes)) {
    rows.clear();
    return undefined;
  }

  const rowWrites = rows.writes();
  const finalized = definition.reorgs ? (page.finalized ?? before.finalized ?? -1) : null;
  writes.push(...(await log.append(events)), ...rowWrites);
  if (finalized !== null) writes.push(...(await undoWrites(step, rows, checkpoint.cursor, finalized)));
  if (rowWrites.length > 0) {
    const change = { from: before.cursor, to: checkpoint.cursor, head: page.head, rows };
    writes.push(...(definition.recordChange?.({ cause: "page", ...change }, step) ?? []));
  }

  const coverage = withCoverage(before, wanted, wanted.filters, [before.cursor + 1, checkpoint.cursor + 1]);
  const whole = !halt && checkpoint.cursor === page.cursor;
  const changes = { ...checkpoint, ...confirmed, finalized, coverage, ...(whole && page.changes) };
  const firstTime = log.checkpointAt(events[0], before).through ?? 0;
  const times =
    definition.exported && hasEffect(rowWrites) ? ([firstTime, (checkpoint.through ?? 0) + 1] as const) : null;
  await step.commit(changes, writes, times ? { ranges: [times] } : undefined);
  return halt;
}

/** Commits page after page, reading the next while one commits, until it is at the head or out of budget. */
export async function follow<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  options: FollowOptions & { share: number },
): Promise<StepResult> {
  const { host, driver, log, wanted } = step;
  const { holdUntilMs = 0, maxPages = Number.POSITIVE_INFINITY } = options;
  // A short limit needs more frequent polls and confirmations.
  const maxWaitSeconds = host.maxLagSeconds / 4;
  const pollMs = Math.min(options.pollMs ?? POLL_MS[host.settings.CLOUDFLARE_PLAN], maxWaitSeconds * 1000);

  const allowance = affordablePieces(host.meter, options.share).take(maxPages);
  const read = (after: number, hash: string | null, previous: Page<Event, State> | null) =>
    allowance.next().done ? null : driver.read({ after, hash, filters: wanted.filters, previous }, step);

  const cache = new RowCache(step.db);
  let reading = read(step.state.cursor, step.state.hash, null);
  while (reading) {
    const page: Page<Event, State> | Reorg = await reading;
    if ("ancestor" in page) {
      await rollBack(step, page.ancestor);
      break;
    }
    if (page.cursor < step.state.cursor) throw new Error(`A page ends at ${page.cursor}, before the stored cursor.`);

    // A head that nobody vouches for, such as an archive's, may not be the true one.
    const behind = page.cursor > step.state.cursor && (page.cursor < page.head || page.liveAt === null);
    const readOn = !page.halt && (behind || Date.now() < holdUntilMs);
    const last = log.checkpointAt(page.events.at(-1), step.state);
    reading = readOn ? read(page.cursor, page.hash ?? (last.cursor === page.cursor ? last.hash : null), page) : null;
    // If this page fails, nobody waits for the next: a halt must show at once.
    reading?.catch(() => {});

    const halt = await commitPage(step, page, cache, Math.min(CONFIRM_EVERY_SECONDS, maxWaitSeconds));
    if (halt) throw new HaltError(halt);
    // The projection has run out of budget, so the page that was read ahead does not follow the cursor.
    if (step.state.cursor < page.cursor) break;
    if (reading) cache.afterCommit(step.budget.bytes / 2);
    if (reading || behind) continue;
    const problem = page.head < page.cursor ? `Upstream ends at ${page.head}, before ${page.cursor + 1}.` : null;
    return { status: "waiting", untilMs: Date.now() + pollMs, problem };
  }
  return { status: "more" };
}
