// Restarting from the active contracts deletes nothing: it adds what we lack, and archives what the ledger lacks.
import { and, eq, getTableName, gt, notExists } from "drizzle-orm";
import { isEqual, uniqBy } from "es-toolkit";
import { HaltError } from "../../core/errors.ts";
import { between, subtract } from "../../core/ranges.ts";
import { nowSeconds } from "../../core/time.ts";
import type { StepResult } from "../../runtime/source.ts";
import { tablesWithRows } from "../../store/database.ts";
import { RowCache } from "../../store/row-cache.ts";
import { remove, unstage, upsert, type Write } from "../../store/write.ts";
import { affordablePieces } from "../../sync/stream/affordable-pieces.ts";
import { auditsAfterRebuild } from "../../sync/stream/audit.ts";
import { EVERYTHING, lossesWithin } from "../../sync/stream/coverage.ts";
import type { ContractTable } from "./columns.ts";
import type { Participant } from "./participant.ts";
import { loadContracts, toCreations } from "./projection.ts";
import { type LedgerEvent, ledgerEvents, ledgerSnapshot } from "./schema.ts";
import { snapshotPage } from "./snapshot.ts";
import { type BootstrapJob, type CantonState, type CantonStep, closeWaivers, type Origin } from "./state.ts";
import type { Templates } from "./templates.ts";

interface Ledger {
  participant: Participant;
  templates: Templates;
  tables: readonly ContractTable[];
  /** The digest of the config's party and templates. */
  scope: string;
}

type Job<Name> = BootstrapJob & { name: Name };

interface JobResult {
  changes?: Partial<CantonState>;
  writes?: Write[];
  /** What is left of the job. */
  rest?: BootstrapJob;
}

const ROWS_PER_DELETE = 20_000;

async function plan({ participant, tables, scope }: Ledger, reason: string, { state }: CantonStep): Promise<JobResult> {
  const id = await participant.id();
  const end = await participant.ledgerEnd();
  const sameParticipant = (state.participant ?? id) === id && end >= state.cursor;
  const sameLedger = state.cursor === 0 || (sameParticipant && state.scope === scope);
  // The earliest offset that still works, so that every update which the participant has kept is read afterwards.
  const offset = sameLedger ? Math.max(state.cursor, await participant.prunedUpTo()) : end;
  const gap = sameLedger && offset > state.cursor;
  const loss = { range: [gap ? state.cursor + 1 : Math.min(1, offset), offset + 1] as const, reason, at: nowSeconds() };

  // Contracts that an unfinished bootstrap added prove a loss, and this one would find them already stored.
  const unfinished = state.jobs.find((job) => job.name === "resume");
  const certain = gap || !sameLedger || unfinished?.certain === true;
  const eventsBefore = unfinished?.eventsBefore ?? state.lastKey;
  const jobs: BootstrapJob[] = [
    { name: "clear" },
    { name: "snapshot", offset, from: null },
    ...tables.map((table) => ({ name: "sweep" as const, offset, table: getTableName(table), after: 0 })),
    { name: "clear" },
    { name: "resume", offset, loss, certain, eventsBefore, origin: { scope, participant: id } },
  ];
  const changes = { audits: [], jobs, ...(!sameLedger && closeWaivers(state)) };
  // The command may have ended a reread, which leaves its copies behind.
  return { changes, writes: unstage([...tables, ledgerEvents]) };
}

/** The offset of a bootstrap means nothing to another participant, nor its contracts for another party. */
async function checkOrigin({ participant, scope }: Ledger, { jobs }: CantonState): Promise<Origin> {
  const origin = { scope, participant: await participant.id() };
  const began = jobs.find((job) => job.name === "resume")?.origin ?? origin;
  if (isEqual(origin, began)) return origin;
  throw new HaltError(
    "The participant, CANTON_PARTY or the templates have changed during a bootstrap. Bootstrap again, or change that back.",
  );
}

async function append(step: CantonStep, events: LedgerEvent[], rows?: RowCache) {
  step.log.assignKeys(events, step.state.lastKey);
  const changes = { lastKey: step.state.lastKey + events.length };
  return { changes, writes: [...(await step.log.append(events)), ...(await step.project(events, rows))] };
}

async function snapshot(ledger: Ledger, job: Job<"snapshot">, step: CantonStep): Promise<JobResult> {
  const { participant, templates } = ledger;
  const { contracts, next } = await snapshotPage(participant, job.offset, job.from, step.budget);
  await checkOrigin(ledger, step.state);
  const distinct = uniqBy(contracts, ({ contractId }) => contractId);
  const events = toCreations(templates, distinct);
  const rows = new RowCache(step.db);
  const find = await loadContracts(templates, events, rows);
  const unknown = events.filter((event) => find(event)?.status !== "active");
  const { changes, writes } = await append(step, unknown, rows);
  return {
    changes,
    writes: [upsert(ledgerSnapshot, contracts), ...writes],
    rest: next ? { ...job, from: next } : undefined,
  };
}

async function sweep({ templates }: Ledger, job: Job<"sweep">, step: CantonStep): Promise<JobResult> {
  const { db, budget } = step;
  const table = templates.ofTable(job.table)?.table;
  if (!table) return {};
  const { number, contractId, templateId, status } = table;
  const limit = Math.min(2_000, Math.ceil(budget.bytes / 8_000));
  const seen = db.select().from(ledgerSnapshot).where(eq(ledgerSnapshot.contractId, contractId));
  const gone = await db
    .select({ number, contractId, templateId })
    .from(table)
    .where(and(eq(status, "active"), gt(number, job.after), notExists(seen)))
    .orderBy(number)
    .limit(limit);

  const archive = { offset: job.offset, table: job.table, updateId: null, at: null, payload: null };
  const archives = gone.map((row) => ({ ...row, ...archive }));
  const last = gone[limit - 1];
  return { ...(await append(step, archives)), rest: last && { ...job, after: last.number } };
}

async function resume(ledger: Ledger, job: Job<"resume">, step: CantonStep): Promise<JobResult> {
  const { state, definition, wanted } = step;
  const { offset, loss, certain, eventsBefore } = job;
  // Losses past the offset were those of another ledger.
  const earlier = lossesWithin(state.lost, between(0, offset + 1));
  const lost = certain || state.lastKey > eventsBefore ? [...earlier, loss] : earlier;
  const stored = lost.reduce((ranges, { range }) => subtract(ranges, [range]), between(1, offset + 1));
  const changes: Partial<CantonState> = {
    cursor: offset,
    head: null,
    chasing: null,
    coverage: { [EVERYTHING]: stored },
    lost,
    bootstrappedAt: offset,
    ...(await checkOrigin(ledger, state)),
  };
  return { changes: { ...changes, audits: auditsAfterRebuild(definition, { ...state, ...changes }, wanted) } };
}

async function work(ledger: Ledger, job: BootstrapJob, step: CantonStep): Promise<JobResult> {
  switch (job.name) {
    case "bootstrap":
      return plan(ledger, job.reason, step);
    case "clear": {
      const filled = await tablesWithRows(step.db, [ledgerSnapshot]);
      return filled.length > 0 ? { writes: [remove(ledgerSnapshot, undefined, ROWS_PER_DELETE)], rest: job } : {};
    }
    case "snapshot":
      return snapshot(ledger, job, step);
    case "sweep":
      return sweep(ledger, job, step);
    case "resume":
      return resume(ledger, job, step);
  }
}

/** Works through the queued jobs, as far as the step's budget goes. */
export async function bootstrap(ledger: Ledger, step: CantonStep): Promise<StepResult> {
  for (const _ of affordablePieces(step.host.meter)) {
    const [job, ...later] = step.state.jobs;
    if (!job) break;
    const { changes, writes, rest } = await work(ledger, job, step);
    await step.commit({ jobs: rest ? [rest, ...later] : later, ...changes }, writes);
  }
  return { status: "more" };
}
