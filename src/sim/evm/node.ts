/** A JSON-RPC node over HTTP: outages, limits and batches. What each method says is in methods.ts. */
import { attempt, delay, sortBy } from "es-toolkit";
import { elapsedMs, nowMs } from "../clock.ts";
import { applyPatch, type HttpReply, type SimNode, type SimReply, type SimRequest } from "../kind.ts";
import { derive, sequence } from "../random.ts";
import { TokenBucket } from "../token-bucket.ts";
import { createChain } from "./chain.ts";
import { batchCapReply, ERRORS, errorReply, outageReply, rateLimitError, tooManyRequests } from "./faults.ts";
import { ledgerActions } from "./logs/actions.ts";
import { Ledger } from "./logs/ledger.ts";
import { createMethods, type View } from "./methods.ts";
import { mutate } from "./mutation.ts";
import type { FlakyKind, NodeOptions, NodeStats } from "./options.ts";
import { type Answer, envelope, RequestFailure, type RpcCall, type RpcError } from "./rpc.ts";
import type { ChainSpec } from "./spec.ts";

const FAULTLESS = { options: {}, strikes: () => false };

const namedLedgers = new Map<string, Ledger>();

function ledgerFor(spec: ChainSpec): Ledger | undefined {
  const { activity } = spec;
  if (activity?.name === undefined) return activity && new Ledger(spec, activity);
  const ledger = namedLedgers.get(activity.name) ?? new Ledger(spec, activity);
  namedLedgers.set(activity.name, ledger);
  return ledger;
}

export function createNode(spec: ChainSpec): SimNode<NodeOptions, NodeStats> {
  const ledger = ledgerFor(spec);
  const chain = createChain(spec, ledger?.state);
  const dice = (seed = spec.seed ?? 0): (() => number) => sequence(derive(seed, "faults"));
  let options: NodeOptions = {};
  let stats = emptyStats();
  let random = dice();
  let bucket: Pick<TokenBucket, "take"> | undefined;
  let inFlight = 0;

  const dispatch = createMethods(spec, chain, ledger, (count) => {
    stats.subCalls += count;
  });

  function strikes(kind: FlakyKind): boolean {
    const share = options.flaky?.[kind];
    return share !== undefined && random() < share;
  }

  function currentView(): View {
    const { clockOffsetSeconds, frozenAt = Infinity, headJitterBlocks, lagBlocks = 0 } = options;
    const now = Math.min(nowMs(clockOffsetSeconds) / 1000, frozenAt);
    const behind = headJitterBlocks ? Math.floor(random() * (headJitterBlocks + 1)) : 0;
    if (!ledger) return { options, strikes, head: Math.max(0, chain.blockAt(now) - behind - lagBlocks) };
    ledger.follow(now);
    const newest = now === frozenAt ? Math.min(ledger.head, chain.blockAt(now)) : ledger.head;
    return { options, strikes, head: chain.blockUpTo(Math.max(0, newest - behind - lagBlocks)) };
  }

  function refuseRequest(calls: RpcCall[], isBatch: boolean, url: string): SimReply | "hang" | undefined {
    const { down, batchCap, rateLimit } = options;
    if (down) return down === "hang" || down === "drop" ? down : outageReply(down, url);
    if (strikes("http503")) return outageReply("http-503", url);
    if (strikes("http429")) return tooManyRequests();
    if (isBatch && batchCap && calls.length > batchCap.size) {
      return batchCapReply(batchCap.style, batchCap.size, calls[0]?.id);
    }
    const wait = rateLimit?.style.startsWith("http-429") && bucket?.take(calls.length);
    if (!wait) return undefined;
    return tooManyRequests(rateLimit?.style === "http-429-retry-after" ? Math.ceil(wait) : undefined);
  }

  function refuseCall({ method }: RpcCall, position: number, bytesSoFar: number): RpcError | undefined {
    const { rateLimit, disabledMethods, maxResponseBytes = Infinity, timeoutAfterItems = Infinity } = options;
    if (rateLimit && !rateLimit.style.startsWith("http-429") && bucket?.take(1)) {
      return rateLimitError(rateLimit.style, rateLimit.callsPerSecond);
    }
    if (disabledMethods?.includes(method)) return ERRORS.methodDisabled;
    if (bytesSoFar > maxResponseBytes) return ERRORS.responseTooLarge;
    return position >= timeoutAfterItems ? ERRORS.requestTimedOut : undefined;
  }

  function answerCall(call: RpcCall, view: View): Answer {
    try {
      const answer = dispatch(call, view);
      if (options.countsAlteredAnswers && answer !== dispatch(call, { ...view, ...FAULTLESS })) stats.alteredAnswers++;
      return answer;
    } catch (error) {
      if (error instanceof RequestFailure) throw error;
      return { ...ERRORS.invalidParams, data: String(error) };
    }
  }

  function answerAll(calls: RpcCall[], isBatch: boolean): HttpReply {
    const view = currentView();
    const items: string[] = [];
    let bytes = 0;
    for (const [position, call] of calls.entries()) {
      const refusal = refuseCall(call, position, bytes);
      if (refusal) stats.refusedCalls++;
      const item = envelope(options.stringIds ? String(call.id) : call.id, refusal ?? answerCall(call, view));
      bytes += item.length;
      const sent = strikes("mutated")
        ? mutate(item, JSON.stringify(call.params).includes('"0x82ad56cb'), random)
        : item;
      if (!(isBatch && strikes("missingItem"))) items.push(sent + " ".repeat(options.paddingBytes ?? 0));
    }
    const joined = (options.shuffleReplies ? shuffle(items, random) : items).join(",");
    const body = isBatch ? `[${joined}]` : joined;
    return { status: 200, body: strikes("truncatedJson") ? body.slice(0, body.length >> 1) : body };
  }

  function respond(body: string, url: string): SimReply | "hang" {
    const [malformed, parsed] = attempt((): unknown => JSON.parse(body));
    if (malformed) return errorReply(200, ERRORS.parse);
    const isBatch = Array.isArray(parsed);
    const calls: unknown[] = isBatch ? parsed : [parsed];
    if (calls.length === 0 || !calls.every(isCall)) return errorReply(200, ERRORS.invalidRequest);

    stats.calls += calls.length;
    stats.largestBatch = Math.max(stats.largestBatch, calls.length);
    for (const { method } of calls) stats.callsByMethod[method] = (stats.callsByMethod[method] ?? 0) + 1;

    const refusedBefore = stats.refusedCalls;
    const refused = (reply: SimReply | "hang"): SimReply | "hang" => {
      stats.refusedRequests++;
      stats.refusedCalls = refusedBefore + calls.length;
      return reply;
    };
    try {
      const refusal = refuseRequest(calls, isBatch, url);
      return refusal ? refused(refusal) : answerAll(calls, isBatch);
    } catch (error) {
      if (error instanceof RequestFailure) return refused(error.reply);
      throw error;
    } finally {
      if (stats.refusedCalls > refusedBefore) stats.hinderedRequests++;
    }
  }

  return {
    async handle(request: SimRequest) {
      stats.requests++;
      stats.maxInFlight = Math.max(stats.maxInFlight, ++inFlight);
      try {
        // Started first, so that working out the reply hides within the latency.
        const latency = options.latencyMs ? delay(options.latencyMs) : undefined;
        const reply = respond(await request.body(), request.url);
        await (reply === "hang" ? request.abandoned() : latency);
        return reply === "hang" ? "drop" : reply;
      } finally {
        inFlight--;
      }
    },
    set(patch) {
      options = applyPatch(options, patch);
      if ("seed" in patch) random = dice(options.seed);
      if ("rateLimit" in patch) bucket = limiterFor(options);
    },
    actions: ledger && ledgerActions(ledger, chain.timeOf),
    stats: () => stats,
    resetStats() {
      stats = emptyStats();
    },
  };
}

function limiterFor({ rateLimit }: NodeOptions): Pick<TokenBucket, "take"> | undefined {
  if (!rateLimit?.window) return rateLimit && new TokenBucket(rateLimit.callsPerSecond);
  let [second, used] = [0, 0];
  return {
    take(count) {
      const now = elapsedMs() / 1000;
      if (Math.floor(now) !== second) [second, used] = [Math.floor(now), 0];
      if (used + count > rateLimit.callsPerSecond) return second + 1 - now;
      used += count;
      return 0;
    },
  };
}

function emptyStats(): NodeStats {
  return {
    requests: 0,
    refusedRequests: 0,
    calls: 0,
    refusedCalls: 0,
    hinderedRequests: 0,
    alteredAnswers: 0,
    callsByMethod: {},
    subCalls: 0,
    largestBatch: 0,
    maxInFlight: 0,
  };
}

function isCall(value: unknown): value is RpcCall {
  return typeof (value as RpcCall | null)?.method === "string";
}

function shuffle(items: string[], random: () => number): string[] {
  const ranked = items.map((item) => ({ item, rank: random() }));
  return sortBy(ranked, ["rank"]).map(({ item }) => item);
}
