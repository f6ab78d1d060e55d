import { expect } from "vitest";
import { soroban } from "../../../src/chains/soroban/index.ts";
import { defineConfig } from "../../../src/config.ts";
import { deploy } from "../support/deployment.ts";
import { CONTRACTS, START, stellarNode } from "../support/stellar.ts";

export const EVENTS = "/v1/soroban/stellar/events";
export const ALL = Object.values(CONTRACTS);

export const configFor = (contracts, startLedger = START) =>
  defineConfig({ sources: [soroban({ network: "testnet", startLedger, contracts })] });

/** `nodes` and `archives` name endpoints of the one chain, whose options are under `at`. */
export async function start({ spec = { history: 40 }, options, nodes = [""], archives = [], contracts = ALL } = {}) {
  const node = await stellarNode(spec, options);
  const urls = (names) => names.map((name) => `${node.url}/${name}`).join(",");
  const worker = await deploy(configFor(contracts), {
    AUDIT_POINTS: "3",
    STELLAR_RPC_URLS: urls(nodes),
    STELLAR_ARCHIVE_RPC_URLS: urls(archives),
  });
  const stored = () => worker.query("SELECT * FROM soroban_events");
  async function expectAll() {
    expect(await worker.health()).toMatchObject({ status: 200, state: "live" });
    expect((await stored()).length).toBe((await node.act("books")).events);
  }
  return { node, worker, stored, expectAll };
}
