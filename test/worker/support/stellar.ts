import { expect } from "vitest";
import { defineConfig } from "../../../src/config.ts";
import { nowSeconds } from "../../../src/core/time.ts";
import { lending } from "../../../src/presets/lending/index.ts";
import * as projected from "../../../src/presets/lending/schema.ts";
import { describeTally } from "../../../src/sync/stream/findings.ts";
import { dumpTables } from "./columns.ts";
import { deploy, followingClock, networks } from "./deployment.ts";
import { countPruned } from "./logs.ts";

export const CONTRACTS = {
  controller: "CAUCMIN5KSXEVZ7NMXR3LZATGD5EFIEUI5XWTFLYRO2R5OTXI22WE5JX",
  pool: "CBXRNDQMAJFG4VUKMKFEMFS75UUXE2SPSNV4LEEFCSNBCN66PYRWBKXO",
  nft: "CAWCSG77AY2W24QZ6ZXLHZU4UXEFHZBM6EI4A4IF7JB5CTY4XND3TI6C",
};

export const START = 1_000;

export const BUSY = { history: 250, traffic: { perLedger: 4, accounts: 25, swingLedgers: 12 } };

export const lendingConfig = (options = {}) =>
  defineConfig({ sources: [lending({ network: "testnet", startLedger: START, ...CONTRACTS, ...options })] });

/** A chain with some history, on which nothing more happens until a test makes it. */
export async function stellarNode(spec = {}, options = {}) {
  const traffic = { perLedger: 3, accounts: 30, swingLedgers: 15 };
  const chain = { seed: 1, history: 60, traffic, startLedger: START, contracts: CONTRACTS, now: nowSeconds() };
  const passphrase = "Test SDF Network ; September 2015";
  return followingClock(
    await networks.mount("stellar", { ...chain, passphrase, ...spec }, { quiet: true, ...options }),
  );
}

export async function deployLending({ spec, options, config, variables } = {}) {
  const node = await stellarNode(spec, options);
  const all = { STELLAR_RPC_URLS: node.url, AUDIT_POINTS: "3", ...variables?.(node) };
  const worker = await deploy(lendingConfig(config), all);
  return { node, worker };
}

/** Reads up to the head and audits, without the rest of a cycle. */
export const sync = (worker) => worker.cycle({ steps: ["index"] });

export async function everyItem(worker, path) {
  const items = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await worker.json(`${path}${path.includes("?") ? "&" : "?"}${cursor && `cursor=${cursor}`}`);
    if (page.error) throw new Error(page.error.message);
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

/** Markets come in the order of their last writes, which depends on where pages end. */
export async function projectedRows(worker) {
  const { watch, ranking, ...replayed } = projected;
  const tables = await dumpTables(worker, replayed);
  return { ...tables, lending_markets: tables.lending_markets.toSorted((a, b) => a.id.localeCompare(b.id)) };
}

export async function auditOf(worker) {
  const [{ state }] = await worker.query("SELECT state FROM tidemark_progress");
  const { audit } = JSON.parse(state);
  return audit && describeTally(audit);
}

/** What the routes say of markets and accounts is what the simulated contracts hold. */
export async function expectState(worker, node) {
  const books = await node.act("books");
  const markets = (await everyItem(worker, "/v1/lending/markets?limit=5")).map(({ id, state }) => [
    id,
    {
      timeMs: String(Date.parse(state.accruedTo)),
      supplyIndex: state.supplyIndex.raw,
      borrowIndex: state.borrowIndex.raw,
      cash: state.cash.raw,
      supplied: state.suppliedShares.raw,
      borrowed: state.borrowedShares.raw,
      revenue: state.revenueShares.raw,
    },
  ]);
  expect(Object.fromEntries(markets)).toEqual(books.markets);

  const accounts = (await everyItem(worker, "/v1/lending/accounts?limit=400")).map((account) => ({
    id: Number(account.id),
    owner: account.owner,
    spoke: account.spoke,
    mode: ["normal", "multiply"].indexOf(account.mode),
    supply: Object.fromEntries(account.supply.map((one) => [one.market, [one.shares.raw, one.liquidationThreshold]])),
    debt: Object.fromEntries(account.debt.map((one) => [one.market, one.shares.raw])),
  }));
  expect(accounts).toEqual(books.accounts.map(({ health, ...account }) => account));
  return books;
}

/** The same, and the whole history too. */
export async function expectBooks(worker, node) {
  const books = await expectState(worker, node);
  const [{ events }] = await worker.query("SELECT count(*) AS events FROM soroban_events");
  expect(events + (await countPruned(worker))).toBe(books.events);

  const liquidations = (await everyItem(worker, "/v1/lending/liquidations")).reverse().map((one) => ({
    account: Number(one.account),
    receiver: one.receiver && Number(one.receiver),
    seized: one.seized.map(({ market, gross, net, feeShares }) => ({
      market,
      gross: gross.raw,
      net: net?.raw,
      feeShares: feeShares?.raw,
    })),
  }));
  const told = books.liquidations.map((one) =>
    one.receiver ? one : { ...one, seized: one.seized.map(({ market, gross }) => ({ market, gross })) },
  );
  expect(liquidations).toEqual(told);

  const badDebts = await everyItem(worker, "/v1/lending/activity?kind=BadDebt");
  expect(badDebts.map(({ account }) => Number(account)).reverse()).toEqual(books.writtenOff);
  return books;
}
