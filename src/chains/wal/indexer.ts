import { HaltError } from "../../core/errors.ts";
import type { Host, Indexer, Step, StepResult } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import { upsert } from "../../store/write.ts";
import { clearing } from "../../sync/stream/chores.ts";
import { follow, type Projected } from "../../sync/stream/follow.ts";
import { advanced } from "../../sync/stream/state.ts";
import { TendedStep } from "../../sync/stream/tend.ts";
import { Auditor } from "./audit.ts";
import { workOnChore } from "./chores.ts";
import { EMPTY_LOG } from "./format.ts";
import { type Mirror, openMirror } from "./mirror.ts";
import { projectBatches, type WalProjection } from "./projection.ts";
import { pagesPerCommit, type Reading, reachOf, readOn } from "./reader.ts";
import { engineEvents } from "./schema.ts";
import { EMPTY_STATE, type WalState } from "./state.ts";

export interface WalOptions {
  maxLagSeconds: number;
  /** Sleep this long between polls, where by default a request is held open. */
  pollMs: number | undefined;
  projection: WalProjection;
  /** What another input says of the log, in one query: what is wrong with it, and a record that is known to exist. */
  witness(db: Database): Promise<{ fault: string | null; knownSeq: number }>;
}

type Page = Reading & { head: number };

/** How long a step waits at the head. Commands wait for it, and each new step is billed. */
const HOLD_MS = { paid: 5_000, free: 15_000 };

/** The wait after an engine has not sent a record that is known to exist. */
const STARVED_WAIT_MS = 1_000;

export class WalIndexer implements Indexer<WalState> {
  readonly #host: Host;
  readonly #options: WalOptions;
  readonly #mirror: Mirror;
  readonly #auditor: Auditor;
  #knownSeq: number | undefined;
  /** Whoever gave the command is waiting for the step after its last chore. */
  #hadChores = false;

  constructor(host: Host, options: WalOptions) {
    this.#host = host;
    this.#options = options;
    this.#mirror = openMirror(host, options.projection);
    this.#auditor = new Auditor(this.#mirror);
  }

  async step(step: Step<WalState>): Promise<StepResult> {
    const state = step.state ?? EMPTY_STATE;
    const { logId, projection, pool } = this.#mirror;
    if (step.retry) pool.reset();
    if (state.cursor > 0 && state.logId !== logId && state.chores[0]?.name !== "restart") {
      throw new HaltError(
        `The mirror holds the log ${state.logId}, but WAL_LOG_ID is ${logId}. ` +
          "Change it back, or reread everything to replace the mirror.",
      );
    }
    const awaited = this.#hadChores;
    this.#hadChores = state.chores.length > 0;
    const tended = new TendedStep(this.#host, step, state);
    return tended.run({
      follow: (narrowed, hurried) => this.#follow(narrowed, tended.state, hurried || awaited),
      check: () => this.#hearWitness(),
      replaying: [clearing(projection.tables), { name: "replay", after: EMPTY_LOG }],
      work: (chore) => workOnChore(this.#mirror, chore, tended.state, step.budget),
      audit: (chore) => this.#auditor.audit(chore, tended.state, step.budget),
    });
  }

  async #hearWitness() {
    const testimony = await this.#options.witness(this.#host.db);
    this.#knownSeq = testimony.knownSeq;
    return testimony;
  }

  async #follow(step: Step<WalState>, state: WalState, hurried: boolean): Promise<StepResult> {
    const { MAX_LAG: maxLagSeconds = this.#options.maxLagSeconds, CLOUDFLARE_PLAN } = this.#host.settings;
    const { pollMs } = this.#options;
    const holds = pollMs === undefined && !hurried && state.confirmedAt !== null;
    const holdUntilMs = holds ? Date.now() + Math.min(HOLD_MS[CLOUDFLARE_PLAN], (maxLagSeconds * 1000) / 4) : 0;
    const knownSeq = this.#knownSeq ?? (await this.#hearWitness()).knownSeq;

    let starved = false;
    const result = await follow<WalState, Page>(step, state, {
      read: async (previous, { promised = 0 }) => {
        const page = await readOn(this.#mirror, previous ?? state, step.budget, holdUntilMs);
        // `max_seq` is not signed, so an endpoint that has fallen behind its engine looks merely quiet.
        const head = Math.max(page.maxSeq, knownSeq, promised, previous?.records.length ? previous.maxSeq : 0);
        starved = page.cursor < head && (page.records.length === 0 || page.cursor === page.maxSeq);
        return { ...page, head, liveAt: head > page.maxSeq ? null : page.liveAt };
      },
      project: (page, _, before) => this.#project(page, before),
      costPerPage: { requests: pagesPerCommit(step.budget), queries: 2 },
      pollMs: pollMs ?? 0,
      holdUntilMs,
      maxLagSeconds,
    });
    if (!starved) return result;
    const { cursor, head } = result.state;
    const problem = `The engine sends nothing after record ${cursor}, but record ${head} is known to exist.`;
    return { status: "waiting", untilMs: Date.now() + STARVED_WAIT_MS, problem };
  }

  async #project(page: Page, before: WalState): Promise<Projected<WalState>> {
    const { db, projection, logId } = this.#mirror;
    const { records, writes, halt } = await projectBatches(db, projection, page);
    const reach = reachOf({ seq: before.cursor, hash: before.hash }, records);
    // The cure for a bad batch may be a corrected log that is shorter.
    const promised = Math.max(before.promised ?? 0, !halt && records.length > 0 ? page.maxSeq : 0);
    return {
      state: { ...advanced(before, { ...page, ...reach }), hash: reach.hash, logId, promised },
      writes: [upsert(engineEvents, records), ...writes],
      halt,
    };
  }
}
