import type { Commit } from "../../store/progress.ts";
import { HaltError } from "../errors.ts";
import type { Step, StepResult } from "../source.ts";
import { advanced, type Reach, type StreamState } from "./state.ts";

export interface Follower<State extends StreamState, Page extends Reach> {
  /** Reads and checks what follows `previous`, or the stored cursor. It runs while the previous page commits. */
  read(previous: Page | null, state: State): Promise<Page>;
  /** The page's rows. D1 holds every earlier page by now, and `state` has been advanced over this one. */
  project(page: Page, state: State): Promise<Projected<State>>;
  /** The most requests and queries that one page takes, to keep a step within its budget. */
  costPerPage: { requests: number; queries: number };
  /** The wait between polls, once at the head. */
  pollMs: number;
}

export interface Projected<State> extends Pick<Commit, "statements" | "change"> {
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
  const mostPages = Math.min(budget.requests / requests, budget.queries / queries);
  const untilMs = Date.now() + budget.seconds * 1000;

  let state = stored;
  let reading: Promise<Page> | null = follower.read(null, state);
  try {
    for (let pages = 1; ; pages++) {
      const page: Page = await reading;
      const behind = page.cursor < page.head && page.cursor > state.cursor;
      const reached = advanced(state, page);
      reading = behind && pages + 1 <= mostPages && Date.now() < untilMs ? follower.read(page, reached) : null;
      reading?.catch(() => {});

      const { halt, ...work } = await follower.project(page, reached);
      const confirmed = (work.state.confirmedAt ?? 0) - (state.confirmedAt ?? 0) >= CONFIRM_EVERY_SECONDS;
      if (work.statements?.length || work.state.cursor !== state.cursor || confirmed || halt) {
        await commit(work);
        state = work.state;
      }
      if (halt) throw new HaltError(halt);
      if (reading) continue;
      return behind ? { status: "more", state } : { status: "waiting", untilMs: Date.now() + follower.pollMs, state };
    }
  } finally {
    await reading?.catch(() => {});
  }
}
