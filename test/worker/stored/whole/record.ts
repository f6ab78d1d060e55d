// Fills the whole deployment on the store under test, and gives what it stored, a backup of it and its answers.
import { readdirSync, readFileSync } from "node:fs";
import { omit } from "es-toolkit";
import { expect } from "vitest";
import { chainFor } from "../../../../src/sim/evm/from-source.ts";
import { variablesFor } from "../../../../src/sim/exchange/demo.ts";
import { backup } from "../../backup/rig.ts";
import { eventChain } from "../../events/support.ts";
import { advance, networks } from "../../support/deployment.ts";
import { nodeFor, sourceOf } from "../../support/evm.ts";
import { simulatedExchange } from "../../support/exchange.ts";
import { countPruned } from "../../support/logs.ts";
import { stellarNode } from "../../support/stellar.ts";
import { answersAt, SMALL_MARKET, withUpstreamsGone } from "../scenarios.ts";
import { dumpStorage, packFile } from "../storage.ts";
import { DATA_ROUTES, FILE_ROUTES, gridSeries, HISTORY, RETAINED_ROUTES, STATE_ROUTES, wholeConfig } from "./config.ts";

function readFolder(folder) {
  const paths = ["backup.json", ...readdirSync(`${folder}/data`).map((name) => `data/${name}`)];
  return Object.fromEntries(paths.map((path) => [path, packFile(readFileSync(`${folder}/${path}`))]));
}

export async function recordWhole() {
  const chain = await eventChain({ history: HISTORY });
  const exchange = await simulatedExchange({ accounts: 3 });
  await exchange.act("trade", { records: 30 });
  await advance(120);
  await exchange.act("trade", { records: 15 });
  await exchange.act("moveMoney", { events: 12 });
  const worker = await chain.deploy(wholeConfig(), {
    GRID_URLS: (await nodeFor(chainFor(sourceOf(gridSeries())))).url,
    STELLAR_RPC_URLS: (await stellarNode({ ...SMALL_MARKET, history: 4 })).url,
    ...(await variablesFor(exchange)),
    // It takes no message, so that one stays stored.
    HOOK_URL: (await networks.mount("webhook", {}, { status: 503 })).url,
    PRUNE_ABOVE_MB: "0",
  });
  // The second cycle deletes what the first has archived.
  await worker.cycle();
  await worker.cycle();
  const folder = await backup(worker);
  await worker.post("/admin/pause");

  const atMs = Date.now();
  const answers = await answersAt(worker, [...STATE_ROUTES, ...DATA_ROUTES, ...FILE_ROUTES], atMs);
  for (const [route, { status }] of Object.entries(answers)) expect(status, route).toBe(200);
  expect(answers["/v1/alerts"].body.alerts).toMatchObject([{ state: "firing", undelivered: 1 }]);
  // It changes with the next attempt, which may come at any moment.
  delete answers["/v1/alerts"].body.alerts[0].deliveryError;
  for (const route of RETAINED_ROUTES) expect(answers[route].body.archived, route).toHaveLength(1);
  for (const table of ["tidemark_undo", "tidemark_evm_calls", "tidemark_evm_children", "tidemark_pruned_fills"]) {
    expect(await worker.query(`SELECT * FROM ${table}`), table).not.toEqual([]);
  }
  for (const id of ["events", "stellar", "engine"]) expect(await countPruned(worker, id), id).toBeGreaterThan(0);

  const variables = omit(withUpstreamsGone(worker.variables), ["DATABASE_URL"]);
  return { atMs, variables, answers, storage: await dumpStorage(worker.config), backup: readFolder(folder) };
}
