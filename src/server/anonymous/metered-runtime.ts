import { type Env, Runtime } from "../../runtime/runtime.ts";
import type { Source } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import type { Allowance } from "./allowance.ts";

/** The Free plan has one call to an object for every 50 rows, and indexing needs both. */
export const ROWS_PER_OBJECT_CALL = 50;

/** `raw` does not say how many rows were read. Reads go by key or index, so this errs on the high side. */
const estimate = (rowsReturned: number): number => 2 + 3 * rowsReturned;

function metered(db: D1Database, allowance: Allowance): D1Database {
  const count = <Result extends D1Result>(result: Result): Result => {
    allowance.charge(result.meta.rows_read);
    return result;
  };
  const wrap = (real: D1PreparedStatement) => ({
    real,
    bind: (...values: unknown[]) => wrap(real.bind(...values)),
    all: () => real.all().then(count),
    run: () => real.run().then(count),
    async raw() {
      const rows = await real.raw();
      allowance.charge(estimate(rows.length));
      return rows;
    },
  });
  const batch = async (statements: ReturnType<typeof wrap>[]) =>
    (await db.batch(statements.map(({ real }) => real))).map(count);
  // All that Drizzle and the store use of the binding.
  return { prepare: (sql: string) => wrap(db.prepare(sql)), batch } as unknown as D1Database;
}

/** The runtime of a reader without a token: whatever it takes of the quotas that indexing needs is charged. */
export class MeteredRuntime extends Runtime {
  /** Thrown at any use of D1 or an object. What needs neither, such as the published files, still answers. */
  refusal: unknown;
  /** Whether it has been. */
  refused = false;
  readonly #allowance: Allowance;

  constructor(sources: readonly Source[], env: Env, allowance: Allowance) {
    super(sources, { ...env, DB: env.DB && metered(env.DB, allowance) });
    this.#allowance = allowance;
  }

  override get db(): Database {
    this.spend(0);
    return super.db;
  }

  override get coordinator(): Runtime["coordinator"] {
    this.spend(ROWS_PER_OBJECT_CALL);
    return super.coordinator;
  }

  override objectOf(source: Source): ReturnType<Runtime["objectOf"]> {
    this.spend(ROWS_PER_OBJECT_CALL);
    return super.objectOf(source);
  }

  spend(rows: number): void {
    this.refused = this.refusal !== undefined;
    if (this.refused) throw this.refusal;
    this.#allowance.charge(rows);
  }
}
