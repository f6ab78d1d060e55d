// Runs inside the Worker. Locally its objects share one isolate, so these counts cover them too.
import { env } from "cloudflare:workers";
import type { Config, Plugin } from "../../src/config.ts";
import type { Env } from "../../src/runtime/runtime.ts";

export interface Usage {
  rowsRead: number;
  rowsWritten: number;
  /** Requests to D1 and to R2. */
  roundTrips: number;
  /** The size of the database after the last query. */
  bytes: number;
}

let usage: Usage | null = null;

function count(results: D1Result | D1Result[]): void {
  if (!usage) return;
  usage.roundTrips += 1;
  for (const { meta } of [results].flat()) {
    usage.rowsRead += meta.rows_read;
    usage.rowsWritten += meta.rows_written;
    usage.bytes = meta.size_after;
  }
}

function countResults(prototype: Record<string, (...args: unknown[]) => Promise<D1Result>>, method: string): void {
  const original = prototype[method];
  prototype[method] = async function (...args) {
    const results = (await original?.apply(this, args)) as D1Result;
    count(results);
    return results;
  };
}

function watch(db: D1Database): void {
  const statements = Object.getPrototypeOf(db.prepare(""));
  countResults(Object.getPrototypeOf(db), "batch");
  countResults(statements, "all");
  countResults(statements, "run");

  // `raw` reports no counts, so while they are wanted the same query goes through a method that does.
  const { raw } = statements;
  statements.raw = async function (options: unknown) {
    if (usage && /^\s*(select|with)/i.test(this.statement)) await this.all();
    return raw.call(this, options);
  };
}

function watchBucket(bucket: R2Bucket): void {
  const prototype = Object.getPrototypeOf(bucket);
  for (const method of ["head", "get", "put", "delete", "list"]) {
    const original = prototype[method];
    prototype[method] = function (...args: unknown[]) {
      if (usage) usage.roundTrips += 1;
      return original.apply(this, args);
    };
  }
}

const meterRoutes: Plugin = {
  routes(api) {
    api.put("/bench/meter", (c) => {
      usage = { rowsRead: 0, rowsWritten: 0, roundTrips: 0, bytes: 0 };
      return c.json(usage);
    });
    api.delete("/bench/meter", (c) => {
      const counted = usage;
      usage = null;
      return c.json(counted);
    });
  },
};

/** The config, with routes that start and stop counting what the Worker asks of D1. */
export function metered(config: Config): Config {
  const { DB, FILES } = env as unknown as Required<Env>;
  watch(DB);
  watchBucket(FILES);
  return { ...config, plugins: [...(config.plugins ?? []), meterRoutes] };
}
