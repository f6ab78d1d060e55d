import { erc20Abi } from "viem";
import { evmEvents } from "../../../src/index.ts";
import { TOKEN } from "./example.ts";

evmEvents({
  id: "token",
  chainId: 1,
  rpcUrlsVar: "ETH_RPC_URLS",
  contracts: { Token: { abi: erc20Abi, address: TOKEN } },
  interval: "1h",
  series: [
    { id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 6 },
    {
      id: "own",
      event: "Token:Approval",
      value: ({ event }) => (event.args.spender === TOKEN ? 1 : undefined),
      decimals: 0,
    },
    { id: "count", event: "Token:Transfer" },
    // @ts-expect-error: there is no such event
    { id: "a", event: "Token:Swap" },
    // @ts-expect-error: only an Approval has a spender
    { id: "b", event: "Token:Transfer", value: ({ event }) => BigInt(event.args.spender), decimals: 0 },
    // @ts-expect-error: an address is no amount
    { id: "c", event: "Token:Transfer", value: ({ event }) => event.args.to, decimals: 0 },
    // @ts-expect-error: a sum needs its decimals
    { id: "d", event: "Token:Transfer", value: () => 1n },
  ],
});
