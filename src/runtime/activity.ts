import { pickBy } from "es-toolkit";
import type { RunScope } from "../core/commands.ts";
import { DAY, floorTo, nowSeconds } from "../core/time.ts";
import { type BudgetScale, FULL_BUDGET } from "./budget.ts";
import type { Count } from "./source.ts";

export interface Counter {
  name: string;
  labels: Record<string, string>;
  value: number;
}

/** What one UTC day has taken of the plan's quotas. */
interface Written {
  day: number;
  /** In the database. */
  rows: number;
  /** In the object's own storage, where an alarm counts as one. */
  own: number;
}

/** What a source's object knows of itself. The object stores it, so it can be read while the database is down. */
export interface Activity {
  /** A cycle or a command asks for a run. It is settled once a later step ends with no more to do at once. */
  runsAsked: number;
  runsSettled: number;
  /** Whether a cycle is among those who asked since the last step began. */
  retry: boolean;
  scope: RunScope;
  lastStepAt: number | null;
  problem: string | null;
  failuresInARow: number;
  /** Stored history that the coordinator has not been told of. */
  backfilled: boolean;
  /** No step runs before this, for the sake of a backup. */
  heldUntil: number;
  budgetScale: BudgetScale;
  written: Written;
  counters: Record<string, Counter>;
}

const NEW_OBJECT: Activity = {
  runsAsked: 0,
  runsSettled: 0,
  retry: false,
  scope: {},
  lastStepAt: null,
  problem: null,
  failuresInARow: 0,
  backfilled: false,
  heldUntil: 0,
  budgetScale: FULL_BUDGET,
  written: { day: 0, rows: 0, own: 0 },
  counters: {},
};

/** Changes gather in memory until `save`, because an object's storage bills every write. */
export class ActivityRecord {
  readonly #storage: SyncKvStorage;
  current: Activity;

  constructor(storage: SyncKvStorage) {
    this.#storage = storage;
    // Fields that an earlier release stored and this one lacks are dropped, and new ones take their defaults.
    const stored = pickBy(storage.get<Activity>("activity") ?? NEW_OBJECT, (_, field) => field in NEW_OBJECT);
    this.current = structuredClone({ ...NEW_OBJECT, ...stored, written: { ...NEW_OBJECT.written, ...stored.written } });
  }

  note(news: Partial<Activity>): void {
    this.current = { ...this.current, ...news };
  }

  save(news: Partial<Activity>): Activity {
    this.note(news);
    this.wrote("own", 1);
    this.#storage.put("activity", this.current);
    return this.current;
  }

  get writtenToday(): Written {
    const day = floorTo(nowSeconds(), DAY);
    return this.current.written.day === day ? this.current.written : { ...NEW_OBJECT.written, day };
  }

  wrote(kind: "rows" | "own", amount: number): void {
    const today = this.writtenToday;
    this.note({ written: { ...today, [kind]: today[kind] + amount } });
  }

  readonly count: Count = (name, amount, labels = {}) => {
    const key = JSON.stringify([name, labels]);
    this.current.counters[key] ??= { name, labels, value: 0 };
    this.current.counters[key].value += amount;
  };
}
