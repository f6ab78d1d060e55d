import { digestSync } from "../core/digest.ts";
import type { Logger } from "../core/log.ts";
import type { Meter } from "../core/meter.ts";
import type { Redact } from "../core/secrets.ts";
import type { Settings } from "../core/settings.ts";
import { ceilTo, DAY, HOUR } from "../core/time.ts";
import { backoff } from "./backoff.ts";
import { Fault, type FaultKind } from "./fault.ts";
import { Lane } from "./lane.ts";
import { Pace } from "./pace.ts";

/** The part of a source's `Host` that requests need. */
export interface NetHost {
  settings: Settings;
  log: Logger;
  redact: Redact;
  meter: Meter;
  /** Without it, nothing that is learned outlives the pool. */
  memory?: { get<Value>(key: string): Value | undefined; put(key: string, value: unknown): void };
  count?(name: string, amount: number, labels?: Record<string, string>): void;
}

/** What is kept in the object's storage through an eviction. A protocol may add to it. */
export interface SavedEndpoint {
  learnedAtMs: number;
  rate: number | null;
  verifiedAs: string | null;
  /** The cooldown of the whole endpoint. */
  rest: { untilMs: number; reason: string; askedUntilMs: number } | null;
  /** By lane, when a `Retry-After` ends. */
  retryAt: Record<string, number>;
}

export const ENDPOINT_BACKOFF = { baseMs: 250, maxMs: 20_000 };
const LANE_BACKOFF = { baseMs: 100, maxMs: 10_000 };
const DAY_MS = DAY * 1000;
const REFUSED_COOLDOWN_MS = 5 * 60_000;
const MONTHLY_QUOTA_COOLDOWN_MS = 6 * HOUR * 1000;
/** Failed requests in a row that show the endpoint, and not one call, to be at fault. */
const FAILURES_BEFORE_RECHECK = 3;
/** An endpoint that wasted our time is the last choice for this many times as long. */
const DEPRIORITIZE_FACTOR = 20;

const NO_REPLY: readonly FaultKind[] = ["unreachable", "stalled", "timed-out"];

/** A provider limits a key, whoever uses it, so all the sources in this isolate that use a URL share its pace. */
const paces = new Map<string, Pace>();

/** One URL, and what one source has learned about it. */
export class Endpoint {
  /** Never to be shown. */
  readonly url: string;
  /** Safe to show. */
  readonly name: string;
  readonly pace: Pace;
  /** Applies to every request, beside the request's own lane. */
  readonly overall = new Lane();
  /** The identity that it was found to have. Null before the first check, after failures, and in each new cycle. */
  verifiedAs: string | null;
  /** Identity checks that have failed in a row. */
  failedChecks = 0;
  isOnWrongNetwork = false;
  deprioritizedUntilMs = 0;

  readonly host: NetHost;
  protected readonly restored: Partial<SavedEndpoint>;
  readonly #lanes = new Map<string, Lane>();
  readonly #memoryKey: string;
  #learnedAtMs: number;
  #unreachableInARow = 0;
  #lastSaved: string | undefined;

  constructor(url: string, name: string, host: NetHost) {
    this.url = url;
    this.name = name;
    this.host = host;
    this.#memoryKey = `endpoint:${digestSync([url])}`;
    this.restored = host.memory?.get<SavedEndpoint>(this.#memoryKey) ?? {};
    const { learnedAtMs = Date.now(), rate = null, verifiedAs = null, rest, retryAt = {} } = this.restored;
    this.#lastSaved = JSON.stringify(this.restored);
    this.#learnedAtMs = learnedAtMs;
    this.verifiedAs = verifiedAs;
    this.pace = paces.get(url) ?? new Pace(rate);
    paces.set(url, this.pace);
    if (rest) {
      this.overall.coolDown(rest.untilMs - Date.now(), rest.reason);
      this.overall.askedUntilMs = rest.askedUntilMs;
    }
    for (const [lane, untilMs] of Object.entries(retryAt)) this.#applyRetryAfter(this.lane(lane), untilMs);
  }

  lane(name: string | undefined): Lane {
    if (name === undefined) return this.overall;
    const lane = this.#lanes.get(name) ?? new Lane();
    this.#lanes.set(name, lane);
    return lane;
  }

  /** Takes over a `Retry-After` that another source was given for this URL. */
  syncRetryAfter(): void {
    if (this.pace.askedUntilMs > this.overall.askedUntilMs) this.#applyRetryAfter(this.overall, this.pace.askedUntilMs);
  }

  count(name: string, amount = 1): void {
    this.host.count?.(name, amount, { endpoint: this.name });
  }

  /** Cuts only after redacting, since half of a key is no longer recognised as one. */
  redact(text: string): string {
    return this.host.redact(text).slice(0, 200);
  }

  /** Learns from one request, which has an outcome for each call that it held. */
  learn(outcomes: readonly unknown[], sentAtMs: number, laneName?: string): void {
    const faults = Map.groupBy(
      outcomes.filter((outcome) => outcome instanceof Fault),
      ({ kind }) => kind,
    );
    if (!NO_REPLY.some((kind) => faults.has(kind))) {
      const throttled = faults.get("throttled") ?? [];
      const toldToWait = Boolean(throttled[0]?.retryAfterMs);
      this.pace.record(outcomes.length - throttled.length, throttled.length, sentAtMs, toldToWait);
      this.#unreachableInARow = 0;
    }
    for (const [fault] of faults.values()) this.#learnFault(fault as Fault, sentAtMs, this.lane(laneName));
  }

  /** Backs a lane off after a failure. One that was slow to fail waits for as long again. */
  backOff(lane: Lane, fault: Fault, wastedMs: number): void {
    // Requests that were in flight together fail together, and count as one failure.
    if (lane.failures === 0 || lane.cooldownUntilMs <= Date.now()) lane.failures += 1;
    lane.coolDown(Math.max(backoff(lane.failures, LANE_BACKOFF), wastedMs), this.redact(fault.message));
  }

  /** Sets the whole endpoint aside. Its identity is checked again before further use. */
  suspend(ms: number, message: string): void {
    const reason = this.redact(message);
    // Requests that were in flight together would each log the same line.
    if (this.overall.cooldownUntilMs < Date.now() + ms / 2) {
      this.host.log.warn("RPC endpoint set aside", { host: this.name, reason, seconds: Math.ceil(ms / 1000) });
    }
    this.verifiedAs = null;
    this.overall.coolDown(ms, reason);
  }

  /** For a new cycle. Another node may be behind the URL by now. */
  reset(): void {
    for (const lane of [this.overall, ...this.#lanes.values()]) lane.reset();
    this.verifiedAs = null;
    if (Date.now() - this.#learnedAtMs < DAY_MS) return;
    this.#learnedAtMs = Date.now();
    this.forgetLimits();
  }

  /** Called once a day, since a provider's plan can change. */
  protected forgetLimits(): void {
    this.pace.rate = null;
  }

  /** Writes only what has changed, since the Free plan limits an object's writes. */
  save(): void {
    const saved = this.toSaved();
    const json = JSON.stringify(saved);
    if (json !== this.#lastSaved) this.host.memory?.put(this.#memoryKey, saved);
    this.#lastSaved = json;
  }

  protected toSaved(): SavedEndpoint {
    const nowMs = Date.now();
    const { cooldownUntilMs: untilMs, reason, askedUntilMs } = this.overall;
    const isWorthKeeping = askedUntilMs > nowMs || untilMs > nowMs + ENDPOINT_BACKOFF.maxMs;
    const waiting = [...this.#lanes].filter(([, lane]) => lane.askedUntilMs > nowMs);
    return {
      learnedAtMs: this.#learnedAtMs,
      rate: this.pace.rate && Number(this.pace.rate.toPrecision(2)),
      verifiedAs: this.verifiedAs,
      rest: isWorthKeeping ? { untilMs, reason, askedUntilMs } : null,
      retryAt: Object.fromEntries(waiting.map(([name, lane]) => [name, lane.askedUntilMs])),
    };
  }

  #applyRetryAfter(lane: Lane, untilMs: number, reason = "it asked for a wait with Retry-After"): void {
    lane.askedUntilMs = Math.max(lane.askedUntilMs, untilMs);
    lane.coolDown(untilMs - Date.now(), reason);
  }

  #learnFault({ kind, message, status, retryAfterMs }: Fault, sentAtMs: number, lane: Lane): void {
    const nowMs = Date.now();
    if (retryAfterMs !== undefined) {
      const untilMs = nowMs + Math.min(retryAfterMs, DAY_MS);
      // With the error of one method inside an HTTP 200, the header says nothing of other methods.
      const isForAll = status !== 200 || kind === "throttled";
      this.#applyRetryAfter(isForAll ? this.overall : lane, untilMs, this.redact(message));
      if (isForAll) this.pace.askedUntilMs = Math.max(this.pace.askedUntilMs, untilMs);
    }

    if (kind === "exhausted") {
      const isMonthly = /month|free tier/i.test(message);
      this.suspend(isMonthly ? MONTHLY_QUOTA_COOLDOWN_MS : ceilTo(nowMs, DAY_MS) - nowMs, message);
    } else if (kind === "refused" || kind === "wrong-network") {
      this.suspend(REFUSED_COOLDOWN_MS, message);
    } else if (NO_REPLY.includes(kind)) {
      if (kind === "unreachable" && ++this.#unreachableInARow < FAILURES_BEFORE_RECHECK) return;
      this.deprioritizedUntilMs = Math.max(this.deprioritizedUntilMs, nowMs + DEPRIORITIZE_FACTOR * (nowMs - sentAtMs));
      // The cooldown is short, since one bad call can cause this, and there may be no other endpoint.
      if (kind !== "stalled" && this.verifiedAs) this.suspend(backoff(1, ENDPOINT_BACKOFF), message);
    }
  }
}
