import { getTableName } from "drizzle-orm";
import { defineStream, type StreamSource } from "../../sync/stream/define.ts";
import { CantonDriver, type CantonOptions } from "./driver.ts";
import { projectContracts } from "./projection.ts";
import { type LedgerEvent, ledgerEvents, ledgerSnapshot } from "./schema.ts";
import { applyCommand, type CantonState, INITIAL_STATE, upgradeState } from "./state.ts";
import { readCantonVariables } from "./variables.ts";

function present({ number: _, table, ...data }: LedgerEvent) {
  return { topic: table, data: { kind: data.payload ? "created" : "archived", ...data } };
}

const archiveTime = ({ at }: LedgerEvent): number | null => Date.parse(at ?? "") / 1000 || null;

/** Mirrors one party's contracts from a participant's JSON Ledger API. */
export function canton(id: string, options: CantonOptions): StreamSource<LedgerEvent, CantonState> {
  const { templates, tables, maxLagSeconds } = options;
  const source = defineStream<LedgerEvent, CantonState>({
    id,
    identity: "canton:json-v2",
    maxLagSeconds,
    endpointVariables: ["CANTON_URL"],
    checkVariables: (env) => void readCantonVariables(env),
    private: true,
    unit: "offset",
    log: { table: ledgerEvents, position: "offset", keysPerPosition: 0, archiveTime },
    projection: {
      version: templates.all.map(({ fields }) => fields),
      tables,
      project: (events, rows) => projectContracts(templates, events, rows),
    },
    tables: [ledgerSnapshot],
    feed: {
      topics: tables.map(getTableName),
      present,
      fingerprint: ({ offset, contractId }) => `${offset}.${contractId.slice(-12)}`,
    },
    initialState: INITIAL_STATE,
    applyCommand,
    syncStatus(status, { jobs }) {
      if (!jobs.some(({ name }) => name === "resume")) return status;
      const partial = "Bootstrapping from the active contracts.";
      return { ...status, partial, underway: partial, dueAt: null, complete: false };
    },
    open: (host) => new CantonDriver(id, host, options),
  });
  return { ...source, upgradeState };
}
