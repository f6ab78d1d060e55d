import { onTestFinished } from "vitest";
import { defineConfig, evmEvents, index, table } from "../../src/index.ts";
import { erc20Abi, eventChain, SOURCE, START, TOKEN, ZERO_ADDRESS } from "../worker/events/support.ts";
import { allItems } from "../worker/events/tables-support.ts";
import { directUrl, runInPostgres, schema, storeOption } from "../worker/support/database.ts";

export const accountWith = (more = () => ({})) =>
  table(
    "account",
    (t) => ({ address: t.hex().primaryKey(), balance: t.bigint().notNull(), ...more(t) }),
    (c) => ({ byBalance: index().on(c.balance) }),
  );

/** Adds to each balance, so that an event that is lost or applied twice shows. */
export function tokenConfig(account = accountWith(), more = {}) {
  async function onTransfer({ event: { args }, context: { db } }) {
    for (const [address, amount] of [
      [args.from, -args.value],
      [args.to, args.value],
    ]) {
      await db
        .insert(account)
        .values({ address, balance: amount, ...more })
        .onConflictDoUpdate((row) => ({ balance: row.balance + amount }));
    }
  }
  const contracts = { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } };
  const source = evmEvents({ ...SOURCE, contracts, tables: { account }, on: { "Token:Transfer": onTransfer } });
  return defineConfig({ sources: [source] });
}

export const sync = (worker) => worker.cycle({ steps: ["index"] });

export async function tokenIndexer(variables = {}) {
  const chain = await eventChain({ history: { blocks: 100, transfers: 30, holders: 8 } });
  const worker = await chain.deploy(tokenConfig(), { AUDIT_POINTS: "0", ...variables });
  await sync(worker);
  return { chain, worker };
}

export async function servedBalances(worker) {
  const rows = (await allItems(worker, "/v1/tables/account")).filter(({ address }) => address !== ZERO_ADDRESS);
  return Object.fromEntries(rows.map(({ address, balance }) => [address, balance]));
}

export const storeAt = (url, variables = {}) => storeOption().open({ DATABASE_URL: url, ...variables });

/** A role without any right, and the URL that signs in with it. */
export async function newRole(name, password = "the-password") {
  const role = `${schema}_${name}`;
  await runInPostgres(`CREATE ROLE ${role} LOGIN PASSWORD '${password}'`);
  onTestFinished(() => runInPostgres(`DROP OWNED BY ${role} CASCADE; DROP ROLE ${role}`));
  return { role, url: directUrl.replace("postgres@", `${role}:${encodeURIComponent(password)}@`) };
}
