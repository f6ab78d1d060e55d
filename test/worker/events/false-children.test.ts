// A contract is a factory's child only by an announcement that is stored, whatever else a node has said meanwhile.
import { numberToHex, parseAbiItem } from "viem";
import { expect, onTestFinished, test, vi } from "vitest";
import { defineConfig, factory } from "../../../src/index.ts";
import { until } from "../support/deployment.ts";
import { expectLive, NO_AUDIT, recorder, seenRows, sync } from "./logs-support.ts";
import { eventChain, FACTORY, holder, logOf, START } from "./support.ts";

const listed = "event Listed(address member)";
const ping = "event Ping(uint256 number)";
const [member, stranger] = [1, 2].map(holder);
const block = (...logs) => ({ transactions: [{ logs }] });
const pings = (number) => block(logOf(member, ping, [number]), logOf(stranger, ping, [number]));
const seenPings = async () => (await seenRows()).map(({ address, args }) => [address, args]);

const members = factory({ address: FACTORY, event: parseAbiItem(listed), parameter: "member" });
const source = recorder({ Member: { abi: [parseAbiItem(ping)], address: members, startBlock: START } }, [
  "Member:Ping",
]);

async function following() {
  const chain = await eventChain({ history: [block(logOf(FACTORY, listed, [member])), {}] });
  const worker = await chain.deploy(source, NO_AUDIT);
  await sync(worker);
  return { chain, worker };
}

/** Passes the next reply with the factory's logs that names the address through `change`. */
function onceOnAnnouncement(address, change) {
  const intercepted = { isDone: false };
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const response = await real(url, init);
    if (intercepted.isDone || !["eth_getLogs", FACTORY].every((part) => `${init?.body}`.includes(part)))
      return response;
    const text = await response.text();
    if (!text.includes(address.slice(2))) return new Response(text);
    intercepted.isDone = true;
    return new Response(await change(text));
  });
  onTestFinished(() => spy.mockRestore());
  return intercepted;
}

test("an announcement that a reorg takes back while its block is being read makes no child", async () => {
  const { chain, worker } = await following();
  const intercepted = onceOnAnnouncement(stranger, async (text) => {
    await chain.node.act("reorg", { depth: 1, stretches: [pings(1n)] });
    return text;
  });
  await chain.mine(block(logOf(FACTORY, listed, [stranger])));
  await worker.cycleUntilHealthy();
  await chain.mine(pings(2n));
  await sync(worker);

  expect(intercepted.isDone).toBe(true);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual([
    [member, "1"],
    [member, "2"],
  ]);
});

test("an announcement that only an audit is told of makes no child", async () => {
  const { chain, worker } = await following();
  // Once its block is final, no poll reads the announcement again.
  await chain.mine({ blocks: 300 });
  await sync(worker);
  const intercepted = onceOnAnnouncement(member, (text) => text.replaceAll(member.slice(2), stranger.slice(2)));
  await worker.command({ name: "audit", range: [START, START + 2] });
  await chain.mine(pings(1n));
  await sync(worker);

  expect(intercepted.isDone).toBe(true);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual([[member, "1"]]);
});

test("an announcement in a stored block, from a node on another branch, makes no child", async () => {
  const { chain, worker } = await following();
  const { hash } = await chain.header(START);
  const intercepted = onceOnAnnouncement(member, (text) =>
    text.replaceAll(member.slice(2), stranger.slice(2)).replaceAll(hash, `0x${"ab".repeat(32)}`),
  );
  await chain.mine({});
  await sync(worker);
  await chain.mine(pings(1n));
  await sync(worker);

  expect(intercepted.isDone).toBe(true);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual([[member, "1"]]);
});

test("a read that a failed step has left running drops no child that a later step has stored", {
  tags: "slow",
}, async () => {
  const { chain, worker } = await following();
  const head = await chain.mine(pings(1n), { blocks: 100 });
  let isHeld = false;
  let isReleased = false;
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    if (`${init?.body}`.includes(`"toBlock":"${numberToHex(head)}"`)) {
      isHeld = true;
      await until(() => isReleased);
    }
    return real(url, init);
  });
  onTestFinished(() => spy.mockRestore());
  worker.store.before = async ({ tables }) => {
    if (!tables.some((name) => name.includes("seen"))) return;
    worker.store.before = null;
    await until(() => isHeld);
    await chain.node.act("mine", [block(logOf(FACTORY, listed, [stranger]))]);
    throw new Error("The database is busy");
  };
  const stored = Promise.withResolvers();
  worker.store.after = ({ writes }) => {
    if (writes.some(({ rows }) => rows?.[0]?.address === stranger)) stored.resolve();
  };
  const synced = sync(worker);
  await until(() => isHeld);
  // The next step either stores the child, or waits for the read.
  await Promise.race([stored.promise, scheduler.wait(4_000)]);
  isReleased = true;
  await synced;
  await scheduler.wait(500);
  await chain.mine(pings(2n));
  await sync(worker);

  expect(isHeld).toBe(true);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual([
    [member, "1"],
    [member, "2"],
    [stranger, "2"],
  ]);
});

test("an announcement that an added factory's history has only on another branch makes no child", async () => {
  const chain = await eventChain({ history: [block(logOf(FACTORY, listed, [member])), pings(1n), {}] });
  const worker = await chain.deploy(recorder(), NO_AUDIT);
  await sync(worker);
  const otherHash = `0x${"ab".repeat(32)}`;
  const [first, second] = await Promise.all([START, START + 1].map(chain.header));
  const intercepted = { replies: 0 };
  const real = globalThis.fetch;
  // The replies of one attempt: the factory's logs, and then those of its children.
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const response = await real(url, init);
    if (!`${init?.body}`.includes("eth_getLogs") || intercepted.replies === 2) return response;
    const text = await response.text();
    const { hash } = [first, second][intercepted.replies];
    if (!text.includes(hash)) return new Response(text);
    intercepted.replies += 1;
    return new Response(text.replaceAll(member.slice(2), stranger.slice(2)).replaceAll(hash, otherHash));
  });
  onTestFinished(() => spy.mockRestore());
  await worker.redeploy(defineConfig({ sources: [source] }));
  await worker.cycleUntilHealthy();
  await chain.mine(pings(2n));
  await sync(worker);

  expect(intercepted.replies).toBe(2);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual([
    [member, "1"],
    [member, "2"],
  ]);
});

test("an announcement that a reread does not find again takes its child with it", async () => {
  const chain = await eventChain({
    history: [block(logOf(FACTORY, listed, [member])), pings(1n), { blocks: 300 }, pings(2n)],
  });
  const worker = await chain.deploy(source, NO_AUDIT);
  onceOnAnnouncement(member, (text) => text.replaceAll(member.slice(2), stranger.slice(2)));
  await sync(worker);
  expect(await seenPings()).toContainEqual([stranger, "2"]);

  await worker.command({ name: "reread", range: [START, START + 2] });
  await chain.mine(pings(3n));
  await sync(worker);
  await expectLive(worker, chain);
  expect(await seenPings()).toEqual(["1", "2", "3"].map((number) => [member, number]));
});

test("a child that is found while one of its events is out of the config has that event read when it returns", async () => {
  const pong = "event Pong(uint256 number)";
  const contracts = { Member: { abi: [ping, pong].map(parseAbiItem), address: members, startBlock: START } };
  const config = (...events) => defineConfig({ sources: [recorder(contracts, events)] });
  const announced = [member, stranger].map((address) => block(logOf(FACTORY, listed, [address])));
  const chain = await eventChain({ history: [...announced, pings(1n), { blocks: 300 }] });
  const worker = await chain.deploy(config("Member:Ping", "Member:Pong"), NO_AUDIT);
  const real = globalThis.fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation(async (url, init) => {
    const text = await (await real(url, init)).text();
    return new Response(text.replaceAll(stranger.slice(2), member.slice(2)));
  });
  onTestFinished(() => spy.mockRestore());
  await sync(worker);
  spy.mockRestore();
  expect(await seenPings()).toEqual([[member, "1"]]);

  await worker.redeploy(config("Member:Pong"));
  await worker.command({ name: "reread", range: [START, START + 2] });
  await worker.redeploy(config("Member:Ping", "Member:Pong"));
  await worker.cycleUntilHealthy();
  expect(await seenPings()).toEqual([
    [member, "1"],
    [stranger, "1"],
  ]);
});
