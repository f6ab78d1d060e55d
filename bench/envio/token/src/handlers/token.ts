import { indexer } from "envio";
import { fields } from "../../../fields.ts";

indexer.onEvent({ contract: "Token", event: "Transfer", fields }, async ({ event, context }) => {
  const { from, to, value } = event.params;
  const [sender, receiver] = await Promise.all([context.Account.get(from), context.Account.get(to)]);
  const left = (sender?.balance ?? 0n) - value;
  context.Account.set({ id: from, balance: left });
  context.Account.set({ id: to, balance: (from === to ? left : (receiver?.balance ?? 0n)) + value });
  const timestamp = fields.block.length > 0 ? event.block.timestamp : 0;
  context.Transfer.set({ id: `${event.block.number}-${event.logIndex}`, timestamp, from, to, value });
});
