import type { Tip } from "../../chains/wal/format.ts";
import { derive, sequence } from "../random.ts";
import type { Accounts } from "./accounts.ts";
import { type Contract, type Draft, ledgerTime, OPERATOR, type SimulatedLedger } from "./ledger.ts";

const ASSET = "USDC";

/** A Daml Decimal has ten digits after the point, and money in the engine sixteen. */
const ONE = 10n ** 10n;
const MONEY_PER_UNIT = 10n ** 6n;

function decimal(units: bigint): string {
  const size = units < 0n ? -units : units;
  return `${units < 0n ? "-" : ""}${size / ONE}.${String(size % ONE).padStart(10, "0")}`;
}

const draft = (entity: string, fields: object): Draft => ({
  template: `#exchange:Exchange.${entity}`,
  payload: { operator: OPERATOR, ...fields },
});

interface Customer {
  owner: string;
  balance: bigint;
  nextNonce: number;
  vault?: Contract;
  counter?: Contract;
  /** Totals as of the last settlement. */
  settled: [realized: bigint, fees: bigint, funding: bigint];
}

/** What the exchange's Daml contracts would do: deposits, withdrawals and settlement. */
export class Custody {
  readonly #ledger: SimulatedLedger;
  readonly #random: () => number;
  readonly #customers: Customer[];
  /** Contracts that a later transaction consumes, oldest first. */
  readonly #open = { requests: [] as Contract[], receipts: [] as Contract[], batches: [] as Contract[][] };
  #deposits = 0;
  #settled = { batchId: 0, seq: 0 };

  constructor(ledger: SimulatedLedger, seed: number, owners: readonly string[]) {
    this.#ledger = ledger;
    this.#random = sequence(derive(seed, "custody"));
    this.#customers = owners.map((owner) => ({ owner, balance: 0n, nextNonce: 0, settled: [0n, 0n, 0n] }));
  }

  move(): void {
    const { requests, receipts } = this.#open;
    const customer = this.#customers[Math.floor(this.#random() * this.#customers.length)] as Customer;
    const amount = (BigInt(Math.ceil(this.#random() * 500_000)) * ONE) / 100n;
    const roll = this.#random();
    if (requests.length > 3) this.#ledger.transact(requests.splice(0, 2), []);
    else if (receipts.length > 20) this.#ledger.transact(receipts.splice(0, 5), []);
    else if (roll < 0.55 || !customer.vault || customer.balance < amount) this.#deposit(customer, 4n * amount);
    else if (roll < 0.95) this.#withdraw(customer, amount);
    else {
      this.#ledger.unassign(customer.vault);
      this.#ledger.assign(customer.vault);
    }
  }

  /** Books what each account has made since the last time, under a manifest that names the log's tip. */
  settle(accounts: Accounts, tip: Tip): void {
    if (tip.seq <= this.#settled.seq) return;
    const batchId = String(this.#settled.batchId + 1);
    const positions = Map.groupBy(accounts.all, ({ account }) => account);
    const parts = this.#customers.flatMap((customer) => {
      const total = (field: "realized" | "fees" | "funding") =>
        (positions.get(customer.owner) ?? []).reduce((sum, position) => sum + position[field], 0n) / MONEY_PER_UNIT;
      const before = customer.settled;
      customer.settled = [total("realized"), total("fees"), total("funding")];
      const [realized = 0n, fees = 0n, funding = 0n] = customer.settled.map(
        (now, index) => now - (before[index] ?? 0n),
      );
      if (realized === 0n && fees === 0n && funding === 0n) return [];
      const net = realized - fees + funding;
      const amounts = {
        realizedPnl: decimal(realized),
        fees: decimal(fees),
        funding: decimal(funding),
        netAmount: decimal(net),
      };
      return this.#move(
        customer,
        net,
        [],
        [draft("Settlement:UserBatch", { batchId, owner: customer.owner, asset: ASSET, ...amounts })],
      );
    });
    const range = { fromSeq: String(this.#settled.seq + 1), toSeq: String(tip.seq) };
    const manifest = draft("Settlement:BatchManifest", {
      batchId,
      ...range,
      walHash: tip.hash,
      userCount: String(parts.length),
    });
    const { batches } = this.#open;
    const expired = batches.length >= 3 ? (batches.shift() ?? []) : [];
    batches.push([...parts, ...this.#ledger.transact(expired, [manifest])]);
    this.#settled = { batchId: Number(batchId), seq: tip.seq };
  }

  #deposit(customer: Customer, amount: bigint): void {
    const depositedAt = ledgerTime(this.#ledger.nowMicros);
    const fields = {
      owner: customer.owner,
      depositId: `d-${++this.#deposits}`,
      asset: ASSET,
      amount: decimal(amount),
      depositedAt,
    };
    this.#open.receipts.push(...this.#move(customer, amount, [], [draft("Deposit:DepositReceipt", fields)]));
  }

  #withdraw(customer: Customer, amount: bigint): void {
    const { owner, counter } = customer;
    const nonce = customer.nextNonce++;
    const request = {
      owner,
      nonce: String(nonce),
      asset: ASSET,
      amount: decimal(amount),
      requestedAt: ledgerTime(this.#ledger.nowMicros),
    };
    const created = this.#move(customer, -amount, counter ? [counter] : [], [
      draft("Withdrawal:WithdrawalRequest", { ...request, destination: nonce % 2 === 0 ? `wallet-${nonce}` : null }),
      draft("Withdrawal:WithdrawalCounter", { owner, nextNonce: String(customer.nextNonce) }),
    ]);
    customer.counter = created.pop();
    this.#open.requests.push(...created);
  }

  /** One transaction that also replaces the customer's vault. Gives the other contracts that it made. */
  #move(customer: Customer, amount: bigint, archives: Contract[], drafts: Draft[]): Contract[] {
    const { owner, vault } = customer;
    customer.balance += amount;
    const next = draft("Vault:Vault", { owner, asset: ASSET, balance: decimal(customer.balance) });
    const created = this.#ledger.transact([...(vault ? [vault] : []), ...archives], [...drafts, next]);
    customer.vault = created.pop();
    return created;
  }
}
