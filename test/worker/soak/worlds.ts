import * as canton from "../streams/canton.subject.ts";
import * as stellar from "../streams/stellar.subject.ts";
import * as wal from "../streams/wal.subject.ts";
import { asleep } from "../support/exchange.ts";
import { lendingConfig } from "../support/stellar.ts";
import { events } from "./events.ts";
import { grid } from "./grid.ts";
import { streamWorld } from "./stream.ts";

const slowerExchange = () => asleep({ canton: { pollMs: 90_000 }, engine: { pollMs: 90_000 } });

const walWorld = streamWorld("WAL", wal, {
  position: "seq",
  head: async (node) => (await node.act("heads")).seq,
  list: "/v1/exchange/orders?limit=1",
  tables: ["orders", "fills", "triggers", "positions"].map((name) => `engine_${name}`),
  changedConfig: slowerExchange,
});

const cantonWorld = streamWorld("Canton", canton, {
  position: "offset",
  head: async (node) => (await node.act("heads")).offset,
  list: "/v1/exchange/vaults?limit=1",
  tables: [
    ...["vaults", "deposit_receipts", "batch_manifests", "user_batches"],
    ...["withdrawal_requests", "withdrawal_counters"],
  ],
  changedConfig: slowerExchange,
});

const stellarWorld = streamWorld("Soroban", stellar, {
  position: "ledger",
  head: async (node) => (await node.act("books")).ledger,
  list: "/v1/lending/accounts?limit=1",
  tables: ["markets", "accounts", "history", "activity", "liquidations"].map((name) => `lending_${name}`),
  changedConfig: () => lendingConfig({ maxLag: "59s" }),
});

/** A seed's world is the one at its remainder. */
export const WORLDS = [grid, walWorld, cantonWorld, stellarWorld, events];

/** Each of these seeds has found a fault. */
export const KEPT = [25, 47, 74, 214, 309, 404, 574, 1_084, 1_144, 1_229, 5_309, 5_714];
