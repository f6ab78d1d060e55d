import pLimit from "p-limit";
import { describe, expect, test } from "vitest";
import { clientOf, rig, timed } from "./rig.ts";

const ask = (rpc) => rpc.call({ method: "eth_blockNumber", params: [], accept: Number });
const askMany = (rpc, count) => timed(rpc, () => pLimit(160).map(Array(count), () => ask(rpc)));

async function use({ rpc, node }, callsPerSecond, forSeconds) {
  node.resetStats();
  const { seconds } = await askMany(rpc, callsPerSecond * forSeconds);
  const { requests, hinderedRequests } = node.stats();
  return { used: forSeconds / seconds, refused: hinderedRequests / requests };
}

function expectThrifty({ used, refused }) {
  expect(used).toBeGreaterThanOrEqual(0.85);
  expect(refused).toBeLessThanOrEqual(0.1);
}

describe.each([10, 100])("a provider capped at %d calls a second", (callsPerSecond) => {
  const limits = ["http-429", "http-429-retry-after", "per-item-429", "code-32007"].flatMap((style) => [
    [style, false],
    [style, true],
  ]);

  test.each(limits)("by %s, in fixed windows: %s, is well used and seldom refuses", async (style, window) => {
    // There each refusal forfeits a whole window, so finding the limit weighs more.
    const seconds = window && style === "http-429-retry-after" ? 60 : 30;
    expectThrifty(await use(rig({}, { rateLimit: { callsPerSecond, style, window } }), callsPerSecond, seconds));
  });

  test.each([5, 400])("is so at %d ms a request too", async (latencyMs) => {
    const rateLimit = { callsPerSecond, style: "http-429" };
    expectThrifty(await use(rig({}, { rateLimit, latencyMs }), callsPerSecond, 60));
  });
});

test.each([20, 500])("a cap that changes from 100 to %d is followed", async (callsPerSecond) => {
  const setUp = rig({}, { rateLimit: { callsPerSecond: 100, style: "http-429" } });
  await use(setUp, 100, 10);
  setUp.node.set({ rateLimit: { callsPerSecond, style: "http-429" } });
  await use(setUp, callsPerSecond, 10);
  expectThrifty(await use(setUp, callsPerSecond, 20));
});

test("a cap that comes with Retry-After is followed upwards too, within a minute", async () => {
  const limitOf = (callsPerSecond) => ({ rateLimit: { callsPerSecond, style: "http-429-retry-after", window: true } });
  const setUp = rig({}, limitOf(20));
  await use(setUp, 20, 10);
  setUp.node.set(limitOf(100));
  expect(20 / (await use(setUp, 100, 20)).used).toBeLessThan(60);
  expectThrifty(await use(setUp, 100, 60));
});

test.each([0.01, 0.05, 0.15, 0.3])("refusals of %d at random are not taken for a cap", async (http429) => {
  for (const seed of [1, 2, 3]) {
    const { seconds } = await askMany(rig({}, { flaky: { http429 }, seed }).rpc, 10_000);
    expect(10_000 / seconds).toBeGreaterThan(200);
  }
});

test.each([
  ["seconds", () => "3"],
  ["a date", () => new Date(Date.now() + 3_900).toUTCString()],
])("Retry-After as %s is obeyed", async (_, header) => {
  const times = [];
  const rpc = clientOf((body) => {
    if (times.push(Date.now()) === 2) return { status: 429, headers: { "retry-after": header() }, body: "" };
    return { body: JSON.stringify({ id: JSON.parse(body).id, result: "0x1" }) };
  });
  await askMany(rpc, 1);
  expect(times[2] - times[1]).toBeGreaterThanOrEqual(2_900);
  expect(times[2] - times[1]).toBeLessThan(4_000);
});

test("a long Retry-After ends the step, and outlasts an operator's retry", async () => {
  let requests = 0;
  const rpc = clientOf(() => ({ status: 429, headers: { "retry-after": "600" }, body: `${++requests}` }));
  const untilMs = expect.closeTo(Date.now() + 600_000, -2);
  await expect(askMany(rpc, 1)).rejects.toMatchObject({ name: "OutageError", untilMs });
  rpc.reset();
  await expect(askMany(rpc, 1)).rejects.toMatchObject({ name: "OutageError", untilMs });
  expect(requests).toBe(1);
});
