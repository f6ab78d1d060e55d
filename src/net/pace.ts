import { clamp, sumBy } from "es-toolkit";

const SECOND = 1_000;
const MIN_RATE = 1;
/** Above this, pacing no longer holds anything back. */
const MAX_RATE = 10_000;
const PAUSE_MS = 100;
/** A refusal leaves at most this share of the rate. */
const CUT = 0.95;
/** The share by which the rate rises in its first second after a cut. Each further second adds half as much again. */
const FIRST_GROWTH = 0.003;
/** A refusal that comes with a wait can forfeit a whole window of calls, so such a limit is probed less often. */
const FIRST_GROWTH_AFTER_WAIT = FIRST_GROWTH / 20_000;

/** Pacing begins when `refusals` of the latest `requests` were refused. Once refusals proved random, it takes more. */
const THRESHOLD = { requests: 8, refusals: 3, refusalsIfRandom: 7 };
const RANDOM_FOR_MS = 60_000;

/**
 * Learns how many calls a second an endpoint allows. There is no limit until several requests are refused. From then
 * on a refusal cuts the rate to just under what the last second let through, and each second without one raises it.
 */
export class Pace {
  /** Calls a second, or null for no limit. */
  rate: number | null;
  readyAtMs = 0;
  /** When the latest `Retry-After` ends. */
  askedUntilMs = 0;
  #growth = FIRST_GROWTH;
  /** The replies of the last second. */
  #passed: { atMs: number; calls: number }[] = [];
  #reviewedAtMs = 0;
  #cutAtMs = 0;
  #pause = { beganAtMs: 0, count: 0 };
  #latestRefused: boolean[] = [];
  /** The cuts in a row, and the rate that the second of them left. It ends once the rate has risen past that. */
  #cutRun: { fromRate: number; cuts: number } | null = null;
  #randomUntilMs = 0;

  constructor(rate: number | null) {
    this.rate = rate;
  }

  /** A batch larger than the provider's burst would be refused at any rate. */
  get batchSize(): number {
    return this.rate === null ? Number.POSITIVE_INFINITY : Math.max(1, Math.floor(this.rate / 10));
  }

  spend(calls: number, nowMs: number): void {
    // A timer that fired a little late does not forfeit its turn.
    if (this.rate !== null) this.readyAtMs = Math.max(this.readyAtMs, nowMs - 50) + (calls / this.rate) * SECOND;
  }

  record(accepted: number, refused: number, sentAtMs: number, toldToWait: boolean): void {
    const nowMs = Date.now();
    this.#passed = [...this.#passed.filter(({ atMs }) => atMs > nowMs - SECOND), { atMs: nowMs, calls: accepted }];
    if (this.rate === null) this.#watchUnpaced(refused > 0, toldToWait, nowMs);
    else if (refused === 0) this.#speedUp(this.rate, nowMs);
    // A request that was sent before the last pause was refused at the old rate, which has been cut already.
    else if (sentAtMs > this.#pause.beganAtMs) this.#slowDown(this.rate, toldToWait, nowMs);
  }

  get #lastSecondCalls(): number {
    return sumBy(this.#passed, ({ calls }) => calls);
  }

  #watchUnpaced(refused: boolean, toldToWait: boolean, nowMs: number): void {
    this.#latestRefused = [...this.#latestRefused.slice(1 - THRESHOLD.requests), refused];
    if (!refused) return;
    this.#pauseFor(0, nowMs);
    const needed = nowMs < this.#randomUntilMs ? THRESHOLD.refusalsIfRandom : THRESHOLD.refusals;
    if (!toldToWait && this.#latestRefused.filter(Boolean).length < needed) return;

    this.#latestRefused = [];
    // This guess may be far too low, so it grows fast.
    this.#restart(Math.max(6, this.#lastSecondCalls), 0.1, nowMs);
    this.#pauseFor(2, nowMs);
  }

  #speedUp(rate: number, nowMs: number): void {
    // A rate that was not used has not been tested.
    if (nowMs - Math.max(this.#reviewedAtMs, this.#pause.beganAtMs) < SECOND || this.#lastSecondCalls < 0.7 * rate)
      return;
    this.#reviewedAtMs = nowMs;
    const raised = rate * (1 + this.#growth);
    this.rate = raised > MAX_RATE ? null : raised;
    this.#growth = Math.min(0.5, this.#growth * 1.5);
    if (raised > 1.05 * (this.#cutRun?.fromRate ?? 0)) this.#cutRun = null;
  }

  #slowDown(rate: number, toldToWait: boolean, nowMs: number): void {
    if (nowMs - this.#cutAtMs < SECOND) {
      this.#pauseFor(this.#pause.count + 1, nowMs);
      return;
    }
    // A rate that will stay for long is not cut below what did get through.
    const fitting = this.#lastSecondCalls * (toldToWait ? 1 : CUT);
    const lower = Math.max(MIN_RATE, clamp(fitting, (rate * CUT) / 4, rate * CUT));
    this.#pauseFor(0, nowMs);
    // Under a true limit two cuts end the refusals. If slowing down much further does not, they are random, and pacing stops.
    const cuts = (this.#cutRun?.cuts ?? 0) + 1;
    this.#cutRun = { cuts, fromRate: this.#cutRun && cuts > 2 ? this.#cutRun.fromRate : lower };
    const isRandom = cuts >= 5 && lower < 0.6 * this.#cutRun.fromRate;
    this.#restart(isRandom ? null : lower, toldToWait ? FIRST_GROWTH_AFTER_WAIT : FIRST_GROWTH, nowMs);
    if (!isRandom) return;
    this.#cutRun = null;
    this.#randomUntilMs = nowMs + RANDOM_FOR_MS;
  }

  #restart(rate: number | null, growth: number, nowMs: number): void {
    this.rate = rate;
    this.#growth = growth;
    this.#cutAtMs = nowMs;
  }

  #pauseFor(count: number, nowMs: number): void {
    this.#pause = { beganAtMs: nowMs, count };
    this.readyAtMs = Math.max(this.readyAtMs, nowMs + PAUSE_MS * 2 ** count * (1 + Math.random() / 4));
  }
}
