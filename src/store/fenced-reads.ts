import { type Database, openDatabase } from "./database.ts";
import { FencedError, type Progress } from "./progress.ts";

interface Query {
  sql: string;
  values: unknown[];
}

/** A batch gives its rows as objects, in which a column that is named by a number would jump to the front. */
function cellsOf({ results }: D1Result<object>): unknown[][] {
  const names = Object.keys(results[0] ?? {});
  if (names.length > 1 && /^\d+$/.test(`${names[0]}`)) throw new Error(`Name the column ${names[0]} with AS.`);
  return results.map(Object.values);
}

/**
 * The database as a step reads it: each query fails unless it sees the step's own revision. The commit's fence is not
 * enough for rows that a commit is made from, since a restore can bring that revision back after another instance has
 * written them.
 */
export function withFencedReads({ $client }: Database, current: () => Progress | undefined): Database {
  async function batch(queries: readonly Query[]): Promise<D1Result<object>[]> {
    const base = current();
    if (!base) throw new FencedError("The step has ended.");
    const witness = { sql: "SELECT revision FROM progress WHERE number = ?", values: [base.number] };
    const statements = [witness, ...queries].map(({ sql, values }) => $client.prepare(sql).bind(...values));
    const [seen, ...results] = await $client.batch<{ revision: string }>(statements);
    const revision = seen?.results[0]?.revision;
    // The step's own commit may have landed meanwhile.
    if (revision && [base.revision, current()?.revision].includes(revision)) return results;
    throw new FencedError(`The stored progress of ${base.source} changed during a step.`);
  }

  const alone = async (query: Query) => (await batch([query]))[0] as D1Result<object>;

  function prepare(sql: string, values: unknown[] = []): object {
    const all = () => alone({ sql, values });
    // As a subquery, so that SQLite tells apart the columns that share a name.
    const raw = async () => cellsOf(await alone({ sql: `SELECT * FROM (${sql})`, values }));
    return { sql, values, bind: (...bound: unknown[]) => prepare(sql, bound), all, run: all, raw };
  }

  return openDatabase({ prepare, batch } as unknown as D1Database);
}
