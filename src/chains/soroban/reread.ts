import { HaltError } from "../../core/errors.ts";
import { between, intersect } from "../../core/ranges.ts";
import { factsOf, READ_OR_ACCEPT } from "./facts.ts";
import { DroppedError } from "./failover.ts";
import type { Session } from "./session.ts";
import { withoutRereads } from "./state.ts";

/** New ledgers wait while old ones are read, so a turn is short. */
const TURN_MS = 2_000;
const MAX_PAGES = 10;

export function describeDropped({ equipment: { reader } }: Session, from: number, to: number): string {
  const where = reader.hasArchive ? "the nodes and the archives keep" : "the nodes keep, and no archive is set";
  return `Ledgers ${from} to ${to - 1} are older than ${where}.`;
}

/** Nobody has these ledgers any more. Stored events are worth more than none, so they stay. */
async function giveUp(session: Session, from: number, to: number): Promise<void> {
  const { state, equipment } = session;
  const [hole] = intersect(state.holes, between(from, to));
  if (hole) {
    const choices = "Set an archive that has them, or give up on them with `tidemark gaps accept`.";
    throw new HaltError(`${describeDropped(session, ...hole)} ${choices}`);
  }
  const notice = `${describeDropped(session, from, to)} They were not read again, and their stored events stand.`;
  await session.commit({ ...withoutRereads(state, between(from, to), equipment.wanted), notice });
}

/** One turn at the ledgers that an operator wants read again. */
export async function reread(session: Session): Promise<void> {
  const { reader, projection, wanted } = session.equipment;
  const untilMs = Date.now() + TURN_MS;
  for (let pages = 0; pages < MAX_PAGES && Date.now() < untilMs; pages++) {
    const [from, to] = session.state.rereads[0] ?? [];
    if (from === undefined || to === undefined) return;
    try {
      const { events, cursor } = await reader.read(from - 1, { bytes: session.budget.bytes, through: to - 1 });
      const { unreadable } = factsOf(projection, events);
      if (unreadable) throw new HaltError(`${unreadable.problem} ${READ_OR_ACCEPT}`);
      const state = withoutRereads(session.state, between(from, cursor + 1), wanted);
      await session.commit(state, [...session.table.clear(from - 1, cursor), ...session.table.add(events)]);
    } catch (error) {
      if (!(error instanceof DroppedError)) throw error;
      await giveUp(session, from, Math.min(to, error.oldest));
    }
  }
}
