import { hashOf, type Json, toXdr } from "./scval.ts";

export interface Emitted {
  contract: string;
  topics: Json[];
  data: Json;
}

export interface Transaction {
  events: Emitted[];
  /** Its events are rolled back, and survive only as diagnostics. */
  failed?: boolean;
}

export interface ChainEvent {
  id: string;
  ledger: number;
  contract: string;
  /** As `getEvents` sends it. */
  json: string;
}

export interface ClosedTransaction {
  hash: string;
  failed: boolean;
  events: { contract: string; topic: string[]; value: string }[];
}

export const eventId = (ledger: number, tx: number, op: number, index: number): string =>
  `${String((BigInt(ledger) << 32n) + BigInt(tx * 4096 + op)).padStart(19, "0")}-${String(index).padStart(10, "0")}`;

/** Closed ledgers. Nothing in them ever changes. */
export class Chain {
  readonly first: number;
  readonly events: ChainEvent[] = [];
  readonly #closeTimes: number[] = [];
  readonly #transactions = new Map<number, ClosedTransaction[]>();

  constructor(first: number) {
    this.first = first;
  }

  get latest(): number {
    return this.first + this.#closeTimes.length - 1;
  }

  closeTime(ledger: number): number {
    return this.#closeTimes[ledger - this.first] ?? 0;
  }

  transactions(ledger: number): ClosedTransaction[] {
    return this.#transactions.get(ledger) ?? [];
  }

  close(time: number, transactions: readonly Transaction[]): void {
    this.#closeTimes.push(time);
    if (transactions.length === 0) return;
    const ledger = this.latest;
    const closed = transactions.map(({ events, failed = false }, place) => ({
      hash: hashOf(`${ledger}/${place}`).toString("hex"),
      failed,
      events: events.map(({ contract, topics, data }) => ({ contract, topic: topics.map(toXdr), value: toXdr(data) })),
    }));
    this.#transactions.set(ledger, closed);

    const ledgerClosedAt = new Date(time * 1000).toISOString().replace(".000", "");
    for (const [place, { hash, failed, events }] of closed.entries()) {
      for (const [index, { contract, topic, value }] of failed ? [] : events.entries()) {
        const id = eventId(ledger, place + 1, 0, index);
        const where = { id, ledger, ledgerClosedAt, transactionIndex: place + 1, operationIndex: 0, txHash: hash };
        const event = {
          type: "contract",
          contractId: contract,
          ...where,
          inSuccessfulContractCall: true,
          topic,
          value,
        };
        this.events.push({ id, ledger, contract, json: JSON.stringify(event) });
      }
    }
  }
}
