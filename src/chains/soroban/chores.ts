import { HaltError } from "../../core/errors.ts";
import type { Piece } from "../../sync/stream/chores.ts";
import { ledgerAt, positionAfter, type StoredEvent } from "./event-table.ts";
import { factsOf } from "./facts.ts";
import { BYTES_PER_EVENT } from "./reader.ts";
import type { Session } from "./session.ts";
import { gapsOf, type Purge, type SorobanState } from "./state.ts";

async function wholeLedgers({ table, budget }: Session, after: number, through: number): Promise<StoredEvent[]> {
  const limit = Math.ceil(budget.bytes / BYTES_PER_EVENT);
  const events = await table.read(after, through, limit);
  const last = events[limit - 1];
  if (!last) return events;
  return events.concat(await table.read(last.position, positionAfter(last.ledger), Number.MAX_SAFE_INTEGER));
}

/** Projects the next events, or else the next snapshot, just as when they first came. It makes no request. */
export async function replay(session: Session, after: number): Promise<Piece<SorobanState>> {
  const { db, table, state } = session;
  const { projection } = session.equipment;
  const end = positionAfter(state.cursor);
  const snapshot = await table.nextSnapshot(after, end);
  const events = await wholeLedgers(session, after, snapshot?.position ?? end);
  const last = events.at(-1) ?? snapshot;
  if (!last || !projection) return { next: [] };

  const { facts, unreadable } = factsOf(projection, events);
  if (unreadable) {
    const choices = "Deploy a version that reads it, or have that ledger read again with `tidemark run --force`.";
    throw new HaltError(`${unreadable.problem} ${choices}`);
  }
  const writes = await (last === snapshot
    ? projection.restore(db, snapshot.data, ledgerAt(snapshot.position))
    : projection.project(db, facts, gapsOf(state)));
  return { writes, next: [{ name: "replay", after: last.position }] };
}

/** Deletes some events of contracts that are no longer followed, which would pass for all that they have had. */
export async function purge({ table }: Session, chore: Purge): Promise<Piece<SorobanState>> {
  const writes = await table.purge(chore.contracts);
  return { writes, next: writes.length > 0 ? [chore] : [] };
}
