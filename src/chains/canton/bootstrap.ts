import { and, eq, getTableName, gt, notExists } from "drizzle-orm";
import { nowSeconds } from "../../core/time.ts";
import { upsert } from "../../store/write.ts";
import { clearing, type Piece } from "../../sync/stream/chores.ts";
import { rebuilding } from "./chores.ts";
import { Journal } from "./journal.ts";
import { type Ledger, rowsAtOnce } from "./ledger.ts";
import { ledgerSnapshot } from "./schema.ts";
import { snapshotPage } from "./snapshot.ts";
import type { BootstrapChore, CantonState } from "./state.ts";

// Restarting from the active contracts deletes nothing: it adds what we lack, and archives what the ledger lacks.

type CantonPiece = Promise<Piece<CantonState>>;

type Named<Name> = BootstrapChore & { name: Name };

async function plan(ledger: Ledger, reason: string, state: CantonState): CantonPiece {
  const { participant, tables, digests } = ledger;
  const [end, pruned] = [await participant.ledgerEnd(), await participant.prunedUpTo()];
  const sameLedger = end >= state.cursor && (state.cursor === 0 || state.scope === digests.scope);
  // No later than need be, so that all the history that can be read is.
  const offset = sameLedger ? Math.max(state.cursor, pruned) : end;
  const gap = sameLedger && offset > state.cursor;
  const loss = { range: [gap ? state.cursor + 1 : Math.min(1, offset), offset + 1] as const, reason, at: nowSeconds() };
  // What an unfinished bootstrap has added shows a loss too, and will not be found again.
  const eventsBefore = state.chores.find((chore) => chore.name === "resume")?.eventsBefore ?? state.events;

  const chores: CantonState["chores"] = [
    ...state.chores.filter(({ name }) => name === "trim"),
    ...(state.rebuilding || state.mapping !== digests.mapping ? rebuilding(ledger) : []),
    clearing([ledgerSnapshot]),
    { name: "snapshot", offset, from: null },
    ...tables.map((table) => ({ name: "sweep" as const, offset, table: getTableName(table), after: 0 })),
    clearing([ledgerSnapshot]),
    { name: "resume", offset, loss, certain: gap || !sameLedger, eventsBefore },
    { name: "reopen" },
  ];
  return { next: [], changes: { rebuilding: true, audits: [], mapping: digests.mapping, chores } };
}

async function snapshot(ledger: Ledger, chore: Named<"snapshot">, state: CantonState): CantonPiece {
  const { contracts, next } = await snapshotPage(ledger.participant, chore.offset, chore.from, ledger.budget);
  const journal = await Journal.for(ledger.db, ledger.templates, state.events, contracts);
  for (const contract of contracts) {
    if (!journal.isActive(contract.contractId)) journal.take(contract, contract.offset, null);
  }
  return {
    writes: [upsert(ledgerSnapshot, contracts), ...journal.writes()],
    changes: { events: journal.number },
    next: next ? [{ ...chore, from: next }] : [],
  };
}

async function sweep({ db, templates, budget }: Ledger, chore: Named<"sweep">, state: CantonState): CantonPiece {
  const table = templates.ofTable(chore.table)?.table;
  if (!table) return { next: [] };
  const { number, contractId, templateId, status } = table;
  const seen = db.select().from(ledgerSnapshot).where(eq(ledgerSnapshot.contractId, contractId));
  const gone = await db
    .select({ number, contractId, templateId })
    .from(table)
    .where(and(eq(status, "active"), gt(number, chore.after), notExists(seen)))
    .orderBy(number)
    .limit(rowsAtOnce(budget));

  const journal = new Journal(templates, state.events);
  const unseen = { offset: chore.offset, table: chore.table, updateId: null, at: null, payload: null };
  for (const row of gone) journal.add({ ...unseen, contractId: row.contractId, templateId: row.templateId });
  const last = gone[rowsAtOnce(budget) - 1];
  const next = last ? [{ ...chore, after: last.number }] : [];
  return { writes: journal.writes(), changes: { events: journal.number }, next };
}

function resume({ digests }: Ledger, chore: Named<"resume">, state: CantonState): Piece<CantonState> {
  const { offset, loss, certain, eventsBefore } = chore;
  const { events } = state;
  const lost = certain || events > eventsBefore ? [...state.lost, loss] : state.lost;
  const place = { cursor: offset, head: null, chasing: null, floor: { offset, events } };
  return { next: [], changes: { ...place, lost, scope: digests.scope } };
}

export async function workOnBootstrap(ledger: Ledger, chore: BootstrapChore, state: CantonState): CantonPiece {
  switch (chore.name) {
    case "bootstrap":
      return plan(ledger, chore.reason, state);
    case "snapshot":
      return snapshot(ledger, chore, state);
    case "sweep":
      return sweep(ledger, chore, state);
    case "resume":
      return resume(ledger, chore, state);
  }
}

export const isBootstrapChore = (chore: { name: string }): chore is BootstrapChore =>
  ["bootstrap", "snapshot", "sweep", "resume"].includes(chore.name);
