import { gt } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import type { Hex } from "viem";
import { expectTypeOf } from "vitest";
import { table } from "../../../src/index.ts";
import { toPgTable } from "../../../src/postgres.ts";

const accounts = toPgTable(table("account", (t) => ({ address: t.hex().primaryKey(), balance: t.bigint() })));

const rows = await drizzle("").select().from(accounts).where(gt(accounts.balance, 1n));

expectTypeOf(rows).toEqualTypeOf<{ address: Hex; balance: bigint | null; readonly source: string }[]>();

// @ts-expect-error: a balance is no text
gt(accounts.balance, "1");
