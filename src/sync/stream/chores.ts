import { getTableName } from "drizzle-orm";
import { type SQLiteTable, sqliteTable } from "drizzle-orm/sqlite-core";
import { dropRightWhile } from "es-toolkit";
import type { Command } from "../../core/commands.ts";
import type { SyncStatus } from "../../runtime/source.ts";
import { type Database, tablesWithRows } from "../../store/database.ts";
import type { Change } from "../../store/progress.ts";
import { remove, type Write } from "../../store/write.ts";
import { type AuditChore, auditOf } from "./audits.ts";
import { emptyStream, type StreamState, streamStatus } from "./state.ts";

// What an operator's command leaves to be done is queued in the state, so it survives whatever the rows survive.

export type CommonChore =
  | { name: "clear"; tables: string[] }
  | { name: "rebuild" }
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
  /** What a command could not do. It is reported until the next cycle or command. */
  notice: string | null;
}

/** One bounded piece of a chore. */
export interface Piece<State extends TendedState> {
  writes?: readonly Write[];
  change?: Change;
  changes?: Partial<State>;
  /** What takes the chore's place in the queue: its own remainder, other chores, or nothing. */
  next: State["chores"];
}

const REBUILDING = "The tables are being rebuilt.";

const ROWS_PER_DELETE = 20_000;

export function emptyTended(start: number): TendedState<never> {
  return { ...emptyStream(start), chores: [], audits: [], rebuilding: false, fault: null, notice: null };
}

export const withRebuild = <State extends TendedState>(state: State): State => ({
  ...state,
  rebuilding: true,
  chores: [{ name: "rebuild" }, ...state.chores],
});

/** A rebuild waits for the other chores, whose events it would project half written, but not for an earlier rebuild. */
export function rebuildAfter<Chore extends { name: string }>(others: Chore[], replaying: Chore[]) {
  const earlier = others.filter(({ name }) => name !== "reopen" && name !== "rebuild");
  return [...dropRightWhile(earlier, ({ name }) => name === "replay"), ...replaying, { name: "reopen" }];
}

export type OwnCommand = Exclude<Command, { name: "audit" | "rebuild" }>;

/** Every stream takes an audit and a rebuild in the same way. `own` gives what any other command changes. */
export function obeyTended<State extends TendedState>(
  state: State,
  command: Command,
  own: (command: OwnCommand) => Partial<State>,
  plan = auditOf,
): State {
  const cleared = { ...state, notice: null };
  if (command.name === "audit") return { ...cleared, audits: [...state.audits, plan(state, command)] };
  return command.name === "rebuild" ? withRebuild(cleared) : { ...state, ...own(command), notice: null };
}

export const clearing = (tables: readonly SQLiteTable[]): CommonChore => ({
  name: "clear",
  tables: tables.map(getTableName),
});

export async function clearSome(db: Database, tables: string[]) {
  const filled = await tablesWithRows(
    db,
    tables.map((name) => sqliteTable(name, {})),
  );
  const rest = filled.map(getTableName);
  const next: CommonChore[] = rest.length > 0 ? [{ name: "clear", tables: rest }] : [];
  return { writes: filled.slice(0, 1).map((table) => remove(table, undefined, ROWS_PER_DELETE)), next };
}

export function tendedStatus(state: TendedState | null): SyncStatus {
  const syncStatus = streamStatus(state);
  return {
    ...syncStatus,
    fault: state?.fault ?? syncStatus.fault,
    ...(state?.rebuilding && { dueAt: null, complete: false, underway: REBUILDING, partial: REBUILDING }),
  };
}
