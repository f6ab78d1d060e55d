import { HaltError } from "../../core/errors.ts";
import type { Budget } from "../../core/meter.ts";
import { upsert } from "../../store/write.ts";
import { clearing, type Piece } from "../../sync/stream/chores.ts";
import { EMPTY_LOG, type Tip } from "./format.ts";
import type { Mirror } from "./mirror.ts";
import { projectBatches } from "./projection.ts";
import { engineEvents } from "./schema.ts";
import { EMPTY_STATE, type WalChore, type WalState } from "./state.ts";
import { boundaryAt, pageSize, verifyStored } from "./stored-log.ts";

type WalPiece = Promise<Piece<WalState>>;

async function restart({ pull, verifier, projection }: Mirror): WalPiece {
  const { halt } = await verifier.verify(EMPTY_LOG, (await pull(0, 1)).batches);
  if (halt) throw new HaltError(halt);
  const chores = [clearing([...projection.tables, engineEvents]), { name: "reopen" } as const];
  return { next: [], changes: { ...EMPTY_STATE, rebuilding: true, chores } };
}

async function repair(mirror: Mirror, from: number, to: number, state: WalState, budget: Budget): WalPiece {
  const after = await boundaryAt(mirror.db, from - 1);
  const { batches } = await mirror.pull(after.seq, pageSize(budget));
  const wanted = batches.filter(({ first_seq }) => first_seq <= to);
  const { records, halt } = await mirror.verifier.verify(after, wanted);
  const last = records.at(-1);
  if (halt || !last) throw new HaltError(halt ?? `The engine has nothing after record ${after.seq}.`);
  if (last.seq > state.cursor || (last.seq === state.cursor && last.hash !== state.hash)) {
    throw new HaltError("The engine's log is not the one that was mirrored. Reread all of it to replace the mirror.");
  }
  return {
    writes: [upsert(engineEvents, records)],
    next: [last.seq < to ? { name: "repair", from: last.seq + 1, to } : { name: "rebuild" }],
  };
}

async function replay({ db, verifier, projection }: Mirror, after: Tip, state: WalState, budget: Budget): WalPiece {
  if (after.seq >= state.cursor) return { next: [] };
  const stored = await verifyStored(db, verifier, after, state.cursor, budget);
  const { records, writes, halt } = await projectBatches(db, projection, stored);
  const last = records.at(-1);
  if (!last) throw new HaltError(`The stored log is damaged. ${halt} Reread from record ${after.seq + 1}.`);
  // A record that was stored anew has no subject yet.
  const changed = records.filter(
    ({ account, market }, index) => account !== stored.events[index]?.account || market !== stored.events[index].market,
  );
  return {
    writes: [upsert(engineEvents, changed), ...writes],
    next: [{ name: "replay", after: { seq: last.seq, hash: last.hash } }],
  };
}

/** A reread that the engine cannot serve is given up, and the mirror goes on as it was. */
function givenUp(error: unknown): Piece<WalState> {
  if (!(error instanceof HaltError)) throw error;
  return { next: [], changes: { notice: `The reread was given up, and nothing was deleted. ${error.message}` } };
}

export async function workOnChore(mirror: Mirror, chore: WalChore, state: WalState, budget: Budget): WalPiece {
  switch (chore.name) {
    case "restart":
      return restart(mirror).catch(givenUp);
    case "repair":
      return repair(mirror, chore.from, chore.to, state, budget).catch(givenUp);
    case "replay":
      return replay(mirror, chore.after, state, budget);
  }
}
