import { deployExchange, expectEngineMirrored } from "../support/exchange.ts";

export const source = "engine";

export const eventTable = "engine_events";

export function lists(records) {
  const { taker_account: account, market } = JSON.parse(records.find(({ type }) => type === "fill").text).payload;
  const filters = ["", "order=asc", `account=${account}`, `account=${account}&type=fill&market=${market}&order=asc`];
  return filters.map((filter) => `/v1/exchange/events?limit=30&${filter}`);
}

/** Patches for `node.set`. */
export const faults = [
  { repeats: true },
  { stalled: "engine" },
  { spoil: { seq: 60, how: "text" } },
  { spoil: { seq: 90, how: "signature" } },
];

export async function start(variables) {
  const { node, worker } = await deployExchange({ variables });
  // The Free plan's commits are smaller, and so is its day's share of rows.
  const pages = worker.variables.CLOUDFLARE_PLAN === "free" ? 1_300 : 6_200;
  return {
    worker,
    node,
    produce: (amount) => node.act("trade", { records: amount === "pages" ? pages : 40, movesPerBatch: 20 }),
    expectMirrored: () => expectEngineMirrored(worker, node),
    repeatDeliveries: () => node.set({ repeats: true }),
    async openGap() {
      const { seq } = await node.act("heads");
      await node.set({ spoil: { seq: seq + 1, how: "drop" } });
      await node.act("trade", { records: 100 });
    },
    stall: (stalled) => node.set({ stalled: stalled ? "engine" : null }),
  };
}
