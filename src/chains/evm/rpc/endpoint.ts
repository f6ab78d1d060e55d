import { type Address, isHex, keccak256, stringToHex } from "viem";
import { ceilTo, DAY, HOUR } from "../../../core/time.ts";
import type { Host } from "../../../runtime/source.ts";
import { BatchSize } from "./batch-size.ts";
import { Fault } from "./faults.ts";
import { Pace } from "./pace.ts";
import { Reach } from "./reach.ts";
import { StonewallWatch } from "./stonewall.ts";
import { exchange, type Message, type Outcome } from "./transport.ts";

/** Without `memory` nothing learned outlives the client, and without `count` nothing is counted. */
export type RpcHost = Pick<Host, "settings" | "log" | "redact"> & Partial<Pick<Host, "memory" | "count">>;

/** What is worth knowing after an eviction. */
interface Lessons {
  learnedAtMs: number;
  batchCap: number | null;
  rate: number | null;
  clockChecks: number;
  rest: Rest | null;
}

interface Rest {
  untilMs: number;
  reason: string;
  /** The part that the provider asked for, which not even an operator's retry cuts short. */
  askedUntilMs: number;
}

const DAY_MS = DAY * 1000;
const REFUSED_REST_MS = 5 * 60_000;
const MONTHLY_QUOTA_REST_MS = 6 * HOUR * 1000;
/** Failed requests in a row that show the endpoint, and not one call, to be at fault. */
const FAILURES_BEFORE_REST = 3;
const STONEWALL_REST_MS = 30_000;
/** An endpoint that wasted our time is the last choice for this many times as long. */
const SHUN_FACTOR = 20;

/** One URL, and what has been learned about it. */
export class Endpoint {
  /** The only part of the URL that may be shown. */
  readonly host: string;
  readonly pace: Pace;
  /** How far the search for each contract has got here. A step on the Free plan is too short for some. */
  readonly deployments = new Map<Address, { without: number; withCode: number; confirmed: boolean }>();
  reach = new Reach();
  /** Its chain id has been checked, and it has not failed since. Only then is it given calls. */
  verified = false;
  /** Checks that have failed in a row. */
  failedChecks = 0;
  /** How often in a row the time inside a call has matched the block's header. */
  clockChecks: number;
  rest: Rest | null;
  shunnedUntilMs = 0;

  readonly #url: string;
  readonly #host: RpcHost;
  readonly #memoryKey: string;
  readonly #batch: BatchSize;
  readonly #stonewall = new StonewallWatch();
  #learnedAtMs: number;
  #failures = 0;
  #saved: string;

  constructor(url: string, host: RpcHost) {
    this.host = new URL(url).host;
    this.#url = url;
    this.#host = host;
    this.#memoryKey = `endpoint:${keccak256(stringToHex(url))}`;
    const lessons = host.memory?.get<Lessons>(this.#memoryKey);
    this.#learnedAtMs = lessons?.learnedAtMs ?? Date.now();
    this.#batch = new BatchSize(lessons?.batchCap ?? null);
    this.pace = new Pace(lessons?.rate ?? null);
    this.clockChecks = lessons?.clockChecks ?? 0;
    this.rest = lessons?.rest ?? null;
    this.#saved = JSON.stringify(this.#lessons);
  }

  get batchSize(): number {
    return Math.min(this.#host.settings.RPC_MAX_BATCH_SIZE, this.#batch.most, this.pace.batchSize);
  }

  get restsUntilMs(): number {
    return this.rest?.untilMs ?? 0;
  }

  /** Sends one request and learns from the reply. */
  async send(messages: readonly Message[], onReply: (healthy: boolean) => void): Promise<Outcome[]> {
    const sentAtMs = Date.now();
    this.pace.spend(messages.length, sentAtMs);
    this.#count("rpc_requests", 1);
    this.#count("rpc_calls", messages.length);
    const reply = await exchange(this.#url, messages, this.#host.settings.RPC_TIMEOUT, onReply);
    const outcomes = reply instanceof Fault ? messages.map(() => reply) : reply;
    const faults = Map.groupBy(
      outcomes.filter((outcome) => outcome instanceof Fault),
      ({ kind }) => kind,
    );

    const throttled = faults.get("throttled") ?? [];
    if (throttled.length > 0 || !(reply instanceof Fault)) {
      this.pace.record(
        messages.length - throttled.length,
        throttled.length,
        sentAtMs,
        Boolean(throttled[0]?.retryAfterMs),
      );
      const stonewalled = this.#stonewall.note(messages, outcomes);
      if (stonewalled) this.#suspend(STONEWALL_REST_MS, stonewalled);
    }
    if (!(reply instanceof Fault)) this.#failures = 0;
    if (faults.size === 0) this.#batch.passed(messages.length);
    for (const alike of faults.values()) this.#learn(alike[0] as Fault, alike.length, messages.length, sentAtMs);
    return outcomes;
  }

  /** Asks for the chain id: before first use, in each cycle, and after any rest for a failure. */
  async check(chainId: number, onReply: () => void): Promise<void> {
    const [outcome] = (await this.send([{ method: "eth_chainId", params: [] }], onReply)) as [Outcome];
    const result = outcome instanceof Fault ? null : outcome.result;
    const served = isHex(result) || typeof result === "number" ? Number(result) : Number.NaN;
    if (served === chainId) {
      this.verified = true;
      this.failedChecks = 0;
      return;
    }
    this.countError();
    this.failedChecks += 1;
    const failure = outcome instanceof Fault ? outcome.message : "its chain id is malformed";
    if (Number.isNaN(served)) this.#restFor(backoffMs(this.failedChecks), failure);
    else this.#suspend(REFUSED_REST_MS, `it serves chain id ${served}, not ${chainId}`);
  }

  /** Counts a call that failed here, whether the node said so or its answer did not stand up. */
  countError(): void {
    this.#count("rpc_errors", 1);
  }

  /** Any node may be behind the URL by now. Plans change too, so limits are learned afresh each day. */
  forgive(): void {
    this.rest &&= { ...this.rest, untilMs: this.rest.askedUntilMs };
    this.verified = false;
    this.reach = new Reach();
    this.deployments.clear();
    if (Date.now() - this.#learnedAtMs < DAY_MS) return;
    this.#learnedAtMs = Date.now();
    this.#batch.cap = this.pace.rate = null;
    this.clockChecks = 0;
  }

  save(): void {
    const lessons = JSON.stringify(this.#lessons);
    if (lessons !== this.#saved) this.#host.memory?.put(this.#memoryKey, this.#lessons);
    this.#saved = lessons;
  }

  get #lessons(): Lessons {
    const { clockChecks, rest } = this;
    return { learnedAtMs: this.#learnedAtMs, batchCap: this.#batch.cap, rate: this.pace.rate, clockChecks, rest };
  }

  #count(name: string, amount: number): void {
    this.#host.count?.(name, amount, { endpoint: this.host });
  }

  #learn({ kind, message, retryAfterMs }: Fault, failed: number, sent: number, sentAtMs: number): void {
    const nowMs = Date.now();
    if (retryAfterMs !== undefined) this.#restFor(Math.min(retryAfterMs, DAY_MS), message, true);
    if (kind === "batch-limit") {
      this.#batch.refused(sent, message);
    } else if (kind === "oversized") {
      if (sent > 1) this.#batch.squeeze(Math.max(sent - failed, sent / 2));
    } else if (kind === "exhausted") {
      const daily = !/month|free tier/i.test(message);
      this.#suspend(daily ? ceilTo(nowMs, DAY_MS) - nowMs : MONTHLY_QUOTA_REST_MS, message);
    } else if (kind === "refused") {
      this.#suspend(REFUSED_REST_MS, message);
    } else if (kind === "unreachable" || kind === "timed-out") {
      if (kind === "timed-out" && sent > 1) this.#batch.squeeze(sent / 4);
      if (kind === "unreachable" && ++this.#failures < FAILURES_BEFORE_REST) return;
      // The rest is short, as one bad block can do this, and with no other endpoint this one has to go on.
      this.shunnedUntilMs = Math.max(this.shunnedUntilMs, nowMs + SHUN_FACTOR * (nowMs - sentAtMs));
      if (this.verified) this.#suspend(backoffMs(1), message);
    }
  }

  #suspend(ms: number, reason: string): void {
    // Requests that were under way bring the same news.
    if (this.restsUntilMs < Date.now() + ms / 2) {
      const fields = { host: this.host, reason: this.#clean(reason), seconds: Math.ceil(ms / 1000) };
      this.#host.log.warn("RPC endpoint set aside", fields);
    }
    this.verified = false;
    this.#restFor(ms, reason);
  }

  #restFor(ms: number, reason: string, asked = false): void {
    const untilMs = Date.now() + ms;
    const askedUntilMs = Math.max(this.rest?.askedUntilMs ?? 0, asked ? untilMs : 0);
    const longest = this.rest && this.rest.untilMs >= untilMs ? this.rest : { untilMs, reason: this.#clean(reason) };
    this.rest = { ...longest, askedUntilMs };
  }

  /** Cut only after redacting: half of a key is no longer recognised as one. */
  #clean(text: string): string {
    return this.#host.redact(text).slice(0, 200);
  }
}

/** Exponential, with jitter so that many calls do not return together. */
export function backoffMs(failures: number): number {
  return Math.min(20_000, 125 * 2 ** failures) * (0.5 + Math.random() / 2);
}
