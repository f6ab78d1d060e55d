import { indexer } from "envio";
import { fields } from "../../../fields.ts";

const pairCreated = { contract: "Factory", event: "PairCreated", fields: { block: [] } };

indexer.contractRegister(pairCreated, async ({ event, context }) => {
  context.chain.Pair.add(event.params.pair);
});

indexer.onEvent(pairCreated, async ({ event, context }) => {
  context.Pool.set({ id: event.params.pair, swaps: 0, volume0: 0n });
});

indexer.onEvent({ contract: "Pair", event: "Swap", fields }, async ({ event, context }) => {
  const amount0 = event.params.amount0In + event.params.amount0Out;
  const pool = await context.Pool.getOrThrow(event.srcAddress);
  context.Pool.set({ ...pool, swaps: pool.swaps + 1, volume0: pool.volume0 + amount0 });
  const timestamp = fields.block.length > 0 ? event.block.timestamp : 0;
  context.Swap.set({ id: `${event.block.number}-${event.logIndex}`, timestamp, pool: pool.id, amount0 });
});
