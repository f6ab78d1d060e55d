import type { Hex } from "viem";
import { expectTypeOf } from "vitest";
import { erc20Abi, reconcile, table } from "../../../src/index.ts";

const account = table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull() }));

reconcile(account, async (row, { client, block }) => {
  expectTypeOf(row).toEqualTypeOf<{ address: Hex; balance: bigint }>();
  expectTypeOf(block.number).toEqualTypeOf<bigint>();
  if (row.balance === 0n) return undefined;
  const args = [row.address] as const;
  return { balance: await client.readContract({ address: "0x01", abi: erc20Abi, functionName: "balanceOf", args }) };
});
reconcile(account, () => ({ balance: 1n }));
reconcile(account, async () => undefined);

// @ts-expect-error: a misspelt column
reconcile(account, async () => ({ balanse: 1n }));
// @ts-expect-error: a misspelt column beside a right one
reconcile(account, async () => ({ balance: 1n, balanse: 1n }));
// @ts-expect-error: the wrong type
reconcile(account, async () => ({ balance: "1" }));
// @ts-expect-error: a bare value
reconcile(account, async () => 1n);
