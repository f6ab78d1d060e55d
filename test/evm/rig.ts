// The client against a simulated node in the same process, on a clock that jumps from timer to timer.
// Rates come out the same here however loaded the machine is.
import { afterEach, beforeEach, vi } from "vitest";
import { RpcClient } from "../../src/chains/evm/rpc/client.ts";
import { readSettings } from "../../src/core/settings.ts";
import { createNode } from "../../src/sim/evm/node.ts";
import { sequence } from "../../src/sim/random.ts";

export const NOW = Date.parse("2026-12-20T12:30:00Z") / 1000;

beforeEach(() => {
  vi.useFakeTimers({ now: NOW * 1000, toFake: ["setTimeout", "clearTimeout", "Date", "performance"] });
  vi.spyOn(Math, "random").mockImplementation(sequence(1));
});

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
  vi.restoreAllMocks();
});

let urls = 0;

/** Clients of one URL share what they learn of its rate. */
export const newUrl = () => `http://127.0.0.1/${++urls}`;

/** `reply` takes a request's body, and gives a status, headers and a body. */
export function clientOf(reply, chainId = 1, url = newUrl()) {
  vi.stubGlobal("fetch", async (_, { body, signal }) => {
    const { body: text, ...init } = await reply(body, signal);
    return new Response(text, init);
  });
  const host = { settings: readSettings({}), log: { warn() {} }, redact: (text) => text };
  return new RpcClient([url], chainId, host);
}

export function rig(spec, options) {
  const node = createNode({ chainId: 1, series: [], ...spec });
  node.set({ latencyMs: 50, ...options });
  const reply = (body, signal) => {
    const abandoned = () => new Promise((_, reject) => signal.addEventListener("abort", reject));
    return node.handle({ url: "", body: async () => body, abandoned });
  };
  return { node, rpc: clientOf(reply, spec.chainId) };
}

/** Does the work within the budget, and gives its result and how long it took. */
export async function timed(rpc, work, budget = { requests: 1e6, seconds: 1e4 }) {
  const startedAtMs = Date.now();
  let seconds = null;
  const done = rpc.within(budget, work).finally(() => {
    seconds = (Date.now() - startedAtMs) / 1000;
  });
  done.catch(() => {});
  while (seconds === null) await vi.advanceTimersToNextTimerAsync();
  return { result: await done, seconds };
}
