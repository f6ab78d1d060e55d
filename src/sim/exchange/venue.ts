import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { range } from "es-toolkit";
import { Custody } from "./custody.ts";
import { MatchingEngine } from "./engine.ts";
import { SimulatedLedger } from "./ledger.ts";
import { SimulatedLog } from "./log.ts";
import type { ExchangeSpec } from "./options.ts";
import { Traders } from "./traders.ts";

const MOVES_PER_TICK = 2;
const TICKS_PER_CUSTODY_MOVE = 4;
const TICKS_PER_SETTLEMENT = 60;

/** A journal begins with this many seconds of history, so that a demo has something to show. */
const FIRST_TICKS = 1_200;

/** The whole exchange. What it does depends on its seed and on the times that it is given, and on nothing else. */
export class Venue {
  readonly engine = new MatchingEngine();
  readonly log: SimulatedLog;
  readonly ledger: SimulatedLedger;
  readonly #traders: Traders;
  readonly #custody: Custody;
  readonly #journal: string | undefined;
  #ticks = 0;

  constructor({ seed = 1, accounts = 12, logId = "simulated", journal }: ExchangeSpec) {
    this.log = new SimulatedLog(logId);
    this.ledger = new SimulatedLedger(seed);
    this.#traders = new Traders(this.engine, seed, accounts);
    this.#custody = new Custody(this.ledger, seed, this.#traders.accounts);
    this.#journal = journal;
  }

  async replayJournal(nowMicros: number): Promise<void> {
    if (!this.#journal) return;
    if (!existsSync(this.#journal)) {
      appendFileSync(
        this.#journal,
        range(-FIRST_TICKS, 0)
          .map((second) => `${nowMicros + second * 1e6}\n`)
          .join(""),
      );
    }
    for (const line of readFileSync(this.#journal, "utf8").split("\n").filter(Boolean)) await this.#play(Number(line));
  }

  tick(micros: number): Promise<void> {
    if (this.#journal) appendFileSync(this.#journal, `${micros}\n`);
    return this.#play(micros);
  }

  /** One signed batch, unless the moves make too many records for one. */
  trade(moves: number, micros: number): Promise<void> {
    for (let move = 0; move < moves; move++) this.#traders.move();
    return this.log.append(this.engine.drain(), micros);
  }

  moveMoney(micros: number): void {
    this.ledger.nowMicros = micros;
    this.#custody.move();
  }

  settle(micros: number, hash = this.log.tip.hash): void {
    this.ledger.nowMicros = micros;
    this.#custody.settle(this.engine.accounts, { seq: this.log.tip.seq, hash });
  }

  async #play(micros: number): Promise<void> {
    await this.trade(MOVES_PER_TICK, micros);
    if (++this.#ticks % TICKS_PER_CUSTODY_MOVE === 0) this.moveMoney(micros);
    if (this.#ticks % TICKS_PER_SETTLEMENT === 0) this.settle(micros);
  }
}
