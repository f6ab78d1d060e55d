import { type Json, sha256, toXdr } from "./scval.ts";

export interface Emitted {
  contract: string;
  topics: Json[];
  data: Json;
}

export interface Transaction {
  events: Emitted[];
  /** Its events are rolled back, and survive only as diagnostics. */
  failed?: boolean;
  /** Charges and refunds, which stand whether or not it fails. */
  fees?: (Emitted & { stage: Stage })[];
}

export type Stage = "before_all_txs" | "after_tx" | "after_all_txs";

export interface ChainEvent {
  id: string;
  ledger: number;
  contract: string;
  /** As `getEvents` sends it. */
  json: string;
}

export interface EncodedEvent {
  contract: string;
  topic: string[];
  value: string;
}

export interface ClosedTransaction {
  hash: string;
  failed: boolean;
  events: EncodedEvent[];
  fees: (EncodedEvent & { stage: Stage })[];
}

const encode = ({ contract, topics, data }: Emitted): EncodedEvent => ({
  contract,
  topic: topics.map(toXdr),
  value: toXdr(data),
});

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
    const closed = transactions.map(({ events, failed = false, fees = [] }, place) => ({
      hash: sha256(`${ledger}/${place}`).toString("hex"),
      failed,
      events: events.map(encode),
      fees: fees.map((fee) => ({ ...encode(fee), stage: fee.stage })),
    }));
    this.#transactions.set(ledger, closed);

    const ledgerClosedAt = new Date(time * 1000).toISOString().replace(".000", "");
    const publish = (tx: number, op: number, events: (readonly [ClosedTransaction, EncodedEvent])[]) => {
      for (const [index, [{ hash, failed }, { contract, topic, value }]] of events.entries()) {
        const id = eventId(ledger, tx, op, index);
        const event = {
          type: "contract",
          contractId: contract,
          id,
          ledger,
          ledgerClosedAt,
          transactionIndex: tx,
          operationIndex: op,
          txHash: hash,
          inSuccessfulContractCall: !failed,
          topic,
          value,
        };
        this.events.push({ id, ledger, contract, json: JSON.stringify(event) });
      }
    };
    const feesAt = (stage: Stage, payers: ClosedTransaction[]) =>
      payers.flatMap((payer) => payer.fees.filter((fee) => fee.stage === stage).map((fee) => [payer, fee] as const));

    publish(0, 0, feesAt("before_all_txs", closed));
    for (const [place, one] of closed.entries()) {
      publish(place + 1, 0, one.failed ? [] : one.events.map((event) => [one, event]));
      publish(place + 1, 4095, feesAt("after_tx", [one]));
    }
    publish(2 ** 20 - 1, 0, feesAt("after_all_txs", closed));
  }
}
