import { HaltError } from "../../core/errors.ts";
import { nowSeconds } from "../../core/time.ts";
import type { StepResult } from "../../runtime/source.ts";
import { RowCache } from "../../store/row-cache.ts";
import { hasEffect } from "../../store/write.ts";
import { affordablePieces } from "./affordable-pieces.ts";
import { BackgroundCommit } from "./background-commit.ts";
import { withCoverage } from "./coverage.ts";
import type { FollowOptions, Page, Reorg, StreamStep } from "./definition.ts";
import { type Ingested, ingest } from "./ingest.ts";
import { rollBack } from "./rollback.ts";
import type { Checkpoint, StreamState } from "./state.ts";
import { undoWrites } from "./undo-log.ts";

/** Each poll is an alarm and two stored rows, and the Free plan has 100,000 of each a day. */
const POLL_MS = { paid: 1_000, free: 10_000 };

/** A quiet upstream's confirmation is written this often: well within `maxLag`, at 6,000 rows a day. */
const CONFIRM_EVERY_SECONDS = 15;

/**
 * When the stream last held all that upstream had. A busy one is never quite at the head, so it remembers a head that
 * it saw, as `chasing`. Once the cursor has passed that, the time at which it was seen is confirmed.
 */
function confirmation(state: StreamState, cursor: number, { head, liveAt }: Pick<Page<unknown>, "head" | "liveAt">) {
  // An upstream that ends before the cursor vouches for nothing, and no head can have been live in the future.
  const seenNow = liveAt === null || head < cursor ? null : { head, liveAt: Math.min(liveAt, nowSeconds()) };
  const seenHeads = [state.chasing, seenNow].filter((seen) => seen !== null);
  const passed = seenHeads.filter((seen) => seen.head <= cursor).map((seen) => seen.liveAt);
  return {
    head,
    confirmedAt: passed.length > 0 ? Math.max(state.confirmedAt ?? 0, ...passed) : state.confirmedAt,
    chasing: seenHeads.find((seen) => seen.head > cursor) ?? null,
  };
}

/**
 * Upstream names its final position but not that one's time, so the time is taken from a commit that has become final.
 */
function finalTime(before: StreamState, { cursor, through }: Checkpoint, finalized: number) {
  const next = { cursor, through };
  if (cursor <= finalized) return { through, next };
  const known = before.finalTime;
  const isRolledBack = known && known.next.cursor > before.cursor;
  if (isRolledBack)
    return { through: known.through && before.through && Math.min(known.through, before.through), next };
  if (known && known.next.cursor > finalized) return known;
  return { through: known?.next.through ?? null, next };
}

/** Begins to commit the page's events, its rows and the new cursor together, once the commit before has ended. */
async function commitPage<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  page: Page<Event, State>,
  { events, rows, writes, checkpoint, halt }: Ingested<Event>,
  commits: BackgroundCommit,
  confirmEverySeconds: number,
): Promise<void> {
  const [appended] = await Promise.all([step.log.append(events), commits.done]);
  const { state: before, definition, log, wanted } = step;
  const confirmed = confirmation(before, checkpoint.cursor, page);
  const moved = checkpoint.cursor !== before.cursor || page.head !== before.head;
  const reconfirmed = (confirmed.confirmedAt ?? 0) - (before.confirmedAt ?? 0) >= confirmEverySeconds;
  if (!moved && !reconfirmed && !halt && !hasEffect(writes)) return rows.clear();

  const rowWrites = rows.writes();
  const finalized = definition.reorgs ? (page.finalized ?? before.finalized ?? -1) : null;
  writes.push(...appended, ...rowWrites);
  if (finalized !== null) writes.push(...(await undoWrites(step, rows, checkpoint.cursor, finalized)));
  if (rowWrites.length > 0) {
    const change = { from: before.cursor, to: checkpoint.cursor, head: page.head, rows };
    writes.push(...(definition.recordChange?.({ cause: "page", ...change }, step) ?? []));
  }

  const coverage = withCoverage(before, wanted, wanted.filters, [before.cursor + 1, checkpoint.cursor + 1]);
  const whole = !halt && checkpoint.cursor === page.cursor;
  const final = finalized === null ? {} : { finalTime: finalTime(before, checkpoint, finalized) };
  const own = whole ? page.changes : page.changesIfCut;
  const changes = { ...checkpoint, ...confirmed, finalized, ...final, coverage, ...own };
  const firstTime = log.checkpointAt(events[0], before).through ?? 0;
  const times =
    definition.exported && hasEffect(rowWrites) ? ([firstTime, (checkpoint.through ?? 0) + 1] as const) : null;
  await commits.start(step.commit(changes, writes, times ? { ranges: [times] } : undefined));
  step.noteStored(events.length);
}

type Following = FollowOptions & { share: number; maxEvents: number };

/** Reads, projects and commits page after page, all three at once, until it is at the head or out of budget. */
export function follow<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  options: Following,
): Promise<StepResult> {
  const commits = new BackgroundCommit();
  return followPages(step, options, commits).finally(() => commits.done);
}

async function followPages<Event, State extends StreamState>(
  step: StreamStep<Event, State>,
  options: Following,
  commits: BackgroundCommit,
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
  let room = options.maxEvents;
  let before: Checkpoint = step.state;
  let next: Page<Event, State> | Reorg | null = await read(before.cursor, before.hash, null);
  while (next) {
    const page: Page<Event, State> | Reorg = next;
    if ("ancestor" in page) {
      await commits.done;
      await rollBack(step, page.ancestor);
      break;
    }
    if (page.cursor < before.cursor) throw new Error(`A page ends at ${page.cursor}, before the stored cursor.`);

    // A head that nobody vouches for, such as an archive's, may not be the true one.
    const behind = page.cursor > before.cursor && (page.cursor < page.head || page.liveAt === null);
    room -= page.events.length;
    const readOn = !page.halt && room > 0 && (behind || Date.now() < holdUntilMs);
    // A driver can count on every page but the previous one being committed.
    const reading = commits.done.then(() =>
      readOn ? read(page.cursor, log.checkpointAfter(page, step.state).hash, page) : null,
    );
    // If this page fails, nobody waits for the next: a halt must show at once.
    reading.catch(() => {});

    const ingested = await ingest(step, page, before, step.state.tables === "current" ? step.db : null, cache);
    await commitPage(step, page, ingested, commits, Math.min(CONFIRM_EVERY_SECONDS, maxWaitSeconds));
    if (ingested.halt) throw new HaltError(ingested.halt);
    before = ingested.checkpoint;
    // The projection has run out of budget, so the page that was read ahead does not follow the cursor.
    if (before.cursor < page.cursor) break;
    if (readOn) cache.afterCommit(step.budget.bytes / 2);
    next = await Promise.race([reading, commits.done.then(() => reading)]);
    if (next || behind) continue;
    await commits.done;
    const problem = page.head < page.cursor ? `Upstream ends at ${page.head}, before ${page.cursor + 1}.` : null;
    return { status: "waiting", untilMs: Date.now() + pollMs, problem };
  }
  return { status: "more" };
}
