import { range } from "es-toolkit";
import { describe, expect, test } from "vitest";
import { defineConfig } from "../../../src/index.ts";
import { deploy, until } from "../support/deployment.ts";
import { sourceOf, tokenSeries } from "../support/evm.ts";
import { connect, upgrade } from "../support/socket.ts";
import { synced, TOKEN } from "./stream-rig.ts";

describe("limits and bad input", () => {
  test("a bad frame gets an error that names the cause, and the socket stays open", async () => {
    const { worker } = await synced();
    const client = await connect(worker);
    for (const [frame, code, message] of [
      ["{", "bad_frame", /JSON/],
      [new Uint8Array([123, 125]), "bad_frame", /as text/],
      ["null", "bad_frame", /object/],
      ['{"type":"subscribe"}', "bad_frame", /^source/],
      ['{"type":"subscribe","source":"chain","topic":"points"}', "bad_frame", /^topic: no such/],
      ['{"type":"subscribe","source":"chain","cursor":"水"}', "bad_frame", /^cursor: expected/],
      ['{"type":"subscribe","source":"other"}', "not_found", /no source other/],
      ['{"type":"subscribe","source":"chain","topics":["fills"]}', "not_found", /choices: points, changes/],
    ]) {
      client.socket.send(frame);
      expect((await client.next("error")).error).toEqual({ code, message: expect.stringMatching(message) });
    }
    expect((await client.subscribe("chain", { cursor: null })).type).toBe("subscribed");
    expect((await worker.fetch("/v1/stream")).status).toBe(426);
  });

  test("a frame too large, or too many of them, closes the socket", async () => {
    const { worker } = await synced();
    const [large, many] = await Promise.all([connect(worker), connect(worker)]);
    large.socket.send("é".repeat(2_049));
    // Twice the limit, in case the minute turns.
    for (const _ of range(242)) many.send({ type: "unsubscribe", source: "chain" });
    expect((await until(() => large.closed)).code).toBe(1009);
    expect((await until(() => many.closed)).code).toBe(1008);
  });

  test("a socket takes 32 subscriptions", async () => {
    const [series] = tokenSeries(1);
    const sources = range(33).map((index) =>
      sourceOf([{ ...series, id: `s${index}` }], { id: `${index}`.padEnd(48, "x") }),
    );
    const client = await connect(await deploy(defineConfig({ sources })));
    for (const { id } of sources) client.send({ type: "subscribe", source: id });
    expect(await client.next("error")).toMatchObject({ source: sources[32].id, error: { code: "limit" } });
    await until(() => client.frames.filter(({ type }) => type === "subscribed").length === 32);
  });

  test("loopback may fill the hub, which takes 2,000 sockets and leaves room for those with a token", {
    tags: "slow",
  }, async () => {
    const { worker } = await synced({ variables: { READ_TOKEN: TOKEN } });
    const local = { headers: { "CF-Connecting-IP": "127.0.0.1" } };
    for (const _ of range(20)) await Promise.all(range(100).map(() => connect(worker, local)));
    const refused = await upgrade(worker, local);
    expect([refused.status, (await refused.json()).error.message]).toEqual([429, expect.stringMatching(/2000.*full/)]);
    await connect(worker, { token: TOKEN });
  });

  test("one address gets 500 sockets without a token, and a closed one makes room", { tags: "slow" }, async () => {
    const { worker } = await synced({ variables: { READ_TOKEN: TOKEN } });
    const from = (address) => ({ headers: { "CF-Connecting-IP": address } });
    const clients = await Promise.all(range(500).map(() => connect(worker, from("192.0.2.1"))));
    const refused = await upgrade(worker, from("192.0.2.1"));
    expect([refused.status, (await refused.json()).error.code]).toEqual([429, "too_many_sockets"]);
    await connect(worker, from("192.0.2.2"));
    await connect(worker, { ...from("192.0.2.1"), token: TOKEN });
    clients[0].socket.close();
    await until(() => connect(worker, from("192.0.2.1")).catch(() => null));
  });
});
