// The real D1 and R2, behind wrappers that count what is used and let a test make it fail.
import { cloud } from "./cloud.ts";

export function watchedD1(db) {
  const watch = {
    queries: 0,
    rowsRead: 0,
    rowsWritten: 0,
    /** Get the SQL of each query or batch, and may throw or wait. `after` runs once it has taken effect. */
    before: null,
    after: null,
    /** `raw` reports no row counts, so that counting its reads means running it twice. */
    countsEveryRead: false,
    /** Reported as the database's size. */
    claimedBytes: null,
    reset: () => Object.assign(watch, { queries: 0, rowsRead: 0, rowsWritten: 0, countsEveryRead: true }),
  };

  async function run(sql, values, query, counted = async (result) => result) {
    await watch.before?.(sql);
    cloud.query(values);
    watch.queries += 1;
    const result = await query();
    for (const { meta } of [await counted(result)].flat()) {
      meta.size_after = watch.claimedBytes ?? meta.size_after;
      watch.rowsRead += meta.rows_read;
      watch.rowsWritten += meta.rows_written;
      cloud.wrote(meta.rows_written);
    }
    await watch.after?.(sql);
    return result;
  }

  const wrap = (sql, real, values = []) => ({
    sql,
    values,
    real,
    bind: (...values) => wrap(sql, real.bind(...values), values),
    all: () => run(sql, values, () => real.all()),
    run: () => run(sql, values, () => real.run()),
    raw: (options) =>
      run(
        sql,
        values,
        () => real.raw(options),
        () => (watch.countsEveryRead && /^\s*select/i.test(sql) ? real.all() : []),
      ),
  });

  watch.binding = {
    prepare: (sql) => wrap(sql, db.prepare(sql)),
    batch: (statements) =>
      run(
        statements.map(({ sql }) => sql).join(";\n"),
        statements.flatMap(({ values }) => values),
        () => db.batch(statements.map(({ real }) => real)),
      ),
  };
  return watch;
}

export function watchedR2(bucket) {
  const watch = {
    /** Each operation so far, as `[method, key]`. */
    operations: [],
    /** Gets each method and key, and may throw or wait. `after` runs once it has taken effect. */
    before: null,
    after: null,
    binding: {},
  };
  for (const method of ["get", "head", "put", "list", "delete"]) {
    watch.binding[method] = async (key, ...rest) => {
      await watch.before?.(method, key);
      cloud.object(method, key);
      watch.operations.push([method, key]);
      const result = await bucket[method](key, ...rest);
      await watch.after?.(method, key);
      return result;
    };
  }
  return watch;
}
