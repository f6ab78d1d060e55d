import * as subject from "../streams/stellar.subject.ts";
import { lendingConfig } from "../support/stellar.ts";
import { streamWorld } from "./stream.ts";

export const stellarWorld = streamWorld("Soroban", subject, {
  position: "ledger",
  head: async (node) => (await node.act("books")).ledger,
  list: "/v1/lending/activity?limit=1",
  tables: [
    "soroban_events",
    ...["markets", "accounts", "history", "activity", "liquidations"].map((name) => `lending_${name}`),
  ],
  changedConfig: () => lendingConfig({ confirm: 3 }),
});
