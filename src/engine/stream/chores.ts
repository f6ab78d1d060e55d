import { getTableName, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import { deleteSome } from "../../store/bulk.ts";
import type { Database, Statement } from "../../store/database.ts";
import type { Standing } from "../source.ts";
import type { AuditChore } from "./audits.ts";
import { emptyStream, type StreamState, streamStanding } from "./state.ts";

// What an operator's command leaves to be done is queued in the state, so it survives whatever the rows survive.

export type CommonChore =
  | { name: "clear"; tables: string[] }
  /** The tables are whole again. */
  | { name: "reopen" };

export interface TendedState<Chore extends { name: string } = { name: string }> extends StreamState {
  /** Done in order, and before anything new is read. */
  chores: (Chore | CommonChore)[];
  /** Done in order, beside the reading. */
  audits: AuditChore[];
  /** The tables are half made, and must not be served. */
  rebuilding: boolean;
  /** What the protocol's own check last found wrong. */
  fault: string | null;
}

/** One bounded piece of a chore. */
export interface Piece<State extends TendedState> {
  statements?: readonly Statement[];
  changes?: Partial<State>;
  /** What takes the chore's place in the queue: its own remainder, other chores, or nothing. */
  next: State["chores"];
  /** Why the chore was given up. */
  problem?: string;
}

const ROWS_PER_DELETE = 20_000;

export function emptyTended(start: number): TendedState<never> {
  return { ...emptyStream(start), chores: [], audits: [], rebuilding: false, fault: null };
}

export const clearing = (tables: readonly SQLiteTable[]): CommonChore => ({
  name: "clear",
  tables: tables.map(getTableName),
});

export async function clearSome(db: Database, tables: string[]) {
  const filled = tables.map((table) => sql`EXISTS (SELECT 1 FROM ${sql.identifier(table)})`);
  const [flags = []] = await db.values<number[]>(sql`SELECT ${sql.join(filled, sql`, `)}`);
  const rest = tables.filter((_, index) => flags[index]);
  const next: CommonChore[] = rest.length > 0 ? [{ name: "clear", tables: rest }] : [];
  return { statements: rest.slice(0, 1).map((table) => deleteSome(table, ROWS_PER_DELETE)), next };
}

export function tendedStanding(state: TendedState | null): Standing {
  const standing = streamStanding(state);
  return {
    ...standing,
    fault: state?.fault ?? standing.fault,
    ...(state?.rebuilding && { dueAt: null, complete: false, underway: "The tables are being rebuilt." }),
  };
}
