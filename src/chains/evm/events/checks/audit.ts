// An events source's audit, in three stages: rows against the chain, a search for the cause of any difference, and
// then the stored logs against receipts and every endpoint.
import { compact, isEqual, partition, uniq } from "es-toolkit";
import { BudgetSpentError } from "../../../../core/errors.ts";
import { between, size, subtract, union } from "../../../../core/ranges.ts";
import { nowSeconds } from "../../../../core/time.ts";
import { RowCache } from "../../../../store/row-cache.ts";
import type { Row } from "../../../../store/table.ts";
import { unstage, type Write } from "../../../../store/write.ts";
import { isOurFailure, newAudit } from "../../../../sync/stream/audit.ts";
import { coverageBehindCursor } from "../../../../sync/stream/coverage.ts";
import type { AuditPiece, AuditTrigger } from "../../../../sync/stream/definition.ts";
import type { Findings } from "../../../../sync/stream/findings.ts";
import type { AuditJob } from "../../../../sync/stream/state.ts";
import type { CallSite } from "../handlers/block-caller.ts";
import { type EventsState, type EventsStep, type Repair, withRepair } from "../state.ts";
import { type BlockReader, crossCheckBlock } from "./cross-check.ts";
import { auditLogs, blocksWithLogs } from "./logs.ts";
import { type Cause, type Difference, describeDifference, type StoredKey } from "./report.ts";
import { callSite, type Reading, type RowCheck, shortMessage } from "./rows.ts";
import { projectedTables, type Search, searchOn } from "./search.ts";

/** The rows that a check reads in a cycle, or in one piece of a whole audit. */
const ROWS_PER_PIECE = 200;
/** An audit of everything reads every block's receipts only if there are this few. */
const MAX_THOROUGH_BLOCKS = 2_000;
const MAX_UNCHECKED = 10;

type Stage =
  | { name: "rows"; check: number; after: StoredKey | null }
  | { name: "search"; check: number; search: Search | null }
  | { name: "logs" };

interface Checkpoint {
  cause: AuditTrigger["cause"] | "repair";
  /** Every block's receipts are compared. */
  thorough: boolean;
  stage: Stage;
}

const FIRST_STAGE: Stage = { name: "rows", check: 0, after: null };

const logsAudit = (todo: AuditJob["todo"], thorough = size(todo) <= MAX_THOROUGH_BLOCKS): AuditJob => ({
  ...newAudit(todo),
  checkpoint: { cause: "repair", thorough, stage: { name: "logs" } } satisfies Checkpoint,
});

export function planAudit(standard: AuditJob | null, trigger: AuditTrigger, state: EventsState): AuditJob | null {
  const { cause } = trigger;
  if (cause === "rebuild") {
    // New tables are reconciled at once. Of the logs, only those that were found wrong are compared again.
    if (!standard && !state.reconciliation) return null;
    return { ...newAudit([]), checkpoint: { cause, thorough: false, stage: FIRST_STAGE } satisfies Checkpoint };
  }
  if (!standard) return null;
  const thorough = cause === "command" && (!standard.whole || size(standard.todo) <= MAX_THOROUGH_BLOCKS);
  return { ...standard, checkpoint: { cause, thorough, stage: FIRST_STAGE } satisfies Checkpoint };
}

/** One piece of an audit. What it assigns to the step's state is committed with that piece. */
export class Auditor {
  readonly #reader: BlockReader;
  readonly #checks: readonly RowCheck[];
  readonly #step: EventsStep;
  readonly #job: AuditJob;
  readonly #checkpoint: Checkpoint;

  constructor(reader: BlockReader, checks: readonly RowCheck[], step: EventsStep, job: AuditJob) {
    this.#reader = reader;
    this.#checks = checks;
    this.#step = step;
    this.#job = job;
    this.#checkpoint = job.checkpoint as Checkpoint;
  }

  async run(): Promise<AuditPiece> {
    const { stage, cause } = this.#checkpoint;
    if (stage.name === "logs") return this.#auditLogs();
    const { state, wanted } = this.#step;
    const check = this.#checks[stage.check];
    // Tables that lack some of their logs differ from the chain for a reason that is known.
    const isWhole = state.tables === "current" && coverageBehindCursor(state, wanted).missing.length === 0;
    // A rebuild has taken the staged tables of any search, and has queued a reconciliation of its own.
    const isSuperseded = state.audits.slice(1).some(({ checkpoint }) => (checkpoint as Checkpoint).cause === "rebuild");
    // A search stages the tables, which would empty those of a rebuild that is waiting for a damaged file.
    if (check && isWhole && !isSuperseded && !state.rebuild)
      return stage.name === "rows" ? this.#reconcile(check, stage) : this.#search(check, stage);

    const todo = cause === "cycle" ? union(this.#job.todo, await blocksWithLogs(this.#step)) : this.#job.todo;
    return { findings: {}, rest: { todo, checkpoint: { ...this.#checkpoint, stage: { name: "logs" } } } };
  }

  #goOn(stage: Stage, findings: Findings = {}, writes?: Write[]): AuditPiece {
    return { findings, writes, rest: { todo: this.#job.todo, checkpoint: { ...this.#checkpoint, stage } } };
  }

  #change(changes: Partial<EventsState>): void {
    this.#step.state = { ...this.#step.state, ...changes };
  }

  #differenceOf({ name }: RowCheck): Difference | undefined {
    return this.#step.state.reconciliation?.differences.find(({ check }) => check === name);
  }

  #setDifference({ name }: RowCheck, difference: Difference | undefined): void {
    const { state, host, definition } = this.#step;
    if (!state.reconciliation) return;
    const others = state.reconciliation.differences.filter(({ check }) => check !== name);
    this.#change({ reconciliation: { ...state.reconciliation, differences: compact([...others, difference]) } });
    if (difference) host.log.warn(describeDifference(difference, false), { source: definition.id });
  }

  /** @param reason Why no row could be compared, if none could. */
  #setFailure({ name }: RowCheck, reason: string | undefined, isBroken: boolean): void {
    const { reconciliation } = this.#step.state;
    if (!reconciliation) return;
    const [[before], failing] = partition(reconciliation.failing ?? [], ({ check }) => check === name);
    if (reason !== undefined) failing.push({ check: name, since: before?.since ?? nowSeconds(), reason, isBroken });
    this.#change({ reconciliation: { ...reconciliation, failing } });
  }

  /** What `read` throws may hold a row's values. */
  #explain(error: unknown): string {
    if (isOurFailure(error)) throw error;
    const { host, definition } = this.#step;
    const reason = host.redact(shortMessage(error)).slice(0, 300);
    if (!definition.private) return reason;
    host.log.warn("A check could not be made", { source: definition.id, reason });
    return "the log says why";
  }

  async #reconcile(check: RowCheck, stage: Stage & { name: "rows" }): Promise<AuditPiece> {
    const step = this.#step;
    const { db, host, state } = step;
    const { whole } = this.#job;
    // Each cycle goes on where the last one stopped, so that every row has its turn.
    const turnKey = `reconciled:${check.name}`;
    const after = whole ? stage.after : (host.memory.get<StoredKey | null>(turnKey) ?? null);
    const sizeKey = `rows-per-piece:${check.name}`;
    const limit = host.memory.get<number>(sizeKey) ?? ROWS_PER_PIECE;
    const page = await check.rowsAfter(db, after, limit);
    const last = page.length === limit ? check.keyOf(page.at(-1) as Row) : null;
    if (!whole && after && !last) page.push(...(await check.rowsAfter(db, null, limit - page.length)));

    const known = stage.after ? undefined : this.#differenceOf(check);
    const knownRow = known && (await check.find(new RowCache(db), known.key));
    const rows = knownRow ? [knownRow, ...page.filter((row) => !isEqual(check.keyOf(row), known.key))] : page;
    const { found, checked, unread, isBroken } = await this.#compare(check, rows).catch((error: unknown) => {
      // Without multicalls, so many rows can take more requests than a step has.
      if (error instanceof BudgetSpentError) host.memory.put(sizeKey, Math.ceil(page.length / 2) || 1);
      throw error;
    });
    if (limit < ROWS_PER_PIECE) host.memory.put(sizeKey, limit + 1);
    if (!whole) host.memory.put(turnKey, last);

    const unchecked = uniq([...unread.values()]).map(
      (reason) => `Some rows of ${check.name} were not compared: ${reason}`,
    );
    const isFirst = stage.check === 0 && stage.after === null;
    const before = isFirst ? null : state.reconciliation;
    this.#change({
      reconciliation: {
        at: nowSeconds(),
        block: state.cursor,
        checked: (before?.checked ?? 0) + checked,
        unchecked: uniq([...(before?.unchecked ?? []), ...unchecked]).slice(0, MAX_UNCHECKED),
        differences: state.reconciliation?.differences ?? [],
        failing: state.reconciliation?.failing,
      },
    });
    const [reason] = checked > 0 ? [] : unread.values();
    if (checked > 0 || stage.after === null) this.#setFailure(check, reason, isBroken);

    const findings = { checked, unchecked };
    const nextCheck: Stage = { name: "rows", check: stage.check + 1, after: null };
    // A difference stands until its row has been compared again.
    if (knownRow && unread.has(knownRow)) return this.#goOn(nextCheck, findings);
    if (!found) {
      if (known) this.#setDifference(check, undefined);
      return this.#goOn(whole && last ? { ...stage, after: last } : nextCheck, findings);
    }
    // A search replays all history, so a cycle does not repeat one whose result still holds.
    const cause = isEqual(known?.key, found.key) ? (known?.cause ?? null) : null;
    this.#setDifference(check, { ...found, cause });
    const from = this.#checkpoint.cause === "cycle" && cause?.kind !== "logs" ? cause?.from : undefined;
    const search = from === undefined ? null : { agrees: from - 1, differs: from, exists: true, epoch: state.epoch };
    return this.#goOn({ name: "search", check: stage.check, search }, findings);
  }

  /** Gives the first row that differs, and why each row that could not be compared could not. */
  async #compare(check: RowCheck, rows: readonly Row[]) {
    const { rpc } = this.#reader;
    const block = this.#step.state.cursor;
    const unread = new Map<Row, string>();
    let found: Difference | undefined;
    let checked = 0;
    let site: CallSite;
    try {
      site = await callSite(this.#step, rpc, block);
    } catch (error) {
      const reason = this.#explain(error);
      return { found, checked, unread: new Map(rows.map((row) => [row, reason])), isBroken: false };
    }

    const readings = await check.read(rows, rpc, site);
    for (const [index, first] of readings.entries()) {
      const row = rows[index] as Row;
      const suspected = first.kind === "read" && first.values && check.compare(row, first.values);
      const reading = suspected && !found ? await this.#secondOpinion(check, row, site) : first;
      if (reading.kind !== "read") unread.set(row, this.#explain(reading.error));
      else if (reading.values) {
        checked += 1;
        const values = check.compare(row, reading.values);
        if (values) found ??= { check: check.name, key: check.keyOf(row), block, values, cause: null };
      }
    }
    const isBroken = readings.every((reading) => reading.kind === "threw" && !reading.reverted);
    return { found, checked, unread, isBroken };
  }

  /** One node may answer from the wrong block, so a row differs only if no endpoint agrees with it. */
  async #secondOpinion(check: RowCheck, row: Row, site: CallSite): Promise<Reading> {
    const { rpc } = this.#reader;
    const asked = await Promise.all(rpc.endpoints.map((endpoint) => check.read([row], rpc.via(endpoint), site)));
    const readings = asked.flat();
    const answers = readings.filter((reading) => reading.kind === "read");
    return (
      answers.find(({ values }) => !values || !check.compare(row, values)) ?? answers[0] ?? (readings[0] as Reading)
    );
  }

  async #search(check: RowCheck, stage: Stage & { name: "search" }): Promise<AuditPiece> {
    const step = this.#step;
    const { search } = stage;
    const difference = this.#differenceOf(check);
    const finish = () =>
      this.#goOn({ name: "rows", check: stage.check + 1, after: null }, {}, unstage(projectedTables(step)));
    if (!difference) return finish();
    // After a reorg the row may be right again, and what was replayed may be of the other branch.
    if (search && search.epoch !== step.state.epoch && search.differs > (step.state.finalized ?? -1)) {
      return this.#goOn({ name: "rows", check: stage.check, after: null }, {}, unstage(projectedTables(step)));
    }

    let cause: Cause;
    try {
      const next = await searchOn(step, this.#reader.rpc, check, difference, search);
      if (next) return this.#goOn({ ...stage, search: next.search }, {}, next.writes);
      cause = await this.#findCause(difference, search as Search);
    } catch (error) {
      cause = { kind: "unknown", reason: this.#explain(error) };
      // A node without old state cannot be searched, but its logs can still be compared.
      if (!difference.cause) this.#queue(logsAudit(coverageBehindCursor(step.state, step.wanted).stored));
    }
    this.#setDifference(check, { ...difference, cause });
    return finish();
  }

  async #findCause(difference: Difference, { differs, origin }: Search): Promise<Cause> {
    const step = this.#step;
    const from = origin?.filled ?? differs;

    let confirmed = true;
    for (const block of uniq([from, differs])) {
      const verdict = await crossCheckBlock(this.#reader, step, block);
      if (verdict.kind === "right") confirmed &&= verdict.confirmed;
      else if (verdict.kind !== "wrong") return { kind: "unknown", from: block, reason: verdict.reason };
      // This block has just been repaired, and another repair would only lead here again.
      else if (this.#checkpoint.cause !== "cycle" && isEqual(difference.cause, { kind: "logs", from: block })) {
        return { kind: "unknown", from: block, reason: `${verdict.reason}, even after a repair` };
      } else {
        this.#repair({ range: [block, block + 1], ...verdict.via });
        return { kind: "logs", from: block };
      }
    }
    return { kind: confirmed ? "handler" : "unconfirmed", from };
  }

  #repair(repair: Repair): void {
    const { state, host, definition } = this.#step;
    const [from, until] = repair.range;
    this.#change(withRepair(state, repair));
    host.count("repairs", 1);
    host.log.warn("Stored logs were wrong, and are being read again", { source: definition.id, from, to: until - 1 });
  }

  #queue(job: AuditJob): void {
    this.#change({ audits: [...this.#step.state.audits, job] });
  }

  async #auditLogs(): Promise<AuditPiece> {
    const step = this.#step;
    const { cause, thorough } = this.#checkpoint;
    const [range] = this.#job.todo;
    if (!range) return { findings: {}, rest: null };
    const { findings, repairs, until } = await auditLogs(this.#reader, step, range, thorough);
    const todo = subtract(this.#job.todo, between(0, until));
    if (repairs.length === 0)
      return { findings, rest: todo.length > 0 ? { todo, checkpoint: this.#checkpoint } : null };

    // The job ends here, so that health fails until the repair is done. Another goes on after it, and if a small
    // sample has found a loss, that one looks everywhere for more.
    for (const repair of repairs) this.#repair(repair);
    if (cause === "cycle") this.#queue(logsAudit(coverageBehindCursor(step.state, step.wanted).stored));
    else if (todo.length > 0) this.#queue(logsAudit(todo, thorough));
    return { findings, rest: null };
  }
}
