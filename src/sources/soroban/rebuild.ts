import { getTableName } from "drizzle-orm";
import { HaltError } from "../../engine/errors.ts";
import { clearSome } from "../../engine/stream/chores.ts";
import { ledgerAt, positionAfter, type StoredEvent } from "./event-table.ts";
import { factsOf } from "./facts.ts";
import type { Projection } from "./projection.ts";
import { BYTES_PER_EVENT } from "./reader.ts";
import type { Session } from "./session.ts";
import { gapsOf, newAudit } from "./state.ts";

const QUERIES_PER_TURN = 5;

async function empty(session: Session, { tables }: Projection): Promise<void> {
  const { statements } = await clearSome(session.db, tables.map(getTableName));
  await session.commit({ rebuild: { position: statements.length > 0 ? null : 0 } }, statements);
}

async function wholeLedgers({ table, budget }: Session, after: number, through: number): Promise<StoredEvent[]> {
  const limit = Math.ceil(budget.bytes / BYTES_PER_EVENT);
  const events = await table.read(after, through, limit);
  const last = events[limit - 1];
  if (!last) return events;
  return events.concat(await table.read(last.position, positionAfter(last.ledger), Number.MAX_SAFE_INTEGER));
}

/** Projects the next events, or else the next snapshot, just as when they first came. */
async function replay(session: Session, projection: Projection, after: number): Promise<void> {
  const { db, table, state } = session;
  const end = positionAfter(state.cursor);
  const snapshot = await table.nextSnapshot(after, end);
  const events = await wholeLedgers(session, after, snapshot?.position ?? end);
  const last = events.at(-1);

  if (last) {
    const { facts, unreadable } = factsOf(projection, events);
    if (unreadable) throw new HaltError(unreadable.problem);
    await session.commit({ rebuild: { position: last.position } }, await projection.project(db, facts, gapsOf(state)));
  } else if (snapshot) {
    const { position, data } = snapshot;
    await session.commit({ rebuild: { position } }, await projection.restore(db, data, ledgerAt(position)));
  } else {
    await session.commit({ rebuild: null, epoch: crypto.randomUUID(), auditing: newAudit([]) });
    session.equipment.host.count("rebuilds", 1);
  }
}

/** One step of projecting the stored events anew. It makes no request. */
export async function rebuild(session: Session, projection: Projection): Promise<void> {
  const { queries, seconds } = session.budget;
  const untilMs = Date.now() + seconds * 1000;
  while (session.state.rebuild && (session.commits + 1) * QUERIES_PER_TURN <= queries && Date.now() < untilMs) {
    const { position } = session.state.rebuild;
    await (position === null ? empty(session, projection) : replay(session, projection, position));
    // Local workerd serves its sockets only when it is idle, and a rebuild waits on nothing outside it.
    await scheduler.wait(1);
  }
}
