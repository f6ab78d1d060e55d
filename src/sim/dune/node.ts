/** Dune's Uploads API: append-only, all or nothing, and a credit for every write. Its URL is `DUNE_API_URL`. */
import { applyPatch, type HttpReply, jsonReply, type SimNode, type SimReply, type SimRequest } from "../kind.ts";
import { type Cells, type Columns, definitionSchema, parseRows } from "./table.ts";

export interface DuneSpec {
  apiKey: string;
  namespace: string;
}

/** A status refuses the insert. The others store it, and then lose the reply, garble it, or count one row short. */
export type InsertFault = number | "stored-then-drop" | "stored-then-504" | "short-count";

export interface DuneOptions {
  /** What the next inserts meet, one each; null lets one through. */
  insertFaults?: (InsertFault | null)[];
  /** The next table is created, and the reply is lost. */
  dropsCreate?: boolean;
  /** Every request is refused with this status. */
  down?: number;
  /** How creating a table that exists is answered. Both have been reported. By default 409. */
  existing?: 200 | 409;
  /** `already_existed` is true even of a new table. */
  unreliable?: boolean;
  /** The list of tables is empty, is not there, gets no reply, or has `table_name` in place of `full_name`. */
  listing?: "lagging" | "absent" | "dropped" | "short-names";
  /** Rows are counted by their lines, and neither checked nor kept, so that a benchmark does not time this server. */
  countOnly?: boolean;
}

export interface DuneStats {
  credits: number;
  /** Each write that was carried out, such as `insert loop_series`. */
  writes: string[];
  requests: number;
  bytes: number;
  /** In rows. */
  largestInsert: number;
}

/** A page may be shorter than the `limit` that was asked for. */
const MAX_TABLES_PER_PAGE = 3;

const refuse = (status: number, error: string): HttpReply => jsonReply(status, { error });

const noStats = (): DuneStats => ({ credits: 0, writes: [], requests: 0, bytes: 0, largestInsert: 0 });

export function createNode({ apiKey, namespace }: DuneSpec): SimNode<DuneOptions, DuneStats> {
  const tables = new Map<string, { columns: Columns; rows: Cells[] }>();
  let options: DuneOptions = {};
  let stats = noStats();

  function charge(write: string, credits: number): void {
    stats.writes.push(write);
    stats.credits += credits;
  }

  function list(query: URLSearchParams): SimReply {
    if (options.listing === "dropped") return "drop";
    if (options.listing === "absent") return refuse(404, "not found");
    const entry = (name: string) =>
      options.listing === "short-names" ? { table_name: name } : { full_name: `dune.${namespace}.${name}` };
    const all = options.listing === "lagging" ? [] : [...tables.keys()].map(entry);
    const offset = Number(query.get("offset"));
    const limit = Math.min(Number(query.get("limit") ?? MAX_TABLES_PER_PAGE), MAX_TABLES_PER_PAGE);
    return jsonReply(200, { tables: all.slice(offset, offset + limit) });
  }

  function create(body: string): SimReply {
    const { namespace: owner, table_name, schema } = definitionSchema.parse(JSON.parse(body));
    if (owner !== namespace) return refuse(403, "no permission for this namespace");
    const already_existed = tables.has(table_name);
    if (already_existed && options.existing !== 200) return refuse(409, "This table already exists");
    if (!already_existed) {
      tables.set(table_name, { columns: schema, rows: [] });
      charge(`create ${table_name}`, 10);
    }
    if (options.dropsCreate) {
      options.dropsCreate = false;
      return "drop";
    }
    const full_name = `dune.${namespace}.${table_name}`;
    return jsonReply(already_existed ? 200 : 201, {
      namespace,
      table_name,
      full_name,
      already_existed: already_existed || options.unreliable === true,
    });
  }

  function insert(name: string, table: { columns: Columns; rows: Cells[] }, body: string): SimReply {
    const fault = options.insertFaults?.shift();
    if (typeof fault === "number") return refuse(fault, "the insert was refused");
    const kept = options.countOnly ? [] : parseRows(table.columns, body);
    const rows = options.countOnly ? body.split("\n").length - 2 : kept.length;
    table.rows = table.rows.concat(kept);
    const bytes = Buffer.byteLength(body);
    stats.bytes += bytes;
    charge(`insert ${name}`, Math.max(1, (3 * bytes) / 1e9));
    stats.largestInsert = Math.max(stats.largestInsert, rows);

    if (fault === "stored-then-drop") return "drop";
    if (fault === "stored-then-504") return { status: 504, body: "<html>Gateway Timeout</html>" };
    return jsonReply(200, { rows_written: rows - (fault ? 1 : 0), bytes_written: bytes, name });
  }

  async function route({ method, path, headers, body }: SimRequest): Promise<SimReply> {
    const text = await body();
    // The key is repeated, as a careless gateway would.
    if (headers["x-dune-api-key"] !== apiKey) return refuse(401, `invalid API Key ${headers["x-dune-api-key"]}`);
    if (options.down) return refuse(options.down, "the request was refused");

    const { pathname, searchParams } = new URL(path.replace(/^\/api\/v1/, ""), "http://dune.invalid");
    if (pathname === "/uploads") return method === "GET" ? list(searchParams) : create(text);
    const [, owner, name = "", action] = /^\/uploads\/([^/]+)\/([^/]+)\/(insert|clear)$/.exec(pathname) ?? [];
    const table = tables.get(name);
    if (!table || owner !== namespace || method !== "POST") return refuse(404, "This table was not found");
    if (action === "insert") {
      return headers["content-type"] === "text/csv" ? insert(name, table, text) : refuse(400, "bad content type");
    }
    table.rows = [];
    charge(`clear ${name}`, 1);
    return jsonReply(200, { message: "cleared" });
  }

  return {
    handle(request) {
      stats.requests += 1;
      return route(request).catch((error: Error) => refuse(400, error.message));
    },
    set(patch) {
      options = applyPatch(options, patch);
    },
    stats: () => stats,
    resetStats() {
      stats = noStats();
    },
    actions: {
      tables: () => Object.fromEntries(tables),
      /** As its owner would, on Dune's site. */
      delete: (name: string) => tables.delete(name),
    },
  };
}
