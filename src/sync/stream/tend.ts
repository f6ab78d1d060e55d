import { delay } from "es-toolkit";
import { BudgetSpentError, HaltError, messageOf } from "../../core/errors.ts";
import { nowSeconds } from "../../core/time.ts";
import { isCloudLimit } from "../../net/upstream.ts";
import type { Host, Step, StepResult } from "../../runtime/source.ts";
import { isFenced } from "../../store/errors.ts";
import type { Change } from "../../store/progress.ts";
import { hasEffect, type Write } from "../../store/write.ts";
import { type AuditChore, auditOf, auditsAnew, concluded, cycleAudit, type Findings, together } from "./audits.ts";
import { type CommonChore, clearSome, type Piece, rebuildAfter, type TendedState } from "./chores.ts";

export interface Tender<State extends TendedState> {
  /** Reads what is new. When `hurried`, somebody is waiting for the step to end. */
  follow(step: Step<State>, hurried: boolean): Promise<StepResult>;
  /** The protocol's own check, run after each spell of reading. */
  check?(): Promise<Checked>;
  /** The chores that empty the projected tables and fill them from the stored events. */
  replaying: State["chores"];
  work(chore: Exclude<State["chores"][number], CommonChore>): Promise<Piece<State>>;
  /** What changes once the tables are whole again. The `audit` that follows is by default a whole one, after a mismatch. */
  reopened?(): Pick<Piece<State>, "changes" | "change"> & { audit?: AuditChore };
  /** What a cycle audits. By default 200 positions. */
  sample?(): AuditChore;
  /** Compares one piece. `rest` is null after the last. A `BudgetSpentError` leaves it to the next step. */
  audit(chore: AuditChore): Promise<Audited>;
  /** For audits whose pieces take more queries than others do. */
  auditCost?: number;
}

export interface Audited {
  found: Partial<Findings>;
  writes?: readonly Write[];
  rest: Pick<AuditChore, "todo" | "carry"> | null;
}

export interface Checked {
  /** Public, like everything in `/health`. */
  fault: string | null;
  writes?: readonly Write[];
}

/** The most queries, its commit included, and the most requests that a piece of a chore or an audit takes. */
const COST_PER_PIECE = 5;

/** New records wait while an audit has its turn. */
const AUDIT_TURN_MS = 250;

/** One step of a stream that takes commands: chores if there are any, or else reading, the check, and some auditing. */
export class TendedStep<State extends TendedState> {
  /** As last committed. */
  state: State;
  commits = 0;
  protected readonly step: Step<State>;
  readonly #host: Host;

  constructor(host: Host, step: Step<State>, state: State) {
    this.#host = host;
    this.state = state;
    this.step = {
      ...step,
      commit: async (work) => {
        await step.commit(work);
        this.state = work.state;
        this.commits += 1;
      },
    };
  }

  commit(changes?: Partial<State> | Partial<TendedState>, writes?: readonly Write[], change?: Change) {
    return this.step.commit({ state: { ...this.state, ...changes }, writes, change });
  }

  async run(tender: Tender<State>): Promise<StepResult> {
    if (this.step.retry && this.state.notice) await this.commit({ notice: null });
    const result = await (this.state.chores.length > 0 ? this.#doChores(tender) : this.#readAndAudit(tender));
    return { ...result, problem: result.problem ?? this.state.notice };
  }

  async #readAndAudit(tender: Tender<State>): Promise<StepResult> {
    const { retry, budget } = this.step;
    const auditing = retry || this.state.audits.length > 0;
    const share = auditing ? 0.5 : 1;
    // The check takes two queries.
    const forReading = { ...budget, requests: budget.requests * share, queries: budget.queries * share - 2 };

    const result = await tender.follow({ ...this.step, budget: forReading }, auditing).catch((error: unknown) => {
      // A halt would put the source to sleep, and an audit is how an operator looks into one.
      if (!(error instanceof HaltError) || this.state.audits.length === 0) throw error;
      return { status: "halted", problem: error.message } as const;
    });
    const { fault = null, writes = [] } = (await tender.check?.()) ?? {};
    if (fault !== this.state.fault || hasEffect(writes)) await this.commit({ fault }, writes);

    const { audits, cursor, start } = this.state;
    if (retry && this.#host.settings.AUDIT_POINTS > 0 && audits.length === 0 && cursor >= start) {
      await this.commit({ audits: [tender.sample?.() ?? cycleAudit(this.state)] });
    }
    if (result.status === "more") return result;
    for (const _ of this.#pieces(0.5, AUDIT_TURN_MS, tender.auditCost)) if (!(await this.#auditSome(tender))) break;
    if (result.status === "halted") return { status: "more", halted: true, problem: result.problem };
    return this.state.audits.length > 0 ? { status: "more", problem: result.problem } : result;
  }

  *#pieces(share: number, maxMs: number, cost = COST_PER_PIECE): Generator<void> {
    const { requests, queries } = this.step.budget;
    const untilMs = Date.now() + maxMs;
    let left = Math.min(requests, queries) * share;
    do {
      yield;
      left -= cost;
    } while (left >= cost && Date.now() < untilMs);
  }

  async #doChores(tender: Tender<State>): Promise<StepResult> {
    for (const _ of this.#pieces(1, this.step.budget.seconds * 1000)) {
      const [chore, ...later] = this.state.chores;
      if (!chore) break;
      const { writes, changes, change, next } = await this.#pieceOf(tender, chore as CommonChore, later);
      const notice = this.#host.redact(changes?.notice ?? "") || this.state.notice;
      await this.commit({ chores: [...next, ...later], ...changes, notice }, writes, change);
      if (chore.name === "reopen") this.#host.count("rebuilds", 1);
      // Local workerd looks at its sockets only when it is idle, and a rebuild that never waits would shut them out.
      await delay(1);
    }
    return { status: "more" };
  }

  async #pieceOf(tender: Tender<State>, chore: CommonChore, later: State["chores"]): Promise<Piece<State>> {
    switch (chore.name) {
      case "clear":
        return clearSome(this.#host.db, chore.tables);
      case "rebuild": {
        const chores = rebuildAfter(later, tender.replaying);
        return { next: [], changes: { rebuilding: true, chores } as Partial<State> };
      }
      case "reopen": {
        // Whether the work has cured what an audit found is for another audit to say.
        const verdict = this.state.audit?.mismatches.length ? auditOf(this.state, {}) : undefined;
        const { audit = verdict, changes, change } = tender.reopened?.() ?? {};
        const audits = auditsAnew(audit, this.state.audits);
        return { next: [], change, changes: { ...changes, rebuilding: false, audits } as Partial<State> };
      }
      default:
        return tender.work(chore);
    }
  }

  async #auditSome(tender: Tender<State>): Promise<boolean> {
    const [chore, ...later] = this.state.audits;
    if (!chore) return false;
    let { whole } = chore;
    const audited = await tender.audit(chore).catch((error): Audited | null => {
      if (error instanceof BudgetSpentError) return null;
      if (isCloudLimit(error) || isFenced(error)) throw error;
      whole = false;
      return { found: { unchecked: [`The audit ended early: ${this.#host.redact(messageOf(error))}`] }, rest: null };
    });
    if (!audited) return false;
    const advanced = { ...chore, ...audited.rest, whole, found: together(chore.found, audited.found) };
    const changes = audited.rest
      ? { audits: [advanced, ...later] }
      : { audits: later, audit: concluded(advanced, this.state.audit, nowSeconds()) };
    await this.commit(changes, audited.writes);
    return true;
  }
}
