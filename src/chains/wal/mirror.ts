import { EndpointPool } from "../../net/pool.ts";
import type { Host } from "../../runtime/source.ts";
import type { Database } from "../../store/database.ts";
import { pull } from "./client.ts";
import type { WalPage } from "./format.ts";
import type { WalProjection } from "./projection.ts";
import { readWalVariables } from "./variables.ts";
import { Verifier } from "./verify.ts";

/** What reading, chores and audits all work with. */
export interface Mirror {
  db: Database;
  logId: string;
  verifier: Verifier;
  projection: WalProjection;
  pool: EndpointPool;
  /** A page with a timeout of its own is one that the caller can do without, and is asked for only once. */
  pull(after: number, limit: number, patience?: { waitMs?: number; timeoutSeconds?: number }): Promise<WalPage>;
}

export function openMirror(host: Host, projection: WalProjection): Mirror {
  const variables = readWalVariables(host.env);
  const pool = new EndpointPool([variables.url], host, { outageMessage: "The engine cannot be read." });
  return {
    pool,
    db: host.db,
    logId: variables.logId,
    verifier: new Verifier(variables.logId, variables.keys),
    projection,
    pull: (after, limit, { waitMs = 0, timeoutSeconds } = {}) => {
      const query = { after_seq: after, limit, wait_ms: waitMs };
      const options = timeoutSeconds ? { lane: "optional", attempts: 1 } : { holdMs: waitMs };
      return pool.request((connection) => pull(connection, variables, query, timeoutSeconds), options);
    },
  };
}
