import { type Address, erc20Abi, type Hex, parseAbi } from "viem";
import { expectTypeOf } from "vitest";
import { evmEvents, factory, primaryKey, table } from "../../../src/index.ts";
import { testHandlers } from "../../../src/testing.ts";

const source = { id: "x", chainId: 1, rpcUrlsVar: "URLS" };
const account = table("account", (t) => ({
  address: t.hex().primaryKey(),
  balance: t.bigint().notNull(),
  note: t.text(),
}));
const allowance = table(
  "allowance",
  (t) => ({ owner: t.hex(), spender: t.hex(), amount: t.bigint().notNull().default(0n) }),
  (c) => ({ pk: primaryKey({ columns: [c.owner, c.spender] }) }),
);
const unlisted = table("unlisted", (t) => ({ id: t.text().primaryKey() }));
const abi = parseAbi([
  "event Made(address indexed owner, address pool, uint24 fee, (address a, uint8 n)[] parts)",
  "event Named(string indexed name, string text)",
  "event Unnamed(address pool, uint256)",
  "event Set(uint256 a)",
  "event Set(address indexed a, (uint8 x, bool y)[] b)",
]);
const Token = { abi: erc20Abi, address: "0x01" } as const;

const token = evmEvents({
  ...source,
  contracts: {
    Token: { abi: erc20Abi, address: "0x01", filter: { event: "Transfer", args: { to: ["0x02"] } } },
    Other: {
      abi,
      address: factory({ address: "0x01", event: abi[0], parameter: ["pool", "parts.a"] }),
      include: { transaction: ["from", "to"], receipt: ["gasUsed"] },
    },
  },
  tables: { account, allowance },
  on: {
    "Token:Transfer": async ({ event, context: { db, client, contracts } }) => {
      expectTypeOf(event.args).toEqualTypeOf<{ from: Address; to: Address; value: bigint }>();
      expectTypeOf(event.block).toEqualTypeOf<{ number: bigint; hash: Hex; timestamp: bigint }>();
      const { from, to, value } = event.args;
      expectTypeOf(await db.find(account, { address: to })).toEqualTypeOf<{
        address: Hex;
        balance: bigint;
        note: string | null;
      } | null>();
      await db
        .insert(account)
        .values({ address: to, balance: value })
        .onConflictDoUpdate((row) => ({ balance: row.balance + value }));
      expectTypeOf(await db.insert(allowance).values([{ owner: from, spender: to }])).toBeArray();
      await db.update(allowance, { owner: from, spender: to }).set({ amount: 1n });
      const call = { abi: contracts.Token.abi, address: contracts.Token.address } as const;
      expectTypeOf(
        await client.readContract({ ...call, functionName: "balanceOf", args: [to] }),
      ).toEqualTypeOf<bigint>();
      const both = await client.multicall({
        allowFailure: false,
        contracts: [
          { ...call, functionName: "symbol" },
          { ...call, functionName: "decimals" },
        ],
      });
      expectTypeOf(both).toEqualTypeOf<[string, number]>();

      // @ts-expect-error There is no such argument.
      event.args.amount;
      // @ts-expect-error The contract did not ask for it.
      event.transaction.from;
      // @ts-expect-error Nor for this.
      event.transactionReceipt;
      // @ts-expect-error Half of the key is missing.
      await db.find(allowance, { owner: from });
      // @ts-expect-error This is not the key.
      await db.delete(account, { balance: 1n });
      // @ts-expect-error The balance is missing.
      await db.insert(account).values({ address: to });
      // @ts-expect-error It is not a bigint.
      await db.insert(account).values({ address: to, balance: "1" });
      // @ts-expect-error There is no such column.
      await db.insert(account).values({ address: to, balance: 1n, notes: "" });
      // @ts-expect-error Nor here.
      await db.update(account, { address: to }).set((row) => ({ balanse: row.balance }));
      // @ts-expect-error A key cannot be changed.
      await db.update(account, { address: to }).set({ address: from });
      // @ts-expect-error The source does not list it.
      await db.find(unlisted, { id: "" });
      // @ts-expect-error There is no such function.
      await client.readContract({ ...call, functionName: "balance" });
      // @ts-expect-error The argument is missing.
      await client.readContract({ ...call, functionName: "balanceOf" });
    },
    "Other:Made": ({ event }) => {
      expectTypeOf(event.args.fee).toEqualTypeOf<number>();
      expectTypeOf(event.args.parts).toEqualTypeOf<readonly { a: Address; n: number }[]>();
      expectTypeOf(event.transaction).toEqualTypeOf<{ hash: Hex; from: Hex; to: Hex | null }>();
      expectTypeOf(event.transactionReceipt).toEqualTypeOf<{ gasUsed: bigint }>();
    },
    "Other:Named": ({ event }) => expectTypeOf(event.args).toEqualTypeOf<{ name: Hex; text: string }>(),
    "Other:Unnamed": ({ event }) => expectTypeOf(event.args).toEqualTypeOf<readonly [Address, bigint]>(),
    "Other:Set(uint256)": ({ event }) => expectTypeOf(event.args).toEqualTypeOf<{ a: bigint }>(),
    "Other:Set(address indexed a, (uint8 x, bool y)[] b)": ({ event }) =>
      expectTypeOf(event.args.a).toEqualTypeOf<Address>(),
  },
});

// @ts-expect-error There is no such event.
evmEvents({ ...source, contracts: { Token }, on: { "Token:Tranfer": () => {} } });
// @ts-expect-error There is no such contract.
evmEvents({ ...source, contracts: { Token }, on: { "Coin:Transfer": () => {} } });
// @ts-expect-error It is overloaded.
evmEvents({ ...source, contracts: { Other: { abi } }, on: { "Other:Set": () => {} } });
// @ts-expect-error There is no such option.
evmEvents({ ...source, contracts: { Token: { ...Token, startblock: 1 } } });
// @ts-expect-error It is not indexed.
evmEvents({ ...source, contracts: { Token: { ...Token, filter: { event: "Transfer", args: { value: 1n } } } } });
// @ts-expect-error There is no such field.
evmEvents({ ...source, contracts: { Token: { ...Token, include: { block: ["gas"] } } } });
// @ts-expect-error It is no address.
factory({ address: "0x01", event: abi[0], parameter: "fee" });

// An ABI from a JSON file has no literal types, and is checked only when the config loads.
declare const json: { type: string; name: string; inputs: { name: string; type: string }[] }[];
evmEvents({ ...source, contracts: { Any: { abi: json } }, on: { "Any:Thing": ({ event }) => event.args.what } });

const test = testHandlers(token);
await test.emit("Token:Transfer", { args: { from: "0x01", to: "0x02", value: 1n }, block: { number: 5n } });
expectTypeOf(test.rows(account)[0]?.balance).toEqualTypeOf<bigint | undefined>();
// @ts-expect-error The value is missing.
await test.emit("Token:Transfer", { args: { from: "0x01", to: "0x02" } });
