import { deployLending, expectBooks } from "../support/stellar.ts";

export const source = "stellar";

export const eventTable = "soroban_events";

export function lists(events) {
  const { topic0, contract, ledger } = events[events.length >> 1];
  const filters = ["", `topic0=${topic0}&contract=${contract}`, `fromLedger=${ledger}&toLedger=${ledger}`];
  return filters.map((filter) => `/v1/soroban/stellar/events?limit=30&${filter}`);
}

/** Patches for `node.set`. */
export const faults = [
  { repeats: true },
  { status: 503 },
  { failureRate: 0.3 },
  { silentPageLimit: 37 },
  { scanCap: 3 },
];

export async function start(variables) {
  const { node, worker } = await deployLending({
    spec: { history: 20 },
    options: { pageLimit: 150 },
    variables: () => variables,
  });
  const head = async () => (await node.act("books")).ledger;
  return {
    worker,
    node,
    // All at once, or the source's own polls would take the pages as they come.
    produce: (amount) => node.act("trade", Array(amount === "pages" ? 24 : 1).fill(20)),
    expectMirrored: () => expectBooks(worker, node),
    repeatDeliveries: () => node.set({ repeats: true }),
    async openGap() {
      await node.set({ status: 503 });
      for (const _ledger of [1, 2, 3, 4]) await node.act("trade", 5);
      await node.set({ retention: 2, status: null });
    },
    stall: async (stalled) => node.set({ stalledAt: stalled ? await head() : null }),
  };
}
