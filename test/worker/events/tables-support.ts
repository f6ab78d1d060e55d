// Tables that are filled by hand, for what does not depend on a chain.
import { expect } from "vitest";
import { defineConfig, evmEvents } from "../../../src/index.ts";
import { rowChecks } from "../../../src/store/user-tables/rows.ts";
import { storedTable } from "../../../src/store/user-tables/table.ts";
import { remove, upsert } from "../../../src/store/write.ts";
import { testStore } from "../support/database.ts";
import { deploy } from "../support/deployment.ts";
import { erc20Abi, SOURCE, START, TOKEN } from "./support.ts";

export const contracts = { Token: { abi: erc20Abi, address: TOKEN, startBlock: START } };

export const idleSource = (id, tables, more = {}) =>
  evmEvents({ ...SOURCE, id, contracts, tables, on: { "Token:Transfer": () => {} }, ...more });

/** The sources never run. */
export async function deployIdle(sources, more = {}) {
  const worker = await deploy(defineConfig({ sources, ...more }), { RPC_URLS: "http://127.0.0.1:1" });
  await worker.fetch("/v1/status");
  return worker;
}

export function fill(declared, source, rows) {
  const stored = storedTable(declared, source);
  return testStore().write([remove(stored), upsert(stored, rows.map(rowChecks(declared).row))]);
}

/** Follows `next` to the end. */
export async function allItems(worker, path, parameters = {}, init = undefined) {
  const items = [];
  for (let cursor; cursor !== null; ) {
    const page = await worker.json(
      `${path}?${new URLSearchParams({ ...parameters, ...(cursor && { cursor }) })}`,
      init,
    );
    expect(page.error).toBeUndefined();
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}
