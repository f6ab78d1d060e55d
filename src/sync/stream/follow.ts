import { HaltError } from "../../core/errors.ts";
import type { Step, StepResult } from "../../runtime/source.ts";
import type { Commit } from "../../store/progress.ts";
import { hasEffect } from "../../store/write.ts";
import { advanced, type Reach, type StreamState } from "./state.ts";

export interface Follower<State extends StreamState, Page extends Reach> {
  /** Reads and checks what follows `previous`, or the stored cursor. It runs while the previous page commits. */
  read(previous: Page | null, state: State): Promise<Page>;
  /** The page's rows. The database holds every earlier page by now; `state` is `before`, advanced over this one. */
  project(page: Page, state: State, before: State): Promise<Projected<State>>;
  /** The most requests and queries that one page takes, to keep a step within its budget. */
  costPerPage: { requests: number; queries: number };
  /** The wait between polls, once at the head. */
  pollMs: number;
  /** Until then the step reads on at the head too, for an upstream that holds a request until it has news. */
  holdUntilMs?: number;
  /** A short limit needs more frequent polls and confirmations. */
  maxLagSeconds?: number;
}

export interface Projected<State> extends Pick<Commit, "writes" | "change"> {
  state: State;
  /** Why nothing after `state.cursor` may be stored. What comes before it is committed first. */
  halt?: string;
}

/** A quiet upstream's confirmation is written this often: well within `maxLag`, at 6,000 rows a day. */
const CONFIRM_EVERY_SECONDS = 15;

/** One step of a stream: commits page after page, reading ahead, until it is at the head or out of budget. */
export async function follow<State extends StreamState, Page extends Reach>(
  { budget, commit }: Step<State>,
  stored: State,
  follower: Follower<State, Page>,
): Promise<StepResult & { state: State }> {
  const { requests, queries } = follower.costPerPage;
  const maxPages = Math.min(budget.requests / requests, budget.queries / queries);
  const untilMs = Date.now() + budget.seconds * 1000;
  const longestWait = (follower.maxLagSeconds ?? Number.POSITIVE_INFINITY) / 4;
  const confirmEvery = Math.min(CONFIRM_EVERY_SECONDS, longestWait);
  const pollMs = Math.min(follower.pollMs, longestWait * 1000);

  let state = stored;
  let reading: Promise<Page> | null = follower.read(null, state);
  for (let pages = 1; ; pages++) {
    const page: Page = await reading;
    // A head that nobody vouches for, such as an archive's, may not be the true one.
    const behind = page.cursor > state.cursor && (page.cursor < page.head || page.liveAt === null);
    const reached = advanced(state, page);
    const wanted = !page.halt && (behind || Date.now() < (follower.holdUntilMs ?? 0));
    reading = wanted && pages + 1 <= maxPages && Date.now() < untilMs ? follower.read(page, reached) : null;
    // If this page fails, nobody waits for the next: a halt must show at once.
    reading?.catch(() => {});

    const { halt = page.halt, ...work } = await follower.project(page, reached, state);
    const confirmed = (work.state.confirmedAt ?? 0) - (state.confirmedAt ?? 0) >= confirmEvery;
    const moved = work.state.cursor !== state.cursor || work.state.head !== state.head;
    if (hasEffect(work.writes) || moved || confirmed || halt) {
      await commit(work);
      state = work.state;
    }
    if (halt) throw new HaltError(halt);
    if (reading) continue;
    return behind ? { status: "more", state } : { status: "waiting", untilMs: Date.now() + pollMs, state };
  }
}
