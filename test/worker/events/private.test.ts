import { expect, test } from "vitest";
import { evmEvents, table } from "../../../src/index.ts";
import { NO_AUDIT, sync, Token } from "./logs-support.ts";
import { eventChain, SOURCE } from "./support.ts";

test("a private source's failed handler shows none of its rows in public", async () => {
  const client = table("client", (t) => ({ name: t.text().primaryKey() }));
  const on = { "Token:Transfer": ({ context }) => context.db.insert(client).values({ name: "Confidential Ltd" }) };
  const chain = await eventChain();
  const source = evmEvents({ ...SOURCE, private: true, contracts: { Token }, tables: { client }, on });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  expect((await worker.health()).reason).toContain("Token:Transfer failed at block");
  expect((await worker.json("/v1/tables/other")).error.message).not.toContain("client");
  for (const path of ["/health", "/v1/status", "/v1/runs", "/metrics"]) {
    expect(await (await worker.fetch(path)).text(), path).not.toContain("Confidential");
  }
});
