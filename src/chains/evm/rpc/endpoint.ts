import { AdaptiveLimit } from "../../../net/adaptive-limit.ts";
import { Endpoint as BaseEndpoint, type NetHost, type SavedEndpoint } from "../../../net/endpoint.ts";
import { Fault } from "../../../net/fault.ts";
import { BlockedMethodDetector } from "./blocked-methods.ts";
import { HistoryDepth } from "./history-depth.ts";
import type { Message, Outcome } from "./transport.ts";

interface Saved extends SavedEndpoint {
  batchCap: number | null;
  clockChecks: number;
  logCaps?: { blocks: number | null; values: number | null };
}

/** Batches grow with each full one that gets through. That is slow, since one that is too large fails many calls. */
const BATCH_SIZE = { initial: 20, growth: 1.01 };
const BLOCKED_METHOD_COOLDOWN_MS = 30_000;

/** One EVM node: how large a batch it takes, and how far its answers can be trusted. */
export class Endpoint extends BaseEndpoint {
  history = new HistoryDepth();
  /** How often in a row the time inside a call has matched the block's header. */
  clockChecks: number;
  /** For `eth_getLogs`: the blocks in a range, and the addresses or topics in a list. */
  readonly logLimits = { blocks: new AdaptiveLimit({ max: 100_000_000 }), values: new AdaptiveLimit({ max: 1_000 }) };
  readonly #batch: AdaptiveLimit;
  readonly #blockedMethods = new BlockedMethodDetector();
  #largestAnswered = 1;

  constructor(url: string, name: string, host: NetHost) {
    super(url, name, host);
    const { batchCap = null, clockChecks = 0, logCaps } = this.restored as Partial<Saved>;
    this.#batch = new AdaptiveLimit({ ...BATCH_SIZE, max: host.settings.RPC_MAX_BATCH_SIZE });
    this.#batch.cap = batchCap;
    this.clockChecks = clockChecks;
    this.logLimits.blocks.cap = logCaps?.blocks ?? null;
    this.logLimits.values.cap = logCaps?.values ?? null;
  }

  get batchSize(): number {
    return Math.min(this.#batch.value, this.pace.batchSize);
  }

  /** Learns from a reply what size of batch to send, and whether a method is blocked. Gives each message's outcome. */
  learnFromBatch(messages: readonly Message[], reply: Outcome[] | Fault): Outcome[] {
    const sent = messages.length;
    const outcomes = reply instanceof Fault ? messages.map(() => reply) : reply;
    const faults = outcomes.filter((outcome) => outcome instanceof Fault);
    if (!(reply instanceof Fault) || reply.kind === "throttled") {
      const blocked = this.#blockedMethods.note(messages, outcomes);
      if (blocked) this.suspend(BLOCKED_METHOD_COOLDOWN_MS, blocked);
    }

    if (faults.length < sent) this.#largestAnswered = Math.max(this.#largestAnswered, sent);
    if (faults.length === 0 && sent >= this.#batch.value) this.#batch.grow();
    if (sent === 1) return outcomes;

    const refusal = faults.find(({ kind }) => kind === "batch-limit");
    if (refusal) {
      const numbers = refusal.message.match(/(?<!HTTP )\b\d+/g)?.map(Number);
      const stated = numbers?.find((size) => size >= 1 && size < sent);
      this.#batch.refused(sent, stated);
    }
    const oversized = faults.filter(({ kind }) => kind === "oversized").length;
    if (oversized > 0) this.#batch.shrink(Math.max(sent - oversized, sent / 2));
    if (reply instanceof Fault && reply.kind === "timed-out") this.#batch.shrink(sent / 4);
    // A cap in unknown words: the batch failed whole, and none of its size has ever been answered.
    if (reply instanceof Fault && reply.kind === "unknown" && sent > this.#largestAnswered) {
      this.#batch.shrink(Math.max(this.#largestAnswered, sent / 2));
    }
    return outcomes;
  }

  override reset(): void {
    super.reset();
    this.history = new HistoryDepth();
    this.#largestAnswered = 1;
  }

  protected override forgetLimits(): void {
    super.forgetLimits();
    for (const limit of [this.#batch, this.logLimits.blocks, this.logLimits.values]) limit.reset();
    this.clockChecks = 0;
  }

  protected override toSaved(): Saved {
    const logCaps = { blocks: this.logLimits.blocks.cap, values: this.logLimits.values.cap };
    return { ...super.toSaved(), batchCap: this.#batch.cap, clockChecks: this.clockChecks, logCaps };
  }
}
