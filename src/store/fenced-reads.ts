import { type Database, openDatabase } from "./database.ts";
import { FencedError, type Progress } from "./progress.ts";

/**
 * The database as a step reads it: each `batch` fails unless it sees the step's own revision. The commit's fence is
 * not enough for rows that a commit is made from, since a restore can bring that revision back after another instance
 * has written them.
 */
export function withFencedReads({ $client }: Database, current: () => Progress | undefined): Database {
  async function batch(statements: D1PreparedStatement[]): Promise<D1Result[]> {
    const base = current();
    if (!base) throw new FencedError("The step has ended.");
    const witness = $client.prepare("SELECT revision FROM progress WHERE number = ?").bind(base.number);
    const [seen, ...results] = await $client.batch<{ revision: string }>([witness, ...statements]);
    const revision = seen?.results[0]?.revision;
    // The step's own commit may have landed meanwhile.
    if (revision && [base.revision, current()?.revision].includes(revision)) return results;
    throw new FencedError(`The stored progress of ${base.source} changed during a step.`);
  }
  return openDatabase({ prepare: (sql: string) => $client.prepare(sql), batch } as D1Database);
}
