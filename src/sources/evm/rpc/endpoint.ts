import { keccak256, stringToHex } from "viem";
import type { Host } from "../../../engine/source.ts";
import { ceilTo, DAY, HOUR } from "../../../engine/time.ts";
import { Fault } from "./faults.ts";
import { Pace } from "./pace.ts";
import { exchange, type Message, type Outcome } from "./transport.ts";

/** Without `memory` nothing learned outlives the client, and without `count` nothing is counted. */
export type RpcHost = Pick<Host, "settings" | "log" | "redact"> & Partial<Pick<Host, "memory" | "count">>;

/** What is worth knowing after an eviction. */
interface Lessons {
  learnedAtMs: number;
  batchSize: number | null;
  rate: number | null;
  rest: Rest | null;
}

interface Rest {
  untilMs: number;
  reason: string;
  /** The provider asked for it, so not even an operator's retry cuts it short. */
  binding: boolean;
}

/** Plans change, so limits are learned afresh after this. */
const LESSON_MS = DAY * 1000;
const REFUSED_REST_MS = 5 * 60_000;
/** Failed requests in a row that show the endpoint, and not one call, to be at fault. */
const FAILURES_BEFORE_REST = 3;

/** One URL, and what has been learned about it. */
export class Endpoint {
  /** The only part of the URL that may be shown. */
  readonly host: string;
  readonly pace: Pace;
  /** Its chain id has been checked, and it has not failed since. Only then is it given calls. */
  verified = false;
  rest: Rest | null;
  /** Checks that have failed in a row. */
  failedChecks = 0;
  /** The newest block whose state it lacked. Others are preferred up to here, but it may be a hole and not an end. */
  noStateUpTo = -1;

  readonly #url: string;
  readonly #host: RpcHost;
  readonly #memoryKey: string;
  readonly #learnedAtMs: number;
  #batchSize: number | null;
  #failures = 0;
  #saved: string;

  constructor(url: string, host: RpcHost) {
    this.host = new URL(url).host;
    this.#url = url;
    this.#host = host;
    this.#memoryKey = `endpoint:${keccak256(stringToHex(url))}`;
    const stored = host.memory?.get<Lessons>(this.#memoryKey);
    const lessons = stored && Date.now() - stored.learnedAtMs < LESSON_MS ? stored : undefined;
    this.#learnedAtMs = lessons?.learnedAtMs ?? Date.now();
    this.#batchSize = lessons?.batchSize ?? null;
    this.pace = new Pace(lessons?.rate ?? null);
    this.rest = stored?.rest ?? null;
    this.#saved = JSON.stringify(this.#lessons);
  }

  get batchSize(): number {
    const { RPC_MAX_BATCH_SIZE } = this.#host.settings;
    return Math.min(this.#batchSize ?? RPC_MAX_BATCH_SIZE, RPC_MAX_BATCH_SIZE, this.pace.batchSize);
  }

  get restsUntilMs(): number {
    return this.rest?.untilMs ?? 0;
  }

  /** Sends one request and learns from the reply. */
  async send(messages: readonly Message[], onReply: (healthy: boolean) => void): Promise<Outcome[]> {
    const sentAtMs = Date.now();
    this.pace.spend(messages.length, sentAtMs);
    const reply = await exchange(this.#url, messages, this.#host.settings.RPC_TIMEOUT, onReply);
    const outcomes = reply instanceof Fault ? messages.map(() => reply) : reply;
    const faults = outcomes.filter((outcome) => outcome instanceof Fault);
    this.#count("rpc_requests", 1);
    this.#count("rpc_calls", messages.length);

    const throttled = faults.filter(({ kind }) => kind === "throttled").length;
    if (throttled > 0 || !(reply instanceof Fault)) {
      this.pace.record(messages.length - throttled, throttled, sentAtMs, Date.now());
    }
    if (!(reply instanceof Fault)) this.#failures = 0;
    for (const fault of new Map(faults.map((fault) => [fault.kind, fault])).values()) {
      this.#learn(fault, messages.length, sentAtMs);
    }
    return outcomes;
  }

  /** Asks for the chain id: before first use, and again after any rest for a failure. */
  async check(chainId: number, onReply: () => void): Promise<void> {
    const [outcome] = await this.send([{ method: "eth_chainId", params: [] }], onReply);
    if (outcome instanceof Fault) {
      this.countError();
      this.failedChecks += 1;
      this.#restFor(backoffMs(this.failedChecks), outcome.message);
    } else if (Number(outcome?.result) === chainId) {
      this.verified = true;
      this.failedChecks = 0;
      this.rest = null;
    } else {
      this.countError();
      this.#suspend(REFUSED_REST_MS, `it serves chain id ${Number(outcome?.result)}, not ${chainId}`);
    }
  }

  /** Counts a call that failed here, whether the node said so or its answer did not stand up. */
  countError(): void {
    this.#count("rpc_errors", 1);
  }

  forgive(): void {
    if (!this.rest?.binding) this.rest = null;
    this.noStateUpTo = -1;
  }

  save(): void {
    const lessons = JSON.stringify(this.#lessons);
    if (lessons !== this.#saved) this.#host.memory?.put(this.#memoryKey, this.#lessons);
    this.#saved = lessons;
  }

  get #lessons(): Lessons {
    return { learnedAtMs: this.#learnedAtMs, batchSize: this.#batchSize, rate: this.pace.rate, rest: this.rest };
  }

  #count(name: string, amount: number): void {
    this.#host.count?.(name, amount, { endpoint: this.host });
  }

  #learn({ kind, message, retryAfterMs }: Fault, sent: number, sentAtMs: number): void {
    if (retryAfterMs !== undefined) this.#restFor(Math.min(retryAfterMs, LESSON_MS), message, true);
    if (kind === "batch-limit" && sent > 1) {
      const stated = message
        .match(/(?<!HTTP )\b\d+/g)
        ?.map(Number)
        .find((size) => size >= 1 && size < sent);
      this.#batchSize = Math.min(this.#batchSize ?? sent, stated ?? Math.floor(sent / 2));
    } else if (kind === "exhausted") {
      // Daily quotas return at midnight UTC; for monthly ones, looking a few times a day is enough.
      this.#suspend(Math.min(ceilTo(Date.now(), DAY * 1000) - Date.now(), 6 * HOUR * 1000), message);
    } else if (kind === "refused") {
      this.#suspend(REFUSED_REST_MS, message);
    } else if (kind === "unreachable" && this.verified) {
      const timedOut = Date.now() - sentAtMs >= this.#host.settings.RPC_TIMEOUT * 1000;
      if (++this.#failures >= FAILURES_BEFORE_REST || timedOut) this.#suspend(backoffMs(1), message);
    }
  }

  #suspend(ms: number, reason: string): void {
    if (this.verified || ms >= REFUSED_REST_MS) {
      this.#host.log.warn("RPC endpoint set aside", {
        host: this.host,
        reason: this.#clean(reason),
        seconds: Math.ceil(ms / 1000),
      });
    }
    this.verified = false;
    this.#restFor(ms, reason);
  }

  #restFor(ms: number, reason: string, binding = false): void {
    const untilMs = Date.now() + ms;
    if (untilMs > this.restsUntilMs) this.rest = { untilMs, reason: this.#clean(reason), binding };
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
