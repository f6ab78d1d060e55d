import type { LiquidationRow, Seizure } from "./schema.ts";

/** A leg, once applied. `change` is in shares, and null if what the position held before is not known. */
export interface Movement {
  kind: string;
  market: string;
  amount: string;
  change: bigint | null;
}

const sum = (digits: readonly string[]): bigint => digits.reduce((total, one) => total + BigInt(one), 0n);

/**
 * Puts a liquidation together from its event and the one or two batches that follow. One transaction can liquidate
 * several accounts, so batches belong to the latest event, and not to a transaction hash.
 */
export class OpenLiquidation {
  readonly row: LiquidationRow;
  readonly #seized: Movement[] = [];
  readonly #credited: Movement[] = [];

  constructor(row: Omit<LiquidationRow, "receiver" | "repaid" | "seized">) {
    this.row = { ...row, receiver: null, repaid: [], seized: [] };
  }

  add(account: number, movements: readonly Movement[]): void {
    const { row } = this;
    for (const movement of movements) {
      const { kind, market, amount } = movement;
      if (kind === "LiqRepay" && account === row.account) row.repaid.push({ market, amount });
      if (kind === "LiqSeize" && account === row.account) this.#seized.push(movement);
      if (kind === "LiqCredit") {
        this.#credited.push(movement);
        row.receiver = account;
      }
    }
    row.seized = [...new Set(this.#seized.map(({ market }) => market))].map((market) => this.#seizure(market));
  }

  /** What is seized is gross and what is credited is net. They are one seizure, and the fee lies between them. */
  #seizure(market: string): Seizure {
    const own = (movements: Movement[]) => movements.filter((movement) => movement.market === market);
    const [seized, credited] = [own(this.#seized), own(this.#credited)];
    const gross = sum(seized.map(({ amount }) => amount));
    // Transfer mode charges a fee too, but only the token's own event tells how much.
    if (this.row.receiver === null) return { market, gross: `${gross}`, net: null, fee: null, feeShares: null };

    const net = sum(credited.map(({ amount }) => amount));
    const changes = [...seized, ...credited].map(({ change }) => change);
    const feeShares = changes.includes(null) ? null : `${-sum(changes.map(String))}`;
    return { market, gross: `${gross}`, net: `${net}`, fee: `${gross - net}`, feeShares };
  }
}
