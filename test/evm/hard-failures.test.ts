import pLimit from "p-limit";
import { describe, expect, test, vi } from "vitest";
import { clientOf, newUrl, rig, timed } from "./rig.ts";

const ask = (rpc, tag = "latest") => rpc.call({ method: "eth_getBalance", params: ["0x", tag], accept: Number });
const askMany = (rpc, count) => pLimit(160).map(Array(count), () => ask(rpc));
const fine = ({ id }) => ({ id, result: "0x1" });

/** A node that answers a request's calls as `reply` does, and the sizes of the requests that it got. */
function scripted(reply, url) {
  const sizes = [];
  const answer = async (body, signal) => {
    const calls = [JSON.parse(body)].flat();
    if (calls[0].method === "eth_chainId") return { body: JSON.stringify(fine(calls[0])) };
    sizes.push(calls.length);
    await new Promise((resolve) => setTimeout(resolve, 50));
    const items = await reply(calls, signal);
    return { body: items instanceof ReadableStream ? items : JSON.stringify(items) };
  };
  return { rpc: clientOf(answer, 1, url), sizes };
}

describe("an error", () => {
  test.each([
    ["no-state", { code: -32603, message: "Internal error", data: "missing trie node 0a1b" }],
    ["no-state", { code: -32603, message: "upstream failed", data: { originalError: { code: 4444, message: "?" } } }],
    ["no-state", { message: "all upstreams failed", cause: [{ error: { message: "No state available for block" } }] }],
    ["too-heavy", { code: -32015, message: "VM execution error", data: "OutOfGas" }],
  ])("is %s by what lies inside %j", async (kind, error) => {
    const { rpc } = scripted(([{ id }]) => ({ id, error }));
    await expect(timed(rpc, () => ask(rpc))).rejects.toMatchObject({ name: "RpcError", fault: { kind } });
  });

  test.each([
    { code: -32015, message: "VM execution error", data: "Reverted 0xdeadbeef" },
    { code: -32603, message: "Internal error", data: { code: 3, message: "execution reverted", data: "0xdeadbeef" } },
  ])("gives up a revert's data from %j", async (error) => {
    const { rpc } = scripted(([{ id }]) => ({ id, error }));
    const call = { method: "eth_call", params: [], accept: String, recover: ({ kind, data }) => [kind, data] };
    expect((await timed(rpc, () => rpc.call(call))).result).toEqual(["reverted", "0xdeadbeef"]);
  });

  test.each(["Too Many Requests", "slow down"])("that is a bare item saying %j is a rate limit", async (message) => {
    const used = new Map();
    const { rpc } = scripted((calls) =>
      calls.map((call) => {
        const second = Math.floor(Date.now() / 1000);
        used.set(second, (used.get(second) ?? 0) + 1);
        return used.get(second) > 20 ? { code: -32005, message, data: { see: "the dashboard" } } : fine(call);
      }),
    );
    const { result, seconds } = await timed(rpc, () => askMany(rpc, 600));
    expect(result).toEqual(Array(600).fill(1));
    expect(seconds).toBeLessThan(40);
  });
});

describe("an error in unknown words", () => {
  const error = { code: -32099, message: "nicht erlaubt" };

  test("for a whole batch teaches a smaller size", async () => {
    const { rpc, sizes } = scripted((calls) => (calls.length > 2 ? { id: null, error } : calls.map(fine)));
    expect((await timed(rpc, () => askMany(rpc, 1_000))).result).toEqual(Array(1_000).fill(1));
    // 500 is the least. If each call had to find the size for itself, it would be over 1,000.
    expect(sizes.length).toBeLessThan(750);
  });

  test("for the later items of a batch is met by sending those alone", async () => {
    const { rpc } = scripted((calls) => calls.map((call, index) => (index > 0 ? { id: call.id, error } : fine(call))));
    expect((await timed(rpc, () => askMany(rpc, 100))).result).toEqual(Array(100).fill(1));
  });

  test("for one call is handed up quickly once that has failed alone, and sinks no other", async () => {
    const isBad = ({ params }) => params[1].blockHash === "0xbad";
    const { rpc, sizes } = scripted((calls) => (calls.some(isBad) ? { id: null, error } : calls.map(fine)));
    const work = () => Promise.all([ask(rpc, { blockHash: "0xbad" }).catch((error) => error), askMany(rpc, 19)]);
    const { result, seconds } = await timed(rpc, work);
    expect(result).toMatchObject([{ name: "RpcError", fault: { kind: "unknown", code: -32099 } }, Array(19).fill(1)]);
    expect(sizes.at(-1)).toBe(1);
    expect(seconds).toBeLessThan(1);
  });
});

describe("replies that hang", () => {
  const hungBody = (signal) =>
    new ReadableStream({
      type: "bytes",
      start(controller) {
        controller.enqueue(new TextEncoder().encode("[{"));
        signal.addEventListener("abort", () => controller.error(signal.reason));
      },
    });

  test("in a tenth of the bodies hold up no chain of calls for the timeout", async () => {
    let requests = 0;
    const { rpc } = scripted((calls, signal) => (++requests % 10 === 0 ? hungBody(signal) : calls.map(fine)));
    const { seconds } = await timed(rpc, async () => {
      for (let round = 0; round < 5; round++) await askMany(rpc, 160);
    });
    expect(requests).toBeGreaterThan(40);
    expect(seconds).toBeLessThan(12);
  });

  test("all along end the step with the host's name", async () => {
    const { rpc } = rig({}, { down: "hang" });
    await expect(timed(rpc, () => ask(rpc), { requests: 100, seconds: 15 })).rejects.toMatchObject({
      name: "OutageError",
      message: expect.stringContaining("127.0.0.1: no reply within"),
    });
  });

  test.each([3_000, 10_000, 25_000])("are told from those of a node that takes %d ms", async (latencyMs) => {
    const { rpc, node } = rig({}, { latencyMs });
    const head = () => rpc.call({ method: "eth_blockNumber", params: [], accept: Number });
    await timed(rpc, () => pLimit(160).map(Array(2_000), head));
    expect(node.stats().calls).toBeLessThan(2_000 * 1.15);
  });
});

test("two sources on one URL share its rate, and both get their turns", async () => {
  const url = newUrl();
  const { node } = rig({}, { rateLimit: { callsPerSecond: 100, style: "http-429" } });
  const reply = (body) => node.handle({ url: "", body: async () => body });
  const [first, second] = [clientOf(reply, 1, url), clientOf(reply, 1, url)];
  const heads = (rpc, count) =>
    pLimit(160).map(Array(count), () => rpc.call({ method: "eth_blockNumber", params: [], accept: Number }));
  await timed(first, () => heads(first, 1_000));
  expect(second.endpoints[0].pace.rate).toBeCloseTo(100, -2);

  node.resetStats();
  const startedAtMs = Date.now();
  const ended = (rpc) => heads(rpc, 1_500).then(() => (Date.now() - startedAtMs) / 1000);
  const budget = { requests: 1e6, seconds: 1e4 };
  const { result } = await timed(first, () => Promise.all([ended(first), second.within(budget, () => ended(second))]));
  expect(Math.min(...result)).toBeGreaterThan(24);
  expect(Math.max(...result)).toBeLessThan(30 / 0.85);
  expect(node.stats().hinderedRequests / node.stats().requests).toBeLessThan(0.1);
});

test("only fetch itself, and no reply, can say that the platform's limit is reached", async () => {
  const { rpc } = scripted(([{ id }]) => ({ id, error: { code: -32000, message: "Too many subrequests." } }));
  await expect(timed(rpc, () => ask(rpc))).rejects.toMatchObject({ name: "RpcError" });
  vi.stubGlobal("fetch", () => Promise.reject(new Error("Too many subrequests.")));
  await expect(timed(rpc, () => ask(rpc))).rejects.toMatchObject({ name: "PlatformLimitError", limit: "calls" });
});
