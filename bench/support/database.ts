import pg from "pg";

/** A connection of the benchmark's own, to look at what an indexer has stored. Hold it with `await using`. */
export function openDatabase(url: string) {
  const pool = new pg.Pool({ connectionString: url, max: 1 });
  const select = async (text: string, values?: unknown[]) => (await pool.query(text, values)).rows;
  return {
    url,
    select,
    /** The last block that the Tidemark in this schema has committed. */
    async cursor(schema: string): Promise<number> {
      const [progress] = await select(`SELECT state, problem FROM ${schema}.tidemark_progress`);
      if (progress?.problem) throw new Error(progress.problem);
      return progress?.state?.cursor ?? -1;
    },
    [Symbol.asyncDispose]: () => pool.end(),
  };
}

export type Database = ReturnType<typeof openDatabase>;
