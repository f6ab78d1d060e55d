import { between, desc, gt } from "drizzle-orm";
import { remove } from "../../store/write.ts";
import { clearing, type Piece } from "../../sync/stream/chores.ts";
import { type Ledger, rowsAtOnce } from "./ledger.ts";
import { RowChanges } from "./rows.ts";
import { ledgerEvents } from "./schema.ts";
import { type CantonState, EMPTY_STATE, type LogChore } from "./state.ts";

type CantonPiece = Promise<Piece<CantonState>>;

const { number, offset } = ledgerEvents;

export const rebuilding = ({ tables }: Ledger): CantonState["chores"] => [
  clearing(tables),
  { name: "replay", after: 0 },
];

async function rewind(ledger: Ledger, to: number, state: CantonState): CantonPiece {
  const pruned = await ledger.participant.prunedUpTo();
  if (pruned > to) {
    const cause = `the participant has pruned its history up to offset ${pruned}`;
    return { next: [], changes: { notice: `The reread was given up, and nothing was deleted: ${cause}.` } };
  }
  const chores: CantonState["chores"] = [{ name: "trim" }, ...rebuilding(ledger), { name: "reopen" }];
  const kept = to === 0 ? { ...EMPTY_STATE, ...ledger.digests } : state;
  const place = { cursor: to, through: null, confirmedAt: null, chasing: null };
  return { next: [], changes: { ...kept, ...place, events: state.events, rebuilding: true, audits: [], chores } };
}

/** Deletes the events that lie beyond the cursor, newest first. */
async function trim({ db }: Ledger, state: CantonState): CantonPiece {
  const newest = await db
    .select({ number, offset })
    .from(ledgerEvents)
    .where(gt(number, state.floor.events))
    .orderBy(desc(number))
    .limit(10_000);
  const oldest = newest.findLast((event) => event.offset > state.cursor || state.cursor === 0);
  if (!oldest) return { next: [] };
  const events = oldest.number - 1;
  return {
    writes: [remove(ledgerEvents, gt(number, events))],
    changes: { events },
    next: [{ name: "trim" }],
  };
}

async function replay({ db, templates, budget }: Ledger, after: number, state: CantonState): CantonPiece {
  const last = Math.min(state.events, after + rowsAtOnce(budget));
  const changes = new RowChanges(templates);
  const events = await db
    .select()
    .from(ledgerEvents)
    .where(between(number, after + 1, last))
    .orderBy(number);
  for (const event of events) changes.add(event);
  return { writes: changes.writes(), next: last < state.events ? [{ name: "replay", after: last }] : [] };
}

export async function workOnLog(ledger: Ledger, chore: LogChore, state: CantonState): CantonPiece {
  switch (chore.name) {
    case "rewind":
      return rewind(ledger, chore.to, state);
    case "trim":
      return trim(ledger, state);
    case "replay":
      return replay(ledger, chore.after, state);
  }
}
