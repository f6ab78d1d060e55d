import { env } from "cloudflare:workers";
import { expect, test } from "vitest";
import { evmEvents, table } from "../../../src/index.ts";
import { archive, listing } from "../archive/support.ts";
import { ADMIN } from "../support/deployment.ts";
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

test("a private source's archive needs a token, and its backup that of the admin", async () => {
  const chain = await eventChain();
  const source = evmEvents({ ...SOURCE, private: true, contracts: { Token } });
  const worker = await chain.deploy(source, { ...NO_AUDIT, READ_TOKEN: "the-read-token" });
  const headers = { Authorization: "Bearer the-read-token" };
  await archive(worker);
  expect((await listing(worker)).tables).toEqual({});
  const { tables } = await listing(worker, headers);
  for (const name of [`${SOURCE.id}_logs`, "token_transfer"]) {
    const [{ url }] = tables[name].files;
    expect((await worker.fetch(url, { headers })).headers.get("Cache-Control")).toBe("private, no-store");
    for (const init of [{}, { method: "HEAD" }, { headers: { Range: "bytes=0-3" } }]) {
      expect((await worker.fetch(url, init)).status).toBe(401);
    }
    expect((await worker.fetch(`/data/${encodeURIComponent(`..${url}`)}`)).status).toBe(404);
    const { etag } = await env.FILES.head(url.slice(1));
    const inBackup = `/admin/backup/object?${new URLSearchParams({ key: url.slice(1), etag })}`;
    const asked = [{}, headers, ADMIN].map((one) => worker.fetch(inBackup, { headers: one }));
    expect((await Promise.all(asked)).map(({ status }) => status)).toEqual([401, 401, 200]);
  }
});
