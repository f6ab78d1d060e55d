import { delay } from "es-toolkit";
import type { Statement } from "../../store/database.ts";
import { HaltError, messageOf } from "../errors.ts";
import type { Host, Step, StepResult } from "../source.ts";
import { nowSeconds } from "../time.ts";
import { type AuditChore, auditOf, concluded, cycleAudit, type Findings, together } from "./audits.ts";
import { type CommonChore, clearSome, type Piece, type TendedState } from "./chores.ts";

export interface Tender<State extends TendedState> {
  /** Reads what is new. When `hurried`, somebody is waiting for the step to end. */
  follow(step: Step<State>, state: State, hurried: boolean): Promise<StepResult>;
  work(chore: Exclude<State["chores"][number], CommonChore>, state: State, step: Step<State>): Promise<Piece<State>>;
  /** Compares one piece. `rest` is null after the last. */
  audit(chore: AuditChore, state: State, step: Step<State>): Promise<Audited>;
  /** The protocol's own check, run after each spell of reading. */
  check(state: State): Promise<Checked>;
}

export interface Audited {
  found: Partial<Findings>;
  rest: Pick<AuditChore, "todo" | "carry"> | null;
}

export interface Checked {
  /** Public, like everything in `/health`. */
  fault: string | null;
  statements?: readonly Statement[];
}

/** The most queries, its commit included, and the most requests that a piece of a chore or an audit takes. */
const COST_PER_PIECE = 4;

/** New records wait while an audit has its turn. */
const AUDIT_TURN_MS = 250;

const GIVEN_UP_WAIT_MS = 5_000;

/** One step of a stream that takes commands: chores if there are any, or else reading, the check, and some auditing. */
export class TendedStep<State extends TendedState> {
  readonly #host: Host;
  readonly #tender: Tender<State>;
  readonly #step: Step<State>;
  #state: State;

  constructor(host: Host, step: Step<State>, state: State, tender: Tender<State>) {
    this.#host = host;
    this.#tender = tender;
    this.#state = state;
    this.#step = {
      ...step,
      commit: async (work) => {
        await step.commit(work);
        this.#state = work.state;
      },
    };
  }

  async run(): Promise<StepResult> {
    if (this.#state.chores.length > 0) return this.#doChores();
    const { retry, budget } = this.#step;
    const auditing = retry || this.#state.audits.length > 0;
    const share = auditing ? 0.5 : 1;
    // The check takes two queries.
    const forReading = { ...budget, requests: budget.requests * share, queries: budget.queries * share - 2 };

    const result = await this.#tender
      .follow({ ...this.#step, budget: forReading }, this.#state, auditing)
      .catch((error: unknown): StepResult => {
        // A halt would put the source to sleep, and an audit is how an operator looks into one.
        if (!(error instanceof HaltError) || this.#state.audits.length === 0) throw error;
        return { status: "more", problem: error.message };
      });
    await this.#check();

    const { audits, cursor, start } = this.#state;
    if (retry && this.#host.settings.AUDIT_POINTS > 0 && audits.length === 0 && cursor >= start) {
      this.#state = { ...this.#state, audits: [cycleAudit(this.#state)] };
    }
    for (const _ of this.#pieces(0.5, AUDIT_TURN_MS)) if (!(await this.#auditSome())) break;
    return this.#state.audits.length > 0 ? { status: "more", problem: result.problem } : result;
  }

  *#pieces(share: number, mostMs: number): Generator<void> {
    const { requests, queries } = this.#step.budget;
    const untilMs = Date.now() + mostMs;
    let left = Math.min(requests, queries) * share;
    do {
      yield;
      left -= COST_PER_PIECE;
    } while (left >= COST_PER_PIECE && Date.now() < untilMs);
  }

  #commit(changes: Partial<State> | Partial<TendedState>, statements?: readonly Statement[]): Promise<void> {
    return this.#step.commit({ state: { ...this.#state, ...changes }, statements });
  }

  async #doChores(): Promise<StepResult> {
    for (const _ of this.#pieces(1, this.#step.budget.seconds * 1000)) {
      const [chore, ...later] = this.#state.chores;
      if (!chore) break;
      const { statements, changes, next, problem } = await this.#pieceOf(chore);
      await this.#commit({ chores: [...next, ...later], ...changes }, statements);
      if (chore.name === "reopen") this.#host.count("rebuilds", 1);
      if (problem) return { status: "waiting", untilMs: Date.now() + GIVEN_UP_WAIT_MS, problem };
      // Local workerd looks at its sockets only when it is idle, and a rebuild that never waits would shut them out.
      await delay(1);
    }
    return { status: "more" };
  }

  async #pieceOf(chore: State["chores"][number]): Promise<Piece<State>> {
    if (chore.name === "clear") return clearSome(this.#host.db, (chore as CommonChore & { name: "clear" }).tables);
    if (chore.name !== "reopen") return this.#tender.work(chore as never, this.#state, this.#step);
    // Whether the work has cured what an audit found is for another audit to say.
    const audits = this.#state.audit?.mismatches.length ? [auditOf(this.#state, {})] : [];
    return { next: [], changes: { rebuilding: false, audits } as Partial<State> };
  }

  async #check(): Promise<void> {
    const { fault, statements = [] } = await this.#tender.check(this.#state);
    if (fault !== this.#state.fault || statements.length > 0) await this.#commit({ fault }, statements);
  }

  async #auditSome(): Promise<boolean> {
    const [chore, ...later] = this.#state.audits;
    if (!chore) return false;
    let { whole } = chore;
    const { found, rest } = await this.#tender.audit(chore, this.#state, this.#step).catch((error): Audited => {
      whole = false;
      return { found: { unchecked: [`The audit ended early: ${this.#host.redact(messageOf(error))}`] }, rest: null };
    });
    const advanced = { ...chore, ...rest, whole, found: together(chore.found, found) };
    if (rest) await this.#commit({ audits: [advanced, ...later] });
    else await this.#commit({ audits: later, audit: concluded(advanced, this.#state.audit, nowSeconds()) });
    return true;
  }
}
