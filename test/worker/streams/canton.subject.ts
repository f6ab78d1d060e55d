import { deployExchange, expectLedgerMirrored } from "../support/exchange.ts";

export const source = "canton";

export const eventTable = "ledger_events";

/** Patches for `node.set`. */
export const faults = [
  { repeats: true },
  { stalled: "canton" },
  { elementCap: 30 },
  { widestSpan: 40 },
  { cutOff: true },
];

export async function start(variables) {
  const { node, worker } = await deployExchange({ variables });
  return {
    worker,
    node,
    async produce(amount) {
      // Replies of the usual size would be joined into one page.
      if (amount === "pages") await node.set({ elementCap: 100 });
      return node.act("moveMoney", { events: amount === "pages" ? 1_200 : 40 });
    },
    expectMirrored: () => expectLedgerMirrored(worker, node),
    repeatDeliveries: () => node.set({ repeats: true }),
    async openGap() {
      const { offset } = await node.act("moveMoney", { events: 20 });
      await node.act("prune", { upTo: offset });
    },
    stall: (stalled) => node.set({ stalled: stalled ? "canton" : null }),
  };
}
