import { setTimeout as sleep } from "node:timers/promises";
import { TransactionEnvelope } from "@stellar/stellar-sdk/xdr";
import { nowMs } from "../clock.ts";
import { applyPatch, jsonReply, type SimNode, type SimReply, textReply } from "../kind.ts";
import { derive, sequence } from "../random.ts";
import { Chain, type Transaction } from "./chain.ts";
import { getEvents, getLedgers, type HistoryParams, ledgerWindow, OVERLOADED, RpcRefusal } from "./history.ts";
import { openJournal } from "./journal.ts";
import { Books } from "./lending/books.ts";
import { Traffic } from "./lending/traffic.ts";
import { callView, type Invocation, ViewFailure } from "./lending/views.ts";
import { mutated } from "./mutation.ts";
import { toXdr } from "./scval.ts";
import {
  type EndpointOptions,
  LEDGER_SECONDS,
  type StellarOptions,
  type StellarSpec,
  type StellarStats,
} from "./spec.ts";

type Envelope = {
  tx: { tx: { operations: [{ body: { invoke_host_function: { host_function: { invoke_contract: Invocation } } } }] } };
};

type Call = { id: unknown; method: string; params: HistoryParams & { transaction: string } };

const NO_SUCH_METHOD = { code: -32601, message: "method not found" };

const FAILURES: SimReply[] = [
  "drop",
  textReply(503, "Service Unavailable"),
  textReply(200, '{"jsonrpc":"2.0","id":1,"result":{"eve'),
  jsonReply(200, { jsonrpc: "2.0", id: 1, error: OVERLOADED }),
  jsonReply(200, { jsonrpc: "2.0", id: 1, error: { code: -32600, message: "database is locked" } }),
];

/** A Stellar RPC node, on a chain where one lending protocol is all that happens. */
export function createNode(spec: StellarSpec): SimNode<StellarOptions, StellarStats> {
  // A node cannot be asked about the ledger before its first, so the chain is a little older than the protocol.
  const chain = new Chain(spec.startLedger - 1);
  const books = new Books(spec.contracts);
  const traffic = spec.traffic && new Traffic(books, spec.seed, spec.traffic);
  const luck = sequence(derive(spec.seed, "faults"));
  let options: StellarOptions = {};
  let stats: StellarStats = { requests: 0, calls: {}, views: {}, eventsSent: {}, viewsAtOnce: 0 };
  let waitingViews = 0;

  const now = () => Math.floor(nowMs(options.clockOffsetSeconds) / 1000);
  const journal = spec.journal ? openJournal(spec.journal, now()) : undefined;

  function close(time: number, transactions: () => Transaction[]): number {
    books.begin(chain.latest + 1, time);
    chain.close(time, transactions());
    return chain.latest;
  }

  function keepUp(until: number, live: boolean): void {
    for (let time = chain.closeTime(chain.latest) + LEDGER_SECONDS; time <= until; time += LEDGER_SECONDS) {
      if (live) journal?.note(time);
      const isBusy = live || (journal?.liveTimes.has(time) ?? false);
      close(time, () => (options.quiet ? [] : (traffic?.ledger(isBusy) ?? [])));
    }
  }

  /** Closes a ledger ahead of its turn. */
  function closeNow(transactions: () => Transaction[]): number {
    keepUp(now(), true);
    return close(Math.max(now(), chain.closeTime(chain.latest)), transactions);
  }

  function simulateTransaction({ transaction }: { transaction: string }, endpoint: EndpointOptions) {
    const { tx } = TransactionEnvelope.fromXdr(transaction, "base64").toJson() as unknown as Envelope;
    const call = tx.tx.operations[0].body.invoke_host_function.host_function.invoke_contract;
    stats.views[call.function_name] = (stats.views[call.function_name] ?? 0) + 1;
    if (endpoint.refusedViews?.includes(call.function_name)) throw new RpcRefusal(-32603, "internal error");
    if (ledgerWindow(chain, endpoint).latestLedger < chain.latest)
      throw new RpcRefusal(-32603, "ledger state is not ready");
    try {
      return { latestLedger: chain.latest, results: [{ auth: [], xdr: toXdr(callView(books, call, endpoint)) }] };
    } catch (error) {
      if (!(error instanceof ViewFailure)) throw error;
      return { latestLedger: chain.latest, error: `HostError: Error(${error.message})\n\nEvent log (newest first):` };
    }
  }

  function getHealth(endpoint: EndpointOptions) {
    const window = ledgerWindow(chain, endpoint);
    const age = now() - chain.closeTime(window.latestLedger);
    if (age > 30) throw new RpcRefusal(-32603, `latency (${age}s) since last known ledger closed is too high (>30s)`);
    return { status: "healthy", ...window, ledgerRetentionWindow: endpoint.retention ?? 2 ** 31 };
  }

  function runMethod(method: string, params: Call["params"], endpoint: EndpointOptions) {
    if (method === "getEvents") return getEvents(chain, params, endpoint, stats.eventsSent);
    if (method === "getLedgers") return JSON.stringify(getLedgers(chain, params, endpoint));
    if (method === "simulateTransaction") return JSON.stringify(simulateTransaction(params, endpoint));
    if (method === "getHealth") return JSON.stringify(getHealth(endpoint));
    if (method !== "getNetwork") throw new RpcRefusal(NO_SUCH_METHOD.code, NO_SUCH_METHOD.message);
    return JSON.stringify({ passphrase: endpoint.passphrase ?? spec.passphrase, protocolVersion: 25 });
  }

  function answer({ id, method, params }: Call, endpoint: EndpointOptions): { text: string; isRefusal?: boolean } {
    try {
      const sound = runMethod(method, params, endpoint);
      const { mutationRate } = endpoint;
      const damaged =
        mutationRate && ["getEvents", "getLedgers", "simulateTransaction"].includes(method) && luck() < mutationRate;
      const result = damaged ? mutated(sound, luck) : sound;
      return { text: `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}` };
    } catch (error) {
      if (!(error instanceof RpcRefusal)) throw error;
      const { code, message } = error;
      return { text: JSON.stringify({ jsonrpc: "2.0", id, error: { code, message } }), isRefusal: true };
    }
  }

  const madeAt = spec.now ?? now();
  close((journal?.madeAt ?? madeAt) - spec.history * LEDGER_SECONDS, () => []);
  keepUp(madeAt, false);

  return {
    async handle(request) {
      const endpoint = { ...options, ...options.at?.[request.path.slice(1)] };
      const sent: Call | Call[] = JSON.parse(await request.body());
      const calls = [sent].flat();
      const { id, method } = calls[0] as Call;
      stats.requests += 1;
      if (calls.length > (endpoint.batchLimit ?? calls.length)) return textReply(400, "The batch is too large");
      for (const call of calls) stats.calls[call.method] = (stats.calls[call.method] ?? 0) + 1;
      if (endpoint.latencyMs) await sleep(endpoint.latencyMs);
      // Some gateways repeat the URL, key and all.
      if (endpoint.status) return textReply(endpoint.status, `Cannot serve ${request.url}`);
      if (luck() < (endpoint.failureRate ?? 0)) return FAILURES[Math.floor(luck() * FAILURES.length)] ?? "drop";
      if (endpoint.blocked?.includes(method)) {
        const { status, error } = endpoint.blockedWith ?? { status: 200, error: NO_SUCH_METHOD };
        return error ? jsonReply(status, { jsonrpc: "2.0", id, error }) : textReply(status, "Not here");
      }
      if (endpoint.viewLatencyMs && method === "simulateTransaction") {
        stats.viewsAtOnce = Math.max(stats.viewsAtOnce, ++waitingViews);
        await sleep(endpoint.viewLatencyMs);
        waitingViews -= 1;
      }
      keepUp(now(), true);
      const answers = calls.map((call) => answer(call, endpoint));
      const texts = answers.map(({ text }) => text);
      const wait = answers.some(({ isRefusal }) => isRefusal) && endpoint.retryAfterSeconds;
      // JSON-RPC allows any order.
      const body = Array.isArray(sent) ? `[${texts.reverse()}]` : `${texts}`;
      return {
        status: 200,
        body,
        headers: { "content-type": "application/json", ...(wait && { "retry-after": `${wait}` }) },
      };
    },
    set(patch) {
      // The ledgers that are due close under the options that held until now.
      if ("quiet" in patch && options.clockOffsetSeconds !== undefined) keepUp(now(), true);
      options = applyPatch(options, patch);
    },
    stats: () => stats,
    resetStats() {
      stats = { requests: 0, calls: {}, views: {}, eventsSent: {}, viewsAtOnce: 0 };
    },
    actions: {
      /** With health factors as of that time, or else of the last ledger. */
      books(at: number | null) {
        keepUp(now(), true);
        books.begin(chain.latest, at ?? chain.closeTime(chain.latest));
        const report = books.report();
        books.begin(chain.latest, chain.closeTime(chain.latest));
        return { ...report, events: chain.events.filter(({ contract }) => books.owns(contract)).length };
      },
      /** Closes a ledger with these transactions, of which the books know nothing. */
      publish: (transactions: Transaction[]) => closeNow(() => transactions),
      /** Closes a ledger with this many of the usual transactions, or several at once, and gives the last. */
      trade: (counts: number | number[]) =>
        Math.max(...[counts].flat().map((count) => closeNow(() => traffic?.transactions(count) ?? []))),
      /** Moves a token's price, or with no factor makes it stale. Neither leaves an event. */
      price: ({ symbol, factor }: { symbol: string; factor?: number }) => closeNow(() => books.shock(symbol, factor)),
    },
  };
}
