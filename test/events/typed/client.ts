import { type Address, erc20Abi, type Hex, parseAbi } from "viem";
import { expectTypeOf } from "vitest";
import { createClient, type SeriesId, type TableName } from "../../../src/client/index.ts";
import { defineConfig, evm, evmEvents, loop, sharePriceApy, table } from "../../../src/index.ts";

const chain = { chainId: 1, rpcUrlsVar: "URLS" };
const Token = { abi: erc20Abi, address: "0x01" } as const;
const account = table("account", (t) => ({
  address: t.hex().primaryKey(),
  balance: t.bigint().notNull(),
  debt: t.bigint(),
  extra: t.json<{ amounts: bigint[] }>().notNull(),
}));
const shared = table("shared", (t) => ({ id: t.integer().primaryKey() }));

const config = defineConfig({
  sources: [
    evm({
      ...chain,
      id: "state",
      series: [
        { id: "supply", address: "0x01", call: "totalSupply() view returns (uint256)", decimals: 6 },
        { id: "treasury", balance: "0x01", decimals: 18 },
      ],
    }),
    evmEvents({
      ...chain,
      id: "token",
      contracts: { Token },
      tables: { account, shared },
      on: { "Token:Transfer": ({ event }) => void expectTypeOf(event.args.value).toEqualTypeOf<bigint>() },
      series: [{ id: "volume", event: "Token:Transfer", value: ({ event }) => event.args.value, decimals: 6 }],
    }),
    evmEvents({ ...chain, id: "other", contracts: { Token }, tables: { shared }, on: {} }),
    evmEvents({
      ...chain,
      id: "plain",
      contracts: { USDCVault: { abi: parseAbi(["event FeeSet(address indexed to, uint24 limit, uint256)"]) } },
    }),
  ],
  derived: [
    {
      id: "share",
      inputs: { part: "treasury", whole: { series: "supply", ago: "1d" } },
      value: (inputs) => {
        expectTypeOf(inputs.part).toEqualTypeOf<number>();
        return inputs.part / inputs.whole;
      },
    },
    sharePriceApy({ id: "apy", sharePrice: "supply", over: "7d" }),
  ],
  routes(app) {
    app.get("/v1/own", (c) => c.json({}));
  },
});

expectTypeOf<SeriesId<typeof config>>().toEqualTypeOf<"supply" | "treasury" | "volume" | "share" | "apy">();
expectTypeOf<TableName<typeof config>>().toEqualTypeOf<"account" | "shared" | "usdc_vault_fee_set">();

const client = createClient<typeof config>("http://localhost:8787");

expectTypeOf((await client.table("account", { where: { balance: { gt: 1n } }, order: "-debt" })).items).toEqualTypeOf<
  { address: Hex; balance: bigint; debt: bigint | null; extra: { amounts: string[] } }[]
>();
expectTypeOf((await client.table("shared")).items).toEqualTypeOf<{ id: number; source: "token" | "other" }[]>();
expectTypeOf((await client.table("usdc_vault_fee_set")).items).toEqualTypeOf<
  {
    block: number;
    logIndex: number;
    ts: number;
    transactionHash: Hex;
    address: Address;
    to: Address;
    argLimit: number;
    arg2: bigint;
  }[]
>();
expectTypeOf((await client.query(["supply", "apy"])).rows[0]?.values).toEqualTypeOf<
  Record<"supply" | "apy", string | null> | undefined
>();
expectTypeOf((await client.snapshot("state", { at: "latest" })).values).toEqualTypeOf<
  Record<"supply" | "treasury", bigint | null>
>();
for await (const update of client.subscribe("token", { topics: ["account"] })) {
  if (update.type !== "events") continue;
  for (const { data } of update.events) if (data.type === "put") expectTypeOf(data.row.balance).toEqualTypeOf<bigint>();
}

// @ts-expect-error: no such series
await client.series("suply");
// @ts-expect-error: no such table
await client.table("accounts");
// @ts-expect-error: no such column
await client.table("account", { order: "-wealth" });
// @ts-expect-error: a bigint column takes a bigint
await client.table("account", { where: { balance: 1 } });
// @ts-expect-error: the table is another source's
client.subscribe("other", { topics: ["account"] });
// @ts-expect-error: no such option
defineConfig({ sources: [], derive: [] });
const call = "balanceOf(address) view returns (uint256)";
const held = { id: "held", address: "0x01", call, args: ["0x02"], decimals: 0 } as const;
evm({ ...chain, id: "x", series: [...["a", "b"].map((id) => ({ ...held, id })), held] });
// @ts-expect-error: the argument is an address
evm({ ...chain, id: "x", series: [held, { ...held, id: "other", args: [1] }] });
// @ts-expect-error: no such option
evm({ ...chain, id: "x", series: [{ ...held, units: "USD" }] });

// A preset's ids are computed, which must not cost the other sources their types.
const token = evmEvents({ ...chain, id: "token", contracts: { Token }, tables: { account }, on: {} });
const mixed = defineConfig({ ...loop(), sources: [...loop().sources, token] });
await createClient<typeof mixed>("").series("any.id");
const { items } = await createClient<typeof mixed>("").table("account");
expectTypeOf(items[0]?.balance).toEqualTypeOf<bigint | undefined>();
await createClient("").table("any", { where: { any: { gt: 1n } }, order: "-any" });
