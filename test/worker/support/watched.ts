// The real D1, R2 and Durable Objects, behind wrappers that count what is used and let a test make it fail.
import { sumBy } from "es-toolkit";
import pg from "pg";
import { clock } from "./clock.ts";
import { cloud } from "./cloud.ts";

/** Of the latest deployment. */
let watchTransaction = (_sql, send) => send();

const { query } = pg.Client.prototype;

pg.Client.prototype.query = function (request, ...rest) {
  const send = () => query.call(this, request, ...rest);
  return request.text?.startsWith("BEGIN") ? watchTransaction(request.text, send) : send();
};

/** What D1 would report of these results of Postgres. */
function metaOf(results) {
  const count = (commands) =>
    sumBy(results.slice(4), ({ command, rowCount }) => (commands.test(command) ? rowCount : 0));
  return { meta: { rows_read: count(/SELECT/), rows_written: count(/INSERT|UPDATE|DELETE/) } };
}

export function watchedD1(db) {
  const watch = {
    queries: 0,
    rowsRead: 0,
    rowsWritten: 0,
    /** Get the SQL of each query or batch, and may throw or wait. `after` runs once it has taken effect. */
    before: null,
    after: null,
    /** Gets what sends each query, and its SQL. It decides when that runs. */
    around: (send, _sql) => send(),
    /** `raw` reports no row counts, so that counting its reads means running it twice. The Free plan always does. */
    countsEveryRead: false,
    /** Reported as the database's size. */
    claimedBytes: null,
    /** Reported as where it runs. */
    claimedRegion: undefined,
    reset: () => Object.assign(watch, { queries: 0, rowsRead: 0, rowsWritten: 0, countsEveryRead: true }),
  };

  async function run(statements, query, counted = async (result) => result) {
    const sql = statements.map((statement) => statement.sql).join(";\n");
    await watch.before?.(sql);
    cloud.query(statements);
    watch.queries += 1;
    const send = async () => {
      const result = await query();
      return { result, metas: [await counted(result)].flat().map(({ meta }) => meta) };
    };
    const { result, metas } = await watch.around(send, sql);
    for (const meta of metas) {
      meta.size_after = watch.claimedBytes ?? meta.size_after;
      meta.served_by_region = watch.claimedRegion;
      watch.rowsRead += meta.rows_read;
      watch.rowsWritten += meta.rows_written;
    }
    cloud.queried(metas, result);
    await watch.after?.(sql);
    return result;
  }

  watchTransaction = (sql, send) => run([{ sql, values: [] }], send, metaOf);

  const wrap = (sql, real, values = []) => ({
    sql,
    values,
    real,
    bind: (...values) => wrap(sql, real.bind(...values), values),
    all: () => run([{ sql, values }], () => real.all()),
    run: () => run([{ sql, values }], () => real.run()),
    raw: (options) =>
      run(
        [{ sql, values }],
        () => real.raw(options),
        () => ((watch.countsEveryRead || cloud.plan === "free") && /^\s*select/i.test(sql) ? real.all() : []),
      ),
  });

  watch.binding = {
    prepare: (sql) => wrap(sql, db.prepare(sql)),
    batch: (statements) => run(statements, () => db.batch(statements.map(({ real }) => real))),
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
    /** Gets what sends each operation, and its method and key. It decides when that runs. */
    around: (send, _method, _key) => send(),
    binding: {},
  };
  for (const method of ["get", "head", "put", "list", "delete"]) {
    watch.binding[method] = async (key, ...rest) => {
      await watch.before?.(method, key);
      cloud.useBucket(method, key);
      watch.operations.push([method, key]);
      const result = await watch.around(() => bucket[method](key, ...rest), method, key);
      await watch.after?.(method, key);
      return result;
    };
  }
  return watch;
}

/** The Worker takes a new stub for each call. */
export const watchedNamespace = (namespace) => ({
  getByName(name, options) {
    cloud.callObject();
    return namespace.getByName(name, options);
  },
});

/** An object's own storage. Its alarms follow the tests' clock, where workerd would fire them by the real one. */
export function watchedState(ctx) {
  const { storage } = ctx;
  const setAlarm = Object.getPrototypeOf(storage).setAlarm.bind(storage);
  const put = Object.getPrototypeOf(storage.kv).put.bind(storage.kv);
  storage.setAlarm = (timeMs) => {
    cloud.writeInObject(timeMs);
    return setAlarm(timeMs - clock.offsetMs);
  };
  storage.kv.put = (key, value) => {
    cloud.writeInObject([key, value]);
    put(key, value);
  };
  return ctx;
}
